"""What the tests of fetched keys share."""

from hookgate.senders import Receiver, sender_for
from hookgate.senders.configure import example_of
from tests.mocks.server import Reply
from tests.senders import certificates as pki
from tests.senders.sources import TOKEN
from tests.senders.wire import URL

TOPIC = "arn:aws:sns:us-east-1:000000000000:your-topic"


def serve(host, document):
    host.intercept = lambda call: Reply(200, document)


def fetching(name, *secrets, **keys):
    return Receiver(
        sender_for(example_of(name, **keys)), list(secrets), url=URL, verify_token=TOKEN
    )


def certificate_of(key, **options):
    return pki.certificate(key, **options).public_bytes(pki.PEM)

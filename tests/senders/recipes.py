"""A receiver from a source's keys, and plain requests to give it."""

import base64
import json

from hookgate.senders import Receiver, Request, sender_for
from hookgate.senders.configure import example_of
from tests.senders.sources import TOKEN
from tests.senders.wire import URL

SECRET = "a-secret-of-more-than-thirty-two-bytes"


def receiver(name, *secrets, **keys):
    sender = sender_for(example_of(name, **keys))
    return Receiver(sender, list(secrets or [SECRET]), url=URL, verify_token=TOKEN)


def post(data, headers=None, query="", method="POST"):
    body = data if isinstance(data, bytes) else json.dumps(data).encode()
    return Request(body, headers or {}, method, query)


def bearer(token):
    return post({}, {"authorization": f"Bearer {token}"})


def b64url(raw):
    return base64.urlsafe_b64encode(raw).decode().rstrip("=")


def get(query, headers=None):
    return post(b"", headers, query, "GET")

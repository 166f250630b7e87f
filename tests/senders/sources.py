"""Any sender as a source with a key of its own, so that nothing is ever fetched."""

import time
from functools import cache, partial

import msgspec

from hookgate.senders import SENDERS, Receiver, sender_for, sign
from hookgate.senders.catalog import row
from hookgate.senders.configure import example_of
from tests.senders.wire import URL

TOKEN = "a-verify-token-of-32-characters_"
VARIANTS = [(name, mode) for name in SENDERS for mode in (None, *(row(name).modes or ()))]


@cache
def _pairs(make, *arguments):
    return [make(*arguments) for _ in range(2)]


def pairs_for(sender):
    """Two of (to verify with, to sign with). Making an RSA key for each sender would be slow."""
    make = sender.scheme.algorithm.make_secret
    return _pairs(make.func, *make.args) if isinstance(make, partial) else _pairs(make)


class Source:
    def __init__(self, name, mode=None, **keys):
        self.sender = sender_for(example_of(name, mode=mode, **keys))
        (self.secret, self.key), (self.other_secret, self.other_key) = pairs_for(self.sender)
        self.receiver = Receiver(self.sender, [self.secret], url=URL, verify_token=TOKEN)

    def signed(self, type="a.b", data=None, key=None, **options):
        options = {"url": URL, "verify_token": TOKEN} | options
        return sign(self.sender, key or self.key, type, data, **options)

    def receive(self, request, now=None):
        return self.receiver.receive(request, now or time.time())

    def one(self, request, now=None):
        (delivery,), _ = self.receive(request, now)
        return delivery


def changed(request, **parts):
    return msgspec.structs.replace(request, **{"headers": dict(request.headers)} | parts)

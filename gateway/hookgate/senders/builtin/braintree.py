"""Braintree signs one field of a form, which is base64 of XML.

https://developer.paypal.com/braintree/docs/guides/webhooks/parse
"""

import binascii
import hashlib
import re
from dataclasses import dataclass, replace
from typing import Any
from xml.sax.saxutils import escape, unescape

from hookgate.senders.bodies import lookup
from hookgate.senders.described import Described
from hookgate.senders.fields import Field, Headers, RandomId
from hookgate.senders.keys import Algorithm, HmacKey, Key, to_base64
from hookgate.senders.sender import PROBES, Sender, as_form
from hookgate.senders.templates import View

# The notification's own comes before its subject, whose parts have kinds too.
_KIND = re.compile(rb"<kind>([^<]{1,200})</kind>")
_SUBJECT = re.compile(rb"<subject[ >].*</subject>", re.S)
_SAMPLE = (
    '<notification><timestamp type="datetime">2027-01-15T08:00:00Z</timestamp>'
    '<kind>{}</kind><subject><check type="boolean">true</check></subject></notification>'
)


@dataclass(frozen=True, kw_only=True)
class _Pairs(Described):
    """Each item is a public key, `|`, and its signature. Only ours can fit our private key."""

    def _items(self, view: View) -> list[str]:
        return [item.rpartition("|")[2] for item in super()._items(view)]

    def _encoded(self, signature: bytes) -> str:
        return f"{''.join(self.accounts[:1]) or 'public_key'}|{signature.hex()}"


class _Kind(Field):
    paths = (("bt_payload",),)

    def find(self, headers: Headers, data: Any, body: bytes) -> str | None:
        try:
            xml = binascii.a2b_base64(lookup(data, self.paths[0]))
        except TypeError, ValueError:
            return None
        found = _KIND.search(_SUBJECT.sub(b"", xml, 1))
        return unescape(found[1].decode(errors="replace")) if found else None

    def put(self, headers: Headers, data: Any, value: str) -> None:
        if isinstance(data, dict) and "bt_payload" not in data:
            data["bt_payload"] = to_base64(_SAMPLE.format(escape(value)).encode()) + "\n"


def _load(private_key: str) -> Key:
    return HmacKey(hashlib.sha1(private_key.encode(errors="surrogateescape")).digest(), "sha1")


_SCHEME = _Pairs(
    at=("body:bt_signature",),
    separators=("&",),
    signed="{body:bt_payload}",
    algorithm=Algorithm(_load, size=20),
)

BRAINTREE = Sender(
    "braintree",
    _SCHEME,
    RandomId(),
    _Kind(),
    # The last line feed is signed, and is sometimes lost on the way.
    other_schemes=(replace(_SCHEME, signed="{body:bt_payload}\n"),),
    time_limit=30,
    probes=PROBES,
    encode=as_form,
)

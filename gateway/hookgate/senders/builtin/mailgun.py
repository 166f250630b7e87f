"""Mailgun signs a timestamp and a token, inside the body, and not the event beside them.

https://documentation.mailgun.com/docs/mailgun/user-manual/webhooks/securing-webhooks
"""

import re
import secrets
from dataclasses import dataclass
from typing import Any

from hookgate.errors import ConfigError, Refused
from hookgate.senders.bodies import Reader, is_form, join_members, lookup, members
from hookgate.senders.fields import Body, First, Joined
from hookgate.senders.keys import Key
from hookgate.senders.messages import Request
from hookgate.senders.schemes import Claim, Scheme, parse_time
from hookgate.senders.sender import HOUR, MIB, Sender, as_form, as_json

_BLOCK = Reader([("signature",)])
# A form may be a whole email with attachments, so its three fields are only searched for.
_FORM_FIELD = re.compile(rb"&(timestamp|token|signature)=([\w-]{1,200})(?=&|$)")
_MULTIPART_FIELD = re.compile(
    rb'; name="(timestamp|token|signature)"\r\n(?:[^\r\n]{1,200}\r\n){0,3}\r\n([\w-]{1,200})\r\n'
)
_HEX_SIGNATURE = re.compile(r"[0-9a-fA-F]{64}")


def _signature_block(request: Request) -> Any:
    if (data := _BLOCK.read_json(request.body)) is not None:
        return lookup(data, ("signature",))
    pattern = _FORM_FIELD if is_form(request.headers) else _MULTIPART_FIELD
    return {found[1].decode(): found[2].decode() for found in pattern.finditer(b"&" + request.body)}


@dataclass(frozen=True)
class _InBody(Scheme):
    def claim(self, request: Request, url: str) -> Claim:
        block = _signature_block(request)
        stamp, token, *offered = (
            Body(name).find({}, block) or ""
            for name in ("timestamp", "token", "signature", "parent-signature")
        )
        if not (stamp and token and any(offered)):
            raise Refused("missing_header", "missing signature, timestamp or token in the body")
        signatures = [bytes.fromhex(text) for text in offered if _HEX_SIGNATURE.fullmatch(text)]
        signed_at = parse_time(stamp, "seconds")
        if signed_at is None or not signatures or not token.isascii():
            raise Refused("malformed_header", "malformed signature, timestamp or token in the body")
        return signatures, ((stamp + token).encode(),), signed_at

    def seal(self, request: Request, key: Key, now: float, url: str) -> None:
        stamp, token = str(int(now)), secrets.token_hex(25)
        signature = key.sign([(stamp + token).encode()]).hex()
        block = {"timestamp": stamp, "token": token, "signature": signature}
        if is_form(request.headers):
            request.body += b"&" + as_form(block)
        elif (values := members(request.body)) is not None:
            request.body = join_members({**values, "signature": as_json(block)})
        else:
            raise ConfigError("mailgun's signature goes in the body: give a JSON object or a form")


MAILGUN = Sender(
    "mailgun",
    _InBody(signed="{timestamp}{token}"),
    # Its IDs are unique only within a day.
    Joined(Body("event-data.id"), Body("event-data.timestamp"), by="@"),
    First(Body("event-data.event"), Body("event")),
    max_body=50 * MIB,  # an inbound email of 25 MB, encoded
    tolerance=900,
    retry_window=9 * HOUR,
    binds_fingerprint=True,
    sample={"event-data": {"recipient": "user@example.com"}},
)

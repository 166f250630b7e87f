"""Twilio signs its URL and a form's sorted fields: https://www.twilio.com/docs/usage/security"""

import hashlib
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any
from urllib.parse import parse_qs

from hookgate.errors import Refused
from hookgate.senders.batches import Batch
from hookgate.senders.bodies import lookup
from hookgate.senders.fields import Body, Field, First, Header, Headers
from hookgate.senders.forms import FORM_START, is_form, run_together
from hookgate.senders.keys import HMAC_SHA256, Key, Parts, hash_of, hmac_with
from hookgate.senders.messages import Reply, Request
from hookgate.senders.schemes import Signature, wire_bytes
from hookgate.senders.sender import MIB, Sender, as_form

_STREAM_PREFIX = "com.twilio."
_STREAM_ID, _STREAM_TYPE = Body("id"), Body("type")
_MESSAGE_STATUS = First(*(Body(name, prefix="message.") for name in ("MessageStatus", "SmsStatus")))
_MESSAGE = First(Body("MessageSid"), Body("SmsSid"))
_CALL_STEP = Body("SequenceNumber")
_TOKEN = Header("I-Twilio-Idempotency-Token")


@dataclass(frozen=True)
class _UrlAndFields(Signature):
    def parts(self, request: Request, stamp: str, url: str) -> Parts:
        body = request.body
        if hashes := parse_qs(url.partition("?")[2]).get("bodySHA256"):
            if hashes[0] != hashlib.sha256(body).hexdigest():
                raise Refused("bad_signature", "the body does not match bodySHA256")
            return (wire_bytes(url),)
        if body and not is_form(request.headers):
            raise Refused("bad_signature", "a body that is not a form needs bodySHA256")
        return (wire_bytes(url), run_together(body))

    def seal(self, request: Request, key: Key, now: float, url: str) -> None:
        if not is_form(request.headers):
            body_hash = f"bodySHA256={hashlib.sha256(request.body).hexdigest()}"
            request.query = f"{request.query}&{body_hash}".lstrip("&")
            url = f"{url.partition('?')[0]}?{request.query}"
        super().seal(request, key, now, url)


def _is_from_stream(data: Any) -> bool:
    """Event Streams sends CloudEvents, where other products send a resource's fields."""
    return (_STREAM_TYPE.find({}, data) or "").startswith(_STREAM_PREFIX)


class _Streams(Batch):
    is_usual = False

    def split(self, body: bytes) -> Iterable[bytes] | None:
        return None if FORM_START.match(body) else super().split(body)

    def join(self, wrapped: list[Any]) -> Any:
        return wrapped[0] if len(wrapped) == 1 and not _is_from_stream(wrapped[0]) else wrapped


class _Id(Field):
    paths = (
        *(_STREAM_ID.path, _STREAM_TYPE.path, ("specversion",), _CALL_STEP.path),
        *_MESSAGE.paths,
        *_MESSAGE_STATUS.paths,
    )
    header_names = _TOKEN.header_names

    def find(self, headers: Headers, data: Any, body: bytes) -> str | None:
        if _is_from_stream(data) or lookup(data, ("specversion",)):
            return _STREAM_ID.find(headers, data)
        # The same key pressed twice in a call gives the same form twice, with another token.
        # Nothing promises that a token belongs to one request only, so it merges only equal ones.
        token = None if self.is_implied(data) else _TOKEN.find(headers, data, body)
        return hash_of(token.encode(), b" ", body) if token else ""

    def is_implied(self, data: Any) -> bool:
        """A message reaches each status once, and a call's status callbacks are numbered."""
        is_status = _MESSAGE.find({}, data, b"") and _MESSAGE_STATUS.find({}, data, b"")
        return bool(is_status or _CALL_STEP.find({}, data))

    def put(self, headers: Headers, data: Any, value: str) -> None:
        if _is_from_stream(data):
            _STREAM_ID.put(headers, data, value)
        else:
            Body("Sid").put(headers, data, value)
            _TOKEN.put(headers, data, value)


class _Type(First):
    def put(self, headers: Headers, data: Any, value: str) -> None:
        if value.startswith(_STREAM_PREFIX):
            _STREAM_TYPE.put(headers, data, value)
        else:
            super().put(headers, data, value)


_SHA1 = _UrlAndFields(
    "X-Twilio-Signature", encoding="base64", signed="{url}{body}", algorithm=hmac_with("sha1")
)

TWILIO = Sender(
    "twilio",
    _SHA1,
    _Id(),
    _Type(_MESSAGE_STATUS, Body("CallStatus", prefix="call."), Body("EventType"), _STREAM_TYPE),
    other_schemes=(replace(_SHA1, algorithm=HMAC_SHA256),),
    batch=_Streams(),
    max_body=MIB,
    time_limit=15,  # Conversations gives up after 5, but its event is still stored
    # TwiML for "do nothing": plain text would be sent on to the person.
    reply=Reply(200, b"<Response/>", (("content-type", "text/xml"),)),
    sample={"AccountSid": "AC0001", "From": "+15005550006", "To": "+15005550009"},
    encode=as_form,
)

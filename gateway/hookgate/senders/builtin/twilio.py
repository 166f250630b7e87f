"""Twilio signs its URL and a form's sorted fields: https://www.twilio.com/docs/usage/security"""

import hashlib
from dataclasses import dataclass, replace
from urllib.parse import parse_qs

from hookgate.errors import Refused
from hookgate.senders.bodies import is_form, unescaped
from hookgate.senders.fields import Body, First, NoId
from hookgate.senders.keys import HMAC_SHA256, Key, Parts, hmac_with
from hookgate.senders.messages import Reply, Request
from hookgate.senders.schemes import Signature, wire_bytes
from hookgate.senders.sender import MIB, Sender, as_form

_MAX_FIELDS = 5000  # the form is parsed before it is trusted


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
        if body.count(b"&") >= _MAX_FIELDS:
            raise Refused("bad_signature", f"the form has more than {_MAX_FIELDS} fields")
        pairs = (field.partition(b"=")[::2] for field in body.split(b"&"))
        fields = {tuple(unescaped(text) or text for text in pair) for pair in pairs}
        return (wire_bytes(url), b"".join(name + value for name, value in sorted(fields)))

    def seal(self, request: Request, key: Key, now: float, url: str) -> None:
        if not is_form(request.headers):
            body_hash = f"bodySHA256={hashlib.sha256(request.body).hexdigest()}"
            request.query = f"{request.query}&{body_hash}".lstrip("&")
            url = f"{url.partition('?')[0]}?{request.query}"
        super().seal(request, key, now, url)


_SHA1 = _UrlAndFields(
    "X-Twilio-Signature", encoding="base64", signed="{url}{body}", algorithm=hmac_with("sha1")
)

TWILIO = Sender(
    "twilio",
    _SHA1,
    NoId("Sid"),
    First(
        Body("MessageStatus", prefix="message."),
        Body("SmsStatus", prefix="message."),
        Body("CallStatus", prefix="call."),
        Body("EventType"),
    ),
    other_schemes=(replace(_SHA1, algorithm=HMAC_SHA256),),
    max_body=MIB,
    time_limit=15,
    # TwiML for "do nothing": plain text would be sent on to the person.
    reply=Reply(200, b"<Response/>", (("content-type", "text/xml"),)),
    sample={"AccountSid": "AC0001", "From": "+15005550006", "To": "+15005550009"},
    encode=as_form,
)

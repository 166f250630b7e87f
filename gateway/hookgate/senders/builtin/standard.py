"""Standard Webhooks (https://www.standardwebhooks.com), and its plainer cousin `timestamped`."""

from dataclasses import dataclass, field, fields, replace
from functools import partial
from typing import Any
from urllib.parse import unquote

from hookgate.errors import ConfigError, Refused
from hookgate.senders.fields import Body, Field, Header, Headers
from hookgate.senders.forms import as_received
from hookgate.senders.keys import (
    HMAC_SHA256,
    Algorithm,
    HmacKey,
    Key,
    Parts,
    digest_of,
    from_base64,
    hmac_with,
    to_base64,
)
from hookgate.senders.messages import Reply, Request
from hookgate.senders.public_keys import Ed25519Key
from hookgate.senders.schemes import Signature, wire_bytes
from hookgate.senders.sender import DAY, MIB, Sender

_EVENT = Header("X-Webhook-Event")


class _EventType(Field):
    """A type in the body or else in X-Webhook-Event, which always wins if a hookgate sent it."""

    header_names = _EVENT.header_names

    def __init__(self, in_body: Body | None = None) -> None:
        self.in_body = in_body
        self.paths = in_body.paths if in_body else ()

    def find(self, headers: Headers, data: Any, body: bytes) -> str | None:
        named = _EVENT.find(headers, data, body)
        if named and "x-hookgate-source" in headers:
            return unquote(named)
        return (self.in_body and self.in_body.find(headers, data)) or named

    def put(self, headers: Headers, data: Any, value: str) -> None:
        _EVENT.put(headers, data, value)
        if self.in_body:
            self.in_body.put(headers, data, value)


def _load_pair(secret: str) -> Key:
    return Ed25519Key(from_base64(secret[5:]), private=secret.startswith("whsk_"))


V1 = Signature(
    "webhook-signature",
    "v1,",
    encoding="base64",
    separator=" ",
    signed="{id}.{timestamp}.{body}",
    id_header="webhook-id",
    timestamp="webhook-timestamp",
    algorithm=hmac_with("sha256", "whsec"),
    secrets=r"(v1,)?whsec_|([A-Za-z0-9+/]{4})+([A-Za-z0-9+/]{2,3}={0,2})?$",
)
# Without its prefix a secret is base64 to the reference library, and plain text to OpenAI's.
_V1_TEXT = replace(V1, algorithm=HMAC_SHA256, secrets="(?!(v1,)?whsec_|wh[ps]k_)")
_V1A = replace(
    V1,
    prefix="v1a,",
    algorithm=Algorithm(_load_pair, "whpk_ and then the base64 of 32 bytes", 64),
    secrets="wh[ps]k_",
)


@dataclass(frozen=True)
class _V2a(Signature):
    endpoint_id: str = field(default="", kw_only=True)

    def parts(self, request: Request, stamp: str, url: str) -> Parts:
        endpoint = wire_bytes(as_received(self.endpoint_id))
        return (digest_of([endpoint, b".", *super().parts(request, stamp, url)]),)


def _answer_challenge(endpoint_id: str, request: Request, keys: list[Key], _: str) -> Reply | None:
    challenge = request.headers.get("webhook-challenge")
    if challenge is None:
        return None
    key = keys[0]  # the reference library expects exactly one answer
    if isinstance(key, HmacKey):
        label, root = "v1", key.secret
    elif isinstance(key, Ed25519Key) and endpoint_id:
        label, root = "v2a", key.public + f".{endpoint_id}".encode()
    else:
        raise Refused("bad_handshake", "a challenge for a public key needs endpoint_id")
    # A derived key, so that an answer is never a delivery's signature.
    answer = HmacKey(HmacKey(root).sign([b"wev-v1"])).sign([wire_bytes(challenge)])
    return Reply(204, b"", (("webhook-challenge-response", f"{label},{to_base64(answer)}"),))


def with_endpoint(endpoint_id: str) -> Sender:
    if not endpoint_id or "." in endpoint_id:
        raise ConfigError("endpoint_id must not be empty or hold a dot")
    like_v1a = {setting.name: getattr(_V1A, setting.name) for setting in fields(_V1A)}
    v2a = replace(_V2a(**like_v1a, endpoint_id=endpoint_id), prefix="v2a,")
    return replace(
        STANDARD,
        other_schemes=(_V1_TEXT, v2a, _V1A),
        unsigned_handshake=partial(_answer_challenge, endpoint_id),
    )


# Either may be another hookgate, which forwards the largest bodies and replays for 30 days.
STANDARD = Sender(
    "standard",
    V1,
    Header("webhook-id"),
    _EventType(Body("type")),
    other_schemes=(_V1_TEXT, _V1A),
    other_prefix=("webhook-", "svix-"),
    unsigned_handshake=partial(_answer_challenge, ""),
    max_body=25 * MIB,
    time_limit=15,
    remember=31 * DAY,
    sample={"data": {"id": "1"}},
)
TIMESTAMPED = Sender(
    "timestamped",
    Signature("X-Webhook-Signature", signed="{timestamp}.{body}", timestamp="X-Webhook-Timestamp"),
    Header("X-Webhook-Id"),
    _EventType(),
    max_body=25 * MIB,
    time_limit=15,
    remember=31 * DAY,
    sample={"data": {"id": "1"}},
)

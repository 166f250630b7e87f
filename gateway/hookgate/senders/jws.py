"""JWTs and other compact JWSs. PyJWT does the cryptography; the time comes from the caller."""

import re
import uuid
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any

import jwt
import msgspec

from hookgate.errors import ConfigError, Refused
from hookgate.senders.bodies import Reader, join_members, members
from hookgate.senders.described import Described
from hookgate.senders.keys import (
    HMAC_SHA256,
    Algorithm,
    Key,
    Parts,
    from_base64,
    to_base64url,
)
from hookgate.senders.messages import Request
from hookgate.senders.public_keys import CANNOT_SIGN, kind_of, make_pair, parse_key, public_half
from hookgate.senders.schemes import Claim, Occasion
from hookgate.senders.sender import as_json
from hookgate.senders.templates import Template, View, data_of, label, reader_for, write

WHOLE_BODY = "body"
LOCAL_KEY = "local"

_SHARED = ("HS256", "HS384", "HS512")
_BY_KIND = {
    "rsa": ("RS256", "RS384", "RS512", "PS256", "PS384", "PS512"),
    "secp256r1": ("ES256",),
    "secp384r1": ("ES384",),
    "secp521r1": ("ES512",),
    "ed25519": ("EdDSA",),
}
ALGORITHMS = (*_SHARED, *(name for names in _BY_KIND.values() for name in names))

_COMPACT = re.compile(r"([\w-]{1,20000})\.([\w-]*)\.([\w-]{0,2000})", re.ASCII)
_LIKE_A_KEY = re.compile(r"-----BEGIN|^(\{|ssh-|MI[GI]|MFkw|MHYw|MCow)")
_decode_object = msgspec.json.Decoder(dict[str, Any]).decode


class _JwsKey(Key):
    """Its kind and the configuration fix the algorithms; a token only picks among those."""

    def __init__(self, key: Any, allowed: tuple[str, ...]) -> None:
        fitting: tuple[str, ...] = _SHARED
        if not isinstance(key, bytes):
            kind = kind_of(key)
            fitting = _BY_KIND.get(public_half(key).curve.name if kind == "ecdsa" else kind, ())
        self.names = [name for name in allowed or fitting if name in fitting]
        if not self.names:
            raise ValueError("a key of another kind")
        self._key, self._public = key, public_half(key)
        self._algorithms = {name: jwt.get_algorithm_by_name(name) for name in self.names}

    def sign(self, parts: Parts) -> bytes:
        if not (isinstance(self._key, bytes) or hasattr(self._key, "sign")):
            raise ConfigError(CANNOT_SIGN)
        return self._algorithms[self.names[0]].sign(b"".join(parts), self._key)

    def check(self, parts: Parts, signatures: list[bytes]) -> tuple[bool, bytes]:
        algorithm = self._algorithms.get(decoded(parts[0].decode())["alg"])
        return bool(algorithm and algorithm.verify(b"".join(parts), self._public, *signatures)), b""


def jws_with(*allowed: str) -> Algorithm:
    """With no names, any algorithm that fits the key."""

    def load(secret: str) -> Key:
        if set(allowed) - set(_SHARED) or _LIKE_A_KEY.search(secret):
            # A public key must never serve as an HMAC's secret, or anyone could sign.
            try:
                return _JwsKey(parse_key(secret), allowed)
            except ValueError:
                if _LIKE_A_KEY.search(secret):
                    raise
        return _JwsKey(secret.encode(errors="surrogateescape"), allowed)

    kind = next((k for k, names in _BY_KIND.items() if allowed and allowed[0] in names), "")
    make = partial(make_pair, kind.upper() if kind.startswith("secp") else kind)
    expects = f"a key for {' or '.join(allowed) or 'JWTs'}: text, or PEM, base64 or a JWK"
    adopt = partial(_JwsKey, allowed=allowed)
    return Algorithm(load, expects, None, make if kind else HMAC_SHA256.make_secret, adopt)


def decoded(segment: str) -> dict[str, Any]:
    try:
        return _decode_object(from_base64(segment))
    except ValueError, RecursionError:
        raise Refused("malformed_header", "malformed token: a part is not JSON") from None


@dataclass(frozen=True, kw_only=True)
class Jws(Described):
    """With `signed`, the token leaves its payload out, and that text is the payload.

    A token in the body holds the event: its claims become the body that is stored.
    """

    signed: str = ""
    claims: Mapping[str, tuple[Template, ...] | bool] = field(default_factory=dict)
    """For each claim that must be there, the values that it may have."""
    endorsement: str = ""
    """The place of a value that the key must be endorsed for, if it lists any."""

    def claim(self, request: Request, url: str) -> Claim:
        view = View(request, self._reader, url)
        head, payload, tail = self._segments(view)
        header = decoded(head)
        if header.get("alg") not in ALGORITHMS or header.get("crit"):
            raise Refused("bad_signature", "the token's algorithm or extension is not allowed")
        try:
            signature = from_base64(tail)
        except ValueError:
            raise Refused("malformed_header", "malformed token: its signature") from None
        signed_at = self._read_extras(view, [])
        if self.signed:
            payload = to_base64url(self._detached(view, header))
        elif self.timestamp.startswith("claim:"):
            signed_at = self.time_in(decoded(payload))
        return [signature], (head.encode(), b".", payload.encode()), signed_at

    def confirm(self, request: Request, key: Key, occasion: Occasion) -> Request:
        view = View(request, self._reader)
        is_limited = self.endorsement and key.endorsements
        if is_limited and view.text(self.endorsement) not in key.endorsements:
            raise Refused("bad_claim", f"the key may not sign for {label(self.endorsement)}")
        if self.signed:
            return request
        segments = self._segments(view)
        claims = decoded(segments[1])
        if _time(claims, "exp", occasion.earliest) < occasion.earliest:
            raise Refused("clock_skew", "the token has expired: check for clock skew")
        if _time(claims, "nbf", occasion.latest) > occasion.latest:
            raise Refused("clock_skew", "the token is not yet valid: check for clock skew")
        for name, allowed in self.claims.items():
            if not self._holds(claims.get(name), allowed, view, occasion):
                raise self._wrong(name, allowed)
        if not self.opens_body:
            return request
        body = from_base64(segments[1])
        if self.at[0] != WHOLE_BODY:  # kept, for the vendor's own library
            token = {self.at[0][5:]: as_json(".".join(segments))}
            body = join_members((members(body) or {}) | token)
        return Request(body, request.headers, request.method, request.query)

    def key_id(self, request: Request) -> str:
        kid = decoded(self.token_of(request)[0]).get("kid")
        return kid if isinstance(kid, str) else ""

    def seal(self, request: Request, key: Key, now: float, url: str) -> None:
        assert isinstance(key, _JwsKey)
        self._write_extras(request, now)
        view = View(request, self._reader, url)
        self._read_extras(view, [])
        header = {"alg": key.names[0], **self._own_header(request)}
        payload = self._detached(view, header) if self.signed else self._payload(view, now)
        head, middle = to_base64url(as_json(header)), to_base64url(payload)
        tail = to_base64url(key.sign([f"{head}.{middle}".encode()]))
        token = f"{self.prefix}{head}.{'' if self.signed else middle}.{tail}"
        if self.opens_body:
            request.body = token.encode() if self.at[0] == WHOLE_BODY else b"{}"
        if self.at[0] != WHOLE_BODY:
            write(request, self.at[0], token)

    def token_of(self, request: Request) -> tuple[str, ...]:
        return self._segments(View(request, self._reader))

    def _segments(self, view: View) -> tuple[str, ...]:
        token = self._items(view)[0].strip()
        token = token.removeprefix(self.prefix) if self.prefix else token.removeprefix("Bearer ")
        if not (found := _COMPACT.fullmatch(token)):
            raise Refused("malformed_header", f"malformed {self.header or 'body'}: expected a JWT")
        return found.groups()

    def time_in(self, claims: dict[str, Any]) -> float:
        name = self.timestamp.removeprefix("claim:")
        return _time(claims, name) / (1000 if self.timestamp_format == "milliseconds" else 1)

    @property
    def needs_account(self) -> bool:
        return any("account" in template.names for template in self._templates())

    @property
    def needs_url(self) -> bool:
        return any(template.needs_url for template in self._templates())

    @property
    def is_timed(self) -> bool:
        return bool(self.timestamp) or not self.signed

    @property
    def opens_body(self) -> bool:
        return self.at[0].startswith("body")

    def _detached(self, view: View, header: dict[str, Any]) -> bytes:
        return b"".join(self._signed(view))

    def _own_header(self, request: Request) -> dict[str, str]:
        return {"kid": LOCAL_KEY} if self.key_source else {}

    def _payload(self, view: View, now: float) -> bytes:
        second = int(now)
        claims: dict[str, Any] = {"iat": second, "nbf": second, "exp": second + 300}
        claims["jti"] = str(uuid.uuid4())
        if self.opens_body:
            claims = data_of(view.request, "the token")
        if self.timestamp.startswith("claim:"):
            fine = self.timestamp_format == "milliseconds"
            claims[self.timestamp[6:]] = int(now * 1000) if fine else second
        for name, allowed in self.claims.items():
            claims[name] = allowed if isinstance(allowed, bool) else allowed[0].fill(view)
        return as_json(claims)

    def _holds(
        self, value: Any, allowed: tuple[Template, ...] | bool, view: View, occasion: Occasion
    ) -> bool:
        if isinstance(allowed, bool):
            return value is allowed
        if value is None:
            # A GET has no body to hash. Otherwise any token under this key could be a delivery's.
            is_bodiless = view.request.method == "GET" and not view.request.body
            return is_bodiless and allowed[0].text.startswith("{body_sha256")
        offered = [v for v in (value if isinstance(value, list) else [value]) if type(v) is str]
        for template in allowed:
            padding = "=" if "base64" in template.text else ""
            texts = {text.rstrip(padding).encode(errors="surrogatepass") for text in offered}
            for view.url in occasion.urls if template.needs_url else [""]:
                for account in self.accounts or [""]:
                    view.given["account"] = account.encode()
                    expected = b"".join(template.parts(view)).rstrip(padding.encode())
                    if expected and expected in texts:
                        return True
        return False

    def _wrong(self, name: str, allowed: tuple[Template, ...] | bool) -> Refused:
        text = "" if isinstance(allowed, bool) else allowed[0].text
        if "{body" in text:
            return Refused("bad_signature", f"the token's {name} does not match the body")
        if "{account}" in text:
            return Refused("wrong_account", f"the token's {name} is not this source's account")
        if "{url" in text:
            return Refused("wrong_url", f"the token's {name} is for another URL: check public_url")
        return Refused("bad_claim", f"the token's {name} is not the one that this source takes")

    def _templates(self) -> Iterator[Template]:
        yield self._template
        for allowed in self.claims.values():
            yield from () if isinstance(allowed, bool) else allowed

    @cached_property
    def _reader(self) -> Reader:
        named = (name for template in self._templates() for name in template.names)
        return reader_for([*self.at, self.timestamp, self.endorsement, *named])


def _time(claims: dict[str, Any], name: str, default: float | None = None) -> float:
    value: Any = claims.get(name, default)
    if type(value) in (int, float):
        with suppress(OverflowError):
            return float(value)
    raise Refused("malformed_header", f"malformed token: its {name} is not a time")

"""Senders whose signed text no template can give: AccessOwl, Contentful, Mercado Pago, Treezor."""

import hashlib
import json
import re
import uuid
from contextlib import suppress
from dataclasses import dataclass
from typing import ClassVar
from urllib.parse import quote, urlsplit

import msgspec

from hookgate.errors import Refused
from hookgate.senders.described import Described
from hookgate.senders.fields import Header
from hookgate.senders.keys import Key, Parts, from_base64, to_base64
from hookgate.senders.messages import Request
from hookgate.senders.public_keys import ED25519
from hookgate.senders.schemes import Claim, Scheme, required_header, wire_bytes
from hookgate.senders.sender import Sender
from hookgate.senders.templates import View

_MAX_NAMED = 64  # headers that a request may say are signed


def named_headers(request: Request, names: list[str]) -> list[tuple[str, str]]:
    if len(names) > _MAX_NAMED or not all(name.lower() in request.headers for name in names):
        raise Refused("missing_header", "a header that the signature lists is missing")
    return [(name, request.headers[name.lower()]) for name in names]


_PARAMETER = re.compile(r';([a-z]+)=(\d{1,12}|"[^"]*")', re.ASCII)
_INPUT = re.compile(rf"([\w.*-]+)=(\(([^)]*)\)((?:{_PARAMETER.pattern}){{1,16}}))", re.ASCII)


@dataclass(frozen=True)
class _MessageSignature(Scheme):
    """RFC 9421, as far as AccessOwl uses it: https://docs.accessowl.com/guides/webhooks/security"""

    is_plain: ClassVar[bool] = False
    _COVERED: ClassVar = ("@target-uri", "content-digest", "content-type", "idempotency-key")

    def claim(self, request: Request, url: str) -> Claim:
        offered = required_header(request, "Signature")
        found = _INPUT.fullmatch(required_header(request, "Signature-Input"))
        created = dict(_PARAMETER.findall(found[4])).get("created", "") if found else ""
        names = re.findall(r'"([^"]*)"', found[3]) if found else []
        signature = b""
        if found and offered.startswith(f"{found[1]}=:") and offered.endswith(":"):
            with suppress(ValueError):
                signature = from_base64(offered[len(found[1]) + 2 : -1])
        if not (found and created.isdigit() and signature and set(self._COVERED) <= set(names)):
            raise Refused("malformed_header", "malformed Signature or Signature-Input")
        if required_header(request, "Content-Digest") != self._digest(request):
            raise Refused("bad_signature", "the body does not match Content-Digest")
        return [signature], self._base(request, names, found[2], url), int(created)

    def seal(self, request: Request, key: Key, now: float, url: str) -> None:
        names = " ".join(f'"{name}"' for name in self._COVERED)
        parameters = f'({names});created={int(now)};keyid="local"'
        request.headers["content-digest"] = self._digest(request)
        signature = key.sign(self._base(request, list(self._COVERED), parameters, url))
        request.headers["signature-input"] = f"sig={parameters}"
        request.headers["signature"] = f"sig=:{to_base64(signature)}:"

    def _digest(self, request: Request) -> str:
        return f"sha-512=:{to_base64(hashlib.sha512(request.body).digest())}:"

    def _base(self, request: Request, names: list[str], parameters: str, url: str) -> Parts:
        values = dict(named_headers(request, [name for name in names if name != "@target-uri"]))
        lines = [f'"{name}": {values.get(name, url)}\n' for name in names]
        return [wire_bytes("".join(lines) + f'"@signature-params": {parameters}')]


@dataclass(frozen=True, kw_only=True)
class _Contentful(Described):
    _LIST: ClassVar = "x-contentful-signed-headers"

    def seal(self, request: Request, key: Key, now: float, url: str) -> None:
        names = {*request.headers, self._LIST, self.timestamp.removeprefix("header:")}
        request.headers[self._LIST] = ",".join(sorted(names))
        super().seal(request, key, now, url)

    def _signed(self, view: View) -> Parts:
        request, parts = view.request, urlsplit(view.url)
        names = {*required_header(request, self._LIST).lower().split(","), self._LIST}
        headers = named_headers(request, sorted({*names, self.timestamp.removeprefix("header:")}))
        # Its library escapes the query, and then the whole as JavaScript's encodeURI does.
        query = quote(parts.query, "!*'()", "latin-1")
        path = quote(f"{parts.path}?{query}".rstrip("?"), "!#$&'()*+,/:;=?@", "latin-1")
        listed = ";".join(f"{name}:{value.strip()}" for name, value in headers)
        return [wire_bytes(f"{request.method}\n{path}\n{listed}\n"), request.body]


@dataclass(frozen=True, kw_only=True)
class _MercadoPago(Described):
    lower_case: bool = False
    """Its manual has the ID signed in lower case, and its library as it is."""

    def seal(self, request: Request, key: Key, now: float, url: str) -> None:
        request.headers.setdefault("x-request-id", str(uuid.uuid4()))
        if id := View(request, self._reader).text("body:data.id"):
            request.query = f"data.id={quote(id, '', 'latin-1')}"
        super().seal(request, key, now, url)

    def _signed(self, view: View) -> Parts:
        id = view.get("query:data.id") or b""
        # The body is not signed, so at least its ID must be the signed one.
        if id and (view.get("body:data.id") or id).lower() != id.lower():
            raise Refused("bad_signature", "the body's data.id is not the signed one")
        pairs = {
            b"id": id.lower() if self.lower_case else id,
            b"request-id": view.get("header:x-request-id"),
            b"ts": view.given["timestamp"],
        }
        return [b"%s:%s;" % (name, value) for name, value in pairs.items() if value]


_STRING = re.compile(r'("[^"\\]*+(?:\\.[^"\\]*+)*+")', re.S)
_LENIENT_UP_TO = 16_384  # bytes; PHP writes only strict JSON, and any other is slow to take apart
_UNSPACED = str.maketrans("\0", " ", " \t\r\n")


def _as_php_writes(text: str) -> str:
    """JSON with no space between its values, and with `/` and all but ASCII escaped.

    Anyone can have this run, so all strings are rewritten at once, with no loop in Python.
    """
    pieces = _STRING.split(text)
    if strings := json.loads(f"[{','.join(pieces[1::2])}]"):
        lines = json.dumps(strings, separators=("\n", ":"))[1:-1]
        # A NUL, which JSON cannot hold, stands for a string's spaces while the others are removed.
        pieces[1::2] = lines.replace("/", "\\/").replace(" ", "\0").split("\n")
    return "".join(pieces).translate(_UNSPACED)


@dataclass(frozen=True, kw_only=True)
class _Treezor(Described):
    """It signs one member of the body, as PHP writes JSON."""

    def _signed(self, view: View) -> Parts:
        try:
            if len(view.request.body) > _LENIENT_UP_TO:
                msgspec.json.decode(view.request.body, type=dict[str, msgspec.Raw])
            payload = view.get("json:object_payload") or b""
            return [_as_php_writes(payload.decode(errors="surrogatepass")).encode()]
        except ValueError, RecursionError:
            raise Refused("bad_signature", "object_payload is not JSON") from None


def _mercado_pago(lower_case: bool) -> Scheme:
    return _MercadoPago(
        at=("header:x-signature",),
        prefix="v1=",
        separators=(",",),
        signed="{body:data.id}{timestamp}",
        timestamp="item:ts",
        timestamp_format="any",
        lower_case=lower_case,
    )


ACCESSOWL = Sender(
    "accessowl",
    _MessageSignature(
        header="Signature",
        id_header="idempotency-key",
        signed="{url}{timestamp}{body_sha512}",
        algorithm=ED25519,
    ),
    Header("Idempotency-Key"),
)
CONTENTFUL = Sender(
    "contentful",
    _Contentful(
        at=("header:x-contentful-signature",),
        signed="{path}{timestamp}{body}",
        timestamp="header:x-contentful-timestamp",
        timestamp_format="milliseconds",
    ),
)
MERCADO_PAGO = Sender("mercado_pago", _mercado_pago(False), other_schemes=(_mercado_pago(True),))
TREEZOR = Sender(
    "treezor",
    _Treezor(
        at=("body:object_payload_signature",), encoding="base64", signed="{json:object_payload}"
    ),
)

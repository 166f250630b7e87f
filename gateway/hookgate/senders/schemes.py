"""How a request carries its signature, and which bytes are signed. Each scheme reads and writes."""

import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from functools import cached_property
from typing import TYPE_CHECKING, ClassVar, Literal, NamedTuple, Self

from hookgate.errors import Refused
from hookgate.senders.forms import as_received
from hookgate.senders.keys import HMAC_SHA256, Algorithm, Key, Parts, from_base64, to_base64
from hookgate.senders.messages import Request
from hookgate.senders.options import Encoding, TimeFormat

if TYPE_CHECKING:
    from hookgate.senders.fetched import KeySource

Claim = tuple[list[bytes], Parts, float | None]
"""What a request says of itself: its signatures, the bytes they sign, and when it was signed."""

PLACEHOLDER = re.compile(r"(\{\w*\})")
_MAX_SIGNATURES = 16  # each costs a public-key operation

_CODECS: dict[str, tuple[Callable[[str], bytes], Callable[[bytes], str]]] = {
    "hex": (bytes.fromhex, bytes.hex),
    "base64": (from_base64, to_base64),
    "base64url": (from_base64, lambda raw: to_base64(raw).replace("+", "-").replace("/", "_")),
    "base64_of_hex": (
        lambda text: bytes.fromhex(from_base64(text).decode()),
        lambda raw: to_base64(raw.hex().encode()),
    ),
    "text": (lambda text: text.encode("latin-1"), lambda raw: raw.decode("latin-1")),
}


class Occasion(NamedTuple):
    """Where and when a request arrived."""

    urls: Sequence[str]
    """The spellings of the source's URL, if the sender needs it."""
    earliest: float
    latest: float
    """Between these lies any time that the request may have been signed at."""


@dataclass(frozen=True, kw_only=True)
class Scheme(ABC):
    is_plain: ClassVar[bool] = True
    """False if it overrides `confirm`, or may leave the body out of what it signs at a time."""

    algorithm: Algorithm = HMAC_SHA256
    secrets: str = ""
    """A pattern for the start of the secrets that this scheme takes, if a sender has several."""
    header: str = ""
    """The header that holds the signature."""
    id_header: str = ""
    """The header that holds a signed ID."""
    signed: str = "{body}"
    """The signed text, with `{body}`, `{timestamp}`, `{id}`, `{url}` and `{method}`."""
    key_source: KeySource | None = None
    """Where the sender's public keys are, for a source that is given none."""
    accounts: tuple[str, ...] = ()
    """The values of the source's `account`."""
    per_item: bool = False
    """Each item of a batch carries its own proof."""

    @abstractmethod
    def claim(self, request: Request, url: str) -> Claim:
        """Raises Refused if something is missing or malformed."""

    @abstractmethod
    def seal(self, request: Request, key: Key, now: float, url: str) -> None:
        """Add this key's signature to the request."""

    def confirm(self, request: Request, key: Key, occasion: Occasion) -> Request:
        """Any checks once `key` has fitted. Returns the request with the body to store."""
        return request

    def key_id(self, request: Request) -> str:
        """How the request names its key, where `key_source` has no place for that."""
        return ""

    def takes(self, secret: str) -> bool:
        return re.match(self.secrets, secret) is not None

    def for_accounts(self, accounts: tuple[str, ...]) -> list[Self]:
        each = [(one,) for one in accounts] if "{account}" in self.signed else [accounts]
        return [replace(self, accounts=some) for some in each]

    @property
    def needs_account(self) -> bool:
        return "{account}" in self.signed

    @property
    def needs_url(self) -> bool:
        return "{url}" in self.signed or "{path" in self.signed

    @property
    def is_timed(self) -> bool:
        return "{timestamp}" in self.signed

    @property
    def parses_body(self) -> bool:
        """Whether `claim` does, and so for anyone who asks."""
        return False

    @property
    def opens_body(self) -> bool:
        """Whether `confirm` gives another body, of JSON."""
        return False

    @property
    def places(self) -> tuple[str, ...]:
        """Where its proof may be, each like "header:Name", "query:name" or "body:a.b"."""
        return (f"header:{self.header}",) if self.header else ()


@dataclass(frozen=True)
class Signature(Scheme):
    """A signature in a header."""

    header: str = field()
    prefix: str = ""
    encoding: Encoding | Literal["text"] = field(default="hex", kw_only=True)
    separator: str = field(default="", kw_only=True)
    """Between the header's items, if it can hold several."""
    timestamp: str = field(default="", kw_only=True)
    """The timestamp's header; or, ending in `=`, its item in the signature's header."""
    timestamp_format: TimeFormat = field(default="seconds", kw_only=True)

    def claim(self, request: Request, url: str) -> Claim:
        value = request.headers.get(self.header.lower())
        if value is None:
            raise Refused("missing_header", f"missing {self.header} header")
        items = list(map(str.strip, value.split(self.separator))) if self.separator else [value]
        signatures = self._decoded(items, self.header)
        if not self.timestamp:
            return signatures, self.parts(request, "", url), None
        if self.timestamp.endswith("="):
            place, stamp = self.header, ""
            for item in items:
                if item.startswith(self.timestamp):
                    stamp = item[len(self.timestamp) :]
                    break
        else:
            place, stamp = self.timestamp, required_header(request, self.timestamp)
        signed_at = parse_time(stamp, self.timestamp_format)
        if signed_at is None:
            raise Refused("malformed_header", f"malformed timestamp in {place}")
        return signatures, self.parts(request, stamp, url), signed_at

    def seal(self, request: Request, key: Key, now: float, url: str) -> None:
        headers, name = request.headers, self.header.lower()
        stamp = format_time(now, self.timestamp_format)
        if self.timestamp.endswith("="):
            headers.setdefault(name, self.timestamp + stamp)
        elif self.timestamp:
            headers[self.timestamp.lower()] = stamp
        item = self._encoded(key.sign(self.parts(request, stamp, url)))
        if name not in headers:
            headers[name] = item
        elif self.separator:
            headers[name] += self.separator + item

    def parts(self, request: Request, stamp: str, url: str) -> Parts:
        if self.signed == "{body}":
            return (request.body,)
        values = {"{timestamp}": stamp, "{url}": url, "{method}": request.method}
        if self.id_header:
            values["{id}"] = required_header(request, self.id_header)
        return [
            request.body
            if piece == "{body}"
            else values.get(piece, piece).encode("latin-1", "replace")
            for piece in self._pieces
        ]

    def _decoded(self, items: list[str], place: str) -> list[bytes]:
        decode, size, signatures = _CODECS[self.encoding][0], self.algorithm.size, []
        for item in items:
            if item.startswith(self.prefix):
                try:
                    signature = decode(item[len(self.prefix) :])
                except ValueError:
                    continue
                if len(signature) == size or (signature and size is None):
                    signatures.append(signature)
        if not 0 < len(signatures) <= _MAX_SIGNATURES:
            expected = f"{self.prefix}<{self.encoding}>"
            raise Refused("malformed_header", f"malformed {place}: expected {expected}")
        return signatures

    def _encoded(self, signature: bytes) -> str:
        return self.prefix + _CODECS[self.encoding][1](signature)

    @cached_property
    def _pieces(self) -> list[str]:
        return [piece for piece in PLACEHOLDER.split(as_received(self.signed)) if piece]


def required_header(request: Request, name: str) -> str:
    value = request.headers.get(name.lower())
    if value is None:
        raise Refused("missing_header", f"missing {name} header")
    return value


def wire_bytes(text: str) -> bytes:
    return text.encode("latin-1", "replace")


def parse_time(stamp: str, format: TimeFormat) -> float | None:
    """The format `any` goes by the stamp's shape, and takes a time with no zone as UTC."""
    if format != "rfc3339" and stamp.isascii() and stamp.isdigit() and len(stamp) <= 20:
        is_fine = format == "milliseconds" or (format == "any" and len(stamp) > 11)
        return int(stamp) / (1000 if is_fine else 1)
    if format not in ("rfc3339", "any"):
        return None
    try:
        moment = datetime.fromisoformat(stamp)
    except ValueError:
        return None
    if not moment.tzinfo and format == "rfc3339":
        return None
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()


def format_time(now: float, format: TimeFormat) -> str:
    if format == "rfc3339":
        return datetime.fromtimestamp(now, UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ")
    return str(int(now * 1000 if format == "milliseconds" else now))

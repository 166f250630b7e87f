"""Shared secrets, and what every kind of key can do."""

import binascii
import hashlib
import hmac
import secrets
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass

Parts = Sequence[bytes]
"""Signed bytes, in pieces, so that a large body is not copied to join them."""


class Key(ABC):
    @abstractmethod
    def sign(self, parts: Parts) -> bytes: ...

    def check(self, parts: Parts, signatures: list[bytes]) -> tuple[bool, bytes]:
        """Whether one of the signatures is right, and a digest of `parts` if one was made."""
        expected = self.sign(parts)
        for signature in signatures:
            if hmac.compare_digest(expected, signature):
                return True, expected
        return False, expected


def _make_shared() -> tuple[str, str]:
    secret = secrets.token_hex(32)
    return secret, secret


@dataclass(frozen=True)
class Algorithm:
    load: Callable[[str], Key]
    """Raises ValueError for a malformed secret."""
    expects: str = "text"
    """What a secret looks like, for messages."""
    size: int | None = None
    """Of a signature, in bytes."""
    make_secret: Callable[[], tuple[str, str]] = _make_shared


class HmacKey(Key):
    def __init__(self, secret: bytes, hash: str = "sha256") -> None:
        if not secret:
            raise ValueError("anyone can sign with an empty key")
        self.secret = secret
        self._keyed = hmac.new(secret, digestmod=hash)

    def sign(self, parts: Parts) -> bytes:
        mac = self._keyed.copy()
        for part in parts:
            mac.update(part)
        return mac.digest()


class TokenKey(Key):
    """A secret that is sent as it is."""

    def __init__(self, secret: str) -> None:
        self._token = secret.encode(errors="surrogateescape")

    def sign(self, parts: Parts) -> bytes:
        return self._token

    def check(self, parts: Parts, signatures: list[bytes]) -> tuple[bool, bytes]:
        return super().check(parts, signatures)[0], b""


def from_base64(text: str) -> bytes:
    """Either alphabet, padded or not."""
    plain = text.replace("-", "+").replace("_", "/").rstrip("=")
    return binascii.a2b_base64(plain + "=" * (-len(plain) % 4), strict_mode=True)


def to_base64(raw: bytes) -> str:
    return binascii.b2a_base64(raw, newline=False).decode()


def digest_of(parts: Parts) -> bytes:
    digest = hashlib.sha256()
    for part in parts:
        digest.update(part)
    return digest.digest()


def hash_of(*parts: bytes) -> str:
    """32 hex digits that stand for these bytes."""
    return digest_of(parts)[:16].hex()


_SECRET_DECODERS: dict[str, Callable[[str], bytes]] = {
    "text": lambda secret: secret.encode(errors="surrogateescape"),
    "hex": bytes.fromhex,
    "base64": from_base64,
}


def hmac_with(hash: str = "sha256", secret_encoding: str = "text") -> Algorithm:
    decode = _SECRET_DECODERS[secret_encoding]
    size = hashlib.new(hash).digest_size
    return Algorithm(lambda secret: HmacKey(decode(secret), hash), secret_encoding, size)


HMAC_SHA256 = hmac_with()
TOKEN = Algorithm(TokenKey)

"""Shared secrets, and what every kind of key can do."""

import binascii
import hashlib
import hmac
import secrets
import unicodedata
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

Parts = Sequence[bytes]
"""Signed bytes, in pieces, so that a large body is not copied to join them."""


SECRET = b"{the secret}"
"""Stands, as this very object, where a plain hash takes its secret among the parts."""


class Key(ABC):
    endorsements: tuple[str, ...] = ()
    """What a published key says that it may sign for."""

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
    adopt: Callable[[Any], Key] | None = None
    """From one of `cryptography`'s keys. Raises ValueError for another kind."""
    is_token: bool = False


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


class HashKey(Key):
    """A plain hash of text that has the secret in it."""

    def __init__(self, secret: bytes, hash: str) -> None:
        self._secret, self._hash = secret, hash

    def sign(self, parts: Parts) -> bytes:
        digest = hashlib.new(self._hash)
        for part in parts:
            digest.update(self._secret if part is SECRET else part)
        return digest.digest()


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


def to_base64url(raw: bytes) -> str:
    """With no padding."""
    return to_base64(raw).replace("+", "-").replace("/", "_").rstrip("=")


def digest_of(parts: Parts) -> bytes:
    digest = hashlib.sha256()
    for part in parts:
        digest.update(part)
    return digest.digest()


def hash_of(*parts: bytes) -> str:
    """32 hex digits that stand for these bytes."""
    digest = hashlib.sha256(parts[0]).digest() if len(parts) == 1 else digest_of(parts)
    return digest[:16].hex()


def _from_text(secret: str) -> bytes:
    return secret.encode(errors="surrogateescape")


def _from_html(secret: str) -> bytes:
    """With the five entities that WordPress's `wp_specialchars_decode` knows."""
    entities = {"&lt;": "<", "&gt;": ">", "&quot;": '"', "&#039;": "'", "&amp;": "&"}
    for entity, character in entities.items():
        secret = secret.replace(entity, character)
    return _from_text(secret)


def _from_whsec(secret: str) -> bytes:
    """Supabase shows its secrets with `v1,` in front."""
    return from_base64(secret.removeprefix("v1,").removeprefix("whsec_"))


def _make_whsec() -> tuple[str, str]:
    secret = "whsec_" + to_base64(secrets.token_bytes(32))
    return secret, secret


_SECRET_DECODERS: dict[str, Callable[[str], bytes]] = {
    "text": _from_text,
    "hex": bytes.fromhex,
    "base64": from_base64,
    "whsec": _from_whsec,
    "nfkd": lambda secret: _from_text(unicodedata.normalize("NFKD", secret)),
    "html": _from_html,
}


def hmac_with(
    hash: str = "sha256", secret_encoding: str = "text", *, plain: bool = False
) -> Algorithm:
    """With `plain` it is no HMAC, but a hash of parts among which is SECRET."""
    decode, size = _SECRET_DECODERS[secret_encoding], hashlib.new(hash).digest_size

    def load(secret: str) -> Key:
        return (HashKey if plain else HmacKey)(decode(secret), hash)

    if secret_encoding == "whsec":
        return Algorithm(load, "whsec_ and then base64", size, _make_whsec)
    return Algorithm(load, secret_encoding, size)


def _load_login(secret: str) -> Key:
    if ":" not in secret or secret == ":":
        raise ValueError("not a login")
    return TokenKey(secret)


def _make_login() -> tuple[str, str]:
    login = f"hookgate:{secrets.token_hex(32)}"
    return login, login


HMAC_SHA256 = hmac_with()
TOKEN = Algorithm(TokenKey, is_token=True)
LOGIN = Algorithm(_load_login, "like user:password", make_secret=_make_login, is_token=True)

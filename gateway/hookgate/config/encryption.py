"""Encrypting tenants' secrets under HOOKGATE_ENCRYPTION_KEY."""

import os

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.kdf.hkdf import HKDF

from hookgate.config.schema import ENCRYPTION_KEY
from hookgate.errors import ConfigError
from hookgate.telemetry.redaction import conceal

KEY_ID_LENGTH = 8

_SHORTEST_KEY = 32
_NONCE = 12
_WRONG = (
    f"{ENCRYPTION_KEY} lacks a key that tenants' secrets in this Redis are encrypted with. Put it "
    "back, after any newer key and a comma; drop an old key only after `hookgate tenants rekey`"
)


class Cipher:
    """A sealed value is its key's ID, a nonce, and AES-256-GCM's output."""

    def __init__(self) -> None:
        given = [key.strip() for key in os.environ.get(ENCRYPTION_KEY, "").split(",")]
        if not any(given):
            raise ConfigError(
                f"{ENCRYPTION_KEY} is not set, and tenants' secrets are encrypted with it. Give "
                "every process the same key; `hookgate secret` makes a new one"
            )
        self._keys: dict[bytes, AESGCM] = {}
        for key in filter(None, given):
            if len(key) < _SHORTEST_KEY:
                raise ConfigError(
                    f"{ENCRYPTION_KEY} is too short: use what `hookgate secret` prints"
                )
            derived = HKDF(SHA256(), 36, None, b"hookgate registry").derive(
                os.fsencode(conceal(key))
            )
            self._keys[derived[32:].hex().encode()] = AESGCM(derived[:32])
        self.newest = next(iter(self._keys))

    def require(self, key_ids: list[bytes]) -> None:
        if not self._keys.keys() >= set(key_ids):
            raise ConfigError(_WRONG)

    def seal(self, plain: bytes, place: str) -> bytes:
        """It opens only at the same `place`, so it cannot be copied to another tenant."""
        nonce = os.urandom(_NONCE)
        return self.newest + nonce + self._keys[self.newest].encrypt(nonce, plain, place.encode())

    def open(self, sealed: bytes, place: str) -> bytes:
        key_id, rest = sealed[:KEY_ID_LENGTH], sealed[KEY_ID_LENGTH:]
        self.require([key_id])
        try:
            return self._keys[key_id].decrypt(rest[:_NONCE], rest[_NONCE:], place.encode())
        except InvalidTag, ValueError:
            raise ConfigError("a tenant's encrypted record is damaged: remove it") from None

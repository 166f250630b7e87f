"""Ed25519 and ECDSA. `cryptography` is imported on first use: most gateways never need it."""

import re
import secrets
from abc import abstractmethod
from contextlib import suppress

from hookgate.errors import ConfigError
from hookgate.senders.keys import Algorithm, Key, Parts, from_base64, to_base64

_CANNOT_SIGN = (
    "a public key cannot sign, and only the sender has its private key; "
    "to try this source out, give it a private key from its sender's make_secret()"
)


class _KeyPair(Key):
    @abstractmethod
    def _verify(self, signature: bytes, message: bytes) -> None: ...

    def check(self, parts: Parts, signatures: list[bytes]) -> tuple[bool, bytes]:
        from cryptography.exceptions import InvalidSignature

        message = b"".join(parts)
        for signature in signatures:
            with suppress(InvalidSignature):
                self._verify(signature, message)
                return True, b""
        return False, b""


class Ed25519Key(_KeyPair):
    def __init__(self, raw: bytes, *, private: bool) -> None:
        """A private key is its seed, which its public key may follow."""
        from cryptography.hazmat.primitives.asymmetric import ed25519

        # A placeholder of zeros is a point for which anyone can forge signatures.
        if len(raw) not in (32, 64) or not any(raw[1:31]):
            raise ValueError("not an Ed25519 key")
        self._private = ed25519.Ed25519PrivateKey.from_private_bytes(raw[:32]) if private else None
        self.public = self._private.public_key().public_bytes_raw() if self._private else raw
        self._public = ed25519.Ed25519PublicKey.from_public_bytes(self.public)

    def sign(self, parts: Parts) -> bytes:
        if self._private is None:
            raise ConfigError(_CANNOT_SIGN)
        return self._private.sign(b"".join(parts))

    def _verify(self, signature: bytes, message: bytes) -> None:
        self._public.verify(signature, message)


class EcdsaKey(_KeyPair):
    def __init__(self, secret: str) -> None:
        from cryptography.exceptions import UnsupportedAlgorithm
        from cryptography.hazmat.primitives import hashes, serialization
        from cryptography.hazmat.primitives.asymmetric import ec

        der = from_base64(re.sub(r"-----[A-Z ]+-----|\s", "", secret))
        key: object
        try:
            try:
                key = serialization.load_der_public_key(der)
            except ValueError:
                key = serialization.load_der_private_key(der, None)
        except (TypeError, UnsupportedAlgorithm):
            key = None
        self._private = key if isinstance(key, ec.EllipticCurvePrivateKey) else None
        public = self._private.public_key() if self._private else key
        if not isinstance(public, ec.EllipticCurvePublicKey):
            raise ValueError("not an ECDSA key")
        self._public = public
        self._algorithm = ec.ECDSA(hashes.SHA256())

    def sign(self, parts: Parts) -> bytes:
        if self._private is None:
            raise ConfigError(_CANNOT_SIGN)
        return self._private.sign(b"".join(parts), self._algorithm)

    def _verify(self, signature: bytes, message: bytes) -> None:
        self._public.verify(signature, message, self._algorithm)


def _load_hex_ed25519(secret: str) -> Key:
    raw = bytes.fromhex(secret)
    return Ed25519Key(raw, private=len(raw) == 64)


def _make_hex_ed25519() -> tuple[str, str]:
    seed = secrets.token_bytes(32)
    public = Ed25519Key(seed, private=True).public
    return public.hex(), (seed + public).hex()


def _make_ecdsa() -> tuple[str, str]:
    from cryptography.hazmat.primitives import serialization as formats
    from cryptography.hazmat.primitives.asymmetric import ec

    key, der = ec.generate_private_key(ec.SECP256R1()), formats.Encoding.DER
    public = key.public_key().public_bytes(der, formats.PublicFormat.SubjectPublicKeyInfo)
    private = key.private_bytes(der, formats.PrivateFormat.PKCS8, formats.NoEncryption())
    return to_base64(public), to_base64(private)


ED25519 = Algorithm(_load_hex_ed25519, "a public key of 64 hex digits", 64, _make_hex_ed25519)
ECDSA = Algorithm(EcdsaKey, "an ECDSA public key, in base64 or PEM", None, _make_ecdsa)

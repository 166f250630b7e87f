"""Ed25519, ECDSA and RSA. `cryptography` is imported on first use: most gateways never need it."""

import json
import re
import secrets
from contextlib import suppress
from functools import lru_cache, partial
from typing import Any

lazy import jwt
lazy from cryptography import x509
lazy from cryptography.exceptions import InvalidSignature, UnsupportedAlgorithm
lazy from cryptography.hazmat.primitives import hashes, serialization
lazy from cryptography.hazmat.primitives.asymmetric import ec, ed25519, padding, rsa

from hookgate.errors import ConfigError
from hookgate.senders.keys import Algorithm, Key, Parts, from_base64, to_base64

CANNOT_SIGN = (
    "a public key cannot sign, and only the sender has its private key; to try a development "
    "source out, give it the private key from `hookgate secret SENDER` as its secret"
)
_SHORTEST_RSA = 1024  # bits; Postal's keys are no longer


class KeyPair(Key):
    """One of `cryptography`'s keys, with the further arguments of its `sign` and `verify`."""

    def __init__(self, key: Any, *how: object) -> None:
        self._private = key if hasattr(key, "sign") else None
        self._public = public_half(key)
        self._signing = self._verifying = how

    def sign(self, parts: Parts) -> bytes:
        if self._private is None:
            raise ConfigError(CANNOT_SIGN)
        signature: bytes = self._private.sign(b"".join(parts), *self._signing)
        return signature

    def check(self, parts: Parts, signatures: list[bytes]) -> tuple[bool, bytes]:
        message = b"".join(parts)
        for signature in signatures:
            with suppress(InvalidSignature):
                self._public.verify(signature, message, *self._verifying)
                return True, b""
        return False, b""


class Ed25519Key(KeyPair):
    def __init__(self, raw: bytes, *, private: bool) -> None:
        """A private key is its seed, which its public key may follow."""
        # A placeholder of zeros is a point for which anyone can forge signatures.
        if len(raw) not in (32, 64) or not any(raw[1:31]):
            raise ValueError("not an Ed25519 key")
        if private:
            super().__init__(ed25519.Ed25519PrivateKey.from_private_bytes(raw[:32]))
        else:
            super().__init__(ed25519.Ed25519PublicKey.from_public_bytes(raw))
        self.public: bytes = self._public.public_bytes_raw()


class _RsaKey(KeyPair):
    def __init__(self, hash: str, pss: bool, key: Any) -> None:
        digest = _hash(hash)
        super().__init__(_of_kind("rsa", key), padding.PKCS1v15(), digest)
        if pss:
            self._signing = padding.PSS(padding.MGF1(digest), padding.PSS.DIGEST_LENGTH), digest
            self._verifying = padding.PSS(padding.MGF1(digest), padding.PSS.AUTO), digest


def public_half(key: Any) -> Any:
    return key.public_key() if hasattr(key, "public_key") else key


def kind_of(key: Any) -> str:
    """`rsa`, `ecdsa` or `ed25519`; or empty for any other, or a weak one."""
    key = public_half(key)
    if isinstance(key, rsa.RSAPublicKey):
        return "rsa" if key.key_size >= _SHORTEST_RSA else ""
    if isinstance(key, ed25519.Ed25519PublicKey):
        return "ed25519" if any(key.public_bytes_raw()[1:31]) else ""
    return "ecdsa" if isinstance(key, ec.EllipticCurvePublicKey) else ""


@lru_cache(32)  # a private RSA key takes 50 ms to check, and each signing would load it
def parse_key(text: str) -> Any:
    """A public or private key, or a certificate: PEM, the base64 of its DER, or a JWK."""
    if text.lstrip().startswith("{"):
        return parse_jwk(json.loads(text))
    # A variable often has a PEM's line feeds written out. Of a chain, the first is the signer's.
    der = from_base64(re.sub(r"-----[A-Z ]+-----|\s|\\n", "", text.partition("-----END")[0]))
    with suppress(ValueError, UnsupportedAlgorithm):
        return serialization.load_der_public_key(der)
    with suppress(ValueError, TypeError, UnsupportedAlgorithm):
        return serialization.load_der_private_key(der, None)
    try:
        certificate = x509.load_der_x509_certificate(der)
        certificate.public_key()
    except x509.InvalidVersion, UnsupportedAlgorithm:
        raise ValueError("not a usable certificate") from None
    return certificate


def parse_jwk(jwk: Any) -> Any:
    try:
        # Without `alg`, which a set may give as one that PyJWT lacks.
        key = jwt.PyJWK({name: value for name, value in jwk.items() if name != "alg"}).key
    except jwt.PyJWTError, AttributeError, KeyError, TypeError:
        raise ValueError("not a JWK") from None
    if not kind_of(key):
        raise ValueError("not a public key")
    return key


def make_pair(kind: str) -> tuple[str, str]:
    """A public and a private key. `kind` is `rsa`, `ed25519`, or a curve such as `SECP256R1`."""
    key: Any
    if kind == "rsa":
        key = rsa.generate_private_key(65537, 2048)
    elif kind == "ed25519":
        key = ed25519.Ed25519PrivateKey.generate()
    else:
        key = ec.generate_private_key(getattr(ec, kind)())
    der = serialization.Encoding.DER
    public = key.public_key().public_bytes(der, serialization.PublicFormat.SubjectPublicKeyInfo)
    private = key.private_bytes(
        der, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )
    return to_base64(public), to_base64(private)


def _of_kind(kind: str, key: Any) -> Any:
    if kind_of(key) != kind:
        raise ValueError(f"not an {kind} key")
    return key


def _hash(name: str) -> Any:
    return getattr(hashes, name.upper())()


def _load_ed25519(secret: str) -> Key:
    if re.fullmatch(r"([0-9a-fA-F]{64}){1,2}", secret):
        return Ed25519Key(bytes.fromhex(secret), private=len(secret) == 128)
    if re.fullmatch(r"[\w+/-]{43}=?", secret):
        return Ed25519Key(from_base64(secret), private=False)
    return _adopt_ed25519(parse_key(secret))


def _adopt_ed25519(key: Any) -> Key:
    return KeyPair(_of_kind("ed25519", key))


def _make_hex_ed25519() -> tuple[str, str]:
    seed = secrets.token_bytes(32)
    public = Ed25519Key(seed, private=True).public
    return public.hex(), (seed + public).hex()


def ecdsa_with(hash: str = "sha256") -> Algorithm:
    def adopt(key: Any) -> Key:
        return KeyPair(_of_kind("ecdsa", key), ec.ECDSA(_hash(hash)))

    expects, make = "an ECDSA public key, in base64 or PEM", partial(make_pair, "SECP256R1")
    return Algorithm(lambda secret: adopt(parse_key(secret)), expects, None, make, adopt)


def rsa_with(hash: str = "sha256", *, pss: bool = False) -> Algorithm:
    adopt = partial(_RsaKey, hash, pss)
    expects, make = "an RSA public key, in base64 or PEM", partial(make_pair, "rsa")
    return Algorithm(lambda secret: adopt(parse_key(secret)), expects, None, make, adopt)


ED25519 = Algorithm(
    _load_ed25519,
    "an Ed25519 public key, in hex, base64 or PEM",
    64,
    _make_hex_ed25519,
    _adopt_ed25519,
)
ECDSA = ecdsa_with()
RSA = rsa_with()

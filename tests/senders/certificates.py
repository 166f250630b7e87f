"""Keys and certificates of our own, in the shapes that senders publish theirs."""

import base64
import json
from datetime import UTC, datetime, timedelta
from functools import cache

import jwt
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec, rsa

from tests.senders.wire import b64

APPLE_LEAF, APPLE_MIDDLE = "1.2.840.113635.100.6.11.1", "1.2.840.113635.100.6.2.1"
PEM, DER = serialization.Encoding.PEM, serialization.Encoding.DER


def rsa_key(number=0):
    return _rsa_key(number)


@cache
def _rsa_key(number):
    return rsa.generate_private_key(65537, 2048)


@cache
def ec_key(number=0):
    return ec.generate_private_key(ec.SECP256R1())


def private_of(secret):
    return serialization.load_der_private_key(base64.b64decode(secret), None)


def private_pem(key):
    plain = serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    return key.private_bytes(PEM, *plain).decode()


def public_pem(key):
    form = serialization.PublicFormat.SubjectPublicKeyInfo
    return key.public_key().public_bytes(PEM, form).decode()


def jwk(key, kid, **more):
    algorithm = jwt.get_algorithm_by_name(
        "RS256" if isinstance(key, rsa.RSAPrivateKey) else "ES256"
    )
    return json.loads(algorithm.to_jwk(key.public_key())) | {"kid": kid, **more}


def certificate(key, name="signer", issuer=None, *, ca=False, mark=None, days=(-1, 1)):
    """`issuer` is a key and its name. With none it signs itself."""
    issuer_key, issuer_name = issuer or (key, name)
    subject, by = (x509.Name.from_rfc4514_string(f"CN={n}") for n in (name, issuer_name))
    start, end = (datetime.now(UTC) + timedelta(days=n) for n in days)
    builder = x509.CertificateBuilder(by, subject, key.public_key(), 1, start, end)
    usage = x509.KeyUsage(not ca, False, False, False, False, ca, ca, False, False)
    extensions = [
        (x509.BasicConstraints(ca, None), True),
        (usage, True),
        (x509.SubjectKeyIdentifier.from_public_key(key.public_key()), False),
        (x509.AuthorityKeyIdentifier.from_issuer_public_key(issuer_key.public_key()), False),
    ]
    if mark:
        extensions.append((x509.UnrecognizedExtension(x509.ObjectIdentifier(mark), b"\5\0"), False))
    for extension, critical in extensions:
        builder = builder.add_extension(extension, critical)
    return builder.sign(issuer_key, hashes.SHA256())


@cache
def apple_root(number):
    return certificate(ec_key(f"root {number}"), "root", ca=True, days=(-30, 30))


def apple_chain(root=0, leaf=(), middle=(), by=None):
    """`leaf` and `middle` change those certificates' options."""
    options = {"ca": True, "mark": APPLE_MIDDLE, "days": (-30, 30)} | dict(middle)
    issuer = ec_key(by or f"root {root}"), "root"
    second = certificate(ec_key("middle"), "middle", issuer, **options)
    options = {"mark": APPLE_LEAF} | dict(leaf)
    return [
        certificate(ec_key(), "leaf", (ec_key("middle"), "middle"), **options),
        second,
        apple_root(root),
    ]


def token(claims, key, algorithm="HS256", header=None):
    return jwt.encode(claims, _loaded(key, algorithm), headers=header)


@cache
def _loaded(key, algorithm):
    return jwt.Key.load(key if isinstance(key, str) else private_pem(key), algorithm)


def apple_token(payload, chain):
    x5c = [b64(each.public_bytes(DER)) for each in chain]
    return token(payload, ec_key(), "ES256", {"x5c": x5c})


def fingerprint(each):
    return each.fingerprint(hashes.SHA256()).hex()

"""A JWS that brings its own key, in a chain of certificates up to a root that we know."""

from dataclasses import dataclass
from functools import lru_cache
from itertools import pairwise
from typing import Any

from cryptography import x509
from cryptography.exceptions import InvalidSignature, UnsupportedAlgorithm
from cryptography.hazmat.primitives.hashes import SHA256

from hookgate.errors import Refused
from hookgate.senders.fetched import KeyFinder, KeySource
from hookgate.senders.jws import Jws, decoded
from hookgate.senders.keys import Key, from_base64
from hookgate.senders.messages import Request
from hookgate.senders.schemes import Scheme

_LONGEST = 4
_UNSOUND = (
    *(ValueError, TypeError, InvalidSignature, UnsupportedAlgorithm),
    *(x509.ExtensionNotFound, x509.DuplicateExtension, x509.InvalidVersion),
    x509.UnsupportedGeneralNameType,
)


@dataclass(frozen=True)
class Chain(KeySource, KeyFinder):
    roots: tuple[str, ...]
    """The SHA-256 of each trusted root's DER, in hex. The chain must end with one."""
    marks: tuple[str, ...] = ()
    """For each certificate below the root, the signer's first: an extension's OID that it has."""

    def finder(self, login: str) -> KeyFinder:
        return self

    def keys(self, scheme: Scheme, request: Request, now: float) -> list[Key]:
        assert isinstance(scheme, Jws) and scheme.algorithm.adopt
        head, payload, _ = scheme.token_of(request)
        chain = decoded(head).get("x5c")
        try:
            if not (isinstance(chain, list) and all(isinstance(text, str) for text in chain)):
                raise ValueError("no chain")
            public, start, end = _checked(self, tuple(chain))
            key = scheme.algorithm.adopt(public)
        except _UNSOUND:
            problem = "the token's certificates do not lead to a trusted root"
            raise Refused("foreign_key", problem) from None
        # A retry may come after its certificate has expired. The signed time has its own limit.
        is_dated = scheme.timestamp.startswith("claim:")
        if not start <= (scheme.time_in(decoded(payload)) if is_dated else now) <= end:
            raise Refused("expired_key", "a certificate was not valid when the token was signed")
        return [key]


@lru_cache(16)
def _checked(trust: Chain, chain: tuple[str, ...]) -> tuple[Any, float, float]:
    """The signer's key, and the span in which all the certificates are valid."""
    if not 1 < len(chain) <= _LONGEST or (trust.marks and len(chain) != len(trust.marks) + 1):
        raise ValueError("a chain of another length")
    certificates = [x509.load_der_x509_certificate(from_base64(text)) for text in chain]
    if certificates[-1].fingerprint(SHA256()).hex() not in trust.roots:
        raise ValueError("another root")
    # From the root down, so that no stranger's key is ever used.
    for below, (certificate, issuer) in reversed(list(enumerate(pairwise(certificates)))):
        limits = issuer.extensions.get_extension_for_class(x509.BasicConstraints).value
        if not limits.ca or (limits.path_length is not None and limits.path_length < below):
            raise ValueError("an issuer that may not issue this")
        certificate.verify_directly_issued_by(issuer)
    for certificate, mark in zip(certificates, trust.marks, strict=False):
        certificate.extensions.get_extension_for_oid(x509.ObjectIdentifier(mark))
    start = max(certificate.not_valid_before_utc for certificate in certificates)
    end = min(certificate.not_valid_after_utc for certificate in certificates)
    return certificates[0].public_key(), start.timestamp(), end.timestamp()

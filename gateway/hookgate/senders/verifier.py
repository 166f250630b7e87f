"""Whether a request is its sender's: one source's keys, tried on it."""

import hmac
from collections.abc import Sequence
from typing import TYPE_CHECKING

from hookgate.errors import ConfigError, Refused
from hookgate.senders.keys import Key, Parts, TokenKey
from hookgate.senders.messages import KeyNeeded, Request
from hookgate.senders.schemes import Claim, Scheme
from hookgate.senders.sender import MIB, Sender
from hookgate.senders.urls import PublicUrl
lazy from hookgate.senders.templates import query_values

if TYPE_CHECKING:
    from hookgate.senders.fetched import KeyFinder, KeySource

# Of several schemes' refusals, the most telling is given. A sender's own reason beats these.
_LESS_TELLING = {"missing_header": -3, "malformed_header": -2, "bad_signature": -1}
_OWN_KEY = "this source's secret is a key, so the sender's own are not fetched"
# Each item is read with its envelope, so one captured item, repeated, would be quadratic work.
_MOST_REREAD = 16  # times max_body
_SPLIT_FOR_ANYONE = 16_384  # bytes; splitting odd JSON costs ten times as much as reading it

Proof = tuple[Scheme, Key, Parts, bytes, float | None]
"""What fitted, the signed bytes, their digest if one was made, and the time that was signed."""
Finders = list[tuple["KeySource", "KeyFinder"]]


class _Anyone(Scheme):
    """For a source that is allowed to have no secret, and has none."""

    def claim(self, request: Request, url: str) -> Claim:
        return [b""], (), None

    def seal(self, request: Request, key: Key, now: float, url: str) -> None:
        pass


class Verifier:
    def __init__(
        self, sender: Sender, secrets: list[str], url: PublicUrl | None, shared: Finders
    ) -> None:
        """`shared` holds the published keys that all of a source's tenants use."""
        self._sender, self._url = sender, url
        loaded, login = _load(sender, secrets)
        # Once there is a key to check signatures with, a bare token is no longer enough.
        loaded = [pair for pair in loaded if not pair[0].algorithm.is_token] or loaded
        self.keys = [key for _, key in loaded]
        self._checks: list[tuple[Scheme, list[Key], KeyFinder | None]] = []
        finders = [] if login else shared
        for scheme in sender.schemes:
            if keys := [key for owner, key in loaded if owner is scheme]:
                self._checks.append((scheme, keys, None))
            elif scheme.key_source and not loaded:
                self._checks.append((scheme, [], _finder(finders, scheme.key_source, login)))
        if not self._checks:
            self._checks.append((_Anyone(signed=""), [TokenKey("")], None))
        self.schemes = [scheme for scheme, _, _ in self._checks]
        self._advice = "check the secret and public_url" if url else "check the secret"
        self.caveat = _OWN_KEY if sender.scheme.key_source and loaded else ""
        if sender.scheme.key_source:
            self._advice = self.caveat or "check the source's account and mode"

    def verify(self, request: Request, urls: Sequence[str], now: float) -> Proof:
        refusals = []
        for scheme, keys, finder in self._checks:
            try:
                for url in urls:
                    signatures, signed, signed_at = scheme.claim(request, url)
                    # The first key's, so that it is the same whichever signatures were sent.
                    first_digest = b""
                    for key in finder.keys(scheme, request, now) if finder else keys:
                        fits, digest = key.check(signed, signatures)
                        first_digest = first_digest or digest
                        if fits:
                            return scheme, key, signed, first_digest, signed_at
                raise Refused("bad_signature", f"the signature does not match: {self._advice}")
            except KeyNeeded:
                raise
            except Refused as refusal:
                refusals.append((refusal.reason, str(refusal), refusal.status))
        # A new exception: one kept in a local would hold the body until a garbage collection.
        raise Refused(*max(refusals, key=lambda refusal: _LESS_TELLING.get(refusal[0], 0)))

    def verify_items(self, request: Request, urls: Sequence[str], now: float) -> Proof:
        """Every item of a batch, or one forged item could ride along with a captured one."""
        batch, proof, allowance = self._sender.batch, None, _MOST_REREAD * self._sender.max_body
        if len(request.body) > _SPLIT_FOR_ANYONE:
            self.verify(request, urls, now)  # which finds the first item's proof
        for item in (batch and batch.split(request.body)) or ():
            if (allowance := allowance - len(item)) < 0:
                raise Refused("too_large", "the batch has too many items for its envelope", 413)
            proof = self.verify(
                Request(item, request.headers, request.method, request.query), urls, now
            )
        if proof is None:
            raise Refused("missing_header", "the body has no items, so nothing in it is signed")
        return proof

    def explained(self, refusal: Refused, request: Request, now: float) -> Refused:
        reason, message, sender = refusal.reason, str(refusal), self._sender
        encoded = request.headers.get("content-encoding", "").lower() not in ("", "identity")
        is_in_body = not sender.scheme.places or sender.scheme.places[0].startswith("body")
        if encoded and not sender.inflate and (reason == "bad_signature" or is_in_body):
            reason = "content_encoding"
            message = "the signature does not match the bytes received: turn Content-Encoding off"
        elif self._url and reason == "bad_signature" and len(request.body) <= MIB:
            try:
                self.verify(request, self._url.as_addressed(request.headers, request.query), now)
                reason, message = "wrong_url", "signed for another URL: check public_url"
            except Refused:
                pass
        return Refused(reason, message, refusal.status)


def require_url_token(request: Request, token: str) -> None:
    ours = token.encode(errors="surrogateescape")
    if not any(hmac.compare_digest(ours, one) for one in query_values(request.query, "token")):
        raise Refused("wrong_account", "the URL must end in ?token= and the source's verify token")


def _load(sender: Sender, secrets: list[str]) -> tuple[list[tuple[Scheme, Key]], str]:
    """The secrets that are keys; and the first that is not, if keys are fetched with a login."""
    if not secrets and sender.needs_secret:
        raise ConfigError(f"{sender.name} needs a secret")
    source, loaded, logins = sender.scheme.key_source, [], []
    for secret in secrets:
        try:
            loaded += sender.keys_for(secret)
        except ConfigError as error:
            if source and source.needs_login and secret.strip():
                logins.append(secret)
            elif source and secret.strip():
                raise ConfigError(f"{error}; or give it none, to use the sender's own") from None
            else:
                raise
    return loaded, "".join(logins[:1])


def _finder(finders: Finders, source: KeySource, login: str) -> KeyFinder:
    for known, finder in finders:
        if known == source:
            return finder
    finders.append((source, source.finder(login)))
    return finders[-1][1]

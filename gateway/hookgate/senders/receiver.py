"""From a request to its authentic deliveries: verify first, then read."""

from collections.abc import Sequence
from copy import copy
from functools import lru_cache
from os import urandom
from typing import Any

from hookgate.errors import ConfigError, Refused
from hookgate.senders.batches import split_within_bounds
from hookgate.senders.bodies import Reader
from hookgate.senders.credentials import is_private_header, public_query
from hookgate.senders.fields import Field
from hookgate.senders.forms import as_sent
from hookgate.senders.keys import Key, Parts, hash_of
from hookgate.senders.messages import Delivery, KeyNeeded, Reply, Request
from hookgate.senders.names import storable, tenant_name
from hookgate.senders.schemes import Occasion, parse_time
from hookgate.senders.sender import Sender
from hookgate.senders.unwrapping import inflated, redacted
from hookgate.senders.urls import PublicUrl
from hookgate.senders.verifier import Finders, Proof, Verifier, require_url_token


class Receiver:
    """One source's sender and secrets. Safe to share between threads."""

    def __init__(
        self,
        sender: Sender,
        secrets: list[str] | None,
        *,
        url: str | None = None,
        verify_token: str | None = None,
        tenant: Field | None = None,
    ) -> None:
        """With None for `secrets`, it serves only to make others by `for_tenant`.

        `tenant` is where deliveries name theirs.
        """
        self.sender = sender
        self._verify_token = verify_token or ""
        self._tenant = tenant
        self._finders: Finders = []
        self.caveat = ""
        """Why the sender's real deliveries may be refused."""
        self._url = PublicUrl(sender.name, url) if sender.signs_url else None
        if secrets is not None:
            self._use(secrets)

        paths = [*sender.id.paths, *sender.type.paths, *(tuple(p.split(".")) for p in sender.reads)]
        optional = [
            path
            for field in (sender.sent_at, sender.account_at, tenant)
            if field
            for path in field.paths
        ]
        self._reader = Reader([*paths, *optional])
        self._readable = (dict,) if paths else (dict, list)

        schemes = sender.schemes
        places = [place.partition(":") for scheme in schemes for place in scheme.places]
        self._private_query = {name.lower() for kind, _, name in places if kind == "query"}
        tokens = [place for s in schemes if s.algorithm.is_token for place in s.places]
        fields = (place[5:].split(".") for place in tokens if place.startswith("body:"))
        # If an array's first item holds the secret, so may the others.
        in_body = (".".join("*" if step == "0" else step for step in steps) for steps in fields)
        self._redact = (*sender.redact, *in_body)
        are_plain = all(scheme.is_plain for scheme in schemes)
        self._has_more_steps = not are_plain or any(
            (sender.handshakes, sender.inflate, sender.account_at, sender.url_token, self._redact)
        )
        self._may_hash = sender.id.may_be_hashed and all(
            scheme.is_plain or "{body}" in scheme.signed for scheme in schemes
        )

        dropped = {name.lower() for kind, _, name in places if kind == "header"}
        self._is_made_json = sender.scheme.opens_body or bool(
            sender.batch and sender.batch.is_in_form
        )
        if sender.batch or sender.inflate or self._redact or self._is_made_json:
            dropped.add("content-length")
        if sender.inflate:
            dropped.add("content-encoding")
        self._is_stored = lru_cache(512)(
            lambda name: name not in dropped and not is_private_header(name)
        )

    def for_tenant(
        self, tenant: str, secrets: list[str], verify_token: str = "", accounts: Sequence[str] = ()
    ) -> Receiver:
        """One for a tenant with its own URL. It shares all that is costly to make."""
        own = copy(self)
        # A token that ties deliveries to a customer is no use if tenants share it.
        own._verify_token = verify_token or ("" if self.sender.url_token else self._verify_token)
        if accounts:
            own.sender = self.sender.for_accounts(tuple(accounts))
        own._url = self._url and self._url.under(tenant)
        own._use(secrets)
        return own

    def _use(self, secrets: list[str]) -> None:
        sender = self.sender
        verifier = self._verifier = Verifier(sender, secrets, self._url, self._finders)
        if (sender.needs_verify_token or sender.url_token) and not self._verify_token.strip():
            where = "set verify_token_env, or a tenant's own verify_token"
            raise ConfigError(f"{sender.name} needs a verify token: {where}")
        if sender.needs_account and not sender.scheme.accounts:
            raise ConfigError(f"{sender.name} needs account: see `hookgate senders {sender.name}`")
        self._secrets = (*secrets, self._verify_token) if self._verify_token else tuple(secrets)
        self._keys, self.caveat = verifier.keys, verifier.caveat
        self._verify = verifier.verify_items if sender.scheme.per_item else verifier.verify
        id_headers = sender.id.header_names
        self._id_is_unsigned = bool(id_headers) and any(
            scheme.id_header.lower() not in id_headers for scheme in verifier.schemes
        )
        # Otherwise a captured request could run again as a type that its sender never gave it.
        self._any_type = sender.binds_fingerprint or (
            bool(sender.type.header_names) and not self._id_is_unsigned
        )

    def receive(self, request: Request, now: float) -> tuple[list[Delivery], Reply]:
        """The events to store, and the reply once they are stored.

        Raises only Refused, unless the sender is a user's own and its code fails.
        """
        sender = self.sender
        if sender.unsigned_handshake and (
            answer := sender.unsigned_handshake(request, self._keys, self._verify_token)
        ):
            return [], answer
        if sender.other_prefix and sender.scheme.header.lower() not in request.headers:
            request = _renamed(request, *sender.other_prefix)
        urls = self._url.candidates(request.query) if self._url else ("",)
        if self._has_more_steps:
            if isinstance(step := self._before_verifying(request, urls), Reply):
                return [], step
            request = step
        try:
            scheme, key, signed, digest, signed_at = proof = self._verify(request, urls, now)
        except KeyNeeded:
            raise
        except Refused as refusal:
            raise self._verifier.explained(refusal, request, now) from None
        if signed_at is not None:
            self._check_time(signed_at, now)
        if self._has_more_steps:
            if isinstance(step := self._after_verifying(request, proof, urls, now), Reply):
                return [], step
            request = step

        body, headers = request.body, request.headers
        batch = sender.batch
        if batch and batch.unless_header in headers:
            batch = None
        items = split_within_bounds(batch, body) if batch else None
        alone = not batch or (items is None and batch.may_come_alone)
        data = self._reader.read(body, headers) if alone else None
        if sender.sent_at and (
            sent_at := parse_time(sender.sent_at.find(headers, data) or "", "milliseconds")
        ):
            self._check_time(sent_at, now)
        if sender.handshake and (answer := sender.handshake(data, key)):
            return [], answer
        reply = sender.reply(data) if callable(sender.reply) else sender.reply
        if sender.answer:
            reply = sender.answer.to(request)

        query = request.query and public_query(request.query, self._secrets, self._private_query)
        if batch and items is not None:
            read = self._reader.read
            deliveries = [self._delivery(headers, read(i, headers), i, query) for i in items]
            batch.tell_apart(deliveries)
            return deliveries, reply

        identity = signed if "{body}" in scheme.signed else (body,)
        is_implied = sender.id.is_implied(data)
        is_unique = is_implied or (signed_at is not None and self._may_hash)
        delivery = self._delivery(headers, data, body, query, identity if is_unique else None)
        if sender.binds_fingerprint:
            delivery.fingerprint = hash_of(*signed)
        elif self._id_is_unsigned and not is_implied:
            # Hashed once more, so that no part of a valid signature is stored.
            delivery.fingerprint = hash_of(digest) if digest else hash_of(*identity)
        return [delivery], reply

    def stored_headers(self, headers: dict[str, str]) -> dict[str, str]:
        """Those that hold no credential and are not about one connection, read as UTF-8."""
        is_stored = self._is_stored
        stored = {
            name: value if value.isascii() else as_sent(value)
            for name, value in headers.items()
            if is_stored(name)
        }
        if self._is_made_json:
            stored["content-type"] = "application/json"
        return stored

    def _before_verifying(self, request: Request, urls: Sequence[str]) -> Request | Reply:
        sender = self.sender
        if sender.url_token:
            require_url_token(request, self._verify_token)
        if answer := self._handshake(request, self._keys[:1], urls[0], verified=False):
            return answer
        if sender.inflate == "before_verifying":
            return _with_body(request, inflated(request.body, sender.max_body))
        return request

    def _after_verifying(
        self, request: Request, proof: Proof, urls: Sequence[str], now: float
    ) -> Request | Reply:
        sender, (scheme, key, signed, _, _) = self.sender, proof
        if any(handshake.signs_for_anyone(signed) for handshake in sender.handshakes):
            raise Refused("bad_signature", "that is the answer to a handshake, not a signature")
        earliest = now - sender.tolerance - sender.retry_window
        request = scheme.confirm(request, key, Occasion(urls, earliest, now + sender.tolerance))
        if sender.inflate == "after_verifying":
            request = _with_body(request, inflated(request.body, sender.max_body))
        if answer := self._handshake(request, [key], urls[0], verified=True):
            return answer
        if request.method != "POST" and any(h.method == request.method for h in sender.handshakes):
            raise Refused("bad_handshake", "this is not the sender's handshake", 400)
        if sender.account_at:
            self._check_account(request, sender.account_at, scheme.accounts)
        if self._redact:
            return _with_body(request, redacted(request.body, self._redact, self._secrets))
        return request

    def _handshake(
        self, request: Request, keys: list[Key], url: str, verified: bool
    ) -> Reply | None:
        key = keys[0] if keys else None
        for handshake in self.sender.handshakes:
            if handshake.verified == verified and (
                answer := handshake.answer(request, key, self._verify_token, url)
            ):
                return answer
        return None

    def _check_account(self, request: Request, field: Field, accounts: tuple[str, ...]) -> None:
        batch, headers = self.sender.batch, request.headers
        items = batch.split(request.body) if batch else None
        for item in [request.body] if items is None else items:
            if field.find(headers, self._reader.read(item, headers), item) not in accounts:
                raise Refused("wrong_account", "the delivery is for another account: check account")

    def _check_time(self, signed_at: float, now: float) -> None:
        age, sender = now - signed_at, self.sender
        if not -sender.tolerance <= age <= sender.tolerance + sender.retry_window:
            problem = "too old" if age > 0 else "in the future"
            raise Refused("clock_skew", f"the timestamp is {problem}: check for clock skew")

    def _delivery(
        self,
        headers: dict[str, str],
        data: Any,
        body: bytes,
        query: str,
        identity: Parts | None = None,
    ) -> Delivery:
        """`identity` is bytes that no other event has, whose hash can stand in for an ID."""
        sender = self.sender
        id, type = sender.id.find(headers, data, body), sender.type.find(headers, data, body)
        readable = id is not None and type is not None and isinstance(data, self._readable)
        type = storable(type) if type else "unknown"
        any_type = self._any_type
        if not self._id_is_unsigned and not (id and sender.id.paths) and body[:1] != b"{":
            any_type = True  # a form's type depends on the unsigned content type; this ID does not
        tenant = tenant_name(self._tenant.find(headers, data, body) or "") if self._tenant else ""
        if id or identity:
            id = storable(id) if id else hash_of(*identity or ())
            return Delivery(id, type, body, readable, "", query, any_type, True, tenant)
        # A retry and a second event that looks the same cannot be told apart, so both run.
        id = urandom(16).hex()
        # With no body, as in a GET, the event is in the signed URL.
        content = hash_of(query.encode() if self._url and not body else body)
        return Delivery(id, type, body, readable, content, query, has_id=False, tenant=tenant)


def _renamed(request: Request, usual: str, other: str) -> Request:
    """With the other family of headers in place of the usual one, never a mix."""
    family = {
        usual + name[len(other) :]: value
        for name, value in request.headers.items()
        if name.startswith(other)
    }
    if not family:
        return request
    rest = {name: value for name, value in request.headers.items() if not name.startswith(usual)}
    return Request(request.body, rest | family, request.method, request.query)


def _with_body(request: Request, body: bytes) -> Request:
    return Request(body, request.headers, request.method, request.query)

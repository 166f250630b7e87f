"""The description of a sender, from which both verifying and signing follow."""

import json
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any
from urllib.parse import urlencode

from hookgate.errors import ConfigError
from hookgate.senders.batches import Batch
from hookgate.senders.fields import Body, Field, NoId
from hookgate.senders.keys import Key
from hookgate.senders.messages import OK, Reply, Request
from hookgate.senders.options import Inflate
from hookgate.senders.payloads import to_body
from hookgate.senders.schemes import Scheme

if TYPE_CHECKING:
    from hookgate.senders.handshakes import Answer, Handshake

MIB = 2**20
HOUR = 3600
DAY = 24 * HOUR
SHORTEST_MEMORY = 7 * DAY
USUAL_WAIT = 10  # seconds, assumed of a sender that gives no figure
PROBES = ("HEAD", "GET")


def as_json(data: Any) -> bytes:
    try:
        return to_body(data)
    except UnicodeEncodeError:  # a lone surrogate
        return json.dumps(data).encode()


def as_form(data: Any) -> bytes:
    return urlencode(data, doseq=True).encode() if isinstance(data, dict) else as_json(data)


@dataclass(frozen=True, slots=True)
class Sender:
    name: str
    scheme: Scheme
    id: Field = field(default_factory=NoId)
    type: Field = field(default_factory=lambda: Body("type"))

    other_schemes: tuple[Scheme, ...] = ()
    other_prefix: tuple[str, str] | None = None
    """The usual start of its headers' names, and another that they may all have instead."""
    batch: Batch | None = None

    max_body: int = 5 * MIB
    time_limit: float = USUAL_WAIT
    """Seconds that it waits for a reply."""
    remember: float = SHORTEST_MEMORY
    """Seconds for which IDs are remembered."""
    tolerance: float = 300
    """Seconds by which a signed timestamp may be off, either way."""
    retry_window: float = 0
    """Seconds by which it may be older still, if retries may keep the first timestamp."""
    sent_at: Body | None = None
    """A timestamp in the body, in milliseconds."""
    binds_fingerprint: bool = False
    """The signature leaves the event out, so it is good only for the first ID it came with."""
    methods: tuple[str, ...] = ("POST",)
    probes: tuple[str, ...] = ()
    """Further methods, by which it checks that a URL exists. They get an empty 200."""

    reply: Reply | Callable[[Any], Reply] = OK
    handshake: Callable[[Any, Key], Reply | None] | None = None
    """Given a verified body's data and the key that fitted. If it replies, nothing is stored."""
    unsigned_handshake: Callable[[Request, list[Key], str], Reply | None] | None = None
    """The same before verifying, given the request, every key and the verify token."""
    needs_verify_token: bool = False
    reads: tuple[str, ...] = ()
    """The dotted paths that `reply` and `handshake` look at."""

    sample: Mapping[str, Any] = field(default_factory=dict)
    encode: Callable[[Any], bytes] = as_json

    handshakes: tuple[Handshake, ...] = ()
    answer: Answer | None = None
    """A reply that repeats parts of the request, in place of `reply`."""
    empty_refusals: bool = False
    account_at: Field | None = None
    """Where a verified delivery says whose it is, which must be one of the source's accounts."""
    url_token: bool = False
    """Its key is the same for all its customers, so the query must hold the verify token."""
    unsigned: bool = False
    """A source that has no secret takes any request."""
    inflate: Inflate | None = None
    redact: tuple[str, ...] = ()
    """Dotted paths at which a body holds the secret. A `*` is each item of an array."""
    notices: tuple[str, ...] = ()
    """Types that hookgate itself must handle, so that no `type` or `events` hides them."""

    @property
    def schemes(self) -> tuple[Scheme, ...]:
        return (self.scheme, *self.other_schemes)

    @property
    def signs_url(self) -> bool:
        return any(s.needs_url for s in self.schemes) or any(h.needs_url for h in self.handshakes)

    @property
    def needs_secret(self) -> bool:
        source = self.scheme.key_source
        return source.needs_login if source else not self.unsigned

    @property
    def needs_account(self) -> bool:
        return bool(self.account_at) or any(scheme.needs_account for scheme in self.schemes)

    def for_accounts(self, accounts: tuple[str, ...]) -> Sender:
        """One that takes only these customers' deliveries."""
        if not self.needs_account:
            raise ConfigError(f"account does not apply to {self.name}")
        if not all(account.strip() for account in accounts):
            raise ConfigError("account must not be blank")
        first, *others = (each for s in self.schemes for each in s.for_accounts(accounts))
        return replace(self, scheme=first, other_schemes=tuple(others))

    def make_secret(self) -> tuple[str, str]:
        """A fresh secret to verify with, and the one to sign with."""
        return self.scheme.algorithm.make_secret()

    def keys_for(self, secret: str) -> list[tuple[Scheme, Key]]:
        """Each scheme that takes this secret, with the key that it makes of it."""
        if not secret.strip():
            raise ConfigError(f"a secret for {self.name} is blank")
        keys, schemes = [], [s for s in self.schemes if s.takes(secret)] or [self.scheme]
        for scheme in schemes:
            with suppress(ValueError):
                keys.append((scheme, scheme.algorithm.load(secret)))
        if not keys:
            raise ConfigError(f"a secret for {self.name} must be {schemes[0].algorithm.expects}")
        return keys

"""Tenants' endpoints: where their published events go."""

import math
import re
import time
import uuid
from collections.abc import Sequence
from heapq import nlargest
from urllib.parse import parse_qsl, urlsplit

import msgspec
from msgspec.structs import replace

from hookgate.config.durations import parse_duration
from hookgate.errors import HookgateError
from hookgate.handling.patterns import globs_of
from hookgate.senders import SENDERS
from hookgate.senders.keys import from_base64
from hookgate.senders.names import checked_tenant
from hookgate.store.records import Route
from hookgate.store.redis import keys as queue_keys
from hookgate.store.redis.scripts import Command
from hookgate.store.registry import keys
from hookgate.store.registry.vault import Vault
from hookgate.telemetry.redaction import conceal_for
lazy from hookgate.config.addresses import check_url

# Redis matches each published event against all of its tenant's patterns.
_MOST_ENDPOINTS, _MOST_PATTERNS = 50, 200
_MOST_RETIRED = 4
_HIDDEN_VALUES = 4  # of a query: each is looked for in every line about its tenant


class NoSuchEndpoint(HookgateError):
    pass


class StoredEndpoint(msgspec.Struct, frozen=True, omit_defaults=True):
    url: str
    events: list[str]
    secret: str
    revision: str
    """New with each `put`, so that what was learned of an earlier URL is not held against it."""
    retired: list[tuple[str, float]] = []
    """Earlier secrets, each with the time until which it signs too."""
    failing_since: float = 0
    failed_at: float = 0
    disabled: str = ""
    """Why."""
    is_announced: bool = False

    def __repr__(self) -> str:
        return "StoredEndpoint(...)"

    def secrets(self, now: float) -> list[str]:
        return [self.secret, *(secret for secret, until in self.retired if now < until)]


class Endpoints(Vault[StoredEndpoint]):
    prefix, index, shape = keys.ENDPOINTS, keys.ALL_ENDPOINTS, StoredEndpoint

    def conceal(self, group: str, name: str, record: StoredEndpoint) -> None:
        url = urlsplit(record.url)  # a reply may quote any part that holds a token
        values = nlargest(_HIDDEN_VALUES, (value for _, value in parse_qsl(url.query)), key=len)
        parts = url.password or "", url.path, url.query, *values
        conceal_for(group, self.prefix + name, *record.secrets(0), *parts)

    def put(
        self,
        tenant: str,
        name: str,
        url: str | None,
        events: Sequence[str] | None,
        secret: str | None,
    ) -> str:
        """What is None stays as it was. Returns the secret."""
        _check_names(tenant, name)
        if url is not None:
            check_url(url, self.config.endpoints.networks)
        if events is not None:
            _check_patterns(events)
        chosen = None if secret is None else _checked_secret(secret)

        def changed(old: StoredEndpoint | None) -> StoredEndpoint:
            if old is None:
                if url is None:
                    raise NoSuchEndpoint(f"{tenant} has no endpoint {name!r} yet: give its url")
                if self._ask("HLEN", self.prefix + tenant) >= _MOST_ENDPOINTS:
                    raise HookgateError(f"a tenant may have at most {_MOST_ENDPOINTS} endpoints")
                old = StoredEndpoint(url, ["*"], _fresh_secret(), "")
            patterns, revision = list(events or old.events), uuid.uuid4().hex
            retired = old.retired if chosen in (None, old.secret) else []
            return StoredEndpoint(url or old.url, patterns, chosen or old.secret, revision, retired)

        def route(new: StoredEndpoint) -> list[Command]:
            packed = msgspec.msgpack.encode(Route(queue_keys.ENDPOINT + name, globs_of(new.events)))
            routes = queue_keys.ENDPOINT_ROUTES + tenant
            return [("HSET", routes, name, packed), _end_outage(tenant, name)]

        return self.change(tenant, name, changed, route).secret

    def rotate(self, tenant: str, name: str, overlap: float | str) -> str:
        _check_names(tenant, name)
        seconds = parse_duration(overlap) if isinstance(overlap, str) else overlap
        if not (isinstance(seconds, int | float) and 0 <= seconds < math.inf):
            raise HookgateError('overlap must be seconds, or a time like "0s", "15m" or "24h"')

        def rotated(old: StoredEndpoint | None) -> StoredEndpoint:
            if old is None:
                raise NoSuchEndpoint(f"{tenant} has no endpoint {name!r}")
            now = time.time()
            earlier = [(old.secret, now + seconds), *old.retired][:_MOST_RETIRED]
            retired = [(s, min(until, now + seconds)) for s, until in earlier if now < until]
            return replace(old, secret=_fresh_secret(), retired=retired if seconds else [])

        return self.change(tenant, name, rotated).secret

    def remove(self, tenant: str, name: str) -> bool:
        _check_names(tenant, name)
        unroute = ("HDEL", queue_keys.ENDPOINT_ROUTES + tenant, name)
        return self.delete(tenant, name, [unroute, _end_outage(tenant, name)])

    def note(
        self, tenant: str, name: str, revision: str, facts: dict[str, object]
    ) -> StoredEndpoint | None:
        """Records how it is doing. None if it was put again, or removed, since that revision."""

        def noted(old: StoredEndpoint | None) -> StoredEndpoint:
            if old is None or old.revision != revision:
                raise NoSuchEndpoint
            return replace(old, **facts)

        try:
            return self.change(tenant, name, noted)
        except NoSuchEndpoint:
            return None


def _end_outage(tenant: str, name: str) -> Command:
    return "HDEL", queue_keys.OUTAGES, keys.outage_scope(tenant, name)


def _check_names(tenant: str, name: str) -> None:
    checked_tenant(tenant)
    if not (isinstance(name, str) and re.fullmatch(r"[A-Za-z0-9_-]{1,64}", name)):
        raise HookgateError("an endpoint's name must be 1 to 64 letters, digits, _ or -")


def _check_patterns(events: Sequence[str]) -> None:
    is_list = isinstance(events, list | tuple) and 0 < len(events) <= _MOST_PATTERNS
    if not (
        is_list and all(isinstance(p, str) and p.isprintable() and 0 < len(p) < 256 for p in events)
    ):
        raise HookgateError(
            f'events must be a list of 1 to {_MOST_PATTERNS} patterns, such as ["order.*"]'
        )


def _fresh_secret() -> str:
    return SENDERS["standard"].make_secret()[0]


def _checked_secret(secret: str) -> str:
    try:
        if secret.startswith("whsec_") and 24 <= len(from_base64(secret[6:])) <= 64:
            return secret
    except ValueError, AttributeError, TypeError:
        pass
    raise HookgateError("an endpoint's secret must be whsec_ and the base64 of 24 to 64 bytes")

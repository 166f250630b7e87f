"""How a tenant's endpoints are doing, and what was sent to each."""

import time
from datetime import UTC, datetime
from typing import Literal
from urllib.parse import urlsplit

import msgspec

from hookgate.config.schema import APP, Config
from hookgate.operating.finding import NotFound, find_page
from hookgate.store.figures.tenants import endpoint_states
from hookgate.store.history.interface import Query
from hookgate.store.history.records import HandlerRecord
from hookgate.store.redis.keys import ENDPOINT
from hookgate.store.registry.endpoints import Endpoints
from hookgate.store.store import Store

_PAGE = 50
_SECONDS = 0.1


class EndpointStatus(msgspec.Struct, frozen=True):
    tenant: str
    name: str
    host: str | None
    """The rest of the URL may hold a token. None without the encryption key."""
    events: list[str]
    state: Literal["enabled", "failing", "disabled", "unknown"]
    """Only the encryption key tells an enabled one from a disabled one."""
    failing_since: datetime | None
    reason: str
    """Why it is disabled."""


class Sending(msgspec.Struct, frozen=True):
    """One event's way to one endpoint."""

    job: str
    id: str
    type: str
    published_at: datetime
    handler: HandlerRecord


class AttemptPage(msgspec.Struct, frozen=True):
    sendings: list[Sending]
    """Newest first."""
    examined: int
    next: int | None


def host_of(url: str) -> str:
    """All of an endpoint's URL that is shown: the rest may hold a token."""
    return urlsplit(url).netloc.rpartition("@")[2]


def endpoints_of(config: Config, store: Store, *tenants: str) -> list[EndpointStatus]:
    """In three round trips, however many the tenants."""
    found = []
    stored = Endpoints(config, store.redis).all_of(tenants) if config.has_encryption_key else {}
    for (tenant, name), (events, since) in endpoint_states(store.redis, tenants).items():
        if not (record := stored.get((tenant, name))):
            seen: Literal["failing", "unknown"] = "failing" if since else "unknown"
            found.append(EndpointStatus(tenant, name, None, events, seen, since, ""))
            continue
        if record.failing_since:
            since = datetime.fromtimestamp(record.failing_since, UTC)
        found.append(
            EndpointStatus(
                tenant=tenant,
                name=name,
                host=host_of(record.url),
                events=record.events,
                state="disabled" if record.disabled else "failing" if since else "enabled",
                failing_since=since,
                reason=record.disabled,
            )
        )
    return found


def endpoint_status(config: Config, store: Store, tenant: str, name: str) -> EndpointStatus:
    for endpoint in endpoints_of(config, store, tenant):
        if endpoint.name == name:
            return endpoint
    raise NotFound(f"{tenant} has no endpoint {name!r}")


def attempts_of(store: Store, tenant: str, name: str, after: int | None = None) -> AttemptPage:
    """Reads the tenant's events for a tenth of a second at most, since few may be for this one."""
    query, deadline = Query(source=APP, tenant=tenant), time.monotonic() + _SECONDS
    sendings: list[Sending] = []
    examined = 0
    while True:
        page = find_page(store, query, _PAGE, after, seconds=deadline - time.monotonic())
        sendings += [
            Sending(event.job, event.id, event.type, event.received_at, handler)
            for event in page.events
            for handler in event.handlers
            if handler.handler == ENDPOINT + name
        ]
        after, examined = page.next, examined + page.examined
        if after is None or len(sendings) >= _PAGE or time.monotonic() > deadline:
            return AttemptPage(sendings, examined, after)

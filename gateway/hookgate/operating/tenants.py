"""The tenants that stand out: the busiest, the most delayed, the failing and the paused."""

from collections import Counter
from itertools import islice

import msgspec

from hookgate.config.schema import APP, Config
from hookgate.operating.reading import error_line
from hookgate.store.figures.tenants import busiest, paused_tenants, tenant_states, uses_tenants
from hookgate.store.history.interface import Hit, Query
from hookgate.store.history.records import EventRecord
from hookgate.store.store import Store

_NAMED = 5
_SAMPLE = 200  # events of each status


class Failing(msgspec.Struct, frozen=True):
    events: int
    """Retrying or dead."""
    error: str


class TenantHealth(msgspec.Struct, frozen=True):
    """Each is by tenant, with the most notable first."""

    busiest: dict[str, int]
    """Deliveries in about the last hour."""
    delayed: dict[str, float]
    """Seconds since its oldest queued event came."""
    failing: dict[str, Failing]
    paused: list[str]


def tenant_sources(config: Config, store: Store) -> list[str]:
    names = [name for name, source in config.sources.items() if source.tenant]
    return names + [APP] * uses_tenants(store.redis, APP)


def who_is_paused(store: Store, event: EventRecord) -> str:
    """The source or the tenant whose pause holds this event, if any does."""
    if not any(handler.status in ("queued", "retrying") for handler in event.handlers):
        return ""
    if store.stats.census(event.source)[event.source].paused:
        return event.source
    tenants = [event.tenant] if event.tenant else []
    is_held = any(state.paused for state in tenant_states(store.redis, event.source, tenants))
    return f"The tenant {event.tenant}" if is_held else ""


def tenant_health(store: Store, source: str, events: dict[str, int]) -> TenantHealth:
    def sample(status: str, *, oldest_first: bool = False) -> list[Hit]:
        scan = store.in_redis.scan(  # health must be shown while the archive is down
            Query(source=source, statuses=(status,)), oldest_first=oldest_first
        )
        found = islice(scan, _SAMPLE if events[status] else 0)
        return [hit for hit, fits in found if fits and hit.tenant]

    delayed: dict[str, float] = {}
    now = store.history.now()
    for hit in sample("queued", oldest_first=True):
        delayed.setdefault(hit.tenant, max(now - hit.received, 0) / 1e6)
    troubled = sample("retrying") + sample("dead")
    counts, failing = Counter(hit.tenant for hit in troubled), {}
    examples = {hit.tenant: hit.job for hit in reversed(troubled)}
    tenants = [tenant for tenant, _ in counts.most_common(4 * _NAMED)]
    examined = store.history.records([examples[tenant] for tenant in tenants])
    states = tenant_states(store.redis, source, tenants)
    for tenant, event, state in zip(tenants, examined, states, strict=True):
        for handler in event.handlers if event else ():
            last = handler.attempts[-1] if handler.attempts else None
            if last and handler.status in ("retrying", "dead") and last.outcome != "postponed":
                error = f"{handler.handler}: {error_line(last.detail)}"
                failing[tenant] = Failing(state.retrying + state.dead, error)
    return TenantHealth(
        dict(busiest(store.redis, source).most_common(_NAMED)),
        dict(islice(delayed.items(), _NAMED)),
        dict(islice(failing.items(), _NAMED)),
        paused_tenants(store.redis, source, 4 * _NAMED),
    )

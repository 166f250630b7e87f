"""Figures about tenants. They are too many to be metrics' labels, so only the busiest are kept."""

import time
from collections import Counter, defaultdict
from collections.abc import Sequence
from datetime import datetime
from itertools import islice
from typing import Any, NamedTuple

import msgspec
from redis import Redis

from hookgate.config.schema import APP
from hookgate.senders.names import storable
from hookgate.store.history.records import moment
from hookgate.store.records import Outage, Route
from hookgate.store.redis import keys
from hookgate.store.redis.connection import redis_errors
from hookgate.store.registry.keys import ALL_ENDPOINTS, BUSIEST, ENDPOINTS, TENANTS, outage_scope

TenantCounts = defaultdict[str, Counter[str]]
"""By source, then by tenant."""

COUNTED = ("queued", "retrying", "dead")

_PERIOD, _PERIODS = 600, 6
_ADDED, _KEPT = 50, 500
_SCANNED = 2000  # names in one call: about a millisecond


class TenantState(NamedTuple):
    queued: int
    """Or running."""
    retrying: int
    dead: int
    paused: bool


class EndpointState(NamedTuple):
    events: list[str]
    failing_since: datetime | None


def add_busiest(redis: Redis, counts: TenantCounts) -> None:
    pipeline = redis.pipeline()
    for source, tenants in counts.items():
        key = f"{BUSIEST}{source}:{int(time.time() // _PERIOD)}"
        pipeline.zremrangebyrank(key, 0, -_KEPT - 1)
        for tenant, count in tenants.most_common(_ADDED):
            pipeline.zincrby(key, count, tenant)
        pipeline.expire(key, _PERIOD * (_PERIODS + 1))
    with redis_errors(redis):
        pipeline.execute()


def busiest(redis: Redis, source: str) -> Counter[str]:
    """Deliveries in about the last hour: at least so many."""
    now = int(time.time() // _PERIOD)
    periods = [f"{BUSIEST}{source}:{now - back}" for back in range(_PERIODS)]
    with redis_errors(redis):
        found: Any = redis.zunion(periods, withscores=True)
    return Counter({tenant.decode(): int(count) for tenant, count in found})


def paused_tenants(redis: Redis, source: str, most: int) -> list[str]:
    with redis_errors(redis):
        names = islice(redis.sscan_iter(keys.PAUSED_TENANTS + source), most)
        return sorted(name.decode() for name in names)


def uses_tenants(redis: Redis, source: str) -> bool:
    """Whether any is paused, has an event that is not done, or has an endpoint."""
    signs = keys.TENANT_WEIGHTS + source, keys.PAUSED_TENANTS + source
    with redis_errors(redis):
        return bool(redis.exists(*signs, *[ALL_ENDPOINTS] * (source == APP)))


def tenant_states(redis: Redis, source: str, tenants: Sequence[str]) -> list[TenantState]:
    if not tenants:
        return []
    pipeline = redis.pipeline(transaction=False)
    for status in COUNTED:
        pipeline.zmscore(f"{keys.TENANT_COUNTS}{source}:{status}", list(tenants))
    pipeline.smismember(keys.PAUSED_TENANTS + source, list(tenants))
    with redis_errors(redis):
        rows = zip(*pipeline.execute(), strict=True)
    return [TenantState(int(q or 0), int(r or 0), int(d or 0), bool(p)) for q, r, d, p in rows]


def ranked(redis: Redis, source: str, status: str, start: int, most: int) -> list[str]:
    """Those with events of this status, most first."""
    with redis_errors(redis):
        key = f"{keys.TENANT_COUNTS}{source}:{status}"
        found: Any = redis.zrange(key, start, start + most - 1, desc=True)
    return [name.decode() for name in found]


def tenant_totals(redis: Redis, source: str) -> dict[str, int]:
    """How many tenants have events of each status, are paused, and are registered."""
    pipeline = redis.pipeline(transaction=False)
    for status in COUNTED:
        pipeline.zcard(f"{keys.TENANT_COUNTS}{source}:{status}")
    pipeline.scard(keys.PAUSED_TENANTS + source)
    if source == APP:
        pipeline.scard(ALL_ENDPOINTS)
    else:
        pipeline.hlen(TENANTS + source)
    with redis_errors(redis):
        return dict(zip((*COUNTED, "paused", "registered"), pipeline.execute(), strict=True))


def is_registered(redis: Redis, source: str, tenant: str) -> bool:
    """For `app`, whether it has an endpoint."""
    with redis_errors(redis):
        if source == APP:
            return bool(redis.exists(ENDPOINTS + tenant))
        return bool(redis.hexists(TENANTS + source, tenant))


def scan_names(
    redis: Redis, source: str, text: str, cursor: int, *, paused: bool = False
) -> tuple[int, list[str]]:
    """One step through the registered or the paused whose names hold this text, in any case.

    Gives the next cursor too, which is 0 at the end.
    """
    pattern, prefix = f"*{''.join(map(_either_case, text))}*", ""
    found: Any
    with redis_errors(redis):
        if paused:
            cursor, found = redis.sscan(keys.PAUSED_TENANTS + source, cursor, pattern, _SCANNED)
        elif source == APP:
            prefix = ENDPOINTS
            cursor, found = redis.sscan(ALL_ENDPOINTS, cursor, prefix + pattern, _SCANNED)
        else:
            cursor, found = redis.hscan(TENANTS + source, cursor, pattern, _SCANNED)
    return cursor, sorted(name.decode().removeprefix(prefix) for name in found)


def endpoint_states(redis: Redis, tenants: Sequence[str]) -> dict[tuple[str, str], EndpointState]:
    """By tenant and name. These are not encrypted, as the scripts route by them."""
    pipeline = redis.pipeline(transaction=False)
    for tenant in tenants:
        pipeline.hgetall(keys.ENDPOINT_ROUTES + tenant)
    with redis_errors(redis):
        routes = {
            (tenant, name.decode()): msgspec.msgpack.decode(route, type=Route)
            for tenant, found in zip(tenants, pipeline.execute(), strict=True)
            for name, route in sorted(found.items())
        }
        scopes = [outage_scope(*endpoint) for endpoint in routes]
        outages: Any = scopes and redis.hmget(keys.OUTAGES, scopes)
    return {
        endpoint: EndpointState(
            [*map("*".join, route.globs)],
            moment(msgspec.msgpack.decode(outage, type=Outage).since) if outage else None,
        )
        for (endpoint, route), outage in zip(routes.items(), outages, strict=True)
    }


def _either_case(character: str) -> str:
    """As a part of Redis's pattern, which matches bytes."""
    if character.isascii() and character.isalpha():
        return f"[{character.lower()}{character.upper()}]"
    return "\\" + character if character in "*?[]\\" else storable(character)

"""A release's routing table, as workers publish it for the scripts to route by."""

from collections import defaultdict
from collections.abc import Iterable

import msgspec
from redis import Redis

from hookgate.handling.patterns import globs_of
from hookgate.handling.routing import Handler
from hookgate.senders.names import digest
from hookgate.store.messages import Publish
from hookgate.store.records import Limits, Route, Service
from hookgate.store.redis.scripts import run_script

LOWEST_RANK = 0
"""For a stock worker, which starts anew for each job and so must not pass for a new release."""


class Release:
    """Workers with the same sources, handlers' names, patterns and limits are one release."""

    def __init__(
        self, sources: Iterable[str], handlers: Iterable[Handler], rank: int | None = None
    ) -> None:
        by_source: dict[str, dict[str, list[Handler]]] = {
            name: defaultdict(list) for name in sources
        }
        for handler in handlers:
            if handler.source in by_source:
                by_source[handler.source][handler.name].append(handler)
        self._table: dict[str, object] = {}
        self._replying: list[str] = []
        self.routes_ahead = False
        """Whether it has use for a call to Redis while all its slots are taken."""
        for source, by_name in sorted(by_source.items()):
            self._add(source, by_name)
        self.name = digest(repr(self._table))[:12]
        self._rank = rank

    def publish(self, redis: Redis, holder: str, lease: float) -> None:
        """It is live while its holder renews the lease. Published again, it keeps its rank."""
        request = Publish(self.name, lease_name(self.name, holder), lease, self._rank)
        request.replying = self._replying
        pairs = ((field, msgspec.msgpack.encode(value)) for field, value in self._table.items())
        self._rank = run_script(redis, request, *(part for pair in pairs for part in pair))

    def _add(self, source: str, by_name: dict[str, list[Handler]]) -> None:
        routes, routes_ahead = [], len(by_name) > 1
        for name, handlers in by_name.items():
            if patterns := [pattern for handler in handlers for pattern in handler.patterns]:
                routes.append(Route(name, globs_of(patterns)))
            self._table[f"handler {source} {name}"] = _limits_of(handlers)
            routes_ahead |= handlers[0].is_destination
        self._table |= {f"source {source}": Service(routes_ahead), f"routes {source}": routes}
        repliers = [h for handlers in by_name.values() for h in handlers if h.replies]
        if repliers:
            self._table[f"replies {source}"] = [
                Route(h.name, globs_of(h.patterns)) for h in repliers
            ]
            self._replying.append(source)
        self.routes_ahead |= routes_ahead or bool(repliers)


def lease_name(release: str, holder: str) -> str:
    return f"{release}@{holder}"


def _limits_of(handlers: list[Handler]) -> Limits:
    """The strictest, where one function is registered several times."""
    is_destination = handlers[0].is_destination
    limits = _strictest([(h.concurrency, h.rate) for h in handlers], is_destination)
    per_tenant = _strictest(
        [(h.tenant_concurrency, h.tenant_rate) for h in handlers], is_destination
    )
    if per_tenant.concurrency or per_tenant.starts:
        limits.per_tenant = per_tenant
    return limits


def _strictest(
    given: list[tuple[int | None, tuple[int, float] | None]], is_destination: bool
) -> Limits:
    limits = Limits(min((most for most, _ in given if most), default=None))
    limits.is_destination = is_destination
    if rates := [rate for _, rate in given if rate]:
        limits.starts, seconds = min(rates, key=lambda rate: rate[0] / rate[1])
        limits.window = max(round(seconds * 1e6), 1)
    return limits

"""Which tenants' catch-up is due and whose is failing, and the runs that were asked for."""

import time
from typing import Any, Literal

import msgspec
from redis import Redis

from hookgate.store.redis.connection import redis_errors
from hookgate.store.registry import keys
from hookgate.store.registry.note_names import catch_up_request
from hookgate.store.registry.notes import Notes

_NAMED = 3


class RunRequest(msgspec.Struct, frozen=True):
    at: float
    since: float | None
    format: Literal[1] = 1


class Schedule:
    def __init__(self, redis: Redis, source: str) -> None:
        self._redis, self._notes, self._source = redis, Notes(redis), source
        self._due, self._failing = keys.CATCH_UP_DUE + source, keys.CATCH_UP_FAILING + source

    def due(self, by: float, most: int = -1) -> list[str]:
        """Tenants that have an API token, the longest overdue first."""
        with redis_errors(self._redis):
            found: Any = self._redis.zrangebyscore(self._due, "-inf", by, 0, most)
        return [tenant.decode() for tenant in found]

    def take(self, tenant: str, every: float) -> bool:
        """Moves its next run on. False if it is not due, as when another worker has taken it."""
        with redis_errors(self._redis):
            due: Any = self._redis.zscore(self._due, tenant)
            if due is None or due > time.time():
                return False
            self._redis.zadd(self._due, {tenant: time.time() + every}, xx=True)
        return True

    def has(self, tenant: str) -> bool:
        with redis_errors(self._redis):
            return self._redis.zscore(self._due, tenant) is not None

    def request(self, tenant: str, since: float | None) -> None:
        """Has a worker run it now. Of two requests that wait, the earlier `since` holds."""
        waiting = self.requested(tenant)
        times = [at for at in (since, waiting.since if waiting else None) if at is not None]
        request = RunRequest(time.time(), min(times, default=None))
        self._notes.set(catch_up_request(self._source, tenant), msgspec.to_builtins(request))
        if tenant:
            with redis_errors(self._redis):
                self._redis.zadd(self._due, {tenant: 0}, xx=True)

    def requested(self, tenant: str = "") -> RunRequest | None:
        note = self._notes.get(catch_up_request(self._source, tenant))
        return msgspec.convert(note, RunRequest) if note else None

    def end_request(self, tenant: str, request: RunRequest) -> None:
        """One that has come meanwhile stays."""
        if self.requested(tenant) == request:
            self._notes.delete(catch_up_request(self._source, tenant))

    def record(self, tenant: str, problem: str, *, finished: bool = True) -> None:
        with redis_errors(self._redis):
            if problem and self.has(tenant):
                self._redis.hset(self._failing, tenant, problem)
            else:
                self._redis.hdel(self._failing, tenant)
            if not finished:
                self._redis.zadd(self._due, {tenant: time.time()}, xx=True)

    def summary(self) -> tuple[bool, str]:
        """Whether all is well, and a line that says whose catch-up is not."""
        with redis_errors(self._redis):
            tenants, failing = self._redis.zcard(self._due), self._redis.hlen(self._failing)
            some: Any = self._redis.hscan(self._failing)[1]
        named = "; ".join(f"{t.decode()}: {some[t].decode()}" for t in sorted(some)[:_NAMED])
        return not failing, f"{failing:,} of {tenants:,} tenants failing. {named}".rstrip()

"""Which tenants' catch-up is due, and whose is failing."""

import time
from typing import Any

from redis import Redis

from hookgate.store.redis.connection import redis_errors
from hookgate.store.registry import keys

_NAMED = 3


class Schedule:
    def __init__(self, redis: Redis, source: str) -> None:
        self._redis = redis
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

    def record(self, tenant: str, problem: str, *, finished: bool = True) -> None:
        with redis_errors(self._redis):
            if problem and self._redis.zscore(self._due, tenant) is not None:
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

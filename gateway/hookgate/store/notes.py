"""Small shared facts and locks, for catch-up, rate limits and alerts."""

import json
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from redis import Redis
from redis.exceptions import RedisError
from redis.lock import Lock

from hookgate.store import keys
from hookgate.store.connection import redis_errors


class Notes:
    def __init__(self, redis: Redis) -> None:
        self._redis = redis

    def get(self, name: str) -> Any:
        with redis_errors(self._redis):
            return json.loads(self._redis.get(keys.NOTE + name) or "null")

    def set(self, name: str, value: object, ttl: float | None = None) -> None:
        expiry = None if ttl is None else max(round(ttl * 1000), 1)
        with redis_errors(self._redis):
            self._redis.set(keys.NOTE + name, json.dumps(value), px=expiry)

    def delete(self, name: str) -> None:
        with redis_errors(self._redis):
            self._redis.delete(keys.NOTE + name)

    @contextmanager
    def lock(self, name: str, ttl: float) -> Iterator[Lock | None]:
        """The lock, which `reacquire()` renews; or None if someone else holds it."""
        lock = self._redis.lock(keys.LOCK + name, timeout=ttl, blocking=False, thread_local=False)
        with redis_errors(self._redis):
            held = lock.acquire()
        try:
            yield lock if held else None
        finally:
            if held:
                with suppress(RedisError):  # it expires by itself
                    lock.release()

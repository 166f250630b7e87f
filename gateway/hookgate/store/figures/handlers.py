"""Each handler's attempts, as workers have tallied them, and the releases that have it."""

from collections import defaultdict
from typing import Any

from redis import Redis

from hookgate.store.figures.recent import Period, Recent
from hookgate.store.redis import keys
from hookgate.store.redis.connection import redis_errors

Named = tuple[str, str]
"""A source and a handler."""


def field_of(handler: Named, figure: str) -> str:
    """A figure is `attempts`, `failed`, `sum` in microseconds, or a position in BUCKETS."""
    return f"{figure} {handler[0]} {shared_name(handler[1])}"


def shared_name(handler: str) -> str:
    """Endpoints count as one handler, as customers choose their names."""
    return keys.ENDPOINT if handler.startswith(keys.ENDPOINT) else handler


class HandlerStats:
    def __init__(self, redis: Redis) -> None:
        self._redis = redis
        self._recent = {
            "hour": Recent(redis, keys.HANDLER_MINUTE, "hour"),
            "day": Recent(redis, keys.HANDLER_HOUR, "day"),
        }

    def recent(self, period: Period, source: str = "") -> dict[Named, dict[str, int]]:
        """Each one's figures, as `field_of` names them."""
        found: dict[Named, dict[str, int]] = defaultdict(dict)
        for field, count in self._recent[period].sums().items():
            figure, owner, handler = field.split(" ", 2)
            if not source or owner == source:
                found[owner, handler][figure] = count
        return found

    def series(self, period: Period, handlers: list[Named], figure: str) -> list[list[int]]:
        """For each, this figure in every step of the period."""
        fields = [field_of(handler, figure) for handler in handlers]
        steps = self._recent[period].series(fields).values()
        return [[step.get(field, 0) for step in steps] for field in fields]

    def releases(self) -> list[str]:
        """The live ones, newest first."""
        with redis_errors(self._redis):
            found: Any = self._redis.zrange(keys.RELEASES, 0, -1, desc=True)
        return [name.decode() for name in found]

    def of_release(self, release: str) -> set[Named]:
        with redis_errors(self._redis):
            fields: Any = self._redis.hkeys(keys.RELEASE + release)
        parts = (field.decode().split(" ", 2) for field in fields if field.startswith(b"handler "))
        return {(source, handler) for _, source, handler in parts}

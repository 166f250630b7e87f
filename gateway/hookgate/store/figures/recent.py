"""Counts that Redis keeps by the minute and by the hour, read over the last hour or day."""

import threading
from collections import Counter
from collections.abc import Sequence
from datetime import UTC, datetime
from typing import Literal

import msgspec
from redis import Redis

from hookgate.store.redis.connection import redis_errors

Period = Literal["hour", "day"]
Series = dict[datetime, dict[str, int]]
"""By each step's start, oldest first; then by field."""

STEPS: dict[Period, tuple[int, int]] = {"hour": (60, 60), "day": (3600, 24)}
"""The seconds in a step, and the steps in the period."""


class Recent:
    """Each step is a hash. One that has ended never changes, so it is read only once.

    With thousands of sources, reading a whole hour for every page would take seconds.
    """

    def __init__(self, redis: Redis, prefix: str, period: Period) -> None:
        self._redis = redis
        self._prefix = prefix
        self._seconds, self._length = STEPS[period]
        self._reading = threading.Lock()
        self._ended: dict[int, bytes] = {}  # packed, to be subtracted when they leave the period
        self._sums: Counter[bytes] = Counter()

    def sums(self) -> dict[str, int]:
        """By field."""
        with self._reading, redis_errors(self._redis):
            *ended, current = self._steps()
            unread = [step for step in ended if step not in self._ended]
            pipeline = self._redis.pipeline(transaction=False)
            for step in (*unread, current):
                pipeline.hgetall(f"{self._prefix}{step}")
            *found, latest = pipeline.execute()
            for step in self._ended.keys() - ended:
                self._sums -= msgspec.msgpack.decode(self._ended.pop(step))
            for step, fields in zip(unread, found, strict=True):
                counts = dict(zip(fields, map(int, fields.values()), strict=True))
                self._sums.update(counts)
                self._ended[step] = msgspec.msgpack.encode(counts)
            sums = dict(self._sums)
        for field, value in latest.items():
            sums[field] = sums.get(field, 0) + int(value)
        return {field.decode(): count for field, count in sums.items()}

    def series(self, fields: Sequence[str]) -> Series:
        """A field is left out of a step in which it is 0."""
        with redis_errors(self._redis):
            steps, pipeline = self._steps(), self._redis.pipeline(transaction=False)
            for step in steps if fields else ():
                pipeline.hmget(f"{self._prefix}{step}", list(fields))
            found = pipeline.execute() or [()] * len(steps)
        return {
            datetime.fromtimestamp(step * self._seconds, UTC): {
                field: int(value) for field, value in zip(fields, values, strict=True) if value
            }
            for step, values in zip(steps, found, strict=True)
        }

    def _steps(self) -> range:
        current = self._redis.time()[0] // self._seconds
        return range(current - self._length + 1, current + 1)

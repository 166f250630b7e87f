"""When events have arrived, as arrivals.lua records it."""

from typing import NamedTuple

from redis import Redis

from hookgate.store.redis import keys
from hookgate.store.redis.connection import redis_errors


class Period(NamedTuple):
    """A stretch in which the clock did not step back. Its events' times are above `start`."""

    start: int
    end: int


def periods(redis: Redis) -> list[Period]:
    """In order. The first holds what was stored before any arrival was noted."""
    with redis_errors(redis), redis.pipeline(transaction=False) as pipeline:
        pipeline.lrange(keys.CLOCK_STEPS, 0, -1)
        pipeline.get(keys.LAST_ARRIVAL)
        pipeline.time()
        pipeline.llen(keys.CLOCK_STEPS)  # in place of a transaction, which a full Redis refuses
        steps, last, (seconds, microseconds), length = pipeline.execute()
    if length != len(steps):
        return periods(redis)
    times = [0, *map(int, b" ".join(steps).split()), int(last or seconds * 10**6 + microseconds)]
    return [*map(Period, times[::2], times[1::2], strict=True)]


def sequences_before(redis: Redis, period: int, sources: list[str]) -> dict[str, int]:
    """Each source's last sequence number before this period. Known only for the latest."""
    with redis_errors(redis), redis.pipeline(transaction=False) as pipeline:
        pipeline.hmget(keys.STEP_SEQUENCES, sources)
        pipeline.llen(keys.CLOCK_STEPS)
        found, latest = pipeline.execute()
    return {s: int(n) for s, n in zip(sources, found, strict=True) if n and latest == period}

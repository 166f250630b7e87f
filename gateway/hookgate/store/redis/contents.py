"""Telling a database that was never used from one whose events have all left it."""

from redis import Redis

from hookgate.store.redis import keys
from hookgate.store.redis.connection import redis_errors


def has_held_events(redis: Redis) -> bool:
    with redis_errors(redis):
        return bool(redis.exists(keys.SOURCES))

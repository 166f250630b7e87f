"""Bulk actions' records, and the lease that lets one console at a time run each.

They are written by scripts, which work while Redis is full: that is when a discard is needed most.
"""

import uuid
from collections.abc import Sequence
from typing import Any

from redis import Redis

from hookgate.store.messages import Request
from hookgate.store.redis.connection import redis_errors
from hookgate.store.redis.scripts import run_script
from hookgate.store.registry import keys

LEASE = 5.0  # seconds
MOST_OPEN = 3  # for one tenant's tokens
_KEPT = 7 * 86_400
_MOST_LISTED = 50


class _Start(Request):
    script = "tasks/start"
    id: str
    key: str
    sample: str
    index: str
    owner: str
    record: str
    most_open: int = MOST_OPEN
    most_listed: int = _MOST_LISTED
    kept: int = _KEPT
    open: str = keys.OPEN_TASKS


class _Hold(Request):
    script = "tasks/hold"
    id: str
    key: str
    sample: str
    holder: str
    lease: float
    may_take: bool
    record: str
    replayed: Sequence[str]
    ending: str
    kept: int = _KEPT
    open: str = keys.OPEN_TASKS


class _Cancel(Request):
    script = "tasks/cancel"
    id: str
    key: str
    actor: str
    open: str = keys.OPEN_TASKS


class Lease:
    def __init__(self, redis: Redis, id: str) -> None:
        self._redis = redis
        self._names = (id, keys.TASK + id, keys.TASK_SAMPLE + id, uuid.uuid4().hex)

    def hold(
        self,
        record: bytes = b"",
        *,
        may_take: bool = False,
        replayed: Sequence[str] = (),
        ending: str = "",
    ) -> str:
        """One of hold.lua's results."""
        request = _Hold(*self._names, LEASE, may_take, record.decode(), replayed, ending)
        return str(run_script(self._redis, request).decode())


class TaskRecords:
    def __init__(self, redis: Redis) -> None:
        self._redis = redis

    def start(self, id: str, owner: str, record: bytes) -> str:
        """One of start.lua's results. `owner` is the tenant whose token asks, or empty."""
        names = (keys.TASK + id, keys.TASK_SAMPLE + id, keys.TASKS + owner)
        return str(run_script(self._redis, _Start(id, *names, owner, record.decode())).decode())

    def cancel(self, id: str, actor: str) -> bool:
        return bool(run_script(self._redis, _Cancel(id, keys.TASK + id, actor)))

    def read(self, ids: Sequence[str]) -> list[tuple[bytes, str]]:
        """Of those that are kept: the record, and who cancelled it, if anyone."""
        pipeline = self._redis.pipeline(transaction=False)
        for id in ids:
            pipeline.hmget(keys.TASK + id, ["record", "cancelled_by"])
        with redis_errors(self._redis):
            return [(record, (by or b"").decode()) for record, by in pipeline.execute() if record]

    def open(self) -> dict[str, str]:
        """The owner of each that has not ended."""
        with redis_errors(self._redis):
            found: Any = self._redis.hgetall(keys.OPEN_TASKS)
        return {id.decode(): owner.decode() for id, owner in found.items()}

    def latest(self, owner: str) -> list[str]:
        with redis_errors(self._redis):
            found: Any = self._redis.zrange(keys.TASKS + owner, 0, -1)
        return [id.decode() for id in found]

    def sample(self, id: str) -> list[str]:
        with redis_errors(self._redis):
            found: Any = self._redis.lrange(keys.TASK_SAMPLE + id, 0, -1)
        return [job.decode() for job in found]

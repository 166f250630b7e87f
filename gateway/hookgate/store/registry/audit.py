"""The audit trail in Redis: its latest entries, and any that have yet to reach the archive."""

from datetime import datetime
from typing import Any, Literal

import msgspec
from redis import Redis

from hookgate.store.messages import Request
from hookgate.store.redis.connection import redis_errors
from hookgate.store.redis.scripts import run_script
from hookgate.store.registry import keys

KEPT = 10_000
_MOST = 100_000  # while the archive lacks the oldest
# Tenants' tokens write to a trail of their own, so that they cannot push the staff's entries out.
_TRAILS = (keys.AUDIT, keys.TENANTS_AUDIT)

Via = Literal["password", "sso", "token", "cli"]


class Change(msgspec.Struct, kw_only=True):
    """An entry of the audit trail."""

    id: str
    at: datetime
    actor: str
    via: Via
    action: str
    source: str | None = None
    tenant: str | None = None
    subject: str | None = None
    """An event's ID, or the name of an endpoint, a token or a task."""
    details: dict[str, str] = {}
    """Filters and options. Never a secret."""
    count: int = 0
    """How many things it has changed."""
    outcome: Literal["started", "done", "cancelled", "interrupted"] = "started"
    format: Literal[1] = 1


class _Write(Request):
    script = "registry/audit"
    trail: str
    position: int
    entry: str
    has_archive: bool
    kept: int
    most: int = _MOST
    trails: tuple[str, ...] = _TRAILS
    unarchived: str = keys.UNARCHIVED_AUDIT


class _Archived(Request):
    script = "registry/audit_archived"
    positions: list[str]
    entries: list[str]
    trails: tuple[str, ...] = _TRAILS
    unarchived: str = keys.UNARCHIVED_AUDIT


class Trail:
    def __init__(self, redis: Redis, *, has_archive: bool) -> None:
        self._redis = redis
        self._has_archive = has_archive

    def write(self, change: Change | None, position: int = 0, *, by_tenant: bool) -> int:
        """Adds an entry, or else replaces or removes the one at `position`. Returns that."""
        entry = msgspec.json.encode(change).decode() if change else ""
        request = _Write(_TRAILS[by_tenant], position, entry, self._has_archive, KEPT)
        return int(run_script(self._redis, request))

    def before(self, position: int, most: int) -> dict[int, bytes]:
        """The latest entries below this position."""
        pipeline = self._redis.pipeline(transaction=False)
        for key in _TRAILS:
            pipeline.zrevrangebyscore(key, position - 1, 0, 0, most, withscores=True)
        with redis_errors(self._redis):
            found = [(int(at), entry) for trail in pipeline.execute() for entry, at in trail]
        return dict(sorted(found, reverse=True)[:most])

    def has_unarchived(self) -> bool:
        with redis_errors(self._redis):
            return bool(self._redis.exists(keys.UNARCHIVED_AUDIT))

    def unarchived(self, most: int) -> dict[int, bytes]:
        """Some that are new, changed or, if empty, removed."""
        pipeline = self._redis.pipeline(transaction=False)
        with redis_errors(self._redis):
            positions: Any = self._redis.srandmember(keys.UNARCHIVED_AUDIT, most)
            for position in positions:
                for key in _TRAILS:
                    pipeline.zrangebyscore(key, position, position)
            found = iter(pipeline.execute())
        return {int(p): b"".join(a + b) for p, a, b in zip(positions, found, found, strict=True)}

    def mark_archived(self, entries: dict[int, bytes]) -> None:
        request = _Archived([*map(str, entries)], [entry.decode() for entry in entries.values()])
        run_script(self._redis, request)

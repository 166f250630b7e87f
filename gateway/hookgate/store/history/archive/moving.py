"""Moving events from Redis to the archive. Any number of processes may do so at once.

An event is read from Redis while the archive's lock is held, so none that was erased can be written
afterwards. It leaves Redis only once the archive has committed it, and only if it is unchanged.
"""

import time
from itertools import islice
from typing import TYPE_CHECKING

from hookgate.store.history.interface import Query
from hookgate.store.history.matching import FINAL
from hookgate.store.history.records import WholeEvent
from hookgate.store.messages import Request
from hookgate.store.queue.copies import Copies, Copy, in_batches
from hookgate.store.redis import keys
from hookgate.store.redis.connection import redis_errors
from hookgate.store.redis.scripts import run_script
from hookgate.store.store import Store
lazy from hookgate.store.history.archive import audit

if TYPE_CHECKING:
    from hookgate.store.history.archive.writer import Writer

BATCH = 1000
_BATCH_BYTES, _BATCH_SECONDS = 2**24, 2
_PUT_AT_ONCE = 256
_RELEASED_AT_ONCE = 200  # a few milliseconds of Redis's time
_REDELIVERED_AT_ONCE = 100
_PRESSURE = 0.5  # of Redis's memory: well before dead letters could get their source refused
_LOGS = [keys.OLDEST + status for status in ("done", "unhandled")]

Group = tuple[str, str, str, list[str]]
"""A source, a status, an entry of their log of endings, and its events that have not moved."""


class Pick(Request):
    script = "archive/pick"
    most: int
    dead: list[str]


class Release(Request):
    script = "archive/release"
    id: str
    writes: int
    names: list[str]
    groups: list[Group]


class Redeliver(Request):
    script = "archive/redeliver"
    names: list[str]
    copies: dict[str, Copy]


def move(store: Store) -> int:
    """One batch of events, and one of the audit trail.

    Returns how many events, or entries that name none any more, it dealt with.
    """
    if store.trail.has_unarchived():
        audit.copy(store.trail, store.archive())
    dead = _dead_letters(store) if store.stats.memory().share > _PRESSURE else []
    with redis_errors(store.redis):
        if not (dead or store.redis.exists(*_LOGS)):
            return 0
    with store.archive().writing(bind=True) as writer:
        picked = run_script(store.redis, Pick(BATCH, dead))
        groups = [
            (source.decode(), status.decode(), names.decode()) for source, status, names in picked
        ]
        names = dict.fromkeys([name for _, _, group in groups for name in group.split()] + dead)
        ended = filter(_has_ended, filter(None, store.in_redis.stored(list(names))))
        batch = next(in_batches(((w, w.event.size) for w in ended), len(names), _BATCH_BYTES), [])
        batch = _put_some(store, writer, batch)
        id, writes = writer.archive_id, writer.writes()
    moved: set[str] = set()
    for start in range(0, len(batch), _RELEASED_AT_ONCE):
        part = batch[start : start + _RELEASED_AT_ONCE]
        request = Release(id, writes, [whole.event.name for whole in part], [])
        moved.update(map(bytes.decode, run_script(store.redis, request, *(w.record for w in part))))
    left = [(*group, [name for name in group[2].split() if name not in moved]) for group in groups]
    run_script(store.redis, Release(id, writes, [], left))
    return len(moved if batch else groups)


def add_redeliveries(store: Store) -> int:
    """Some of the duplicates that came for archived events. Returns for how many events."""
    with redis_errors(store.redis):
        found = store.redis.hrandfield(keys.REDELIVERIES, _REDELIVERED_AT_ONCE)
    names = [name.decode() for name in found or ()]  # type: ignore[union-attr]
    if names:
        with store.archive().writing() as writer:
            copies = Copies(writer.whole(names).values())
            run_script(store.redis, Redeliver(names, copies.by_name), *copies.arguments)
    return len(names)


def longest_wait(store: Store) -> float:
    """The seconds since the end of the oldest event that has yet to move."""
    with redis_errors(store.redis):
        firsts = [store.redis.zrange(log, 0, 0, withscores=True) for log in _LOGS]
    now = store.history.now()
    return max(((now - float(first[0][1])) / 1e6 for first in firsts if first), default=0)


def _put_some(store: Store, writer: Writer, events: list[WholeEvent]) -> list[WholeEvent]:
    """Those that there was time for. A batch that outlasted its transaction would at every try."""
    end, count = time.monotonic() + _BATCH_SECONDS, 0
    while part := events[count : count + _PUT_AT_ONCE]:
        store.in_redis.complete(part)
        writer.put(part)
        count += len(part)
        if time.monotonic() >= end:
            break
    return events[:count]


def _dead_letters(store: Store) -> list[str]:
    """The oldest of those that have nothing left to run."""
    scan = store.in_redis.scan(Query(statuses=("dead",)), oldest_first=True)
    found: list[str] = []
    while len(found) < BATCH // 4 and (jobs := [hit.job for hit, _ in islice(scan, BATCH // 4)]):
        found += [w.event.name for w in store.in_redis.stored(jobs) if w and _has_ended(w)]
    return found


def _has_ended(whole: WholeEvent) -> bool:
    return all(job.state in FINAL for job in whole.event.jobs)

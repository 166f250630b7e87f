"""What an operator can do to stored events, whether they are in Redis or in the archive."""

import time
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from typing import TYPE_CHECKING

import msgspec
from redis import Redis

from hookgate.errors import StoreError
from hookgate.store.figures.stats import Stats
from hookgate.store.history.in_redis import RedisHistory
from hookgate.store.history.matching import FINAL
from hookgate.store.history.records import WholeEvent
from hookgate.store.messages import Pause, Request
from hookgate.store.queue.copies import Copies, Copy
from hookgate.store.redis import keys
from hookgate.store.redis.scripts import run_script

if TYPE_CHECKING:
    from hookgate.store.history.archive.archive import Archive

_BATCH = 100  # events for one call: a few milliseconds
_FULLEST = 0.7  # of Redis's memory: the rest is for new deliveries
_WAIT_FOR_ROOM = 30  # seconds


class Replay(Request):
    script = "replay"
    jobs: list[str]
    all: bool
    handler: str | None
    dry_run: bool
    actor: str
    copies: dict[str, Copy] = {}


class Discard(Request):
    script = "discard"
    jobs: list[str]
    statuses: list[str] | None
    with_archive: bool
    """The archive's copies are seen to."""
    erasing: bool = False
    even_running: bool = False
    archived: list[str] = []
    """Events that were discarded from the archive alone."""


class Import(Request):
    script = "archive/import"
    copies: list[Copy]
    remember: list[float]
    unfinished: list[bool]


class Changes:
    def __init__(
        self,
        redis: Redis,
        stats: Stats,
        in_redis: RedisHistory,
        archive: Callable[[], Archive] | None,
    ) -> None:
        self._redis = redis
        self._stats = stats
        self._in_redis = in_redis
        self._archive = archive

    def replay(
        self,
        jobs: Sequence[str],
        *,
        all: bool = False,
        handler: str | None = None,
        dry_run: bool = False,
        actor: str = "",
    ) -> list[str]:
        """For the event of each job: one of replay.lua's results."""
        results = []
        for batch in _batches(jobs):
            request = Replay(batch, all, handler, dry_run, actor)
            results += self._in_both(request, self._replay_archived)
        return results

    def discard(self, jobs: Sequence[str], *, statuses: Sequence[str] = ()) -> list[str]:
        """For the event of each job: one of discard.lua's results."""
        results = []
        for batch in _batches(jobs):
            request = Discard(batch, list(statuses) or None, with_archive=not self._archive)
            results += self._in_both(request, self._discard_everywhere)
        return results

    def erase(self, jobs: Sequence[str], *, even_running: bool) -> list[str]:
        """As `discard`, whatever their status, and with any error that is quoted from them."""
        results = []
        for batch in _batches(jobs):
            request = Discard(batch, None, True, erasing=True, even_running=even_running)
            results += self._discard_everywhere(request) if self._archive else self._run(request)
        return results

    def add(self, events: Sequence[WholeEvent], remember: Sequence[float]) -> list[str]:
        """Stores one batch of an import. For each event: one of import.lua's results."""
        self._wait_for_room()
        # The lock keeps an event from moving between the look at the archive and that at Redis.
        with self._archive().writing() if self._archive else nullcontext() as writer:
            archived = writer.rows([whole.event.name for whole in events]) if writer else {}
            copies, request = Copies(), Import([], [], [])
            for whole, seconds in zip(events, remember, strict=True):
                if whole.event.name not in archived:
                    request.copies.append(copies.add(whole))
                    request.remember.append(seconds)
                    request.unfinished.append(any(j.state not in FINAL for j in whole.event.jobs))
            results = iter(self._run(request, copies))
        return ["present" if w.event.name in archived else next(results) for w in events]

    def set_paused(self, source: str, paused: bool, tenant: str = "") -> bool:
        """Whether that changed anything."""
        return bool(run_script(self._redis, Pause(source, paused, tenant)))

    def _in_both(
        self, request: Replay | Discard, in_archive: Callable[..., list[str]]
    ) -> list[str]:
        """Redis first, so that what it alone holds can be changed while the archive is down."""
        results = self._run(request)
        others = [n for n, result in enumerate(results) if result in ("missing", "copied")]
        if self._archive and others:
            again = msgspec.structs.replace(request, jobs=[request.jobs[n] for n in others])
            for n, result in zip(others, in_archive(again), strict=True):
                results[n] = result
        return results

    def _replay_archived(self, request: Replay) -> list[str]:
        assert self._archive
        if len(request.jobs) > 1 and not request.dry_run:
            self._wait_for_room()
        with self._archive().reading() if request.dry_run else self._archive().writing() as reader:
            names = [keys.event_of(job) for job in request.jobs]
            copies = Copies(reader.whole(names, payloads=not request.dry_run).values())
            request.copies = copies.by_name
            return self._run(request, copies)

    def _discard_everywhere(self, request: Discard) -> list[str]:
        assert self._archive
        names = [keys.event_of(job) for job in request.jobs]
        request.with_archive = True
        with self._archive().writing() as writer:
            live = self._in_redis.look_up(names)
            rows, results, doomed, archived = writer.rows(names), self._run(request), {}, []
            for n, name in enumerate(names):
                if not (row := rows.get(name)):
                    continue
                if results[n] == "missing":
                    fits = not request.statuses or row.event.status in request.statuses
                    results[n] = "discarded" if fits else "changed"
                    archived += [name] * fits
                elif row.event.received != live[n].received:  # an earlier event with the same ID
                    continue
                if results[n] == "discarded":
                    doomed[name] = row
            writer.remove(list(doomed.values()), erasing=request.erasing)
        self._run(Discard([], None, True, archived=archived))
        return results

    def _wait_for_room(self) -> None:
        deadline = time.monotonic() + _WAIT_FOR_ROOM
        while self._stats.memory().share > _FULLEST:
            if time.monotonic() > deadline:
                raise StoreError(
                    f"Redis is over {_FULLEST:.0%} full, and the rest is kept for new deliveries: "
                    "raise its maxmemory, or let the workers drain it"
                )
            time.sleep(0.2)

    def _run(self, request: Request, copies: Copies | None = None) -> list[str]:
        results = run_script(self._redis, request, *(copies.arguments if copies else ()))
        return [result.decode() for result in results]


def _batches(jobs: Sequence[str]) -> list[list[str]]:
    return [list(jobs[start : start + _BATCH]) for start in range(0, len(jobs), _BATCH)]

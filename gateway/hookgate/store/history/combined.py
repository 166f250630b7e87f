"""One history, from Redis and the archive together.

An event is in the archive before it leaves Redis, and its row stays when it is brought back. So
Redis is always read first, and where both have an event, Redis's is the true one.
"""

import heapq
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING

from hookgate.errors import StoreError
from hookgate.store.history.archive.binding import Binding
from hookgate.store.history.in_redis import RedisHistory
from hookgate.store.history.interface import Hit, Query
from hookgate.store.history.matching import Matcher, hit_of
from hookgate.store.history.records import EventRecord, WholeEvent
from hookgate.store.history.references import References
from hookgate.store.packing import Payload
from hookgate.store.redis import keys
lazy from hookgate.store.history.archive.schema import term
lazy from hookgate.store.history.archive.searching import Search

if TYPE_CHECKING:
    from hookgate.store.history.archive.archive import Archive
    from hookgate.store.history.archive.reader import Reader, Row

_WINDOW = 99  # events from Redis at a time: with the one after them, one call to it
_TRIES = 5  # to count between two moves


class CombinedHistory:
    def __init__(
        self,
        in_redis: RedisHistory,
        archive: Callable[[], Archive],
        binding: Binding,
        references: References,
    ) -> None:
        self._in_redis = in_redis
        self._archive = archive
        self._binding = binding
        self._references = references

    def now(self) -> int:
        return self._in_redis.now()

    def get(self, source: str, delivery_id: str, tenant: str = "") -> EventRecord | None:
        [event] = self._in_redis.records([name := keys.event_job(source, delivery_id)])
        if event and tenant in ("", event.tenant):
            return event
        scan = self.scan(Query(source=source, id=delivery_id, tenant=tenant), oldest_first=True)
        jobs = sorted((hit.job for hit, fits in scan if fits), key=lambda job: job != name)
        return next(filter(None, self.records(jobs[:1])), None) if delivery_id else None

    def records(self, jobs: Sequence[str]) -> list[EventRecord | None]:
        found = self._filled(jobs, self._in_redis.stored(jobs), payloads=False)
        return [EventRecord.of(w.event, w.details) if w else None for w in found]

    def look_up(self, jobs: Sequence[str]) -> list[Hit]:
        found = zip(
            jobs, self._filled(jobs, self._in_redis.stored(jobs), payloads=False), strict=True
        )
        return [hit_of(w.event.received, job, w.event) if w else Hit(0, job) for job, w in found]

    def whole(self, jobs: Sequence[str]) -> list[WholeEvent | None]:
        return self._filled(jobs, self._in_redis.whole(jobs), payloads=True)

    def payload(self, event: str) -> Payload | None:
        [whole] = self.whole([event])
        return whole.payload if whole else None

    def has_reference(self, value: str) -> bool:
        with self._archive().reading() as reader:
            return bool(reader.with_term(term("ref", value), 1))

    def has_dead(self) -> bool:
        """Whether dead letters have ever moved to the archive."""
        return self._binding.read().has_dead

    def types(self, source: str = "") -> dict[str, list[str]]:
        found = self._in_redis.types(source)
        with suppress(StoreError):  # they are only offered as filters
            for name, types in self.archived_types(source).items():
                found[name] = list(types.union(found.get(name, ())))
        return found

    def archived_types(self, source: str = "") -> dict[str, set[str]]:
        found: dict[str, set[str]] = {}
        with self._archive().reading() as reader:
            for kind in reader.kinds([source] if source else ()):
                found.setdefault(kind.source, set()).add(kind.type)
        return found

    def scan(
        self, query: Query, after: int | None = None, *, oldest_first: bool = False
    ) -> Iterator[tuple[Hit, bool]]:
        step, shown = 1 if oldest_first else -1, set[tuple[str, int]]()
        while True:
            live, until = _window(self._in_redis.scan(query, after, oldest_first=oldest_first))
            # A cause's events can have one position in Redis and another in the archive.
            shown = shown if query.cause else set()
            shown |= {(hit.job, hit.received) for hit, fits in live if fits}
            archived = self._archived(query, after, until, oldest_first, shown)
            yield from heapq.merge(live, archived, key=lambda found: found[0].position * step)
            if (after := until) is None:
                return

    def quick_count(self, query: Query) -> int | None:
        in_redis = self._in_redis.quick_count(query)
        if in_redis is None or not self._may_be_archived(query):
            return in_redis

        def both(reader: Reader, copies: list[Row]) -> int | None:
            live = self._in_redis.quick_count(query)
            archived = None if live is None else self._search(query).count(reader, copies)
            return None if live is None or archived is None else live + archived

        return self.steadily(both)

    def steadily[T](self, count: Callable[[Reader, list[Row]], T]) -> T:
        """Counts while nothing moves. `count` is given the rows of events that are in Redis too."""
        for _ in range(_TRIES):
            with self._archive().reading() as reader:
                writes, copied = reader.writes(), self._binding.copied()
                rows = reader.rows(copied)
                live = self._in_redis.look_up(list(rows))
                copies = [rows[h.job] for h in live if h.received == rows[h.job].event.received]
                result = count(reader, copies)
                if result is None:
                    break
                is_steady = self._binding.copied() == copied
            with self._archive().reading() as reader:
                if is_steady and reader.writes() == writes:
                    break
        return result

    def _may_be_archived(self, query: Query) -> bool:
        statuses = {"dead"} if query.cause else set(query.statuses or ["done"])
        return bool(statuses & {"done", "unhandled"}) or ("dead" in statuses and self.has_dead())

    def _search(self, query: Query) -> Search:
        return Search(self._archive(), query, self._references)

    def _archived(
        self,
        query: Query,
        after: int | None,
        until: int | None,
        oldest_first: bool,
        shown: set[tuple[str, int]],
    ) -> Iterator[tuple[Hit, bool]]:
        if not self._may_be_archived(query):
            return
        wanted = Matcher(query, self._references)
        for batch in self._search(query).batches(after, until, oldest_first):
            rows = [(r, fits) for r, fits in batch if (r.event.name, r.event.received) not in shown]
            in_redis = self._in_redis.stored([row.event.name for row, _ in rows])
            for (row, fits), live in zip(rows, in_redis, strict=True):
                hit = hit_of(row.position, row.event.name, row.event)
                if live and live.event.received == hit.received:  # it has come back
                    hit = hit_of(row.position, hit.job, live.event)
                    fits = fits and wanted.fits(hit) and wanted.fits_jobs(live.event)
                elif live:  # its ID has come again, and its name now leads to the newer event
                    with self._archive().writing() as writer:
                        hit.job = writer.set_aside(hit.job, hit.received)
                if fits and query.cause:
                    shown.add((hit.job, hit.received))
                yield hit, fits

    def _filled(
        self, jobs: Sequence[str], found: list[WholeEvent | None], *, payloads: bool
    ) -> list[WholeEvent | None]:
        """Adds from the archive what Redis lacks, or lost hold of while it was being read."""
        lacking = {
            n: keys.event_of(jobs[n])
            for n, whole in enumerate(found)
            if not whole
            or (payloads and not whole.payload)
            or len(whole.details) < sum(job.has_details for job in whole.event.jobs)
        }
        if lacking:
            with self._archive().reading() as reader:
                archived = reader.whole(lacking.values(), payloads=payloads)
            for n, name in lacking.items():
                found[n] = archived.get(name) or found[n]
        return found


def _window(scan: Iterator[tuple[Hit, bool]]) -> tuple[list[tuple[Hit, bool]], int | None]:
    """The start of a scan, and the position that it reaches if that is not the end."""
    found: list[tuple[Hit, bool]] = []
    for item in scan:
        if len(found) >= _WINDOW and item[0].position != found[-1][0].position:
            return found, found[-1][0].position
        found.append(item)
    return found, None

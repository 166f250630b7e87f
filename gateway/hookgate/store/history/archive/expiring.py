"""Removing what is past retention from the archive, in transactions too short to hold anyone up."""

from collections import defaultdict

from hookgate.store.history.archive.archive import Archive
from hookgate.store.history.archive.reader import Range
from hookgate.store.history.retention import Retention
from hookgate.store.queue.copies import in_batches

_BATCH = 1000
_BATCH_TERMS = 50_000  # entries of the index: an event may have thousands
_SOONEST, _LATEST = 60 * 10**6, 3600 * 10**6  # microseconds between two looks at every source


class Expiry:
    def __init__(self, archive: Archive, retention: Retention) -> None:
        self._archive = archive
        self._retention = retention
        self._due: list[Range] = []
        self._next_look = 0

    def step(self, now: int) -> bool:
        """Removes one batch. Returns whether there is more. `now` is on Redis's clock."""
        if not self._due and now >= self._next_look:
            self._look(now)
        if self._due:
            span = self._due.pop(0)
            with self._archive.writing() as writer:
                # One that was received long ago may have been replayed since.
                rows = [row for row in writer.take(span, _BATCH) if row.event.changed <= span.last]
                weighed = ((row, len(row.extras.terms)) for row in rows)
                some = next(in_batches(weighed, len(rows), _BATCH_TERMS), [])
                writer.remove(some)
            if len(some) < len(rows):
                span.first = rows[len(some)].position
            if not span.is_empty:
                self._due.append(span)
        return bool(self._due)

    def _look(self, now: int) -> None:
        with self._archive.reading() as reader:
            kinds, oldest = reader.kinds(), reader.oldest()
        shortest = round(min(self._retention.shortest.values()) * 1e6)
        wait, due = min(shortest, _LATEST), defaultdict(list)
        for kind in kinds:
            kept = self._retention.microseconds(kind.source, kind.status)
            if kept is not None and kind.id in oldest:
                wait = min(wait, left := oldest[kind.id] + kept - now)
                if left <= 0:
                    due[kind.source, now - kept].append(kind.id)
        self._due = [Range(ids, None, 0, last, 1) for (_, last), ids in due.items()]
        self._next_look = now + max(wait, min(shortest // 2, _SOONEST))

"""Counts of events and of dead letters, with those in the archive added."""

import time
from collections import Counter
from collections.abc import Callable
from typing import TYPE_CHECKING

import msgspec
from redis import Redis

from hookgate.errors import HookgateError
from hookgate.store.figures.stats import Cause, Census, Stats

if TYPE_CHECKING:
    from hookgate.store.history.archive.reader import Reader, Row
    from hookgate.store.history.combined import CombinedHistory


_REST = 5  # seconds without asking an archive that has failed


class StatsWithArchive(Stats):
    """While the archive cannot be used they are Redis's alone: health must still be shown."""

    def __init__(self, redis: Redis, history: CombinedHistory) -> None:
        super().__init__(redis)
        self._history = history
        self._in_redis = Stats(redis)
        self._next_try = 0.0

    def sources(self) -> list[str]:
        def both() -> list[str]:
            return sorted({*self._in_redis.sources(), *self._history.archived_types()})

        return self._or_else(both, self._in_redis.sources)

    def stranded(self, served: list[str]) -> dict[str, int]:
        return self._in_redis.stranded(served)

    def census(self, *names: str) -> dict[str, Census]:
        def both(reader: Reader, copies: list[Row]) -> dict[str, Census]:
            kinds, twice = reader.kinds(names), Counter(row.kind for row in copies)
            wanted = names or sorted({*self._in_redis.sources(), *(kind.source for kind in kinds)})
            found = self._in_redis.census(*wanted)
            for kind in kinds:
                found[kind.source].events[kind.status] += kind.events - twice[kind.id]
            return found

        return self._or_else(
            lambda: self._history.steadily(both), lambda: self._in_redis.census(*names)
        )

    def causes(self) -> list[Cause]:
        def both(reader: Reader, copies: list[Row]) -> list[Cause]:
            twice = Counter(job.cause for row in copies for job in row.event.jobs)
            found = {
                digest: msgspec.structs.replace(group, count=group.count - twice[digest])
                for digest, group in reader.causes().items()
                if group.count > twice[digest]
            }
            found |= {c.digest: joined(c, found.get(c.digest)) for c in self._in_redis.causes()}
            return sorted(found.values(), key=lambda cause: cause.last_at, reverse=True)

        if not self._history.has_dead():
            return self._in_redis.causes()
        return self._or_else(lambda: self._history.steadily(both), self._in_redis.causes)

    def _or_else[T](self, both: Callable[[], T], in_redis: Callable[[], T]) -> T:
        if time.monotonic() >= self._next_try:
            try:
                return both()
            except HookgateError:
                self._next_try = time.monotonic() + _REST
        return in_redis()


def joined(group: Cause, other: Cause | None) -> Cause:
    """Two parts of one group of dead letters."""
    if not other:
        return group
    return msgspec.structs.replace(
        group,
        count=group.count + other.count,
        first_at=min(group.first_at, other.first_at),
        last_at=max(group.last_at, other.last_at),
    )

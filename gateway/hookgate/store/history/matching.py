"""Whether an event fits a query, wherever it is kept."""

from hookgate.handling.patterns import matcher
from hookgate.senders.names import storable
from hookgate.store.history.interface import Hit, Query
from hookgate.store.history.references import References
from hookgate.store.history.text import Needle
from hookgate.store.packing import Payload
from hookgate.store.records import STATUSES, StoredEvent

END_OF_TIME = 2**53
FINAL = ("done", "dead", "unhandled")


class Matcher:
    def __init__(self, query: Query, references: References) -> None:
        self._query = query
        self._references = references
        self._low, self._high = span(query)
        self._needle = Needle(query.contains) if query.contains else None
        self.fits_type = matcher(query.types or ["*"])

    def fits(self, hit: Hit) -> bool:
        """As far as a hit can tell."""
        query = self._query
        return (
            hit.status in (query.statuses or STATUSES)
            and query.source in ("", hit.source)
            and query.tenant in ("", hit.tenant)
            and self._low <= hit.received <= self._high
            and hit.ended <= (query.as_of or END_OF_TIME)
            and self.fits_type(hit.type)
        )

    def fits_jobs(self, event: StoredEvent) -> bool:
        key, cause = storable(self._query.key), self._query.cause
        has_key = not key or any(job.key == key for job in event.jobs)
        return has_key and (not cause or any(job.cause == cause for job in event.jobs))

    def fits_text(self, payload: Payload | None) -> bool:
        return not self._needle or self._needle.is_in(payload.body if payload else b"")

    def fits_reference(self, source: str, payload: Payload | None) -> bool:
        ref = self._query.ref
        return not ref or storable(ref) in self._references.of(source, payload)


def positions(query: Query, after: int | None, oldest_first: bool) -> tuple[int, int, int]:
    """The first and the last position that a scan may visit, and its direction."""
    # A cause's order is that of death.
    low, high = (0, query.as_of or END_OF_TIME) if query.cause else span(query)
    first, last, step = (low, high, 1) if oldest_first else (high, low, -1)
    return first if after is None else min(max(after + step, -1), END_OF_TIME), last, step


def hit_of(position: int, job: str, event: StoredEvent | None) -> Hit:
    if not event:
        return Hit(position, job)
    ended = event.changed if event.status in FINAL else 0
    if event.status in ("queued", "running"):  # not since its last retry, but since its replay
        ended = max(job.queued_at if not job.failing_since else 0 for job in event.jobs)
    hit = Hit(
        position,
        event.name,
        event.source,
        event.type,
        event.status,
        event.received,
        ended,
        event.tenant,
    )
    if event.status != "done":
        hit.causes = len({job.cause for job in event.jobs if job.cause})
        hit.failing_since = min(filter(None, (job.failing_since for job in event.jobs)), default=0)
    return hit


def span(query: Query) -> tuple[int, int]:
    low = round(query.since.timestamp() * 1e6) if query.since else 0
    high = round(query.until.timestamp() * 1e6) if query.until else END_OF_TIME
    return low, min(high, query.as_of or END_OF_TIME)

"""Following new events from a cursor, so that none is missed over a break."""

import re
import time
from datetime import datetime

import msgspec

from hookgate.errors import HookgateError
from hookgate.operating.exporting import Line, line_of, wholes_within
from hookgate.store.history.interface import Query
from hookgate.store.queue.arrivals import Period, periods, sequences_before
from hookgate.store.store import Store

CURSOR = "[0-9]{1,9}-[0-9]{1,16}"


class Feed(msgspec.Struct):
    events: list[Line]
    next: str
    """The cursor for the next call."""
    more: bool
    """Whether to make that call at once."""


def follow(store: Store, query: Query, cursor: str | None, limit: int, seconds: float) -> Feed:
    """Those that fit and came after the cursor; with none, after the query's `since`, or now.

    With a tenant in the query, no cursor tells when another's event came.
    """
    known, deadline = periods(store.redis), time.monotonic() + seconds
    since, query = query.since, msgspec.structs.replace(query, since=None)
    number, after = _place_of(cursor) if cursor else _start(store, query, known, since)
    if number >= len(known):  # Redis was emptied, or restored from a backup
        number, after = len(known) - 1, min(after, known[-1].end)
    period, is_latest = known[number], number == len(known) - 1
    after = min(after, period.end)
    jobs, after, is_through = _scan(store, query, period, after, limit, deadline)
    wholes, is_all = wholes_within(store, list(jobs))
    if not is_all:
        after, is_through = wholes[-1].event.received, False
    if wholes:  # after a step back, the clock passes over the times of earlier events again
        seen = sequences_before(store.redis, number, list({w.event.source for w in wholes}))
        wholes = [w for w in wholes if not 0 < w.event.sequence <= seen.get(w.event.source, 0)]
    if is_through and not is_latest:
        number, after = number + 1, 0
        if not wholes and (left := deadline - time.monotonic()) > 0:
            return follow(store, query, f"{number}-0", limit, left)
    elif is_through and not query.tenant:
        after = period.end
    return Feed([*map(line_of, wholes)], f"{number}-{after}", not (is_through and is_latest))


def _place_of(cursor: str) -> tuple[int, int]:
    if not re.fullmatch(CURSOR, cursor):
        raise HookgateError("that is not a cursor from this call")
    number, after = map(int, cursor.split("-"))
    return number, after


def _start(
    store: Store, query: Query, known: list[Period], since: datetime | None
) -> tuple[int, int]:
    latest, end = len(known) - 1, known[-1].end
    if since:
        start = max(round(since.timestamp() * 1e6) - 1, 0)
        if found := [number for number, period in enumerate(known) if period.end > start]:
            return found[0], start
    if not query.tenant:
        return latest, end
    scan = store.history.scan(Query(source=query.source, tenant=query.tenant), end + 1)
    return latest, next((hit.position for hit, fits in scan if fits), 0)


def _scan(
    store: Store, query: Query, period: Period, after: int, limit: int, deadline: float
) -> tuple[dict[str, None], int, bool]:
    """The events' names, the position that it reached, and whether that was the period's last."""
    first = after
    jobs: dict[str, None] = {}
    if after < period.end:
        for hit, fits in store.history.scan(query, max(after, period.start), oldest_first=True):
            if hit.position > period.end:
                break
            if query.tenant not in ("", hit.tenant):
                continue
            is_over = len(jobs) >= limit or time.monotonic() > deadline
            if is_over and first < after < hit.position:
                return jobs, after, False
            after = hit.position
            if fits and hit.status != "missing":
                jobs[hit.job] = None
    return jobs, after, True

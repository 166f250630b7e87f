"""Looking events up, a page at a time."""

import math
import re
import time
from collections.abc import Iterator
from datetime import timedelta
from itertools import islice

import msgspec

from hookgate.config.schema import Config, some_of
from hookgate.errors import HookgateError
from hookgate.store.history.interface import Hit, Query
from hookgate.store.history.records import EventRecord, moment
from hookgate.store.records import STATUSES, Fate
from hookgate.store.store import Store

_FATES = {
    Fate.EXPIRED: "is past retention",
    Fate.ARCHIVED: "is past retention",
    Fate.DISCARDED: "was discarded",
    Fate.DROPPED: "was done, and was dropped early as Redis was over 80% full",
}


class NotFound(HookgateError):
    """What the operator named does not exist."""


class EventPage(msgspec.Struct):
    events: list[EventRecord]
    missing: int
    """How many were listed, but their records are gone."""
    examined: int
    next: int | None
    """Where to go on from, if there may be more."""


def all_sources(config: Config, store: Store) -> list[str]:
    """The configured ones, then those that only have events: `app`, and any that were removed."""
    return list(dict.fromkeys([*config.sources, *store.stats.sources()]))


def require_source(config: Config, store: Store, source: str) -> None:
    if source not in config.source_names and source not in (known := all_sources(config, store)):
        raise NotFound(f"no source named {source!r}; there are: {some_of(known)}")


def checked(config: Config, store: Store, query: Query) -> Query:
    """A mistake in a filter is an error, not an empty list. A cause may be given by its start."""
    if query.source:
        require_source(config, store, query.source)
    for status in set(query.statuses) - set(STATUSES):
        raise HookgateError(f"no status named {status!r}; there are: {', '.join(STATUSES)}")
    if query.since and query.until and query.since > query.until:
        raise HookgateError("`since` is later than `until`")
    if query.cause and not re.fullmatch("[0-9a-f]{40}", query.cause):
        found = [c.digest for c in store.stats.causes() if c.digest.startswith(query.cause)]
        if len(found) != 1:
            raise NotFound(f"{query.cause!r} does not name one cause; see `hookgate events dead`")
        return msgspec.structs.replace(query, cause=found[0])
    return query


def get_event(config: Config, store: Store, source: str, id: str) -> EventRecord:
    require_source(config, store, source)
    if event := store.history.get(source, id):
        return event
    if why := why_gone(store, source, id):
        raise NotFound(f"{source} event {id!r} did arrive, but {why}")
    raise NotFound(f"{source} has no event {id!r}: it may have been rejected, or filtered out")


def why_gone(store: Store, source: str, id: str) -> str:
    """Empty unless only its ID is left, which is remembered for a while after the event."""
    fate = store.intake.recall(source, [id]).get(id)
    return "" if fate is None or store.history.get(source, id) else _FATES[fate]


def select(store: Store, query: Query, seconds: float = math.inf) -> list[Hit]:
    """All that fit, oldest first. Gives up after `seconds`."""
    deadline, hits = time.monotonic() + seconds, {}
    for hit, fits in store.history.scan(query, oldest_first=True):
        if time.monotonic() > deadline:
            raise HookgateError(
                "too many events to search through: narrow it by source, type or time, "
                "or use the command line, which has no limit"
            )
        if fits:
            hits[hit.job] = hit
    return sorted(hits.values(), key=lambda hit: hit.received)


def batches_of(store: Store, query: Query, size: int) -> Iterator[list[str]]:
    """The names of all that fit and have arrived by now, oldest first, in flat memory."""
    now = moment(store.history.now()) + timedelta(seconds=1)  # a batch's times run a little ahead
    query = msgspec.structs.replace(query, until=query.until or now)
    scan = store.history.scan(query, oldest_first=True)
    jobs = (hit.job for hit, fits in scan if fits and hit.status != "missing")
    while batch := list(dict.fromkeys(islice(jobs, size))):
        yield batch


def find_page(
    store: Store,
    query: Query,
    limit: int,
    after: int | None = None,
    *,
    seconds: float = math.inf,
    oldest_first: bool = False,
    is_for_staff: bool = False,
) -> EventPage:
    """Ends early once it has looked for `seconds`.

    Only for staff may it end at an event of another tenant than the query's: the cursor and the
    count would tell of that event.
    """
    deadline = time.monotonic() + seconds
    page, position = EventPage([], 0, 0, None), None
    jobs: list[str] = []
    for hit, fits in store.history.scan(query, after, oldest_first=oldest_first):
        if not is_for_staff and query.tenant not in ("", hit.tenant):
            continue
        is_full, is_late = fits and len(jobs) >= limit, time.monotonic() > deadline
        if (is_full or is_late) and position not in (None, hit.position):
            page.next = position
            break
        position = hit.position
        page.examined += 1
        if fits and hit.status == "missing":
            page.missing += 1
        elif fits:
            jobs.append(hit.job)
    page.events = [event for event in store.history.records(jobs) if event]
    return page


def hidden_by_filters(store: Store, query: Query, seconds: float) -> list[EventRecord]:
    """For a search that found nothing: some that it would find, but for the other filters."""
    name = next((name for name in ("id", "ref", "key", "contains") if getattr(query, name)), "")
    alone = Query(**{name: getattr(query, name)}) if name else query
    return [] if alone == query else find_page(store, alone, 5, seconds=seconds).events


def guess(store: Store, query: Query, text: str) -> Query:
    """Takes the text as an ID, a reference or a key if it is one, else as part of a body."""
    if next(store.history.scan(Query(id=text)), None):
        return msgspec.structs.replace(query, id=text)
    if store.history.has_reference(text):
        return msgspec.structs.replace(query, ref=text)
    if next(store.history.scan(Query(key=text)), None):
        return msgspec.structs.replace(query, key=text)
    return msgspec.structs.replace(query, contains=text)

"""Whole events: exporting, following and importing them."""

import io
from typing import Annotated

import msgspec

from hookgate.console.api.filters import ArrivalFilters, Filters, query_of
from hookgate.console.api.routing import Cursor, Limit, call, cursor_of, position_of
from hookgate.console.context import SEARCH_SECONDS, actor, console
from hookgate.errors import HookgateError
from hookgate.operating import importing
from hookgate.operating.exporting import Line, export_page
from hookgate.operating.following import CURSOR, Feed, follow
from hookgate.operating.viewing import line_for


class Exporting(Filters, kw_only=True):
    limit: Limit = 100
    cursor: Cursor = ""


class Following(ArrivalFilters, kw_only=True):
    limit: Limit = 100
    cursor: Annotated[str, msgspec.Meta(pattern=f"^{CURSOR}$", description="The last `next`.")] = ""


class Export(msgspec.Struct):
    events: list[Line]
    next: str | None


class Imported(msgspec.Struct):
    """Those that were `present` already, or have `expired`, were skipped."""

    imported: int = 0
    present: int = 0
    expired: int = 0


@call("GET", "/export", for_tenants=True, verbatim=True)
def export_events(query: Exporting) -> Export:
    """Get events whole, oldest first, as `hookgate events export` writes them.

    A page may be short, or empty: go on until `next` is null.
    """
    lines, after = export_page(
        console().store, query_of(query), query.limit, position_of(query.cursor), SEARCH_SECONDS
    )
    return Export(_visible(lines), cursor_of(after))


@call("GET", "/feed", for_tenants=True, verbatim=True)
def follow_events(query: Following) -> Feed:
    """Follow new events, whole.

    With no cursor it starts now, or at `since`. Call again with `next` and the same filters: at
    once while `more` is true, otherwise in a second or so. None that is still stored is missed.
    """
    feed = follow(console().store, query_of(query), query.cursor, query.limit, SEARCH_SECONDS)
    return Feed(_visible(feed.events), feed.next, feed.more)


@call("POST", "/import")
def import_events(body: bytes) -> Imported:
    """Store exported events, given as JSON Lines of up to 64 MiB.

    Every line is checked first. Events that had ended do not run.
    """
    try:
        for _ in importing.read_events(io.BytesIO(body)):
            pass
    except HookgateError as error:
        raise HookgateError(f"{error}. Nothing was imported") from None
    events = importing.read_events(io.BytesIO(body))
    batches = [*importing.store_events(console().config, console().store, actor(), events)]
    return Imported(*(sum(b[name] for b in batches) for name in Imported.__struct_fields__))


def _visible(lines: list[Line]) -> list[Line]:
    who = actor()
    return [line_for(who, line) for line in lines if who.owns(line.source, line.tenant)]

"""Finding, reading and changing events."""

from typing import Literal

import msgspec
from flask import Response

from hookgate.console.api.filters import Filters, query_of
from hookgate.console.api.routing import Cursor, Given, Limit, Text, call, cursor_of, position_of
from hookgate.console.context import SEARCH_SECONDS, actor, console
from hookgate.operating.actions import Action
from hookgate.operating.finding import NotFound, find_page
from hookgate.operating.viewing import (
    EventDetail,
    EventSummary,
    detail_of,
    event_for,
    payload_for,
    record_for,
    summary_of,
)
from hookgate.store.packing import Payload


class Listing(Filters, kw_only=True):
    order: Literal["newest", "oldest"] = "newest"
    limit: Limit = 50
    cursor: Cursor = ""


class EventList(msgspec.Struct):
    events: list[EventSummary]
    next: str | None


class ReplayOptions(Given, kw_only=True):
    """`all` also runs handlers that have succeeded; `handler` runs only that one."""

    all: bool = False
    handler: Text = ""


class Replayed(msgspec.Struct):
    """`replayed`; `idle` if no handler had anything to run; `unrouted` if only a new one could."""

    result: str


@call("GET", "/events", for_tenants=True)
def list_events(query: Listing) -> EventList:
    """List events.

    A page may be short, or empty, if the search took long: go on until `next` is null.
    """
    who, after, oldest_first = actor(), position_of(query.cursor), query.order == "oldest"
    page = find_page(
        console().store,
        query_of(query),
        query.limit,
        after,
        seconds=SEARCH_SECONDS,
        oldest_first=oldest_first,
    )
    events = [record_for(who, e) for e in page.events if who.owns(e.source, e.tenant)]
    return EventList([*map(summary_of, events)], cursor_of(page.next))


@call("GET", "/events/<job>", for_tenants=True)
def get_event(job: str) -> EventDetail:
    """Show an event's attempts, timeline and headers."""
    event = event_for(console().store, actor(), job)
    payload = console().store.history.payload(event.job) or Payload({}, b"")
    return detail_of(event, payload_for(actor(), payload))


@call("GET", "/events/<job>/body", for_tenants=True)
def get_body(job: str) -> Response:
    """Download an event's body, byte for byte."""
    event = event_for(console().store, actor(), job)
    if not (payload := console().store.history.payload(event.job)):
        raise NotFound("the event's body is no longer stored")
    # Never the sender's own content type: a browser might run it.
    return Response(payload.body, mimetype="application/octet-stream")


@call("POST", "/events/<job>/replay", for_tenants=True)
def replay_event(job: str, body: ReplayOptions) -> Replayed:
    """Run an event's handlers again, with fresh attempts."""
    store, action = console().store, Action("replay", body.all, body.handler or None)
    return Replayed(action.try_one(store, actor(), event_for(store, actor(), job)))


@call("POST", "/events/<job>/discard", status=204)
def discard_event(job: str) -> None:
    """Delete an event for good. A redelivery then counts as a duplicate."""
    store = console().store
    Action("discard").try_one(store, actor(), event_for(store, actor(), job))

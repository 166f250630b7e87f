"""Events as the API and `--json` give them, and as much of them as a tenant's token may see.

A tenant sees its events and its endpoints' replies. It does not see tracebacks, which are of the
application's code, nor who replayed an event. Nor headers and queries: with a signature that is
made with a shared secret, it could send its own delivery again in another tenant's name.
"""

import re
from typing import Any

import msgspec
from msgspec.structs import asdict, replace

from hookgate.config.schema import Config
from hookgate.errors import HookgateError
from hookgate.operating.access import Actor, Forbidden
from hookgate.operating.exporting import Line
from hookgate.operating.finding import NotFound, checked
from hookgate.operating.reading import Step, last_error, timeline
from hookgate.store.history.interface import Query
from hookgate.store.history.records import EventRecord, HandlerRecord
from hookgate.store.packing import Payload
from hookgate.store.redis.keys import ENDPOINT
from hookgate.store.store import Store

_NAME = re.compile(r"[\w-]{1,120}", re.ASCII)


class HandlerSummary(msgspec.Struct):
    handler: str
    status: str
    key: str | None


class EventSummary(EventRecord, frozen=True):
    handlers: list[HandlerSummary]  # type: ignore[assignment]
    error: str | None


class EventDetail(EventRecord, frozen=True):
    error: str | None
    timeline: list[Step]
    headers: dict[str, str]
    query: str
    size: int


def summary_of(event: EventRecord) -> EventSummary:
    handlers = [HandlerSummary(h.handler, h.status, h.key) for h in event.handlers if h.handler]
    facts: dict[str, Any] = _facts(event) | {"handlers": handlers}
    return EventSummary(**facts)


def detail_of(event: EventRecord, payload: Payload) -> EventDetail:
    return EventDetail(
        **_facts(event),
        timeline=timeline(event),
        headers=payload.headers,
        query=payload.query,
        size=len(payload.body),
    )


def query_for(config: Config, store: Store, actor: Actor, query: Query) -> Query:
    """Checked, and kept to what the actor may see."""
    if not actor.tenant:
        return checked(config, store, query)
    source = query.source or actor.source or ""
    if not actor.owns(source, query.tenant or actor.tenant):
        raise Forbidden("this token is for another tenant or source")
    if query.cause:
        raise Forbidden("groups of dead letters span tenants, so this token cannot use them")
    if source and not _NAME.fullmatch(source):
        raise HookgateError("that is no source's name")
    # Whether it exists is not checked, since that would tell which there are.
    query = checked(config, store, replace(query, source=""))
    return replace(query, source=source, tenant=actor.tenant)


def event_for(store: Store, actor: Actor, job: str) -> EventRecord:
    """Another tenant's event cannot be told from one that does not exist."""
    [event] = store.history.records([job]) if _NAME.fullmatch(job) else [None]
    if event and actor.owns(event.source, event.tenant):
        return record_for(actor, event)
    raise NotFound("no such event is stored: it may have been discarded, or be past retention")


def record_for(actor: Actor, event: EventRecord) -> EventRecord:
    return replace(event, handlers=[handler_for(actor, handler) for handler in event.handlers])


def handler_for(actor: Actor, handler: HandlerRecord) -> HandlerRecord:
    if not actor.tenant:
        return handler
    name = handler.handler
    attempts = [replace(a, detail=_detail(name, a.outcome, a.detail)) for a in handler.attempts]
    return replace(handler, cause=None, attempts=attempts)


def payload_for(actor: Actor, payload: Payload) -> Payload:
    return Payload(_headers(payload.headers), payload.body) if actor.tenant else payload


def line_for(actor: Actor, line: Line) -> Line:
    if actor.tenant:
        line.headers, line.query = _headers(line.headers), ""
        for handler in line.handlers:
            handler.death = None
            for attempt in handler.attempts:
                attempt.detail = _detail(handler.handler, attempt.outcome, attempt.detail)
    return line


def _facts(event: EventRecord) -> dict[str, Any]:
    return asdict(event) | {"error": last_error(event) or None}


def _detail(handler: str, outcome: str, detail: str) -> str:
    is_reply = handler.startswith(ENDPOINT) and outcome in ("done", "failed", "rejected")
    return detail if is_reply and "Traceback (most recent call last)" not in detail else ""


def _headers(headers: dict[str, str]) -> dict[str, str]:
    return {name: value for name, value in headers.items() if name == "content-type"}

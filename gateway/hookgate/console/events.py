"""The list of events, an event's page and its body."""

import re
from urllib.parse import parse_qsl

from flask import Blueprint, render_template, request
from werkzeug import Response
from werkzeug.datastructures import MultiDict

from hookgate.console.context import SEARCH_SECONDS, actor, console, fields_of, query_of
from hookgate.console.text import highlighted, marked
from hookgate.errors import HookgateError, StoreError
from hookgate.operating.finding import (
    NotFound,
    all_sources,
    find_page,
    hidden_by_filters,
    why_gone,
)
from hookgate.operating.reading import format_body, timeline
from hookgate.operating.tenants import tenant_sources, who_is_paused
from hookgate.operating.viewing import event_for
from hookgate.store.history.interface import Query
from hookgate.store.records import STATUSES

_PAGE = 50
_FEW_SOURCES, _REFERENCES = 100, 12
_KINDS = {"id": "Delivery ID", "ref": "Reference", "key": "Entity key", "contains": "Body text"}

pages = Blueprint("events", __name__)
pages.add_app_template_filter(marked)
pages.add_app_template_filter(highlighted)


@pages.get("/events")
def index() -> tuple[str, int]:
    config, store, given = console().config, console().store, _with_box_filled(request.args)
    query, page, mistake, asked = Query(), None, "", given.copy()
    if given.get("by") in _KINDS:
        asked[given["by"]] = asked.pop("q", "").strip()
    try:
        query = query_of(asked)
        after = request.args.get("after", type=int)
        page = find_page(store, query, _PAGE, after, seconds=SEARCH_SECONDS, is_for_staff=True)
    except StoreError:
        raise
    except HookgateError as error:  # shown beside the form, to be corrected there
        mistake = str(error)
    sources, text = all_sources(config, store), query.id or query.contains
    is_empty = page and not (page.events or page.next or "after" in given)
    # Each source is asked by itself, so of very many only the chosen one is.
    searched = sources if len(sources) <= _FEW_SOURCES else [query.source] * bool(query.source)
    types = store.history.types(query.source) if searched else {}
    html = render_template(
        "events.html",
        given=given,
        page=page,
        mistake=mistake,
        query=query,
        fields=fields_of(query),
        total=store.history.quick_count(query) if page else None,
        hidden=hidden_by_filters(store, query, SEARCH_SECONDS / 2) if is_empty else [],
        gone=[
            (s, why) for s in searched if is_empty and text and (why := why_gone(store, s, text))
        ],
        cause=query.cause and next((c for c in store.stats.causes() if c.digest == query.cause), 0),
        sources=sources if len(sources) <= _FEW_SOURCES else None,
        has_tenants=bool(tenant_sources(config, store)),
        kinds=_KINDS,
        statuses=STATUSES,
        types=sorted({type for known in types.values() for type in known} - {""})[:500],
    )
    return html, 400 if mistake else 200


@pages.get("/events/<job>")
def show(job: str) -> str:
    store = console().store
    event = event_for(store, actor(), job)
    payload = store.history.payload(event.job)
    headers, raw = (payload.headers, payload.body) if payload else ({}, b"")
    return render_template(
        "event.html",
        event=event,
        steps=timeline(event),
        references=sorted(store.references.of(event.source, payload))[:_REFERENCES],
        headers=sorted(headers.items()),
        query_fields=parse_qsl(payload.query if payload else "", keep_blank_values=True),
        body=format_body(raw, headers.get("content-type", "")),
        size=len(raw),
        paused=who_is_paused(store, event),
    )


@pages.get("/events/<job>/body")
def download(job: str) -> Response:
    event = event_for(console().store, actor(), job)
    if not (payload := console().store.history.payload(event.job)):
        raise NotFound("the event's body is no longer stored")
    headers, raw = payload.headers, payload.body
    name = re.sub(r"[^A-Za-z0-9_.-]+", "_", f"{event.source}-{event.type}-{event.id}")[:120]
    ending = "json" if "json" in headers.get("content-type", "") else "bin"
    # Never the sender's own content type: a browser might run it.
    disposition = {"Content-Disposition": f'attachment; filename="{name}.{ending}"'}
    return Response(raw, headers=disposition, mimetype="application/octet-stream")


def _with_box_filled(given: MultiDict[str, str]) -> MultiDict[str, str]:
    """A link's filter goes into the search box, so that the next search replaces it."""
    given = given.copy()
    if not given.get("q") and (kind := next(filter(given.get, _KINDS), None)):
        given["q"], given["by"] = given.pop(kind), kind
    return given

"""The list of events, an event's page, and replaying or discarding them."""

import re
from typing import Literal
from urllib.parse import parse_qsl

from flask import Blueprint, abort, redirect, render_template, request, url_for
from werkzeug import Response
from werkzeug.datastructures import MultiDict

from hookgate.console.context import console, event_url, fields_of, query_of
from hookgate.console.text import highlighted, marked
from hookgate.errors import HookgateError, StoreError
from hookgate.operating.actions import Action, discard_warnings, for_bulk
from hookgate.operating.finding import (
    NotFound,
    all_sources,
    find_page,
    hidden_by_filters,
    select,
    why_gone,
)
from hookgate.operating.reading import format_body, timeline
from hookgate.operating.tenants import tenant_sources, who_is_paused
from hookgate.store.history.interface import Query
from hookgate.store.history.records import EventRecord
from hookgate.store.records import STATUSES, Fate
from hookgate.store.redis.keys import source_of_event
from hookgate.telemetry.logs import log

Verb = Literal["replay", "discard"]

_PAGE = 50
_SEARCH_SECONDS = 0.1  # then the page says how far it got, and offers to go on
_COUNT_SECONDS = 10
_FEW_SOURCES, _REFERENCES = 100, 12
_KINDS = {"id": "Delivery ID", "ref": "Reference", "key": "Entity key", "contains": "Body text"}
_VERB = "<any(replay, discard):verb>"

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
        page = find_page(store, query, _PAGE, after, seconds=_SEARCH_SECONDS)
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
        hidden=hidden_by_filters(store, query, _SEARCH_SECONDS / 2) if is_empty else [],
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
    store, event = console().store, _event(job)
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
    event = _event(job)
    if not (payload := console().store.history.payload(event.job)):
        raise NotFound("the event's body is no longer stored")
    headers, raw = payload.headers, payload.body
    name = re.sub(r"[^A-Za-z0-9_.-]+", "_", f"{event.source}-{event.type}-{event.id}")[:120]
    ending = "json" if "json" in headers.get("content-type", "") else "bin"
    # Never the sender's own content type: a browser might run it.
    disposition = {"Content-Disposition": f'attachment; filename="{name}.{ending}"'}
    return Response(raw, headers=disposition, mimetype="application/octet-stream")


@pages.post(f"/events/<job>/{_VERB}")
def change(job: str, verb: Verb) -> Response:
    store, source = console().store, source_of_event(job)
    discarded = redirect(url_for(".index", source=source, notice="discarded"), 303)
    try:
        event = _event(job)
        result = _action(verb).try_one(store, event)
    except HookgateError:
        if verb == "discard" and store.intake.fate_of(job) is Fate.DISCARDED:  # sent twice
            return discarded
        raise
    log.info(verb, source=event.source, id=event.id)
    return discarded if verb == "discard" else redirect(event_url(event, notice=result), 303)


@pages.get(f"/bulk/{_VERB}")
def confirm(verb: Verb) -> str:
    store = console().store
    query = for_bulk(store, query_of(request.args))
    is_plain = query.statuses == ("dead",) and (verb == "replay" or not query.cause)
    total = with_all = store.history.quick_count(query) if is_plain else None
    warnings = []
    if total is None:
        hits = select(store, query, _COUNT_SECONDS)
        total, with_all = (len(Action(verb, all).would_take(store, hits)) for all in (False, True))
        warnings = discard_warnings(store, query, hits) if verb == "discard" else []
    return render_template(
        "confirm.html",
        verb=verb,
        query=query,
        total=total,
        with_all=with_all,
        warnings=warnings,
        fields=fields_of(query),
        cause=next((c for c in store.stats.causes() if c.digest == query.cause), None),
        page=find_page(store, query, 5, seconds=_SEARCH_SECONDS),
    )


@pages.post(f"/bulk/{_VERB}")
def start(verb: Verb) -> Response:
    query = query_of(request.form)
    if not query.as_of:
        abort(400, "A bulk action starts from the page that counts its events.")
    name = console().tasks.start(_action(verb), for_bulk(console().store, query))
    return redirect(url_for(".progress", name=name), 303)


@pages.get("/tasks/<name>")
def progress(name: str) -> str:
    if not (task := console().tasks.get(name)):
        abort(404, "The console has restarted since. If events remain, start the action again.")
    return render_template("task.html", ended=task.ended.is_set(), task=task)


def _with_box_filled(given: "MultiDict[str, str]") -> "MultiDict[str, str]":
    """A link's filter goes into the search box, so that the next search replaces it."""
    given = given.copy()
    if not given.get("q") and (kind := next(filter(given.get, _KINDS), None)):
        given["q"], given["by"] = given.pop(kind), kind
    return given


def _event(job: str) -> EventRecord:
    if event := console().store.history.records([job])[0]:
        return event
    raise NotFound("no such event is stored: it may have been discarded, or be past retention")


def _action(verb: Verb) -> Action:
    return Action(verb, "all" in request.form, request.form.get("handler") or None)

"""The forms that change something: replaying, discarding and pausing."""

from typing import Literal

from flask import Blueprint, abort, redirect, render_template, request, url_for
from werkzeug import Response

from hookgate.console.context import SEARCH_SECONDS, actor, console, event_url, fields_of, query_of
from hookgate.errors import HookgateError
from hookgate.operating.actions import Action, discard_warnings, for_bulk, set_paused
from hookgate.operating.finding import find_page, select
from hookgate.operating.tasks import Order, progress_of
from hookgate.operating.viewing import event_for
from hookgate.store.records import Fate
from hookgate.store.redis.keys import source_of_event

Verb = Literal["replay", "discard"]

_COUNT_SECONDS = 10
_VERB = "<any(replay, discard):verb>"

pages = Blueprint("actions", __name__)


@pages.post("/sources/<source>/<any(pause, resume):verb>")
def switch(source: str, verb: str) -> Response:
    """The form may name a `tenant`, and the page to go `back` to."""
    config, store, tenant = console().config, console().store, request.form.get("tenant")
    set_paused(config, store, actor(), source, tenant, verb == "pause")
    if request.form.get("back") == "tenant":
        return redirect(url_for("tenants.show", source=source, tenant=tenant), 303)
    if request.form.get("back") == "source":
        return redirect(url_for("overview.source", source=source), 303)
    return redirect(url_for("overview.home", _anchor=f"source-{source}"), 303)


@pages.post(f"/events/<job>/{_VERB}")
def change(job: str, verb: Verb) -> Response:
    store, source = console().store, source_of_event(job)
    discarded = redirect(url_for("events.index", source=source, notice="discarded"), 303)
    try:
        event = event_for(store, actor(), job)
        result = Action(verb, *_options()).try_one(store, actor(), event)
    except HookgateError:
        if verb == "discard" and store.intake.fate_of(job) is Fate.DISCARDED:  # sent twice
            return discarded
        raise
    return discarded if verb == "discard" else redirect(event_url(event, notice=result), 303)


@pages.get(f"/bulk/{_VERB}")
def confirm(verb: Verb) -> str:
    if not actor().can_change:
        abort(403, f"A viewer cannot {verb} events. That takes the role of an operator.")
    store = console().store
    query = for_bulk(store, query_of(request.args))
    is_plain = query.statuses == ("dead",) and (verb == "replay" or not query.cause)
    total = with_all = store.history.quick_count(query) if is_plain else None
    warnings = []
    if total is None:
        hits = select(store, query, _COUNT_SECONDS)
        total, with_all = (
            len(Action(verb, all).would_take(store, actor(), hits)) for all in (False, True)
        )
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
        page=find_page(store, query, 5, seconds=SEARCH_SECONDS),
    )


@pages.post(f"/bulk/{_VERB}")
def start(verb: Verb) -> Response:
    query = query_of(request.form)
    if not query.as_of:
        abort(400, "A bulk action starts from the page that counts its events.")
    order = Order(verb, for_bulk(console().store, query), *_options())
    return redirect(url_for(".progress", name=console().tasks.start(actor(), order)), 303)


@pages.get("/tasks/<name>")
def progress(name: str) -> str:
    return render_template("task.html", task=progress_of(console().store, actor(), name))


@pages.post("/tasks/<name>/cancel")
def cancel(name: str) -> Response:
    console().tasks.cancel(actor(), name)
    return redirect(url_for(".progress", name=name), 303)


def _options() -> tuple[bool, str | None]:
    return "all" in request.form, request.form.get("handler") or None

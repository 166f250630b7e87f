"""What the views share, and the query that a request asks for."""

from collections.abc import Mapping
from typing import Any

from flask import current_app, g, request, url_for
from werkzeug.datastructures import MultiDict

from hookgate.config.schema import Config
from hookgate.console.tasks import Tasks
from hookgate.operating.access import Actor
from hookgate.operating.finding import checked, guess
from hookgate.operating.words import parse_span
from hookgate.store.history.interface import Query
from hookgate.store.history.records import EventRecord
from hookgate.store.store import Store

SEARCH_SECONDS = 0.1  # then a page says how far it got, and offers to go on

_TEXTS = ("tenant", "id", "key", "ref", "contains", "cause")


class Console:
    def __init__(self, config: Config) -> None:
        self.config = config
        self.store = Store(config)
        self.tasks = Tasks(self.store)


def console() -> Console:
    found: Console = current_app.extensions["hookgate"]
    return found


def actor() -> Actor:
    """Who is signed in. Templates have `actor` too, and `can_change`."""
    found: Actor = g.actor
    return found


def query_of(fields: MultiDict[str, str]) -> Query:
    since, until = parse_span(*(fields.get(name, "").strip() for name in ("since", "until")))
    query = Query(
        source=fields.get("source", ""),
        types=tuple(filter(None, map(str.strip, fields.getlist("type")))),
        statuses=tuple(filter(None, fields.getlist("status"))),
        **{name: fields.get(name, "") for name in _TEXTS},
        since=since,
        until=until,
        as_of=fields.get("as_of", type=int),
    )
    query = checked(console().config, console().store, query)
    text = fields.get("q", "").strip()
    return guess(console().store, query, text) if text else query


def fields_of(query: Query) -> dict[str, Any]:
    """The reverse of `query_of`. A time such as 2h becomes the moment that it meant."""
    fields = {name: getattr(query, name) for name in ("source", *_TEXTS)}
    fields |= {"type": list(query.types), "status": list(query.statuses), "as_of": query.as_of}
    fields["since"], fields["until"] = (t and t.isoformat() for t in (query.since, query.until))
    return {name: value for name, value in fields.items() if value}


def here(**changes: object) -> str:
    """This page, with some of its parameters changed."""
    kept: Mapping[str, Any] = request.args.to_dict(flat=False) | changes
    safe = {name: value for name, value in kept.items() if name.isalpha() and name != "endpoint"}
    return url_for(request.endpoint or "overview.home", **safe | (request.view_args or {}))


def event_url(event: EventRecord, view: str = "show", **more: Any) -> str:
    # By job, since a sender's ID can be anything, such as "..", and a path cannot.
    return url_for(
        "actions.change" if view == "change" else f"events.{view}", job=event.job, **more
    )

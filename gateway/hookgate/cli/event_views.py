"""The `events` commands that only read."""

import sys
import time
from collections.abc import Sequence
from contextlib import suppress
from itertools import islice
from urllib.parse import parse_qsl

import click
import msgspec

from hookgate.cli.output import say, say_block, say_heading, say_json, say_table
from hookgate.config.schema import Config
from hookgate.errors import StoreError
from hookgate.operating import words
from hookgate.operating.finding import NotFound, find_page, get_event
from hookgate.operating.reading import format_body, last_error, timeline
from hookgate.operating.viewing import summary_of
from hookgate.store.history.interface import Query
from hookgate.store.history.records import EventRecord
from hookgate.store.store import Store
from hookgate.telemetry.logs import safe
from hookgate.telemetry.redaction import redact

_PAGE = 500
_FOLLOWED = 2000  # events whose status `tail` keeps watching
_HEADER = ("RECEIVED (UTC)", "SOURCE", "TYPE", "ID", "STATUS", "ERROR")


def named_event(
    config: Config, store: Store, query: Query, named: Sequence[str]
) -> EventRecord | None:
    """The event given as SOURCE ID, or None if filters were given instead."""
    if len(named) not in (0, 2) or bool(named) == (query != Query()):
        raise click.UsageError("give either SOURCE and ID, or filters such as --status dead")
    return get_event(config, store, *named) if named else None


def say_events(events: Sequence[EventRecord], as_json: bool, *, header: bool = True) -> None:
    if as_json:
        say_json(*map(summary_of, events))
    else:
        rows = [
            (words.stamp(e.received_at), e.source, e.type, e.id, e.status, last_error(e))
            for e in events
        ]
        say_table(_HEADER if header else (), rows)


def list_events(store: Store, query: Query, limit: int | None, as_json: bool) -> None:
    left = (limit if limit is not None else 0 if as_json else 50) or sys.maxsize
    after, shown, missing = None, 0, 0
    while True:
        page = find_page(store, query, min(left - shown, _PAGE), after)
        events, after = page.events[: left - shown], page.next
        say_events(events, as_json, header=not shown)
        shown, missing = shown + len(events), missing + page.missing
        if after is None or shown >= left:
            break
    if missing:
        say(f"Skipped {words.counted(missing, 'event')} whose record is gone.", aside=True)
    if not as_json and after is not None:
        say(f"These are the newest {shown:,}; --limit shows more.", aside=True)
    elif not (as_json or shown):
        say("No events.", aside=True)


def show(
    config: Config, store: Store, query: Query, named: Sequence[str], body: bool, as_json: bool
) -> None:
    event = named_event(config, store, query, named)
    if not (event := event or next(iter(find_page(store, query, 1).events), None)):
        raise NotFound("no event fits these filters")
    payload = store.history.payload(event.job)
    if body and not payload:
        raise NotFound("the event's body is no longer stored")
    headers, raw = (payload.headers, payload.body) if payload else ({}, b"")
    query_string = payload.query if payload else ""
    if body and sys.stdout.isatty():
        say_block(raw.decode(errors="backslashreplace"), "")
    elif body:
        click.echo(raw, nl=False)
    elif as_json:
        shown = {name: redact(value) for name, value in headers.items()}
        text = raw.decode(errors="backslashreplace")
        request = {"headers": shown, "query": redact(query_string), "body": text}
        say_json(msgspec.structs.asdict(summary_of(event)) | {"handlers": event.handlers} | request)
    else:
        _describe(event, headers, query_string, raw)


def tail(store: Store, query: Query, limit: int, as_json: bool) -> None:
    # A new event may reach a wanted status later, so each one is followed whatever its status.
    arriving = msgspec.structs.replace(query, statuses=())
    position = store.history.now()
    earlier = find_page(store, query, limit, position + 1).events[:limit] if limit else []
    say_events(earlier[::-1], as_json, header=False)
    unfinished = msgspec.structs.replace(query, statuses=("queued", "running", "retrying"))
    scanned = islice(store.history.scan(unfinished, position + 1), _FOLLOWED)
    followed = {hit.job: hit.status for hit, fits in scanned if fits}
    followed |= {event.job: event.status for event in earlier}
    say("Waiting for events; Ctrl-C stops.", aside=True)
    is_down = False
    with suppress(KeyboardInterrupt):
        while True:
            try:
                for hit, fits in store.history.scan(arriving, position, oldest_first=True):
                    position = hit.position
                    followed |= {hit.job: ""} if fits else {}
                    if len(followed) >= 2 * _FOLLOWED:
                        break
                followed = _follow(store, query, followed, as_json)
                is_down = False
            except StoreError as error:
                if not is_down:
                    say(f"{error}; still trying.", aside=True)
                is_down = True
            time.sleep(0.5)


def dead(store: Store, as_json: bool) -> None:
    causes = store.stats.causes()
    if as_json:
        say_json(*causes)
        return
    rows = [
        (c.digest[:8], c.count, c.source, c.handler, words.ago(c.last_at), c.example)
        for c in causes
    ]
    say_table(("CAUSE", "EVENTS", "SOURCE", "HANDLER", "LATEST", "ERROR"), rows)
    hint = "`events list`, `replay` and `discard` take one of these as --cause."
    say(hint if causes else "No dead letters.", aside=True)


def _follow(store: Store, query: Query, followed: dict[str, str], as_json: bool) -> dict[str, str]:
    """Prints those whose status has changed, and returns those that may change again."""
    statuses = {hit.job: hit.status for hit in store.history.look_up(list(followed))}
    changed = [job for job, status in statuses.items() if status != followed[job]]
    events = [event for event in store.history.records(changed) if event]
    statuses |= {event.job: event.status for event in events}
    wanted = [event for event in events if event.status in (query.statuses or [event.status])]
    say_events([e for e in wanted if e.status != followed[e.job]], as_json, header=False)
    still_open = [item for item in statuses.items() if item[1] not in ("done", "missing")]
    return dict(still_open[-_FOLLOWED:])


def _describe(event: EventRecord, headers: dict[str, str], query_string: str, raw: bytes) -> None:
    received = f"{words.stamp(event.received_at)} UTC ({words.ago(event.received_at)})"
    facts = [("ID", event.id), ("Source", event.source), ("Type", event.type)]
    say_table((), [*facts, ("Status", event.status), ("Received", received)], cut=False)
    if handlers := [handler for handler in event.handlers if handler.handler]:
        say_heading("Handlers")
        rows = [(f"  {h.handler}", h.status, f"key {h.key}" if h.key else "") for h in handlers]
        say_table((), rows, cut=False)
    say_heading("Timeline")
    previous: dict[str, str] = {}
    for step in timeline(event):
        took = "" if step.seconds is None else words.duration(step.seconds)
        parts = (words.stamp(step.at), step.title, step.handler, took)
        click.echo("  " + safe("  ".join(filter(None, parts))))
        if step.detail:
            same = previous.get(step.handler) == step.detail
            say_block("(as before)" if same else step.detail, " " * 6)
        previous[step.handler] = step.detail
    if query_string:
        say_heading("Query")
        for name, value in parse_qsl(query_string, keep_blank_values=True):
            say(f"  {name}: {value}")
    say_heading("Headers")
    for name, value in sorted(headers.items()):
        say(f"  {name}: {value}")
    say_heading(f"Body ({words.size(len(raw))})")
    body = format_body(raw, headers.get("content-type", ""))
    say_block(body.text)
    if body.is_cut:
        say("That is its start; --body prints all of it.", aside=True)

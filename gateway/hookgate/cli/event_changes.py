"""`hookgate events replay` and `discard`."""

import sys
from collections import Counter
from collections.abc import Sequence
from typing import Literal

import click

from hookgate.cli.event_views import named_event, say_events
from hookgate.cli.output import say, say_json
from hookgate.config.schema import Config
from hookgate.errors import HookgateError
from hookgate.operating.access import shell_user
from hookgate.operating.actions import Action, discard_warnings, for_bulk
from hookgate.operating.auditing import Entry, audited, facts_of
from hookgate.operating.finding import select
from hookgate.operating.words import counted
from hookgate.store.history.interface import Hit, Query
from hookgate.store.history.records import EventRecord
from hookgate.store.store import Store

_PREVIEWED = 20


def change(
    config: Config,
    store: Store,
    query: Query,
    *,
    verb: Literal["replay", "discard"],
    named: Sequence[str],
    limit: int | None,
    dry_run: bool,
    yes: bool,
    as_json: bool,
    all: bool = False,
    handler: str | None = None,
) -> None:
    action = Action(verb, all, handler)
    if handler is not None and not (handler and handler.isprintable()):
        raise click.BadParameter("that is no handler's name", param_hint="--handler")
    if event := named_event(config, store, query, named):
        return _change_one(store, action, event, dry_run, as_json)
    bulk = for_bulk(store, query)
    hits = select(store, bulk)[:limit]
    found = action.would_take(store, shell_user(), hits)
    missing = sum(hit.status == "missing" for hit in hits)
    what = counted(len(found), f"{' or '.join(bulk.statuses)} event".strip())
    if bulk.statuses != query.statuses and not query.cause:
        say("Only dead letters are taken; --status chooses others.", aside=True)
    if "done" in bulk.statuses:
        _warn_of_done(action)
    for warning in discard_warnings(store, bulk, found) if verb == "discard" else ():
        say(warning, aside=True)
    if dry_run:
        _preview(store, found if as_json else found[:_PREVIEWED], as_json)
        gone = f" Would skip {missing:,} whose record is gone." * bool(missing)
        return say(f"Would {verb} {what}.{gone}", aside=as_json)
    if found and not yes:
        confirm(f"{verb.capitalize()} {what}{' for good' if verb == 'discard' else ''}?")
    facts = facts_of(bulk) | {"all": all, "handler": handler, "limit": limit}
    with audited(store, shell_user(), verb, **facts) as entry:
        return _change_many(store, action, hits, entry, as_json)


def _change_one(
    store: Store, action: Action, event: EventRecord, dry_run: bool, as_json: bool
) -> None:
    if event.status == "done":
        _warn_of_done(action)
    had = [handler.handler for handler in event.handlers if handler.handler]
    if had and action.handler and action.handler not in had:
        say(f"So far its handlers are {', '.join(had)}: is {action.handler} new?", aside=True)
    if dry_run:
        say_events([event], as_json)
        say(f"Would {action.verb} 1 event.", aside=as_json)
    elif as_json:
        say_json(_as_json(action, Counter([action.try_one(store, shell_user(), event)])))
    else:
        say(action.on_one(store, shell_user(), event))


def _change_many(
    store: Store, action: Action, hits: list[Hit], entry: Entry, as_json: bool
) -> None:
    results = Counter[str]()
    hidden = not (hits and sys.stderr.isatty())
    try:
        with click.progressbar(
            length=len(hits), show_pos=True, file=sys.stderr, hidden=hidden
        ) as bar:
            for batch in action.on_many(store, shell_user(), hits):
                results.update(batch.values())
                entry.add(store, action.changed(Counter(batch.values())))
                bar.update(len(batch))
    finally:  # also when interrupted: how far it got
        if as_json:
            say_json(_as_json(action, results))
        else:
            say(action.summary(results))


def _as_json(action: Action, results: Counter[str]) -> dict[str, int]:
    busy = results["busy"] + results["running"] + results["changed"]
    others = {result: results[result] for result in ("idle", "unrouted") if results[result]}
    done = f"{action.verb}ed"
    return {done: results[done], "busy": busy, "missing": results["missing"], **others}


def _preview(store: Store, hits: list[Hit], as_json: bool) -> None:
    for start in range(0, len(hits), 500):
        records = store.history.records([hit.job for hit in hits[start : start + 500]])
        say_events([event for event in records if event], as_json)


def _warn_of_done(action: Action) -> None:
    if action == Action("replay"):
        say("Handlers that have succeeded run again only with --all or --handler.", aside=True)


def confirm(question: str) -> None:
    try:
        click.confirm(question, abort=True, err=True)
    except click.Abort:
        raise HookgateError("nothing was changed; --yes goes ahead without asking") from None

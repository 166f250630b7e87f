"""Running one event's handlers on the main thread, with no effect on the store."""

import asyncio
import bdb
import inspect
import logging
import pdb
from typing import Any

import click
import msgspec

from hookgate.cli.filters import open_store
from hookgate.cli.remote import Remote
from hookgate.config.schema import Config
from hookgate.errors import HookgateError
from hookgate.event import Event, Headers
from hookgate.handling.calling import Call, entity_of
from hookgate.handling.outcomes import decide
from hookgate.handling.routing import Handler
from hookgate.ingress.publishing import capturing
from hookgate.operating.exporting import Line, export_page
from hookgate.operating.finding import checked, get_event
from hookgate.operating.importing import whole_event_of
from hookgate.senders.messages import Reply
from hookgate.store.history.interface import Query
from hookgate.store.registry.notes import Notes
from hookgate.store.store import Store
from hookgate.telemetry.logs import safe
from hookgate_workers.execution.project import Project


class _Found(msgspec.Struct):
    events: list[Line]


class _PrivateNotes(Notes):
    """So that a rate limit that is met here pauses no worker."""

    def __init__(self) -> None:
        self._values: dict[str, object] = {}

    def get(self, name: str) -> Any:
        return self._values.get(name)

    def set(self, name: str, value: object, ttl: float | None = None) -> None:
        self._values[name] = value


def find_event(
    config: Config, url: str | None, source: str, id: str, tenant: str, type: str | None
) -> Event:
    if not id:
        raise HookgateError("the ID is empty")
    if url:
        asked = {"source": source, "id": id, "tenant": tenant, "type": type}
        lines = Remote(url).get("export", _Found, **asked).events
    else:
        store = open_store()[1]
        query = Query(source=source, id=id, tenant=tenant, types=(type,) if type else ())
        lines = export_page(store, checked(config, store, query), 20, None, 30)[0]
        if not lines:
            get_event(config, store, source, id)  # raises with what became of it
    if not lines:
        raise HookgateError(f"{source} has no event {id!r} that fits")
    if len(kinds := {f"{line.type} {line.tenant or ''}".strip() for line in lines}) > 1:
        raise HookgateError(f"give --type or --tenant, as it may be: {', '.join(sorted(kinds))}")
    line = lines[-1]
    return Event(
        id=line.id,
        source=line.source,
        type=line.type,
        body=line.content,
        headers=Headers(line.headers),
        query_string=line.query,
        unique_id=whole_event_of(line).event.name,
        tenant=line.tenant,
        received_at=line.received_at,
        repeat=line.repeat,
        fetched=line.fetched,
    )


def run_handlers(config: Config, event: Event, only: str | None, *, debug: bool) -> bool:
    """Whether all of them succeeded."""
    store = Store(config)
    store.notes = _PrivateNotes()
    results = []
    # One loop, as in a worker, for what a hook opens on it.
    with capturing() as published, asyncio.Runner() as runner:
        project = Project(config, store)
        chosen = _choose(project, event, only)
        for hook in project.routes.startups:
            if inspect.iscoroutine(started := hook()):
                runner.run(started)
        logging.basicConfig(level=logging.INFO)  # unless the project has set logging up
        logging.getLogger("httpx").setLevel(logging.WARNING)  # it logs whole URLs
        for handler in chosen:
            results.append(_run(project, handler, msgspec.structs.replace(event), runner, debug))
            while published:
                delivery = published.pop(0)
                click.echo(safe(f"  would publish {delivery.type} {delivery.id}"))
    return all(results)


def _choose(project: Project, event: Event, only: str | None) -> list[Handler]:
    matched = [h for h in project.routes.match(event.source, event.type) if not h.is_destination]
    if not (chosen := [handler for handler in matched if only in (None, handler.name)]):
        others = f"; these do: {', '.join(handler.name for handler in matched)}" * bool(matched)
        raise HookgateError(f"no handler{f' named {only}' * bool(only)} takes {event.type}{others}")
    return chosen


def _run(
    project: Project, handler: Handler, event: Event, runner: asyncio.Runner, debug: bool
) -> bool:
    click.echo(safe(f"Running {handler.name}"))
    is_built_in = handler.latest and not handler.fetch
    fetch = project.apis[event.source].fetch if is_built_in else None
    call = Call(handler, event, project.routes.arounds, fetch)
    try:
        entity_of(handler, event)
        result = runner.run(call.run_async()) if handler.is_async else call.run()
    except bdb.BdbQuit:
        raise click.Abort from None
    except Exception as error:
        outcome = decide(error, project.config.retry, 1, handler.attempts, tenant=event.tenant)
        click.echo(safe(f"{outcome.traceback.rstrip()}\n  {outcome.word}", "\n"))
        if debug:
            pdb.post_mortem(error.__traceback__)
        return False
    if handler.replies and isinstance(result, Reply):
        click.echo(safe(f"  would reply {result.status} {result.body.decode(errors='replace')}"))
    click.echo("  done")
    return True

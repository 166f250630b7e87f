"""Bulk actions."""

from typing import Annotated

import msgspec
from msgspec.structs import replace

from hookgate.console.api.events import ReplayOptions
from hookgate.console.api.filters import Filters, query_of
from hookgate.console.api.routing import call
from hookgate.console.context import actor, console
from hookgate.errors import HookgateError
from hookgate.operating import tasks
from hookgate.operating.actions import discard_warnings, for_bulk
from hookgate.operating.finding import select
from hookgate.operating.tasks import Order, Progress, Verb
from hookgate.store.history.matching import END_OF_TIME
from hookgate.store.history.records import moment

_COUNT_SECONDS = 10  # for the staff: tenants must not be able to tie the console's threads up


class Bulk(ReplayOptions, kw_only=True):
    """Without a `status` or an `id`, `replay` and `discard` take only dead letters.

    `limit` takes only the oldest so many. `as_of`, from a preview, leaves out what came or ended
    after that, and makes the call safe to repeat.
    """

    action: Verb
    filters: Filters
    limit: Annotated[int, msgspec.Meta(ge=1, le=10**9)] | None = None
    as_of: Annotated[int, msgspec.Meta(ge=1, lt=END_OF_TIME)] | None = None


class Preview(msgspec.Struct):
    count: int
    as_of: int
    warnings: list[str]


class TaskList(msgspec.Struct):
    tasks: list[Progress]


@call("POST", "/tasks", status=202, for_tenants=True)
def start_task(body: Bulk) -> Progress:
    """Replay, discard or erase many events, oldest first.

    It goes on in the background, and through a restart of the console.
    """
    return get_task(console().tasks.start(actor(), _order(body), patience=0.05))


@call("POST", "/tasks/preview", for_tenants=True)
def preview_task(body: Bulk) -> Preview:
    """Count the events that a bulk action would take, and change nothing."""
    store, as_of = console().store, body.as_of or console().store.history.now()
    order = _order(replace(body, as_of=as_of))
    query, action, warnings = order.query, order.action, []
    is_plain = query.statuses == ("dead",) and not order.handler
    is_plain = (is_plain and (order.verb == "replay" or not query.cause)) or not action
    if not is_plain or (count := store.history.quick_count(query)) is None:
        hits = select(store, query, 1 if actor().tenant else _COUNT_SECONDS)[: order.limit]
        hits = [h for h in hits if h.status != "missing" and actor().owns(h.source, h.tenant)]
        count = len(action.would_take(store, actor(), hits) if action else hits)
        warnings = discard_warnings(store, query, hits) if order.verb == "discard" else []
    return Preview(min(count, order.limit or count), as_of, warnings)


@call("GET", "/tasks", for_tenants=True)
def list_tasks() -> TaskList:
    """List the bulk actions that are under way, and the latest 50 of the last week."""
    return TaskList(tasks.list_tasks(console().store, actor()))


@call("GET", "/tasks/<id>", for_tenants=True)
def get_task(id: str) -> Progress:
    """Show how far a bulk action has come, and how the first 1,000 of its replays have ended."""
    return tasks.progress_of(console().store, actor(), id)


@call("POST", "/tasks/<id>/cancel", for_tenants=True)
def cancel_task(id: str) -> Progress:
    """Stop a bulk action after the batch that it has in hand."""
    console().tasks.cancel(actor(), id)
    return get_task(id)


def _order(body: Bulk) -> Order:
    if body.filters == Filters():
        raise HookgateError('give at least one filter, such as {"status": ["dead"]}')
    if body.action != "replay" and (body.all or body.handler):
        raise HookgateError("`all` and `handler` are only for a replay")
    store, query = console().store, query_of(body.filters)
    as_of = min(body.as_of or END_OF_TIME, store.history.now())
    if body.action != "erase":
        query = for_bulk(store, replace(query, as_of=as_of))
    elif body.limit:
        raise HookgateError("`limit` is only for a replay or a discard")
    else:  # however its status may change meanwhile
        query = replace(query, until=min(query.until or moment(as_of), moment(as_of)))
    order = Order(body.action, query, body.all, body.handler or None, body.limit)
    order.require_allowed(actor())
    return order

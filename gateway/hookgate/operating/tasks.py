"""Bulk actions that outlast a request: starting, watching and cancelling them."""

import hashlib
from collections import Counter
from datetime import datetime
from typing import Literal

import msgspec

from hookgate.operating.access import Actor, Conflict, Forbidden
from hookgate.operating.actions import Action
from hookgate.operating.auditing import Entry, audited, facts_of
from hookgate.operating.finding import NotFound
from hookgate.operating.words import counted
from hookgate.store.history.interface import Query
from hookgate.store.registry.tasks import MOST_OPEN, TaskRecords
from hookgate.store.store import Store

Verb = Literal["replay", "discard", "erase"]
State = Literal["running", "cancelling", "finished", "cancelled", "failed"]


class Order(msgspec.Struct, frozen=True):
    verb: Verb
    query: Query
    """Fixed at a moment, so that it means the same events when it is taken up again."""
    all: bool = False
    handler: str | None = None
    limit: int | None = None

    @property
    def action(self) -> Action | None:
        return None if self.verb == "erase" else Action(self.verb, self.all, self.handler)

    def require_allowed(self, actor: Actor) -> None:
        if self.action:
            self.action.require_allowed(actor)
        elif actor.tenant:
            raise Forbidden("a tenant's token cannot erase events")


class Task(msgspec.Struct):
    """As it is stored."""

    id: str
    order: Order
    actor: Actor
    entry: Entry
    state: State = "running"
    total: int | None = None
    results: dict[str, int] = {}
    error: str = ""
    # Events are taken in the order of their time of arrival and their name.
    reached: tuple[int, str] = (0, "")
    last: tuple[int, str] = (0, "")
    in_hand: list[str] = []
    """Events that may have been changed since this was saved."""
    format: Literal[1] = 1


class Progress(msgspec.Struct):
    """A bulk action, and how far it has come."""

    id: str
    action: Verb
    filters: dict[str, str]
    actor: str
    started_at: datetime
    state: State
    total: int | None
    """None until its events have been found."""
    results: dict[str, int]
    summary: str
    error: str | None
    cancelled_by: str | None
    runs: dict[str, int] = {}
    """The first events that it replayed, by their status now, or as `pending`."""

    @property
    def is_open(self) -> bool:
        return self.state in ("running", "cancelling")


read_task = msgspec.json.Decoder(Task).decode


def start_task(store: Store, actor: Actor, order: Order) -> str:
    """Its ID. The same order from the same actor is one task, so a form can be sent twice."""
    order.require_allowed(actor)
    id = hashlib.sha256(msgspec.json.encode([actor, order])).hexdigest()[:24]
    options = {"all": order.all, "handler": order.handler, "limit": order.limit, "task": id}
    entry = Entry.of(actor, order.verb, facts_of(order.query) | options)
    entry.save(store)
    record = msgspec.json.encode(Task(id, order, actor, entry))
    result = TaskRecords(store.redis).start(id, actor.tenant or "", record)
    if result != "started":
        entry.drop(store)
    if result == "busy":
        raise Conflict(f"{MOST_OPEN} bulk actions are under way: wait for one, or cancel it")
    return id


def cancel_task(store: Store, actor: Actor, id: str) -> None:
    """It stops after the batch that is in hand. One that has ended stays as it is."""
    task, _ = _get(store, actor, id)
    facts = {"source": task.order.query.source, "tenant": task.order.query.tenant}
    with audited(store, actor, "cancel", task=id, **facts) as entry:
        entry.change.count = int(TaskRecords(store.redis).cancel(id, actor.name))


def progress_of(store: Store, actor: Actor, id: str) -> Progress:
    progress = _progress(actor, *_get(store, actor, id))
    statuses = (hit.status for hit in store.history.look_up(TaskRecords(store.redis).sample(id)))
    live = ("queued", "running", "retrying")
    progress.runs = dict(Counter("pending" if status in live else status for status in statuses))
    return progress


def list_tasks(store: Store, actor: Actor) -> list[Progress]:
    """The latest, and all that are open; newest first."""
    records = TaskRecords(store.redis)
    ids = {*records.latest(actor.tenant or "")}
    ids |= {id for id, owner in records.open().items() if actor.tenant in (None, owner)}
    found = [(read_task(record), by) for record, by in records.read([*ids])]
    shown = [_progress(actor, task, by) for task, by in found if _may_see(actor, task)]
    return sorted(shown, key=lambda progress: progress.started_at, reverse=True)


def _get(store: Store, actor: Actor, id: str) -> tuple[Task, str]:
    for record, cancelled_by in TaskRecords(store.redis).read([id]):
        if _may_see(actor, task := read_task(record)):
            return task, cancelled_by
    raise NotFound("no such bulk action is kept: the audit trail has those of over a week ago")


def _may_see(actor: Actor, task: Task) -> bool:
    return actor.owns(task.order.query.source, task.actor.tenant)


def _progress(actor: Actor, task: Task, cancelled_by: str) -> Progress:
    change, action, results = task.entry.change, task.order.action, Counter(task.results)
    filters = {"source": change.source, "tenant": change.tenant, **change.details, "task": None}
    is_cancelled = bool(cancelled_by) and task.state in ("running", "cancelled")
    return Progress(
        id=task.id,
        action=task.order.verb,
        filters={name: value for name, value in filters.items() if value},
        actor=task.actor.name,
        started_at=change.at,
        state="cancelling" if is_cancelled and task.state == "running" else task.state,
        total=task.total,
        results=task.results,
        summary=(
            action.summary(results) if action else f"Erased {counted(results['erased'], 'event')}."
        ),
        error=("the store is not available" if actor.tenant else task.error)
        if task.error
        else None,
        cancelled_by=cancelled_by if is_cancelled and not actor.tenant else None,
    )

"""Replaying and discarding events, one or many; and pausing."""

import time
from collections import Counter
from collections.abc import Iterator
from itertools import groupby
from typing import Literal

import msgspec

from hookgate.config.schema import Config
from hookgate.errors import HookgateError
from hookgate.operating.access import Actor, Conflict, Forbidden
from hookgate.operating.auditing import audited
from hookgate.operating.finding import NotFound, require_source
from hookgate.operating.reading import error_line
from hookgate.operating.words import counted
from hookgate.senders.names import checked_tenant
from hookgate.store.history.interface import Hit, Query
from hookgate.store.history.records import EventRecord
from hookgate.store.redis.keys import ENDPOINT
from hookgate.store.registry.tenants import Tenants
from hookgate.store.store import Store

BATCH = 50  # a few milliseconds of Redis's time, which a delivery may have to wait
_WAIT_FOR_RUNS = 3  # seconds: a failing event is often in the middle of an attempt
_SAMPLE = 200  # dead letters that are read for the variety of their errors
_ERRORS_SHOWN = 5
_STILL_FITS = {"running": ("queued",), "retrying": ("retrying", "queued", "dead")}
_LEFT_ALONE = {
    "busy": "already queued or running",
    "idle": "no handler has anything to run",
    "running": "a handler is running",
    "repeat": "its body came before under another ID, so only staff can replay it",
    "changed": "its status has changed, or another of its handlers has yet to run",
}


class Action(msgspec.Struct, frozen=True):
    verb: Literal["replay", "discard"]
    all: bool = False
    """Also replay handlers that succeeded."""
    handler: str | None = None

    def require_allowed(self, actor: Actor) -> None:
        """A tenant must not have the application do again what it has done, or lose its records."""
        is_own = self.handler is None or self.handler.startswith(ENDPOINT)
        if actor.tenant and (self.verb != "replay" or self.all or not is_own):
            raise Forbidden(
                "a tenant's token can only replay what has not succeeded, or send an event to an "
                f"endpoint again with the handler {ENDPOINT}NAME"
            )

    def try_one(self, store: Store, actor: Actor, event: EventRecord) -> str:
        """Its result; raises if the event is gone or busy."""
        self.require_allowed(actor)
        facts = {"source": event.source, "tenant": event.tenant, "subject": event.id}
        with audited(store, actor, self.verb, all=self.all, handler=self.handler, **facts) as entry:
            [result] = self._apply(store, actor, [event.job], "")
            entry.change.count = self.changed(Counter([result]))
        name = f"{event.source} event {event.id}"
        if result == "missing":
            raise NotFound(f"{name} is no longer stored")
        if result == "repeat":
            raise Forbidden(f"{name}: {_LEFT_ALONE[result]}")
        if result == "busy":
            raise Conflict(f"{name} is already queued or running")
        if result == "running":
            raise Conflict(f"{name} is running: discard it once it has ended")
        return result

    def changed(self, results: Counter[str]) -> int:
        return results[f"{self.verb}ed"] + results["unrouted"]

    def on_one(self, store: Store, actor: Actor, event: EventRecord) -> str:
        """Says what happened."""
        result, name = self.try_one(store, actor, event), f"{event.source} event {event.id}"
        if result == "idle":
            return f"Nothing ran: no handler has anything to run for {name}."
        if result == "unrouted":
            return f"No worker is running. The next will run any handler that is new to {name}."
        return f"{result.capitalize()} {name}."

    def would_take(self, store: Store, actor: Actor, hits: list[Hit]) -> list[Hit]:
        """Those that it would change now."""
        found = [hit for hit in hits if hit.status != "missing"]
        if self.verb == "discard":
            return found
        results = self._replay(store, actor, [hit.job for hit in found], dry_run=True)
        return [hit for hit, result in zip(found, results, strict=True) if result == "replayed"]

    def on_many(self, store: Store, actor: Actor, hits: list[Hit]) -> Iterator[dict[str, str]]:
        """Each batch's results, by event. Redis gets as long a rest as each batch took."""
        running = []
        for start in range(0, len(hits), BATCH):
            began, batch = time.monotonic(), hits[start : start + BATCH]
            results = self._on_batch(store, actor, batch)
            running += [hit for hit in batch if results[hit.job] == "running" and hit.failing_since]
            rest, later = time.monotonic() - began, {hit.job for hit in running}
            yield {job: result for job, result in results.items() if job not in later}
            if start + BATCH < len(hits):
                time.sleep(rest)
        deadline = time.monotonic() + _WAIT_FOR_RUNS
        while running:
            time.sleep(0.05)
            results, is_last = self._on_batch(store, actor, running), time.monotonic() > deadline
            running = [hit for hit in running if results[hit.job] == "running" and not is_last]
            yield {job: result for job, result in results.items() if result != "running" or is_last}

    def summary(self, results: Counter[str]) -> str:
        done = f"{self.verb}ed"
        parts = [f"{done.capitalize()} {counted(results[done], 'event')}."]
        parts += [
            f"Left {results[r]:,} alone: {why}." for r, why in _LEFT_ALONE.items() if results[r]
        ]
        if results["unrouted"]:
            parts.append(
                f"The next worker will run any handler that is new to {results['unrouted']:,}."
            )
        if results["missing"]:
            parts.append(f"Skipped {results['missing']:,} whose record is gone.")
        return " ".join(parts)

    def _on_batch(self, store: Store, actor: Actor, batch: list[Hit]) -> dict[str, str]:
        results: dict[str, str] = {}
        for status, group in groupby(
            batch, lambda hit: hit.status if self.verb == "discard" else ""
        ):
            jobs = [hit.job for hit in group]
            results |= dict(zip(jobs, self._apply(store, actor, jobs, status), strict=True))
        return results

    def _apply(self, store: Store, actor: Actor, jobs: list[str], status: str) -> list[str]:
        if self.verb == "discard":
            return store.changes.discard(
                jobs, statuses=_STILL_FITS.get(status, [status] * bool(status))
            )
        return self._replay(store, actor, jobs)

    def _replay(
        self, store: Store, actor: Actor, jobs: list[str], *, dry_run: bool = False
    ) -> list[str]:
        """A repeat may be held for review, and a tenant may be who sent it again."""
        events = zip(jobs, store.history.records(jobs), strict=True) if actor.tenant else ()
        repeats = {job for job, event in events if event and event.repeat}
        allowed = [job for job in jobs if job not in repeats]
        results = iter(
            store.changes.replay(
                allowed, all=self.all, handler=self.handler, dry_run=dry_run, actor=actor.name
            )
        )
        return ["repeat" if job in repeats else next(results) for job in jobs]


def for_bulk(store: Store, query: Query) -> Query:
    """Fixed at this moment; and only dead letters, unless it names a status or one event."""
    statuses = query.statuses or (() if query.id else ("dead",))
    return msgspec.structs.replace(
        query, statuses=statuses, as_of=query.as_of or store.history.now()
    )


def discard_warnings(store: Store, query: Query, hits: list[Hit]) -> list[str]:
    """What else discarding a group of dead letters would do, beyond what its title says."""
    if not query.cause:
        return []
    warnings = []
    if shared := sum(hit.causes > 1 for hit in hits):
        warnings.append(
            f"{shared:,} of them are also dead letters of another group, which loses them."
        )
    sample = hits[:: max(len(hits) // _SAMPLE, 1)]
    errors = Counter(
        error_line(handler.attempts[-1].detail)
        for event in filter(None, store.history.records([hit.job for hit in sample]))
        for handler in event.handlers
        if handler.cause == query.cause and handler.attempts
    )
    if len(errors) > 1:
        among = "" if len(sample) == len(hits) else f" in a sample of {len(sample):,}"
        warnings.append(f"This group has {len(errors):,} different errors{among}:")
        warnings += [f"{count:,} of {error}" for error, count in errors.most_common(_ERRORS_SHOWN)]
    return warnings


def set_paused(
    config: Config, store: Store, actor: Actor, source: str, tenant: str | None, paused: bool
) -> bool:
    """Of a source, or one tenant of it. Returns whether that changed anything."""
    require_source(config, store, source)
    name = "" if tenant is None else checked_tenant(tenant)
    if paused and name and (settings := config.sources.get(source)):
        if not settings.tenant:
            raise HookgateError(f"the source {source} has no tenants")
        is_stored = any(store.history.scan(Query(source=source, tenant=name)))
        if settings.has_tenant_urls and not is_stored:
            Tenants(config, store.redis).require(source, name)
    with audited(
        store, actor, "pause" if paused else "resume", source=source, tenant=name
    ) as entry:
        entry.change.count = int(store.changes.set_paused(source, paused, name))
    return bool(entry.change.count)

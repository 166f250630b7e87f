"""What needs someone's attention, each with its cause and remedy."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from datetime import UTC, datetime
from heapq import nlargest
from itertools import islice
from typing import Literal, get_args

import msgspec

from hookgate.config.schema import Config
from hookgate.operating.archiving import archive_problem
from hookgate.operating.health import Health, SourceHealth
from hookgate.operating.reading import error_line
from hookgate.operating.rejections import advice_for
from hookgate.operating.words import ago, counted, duration, size
from hookgate.store.figures.stats import Wait, Worker, reasons_of
from hookgate.store.history.interface import Query
from hookgate.store.redis.keys import DESTINATION, ENDPOINT
from hookgate.store.store import Store

Kind = Literal[
    "storage",
    "memory",
    "archive",
    "full",
    "dropped",
    "ingress",
    "workers",
    "outdated",
    "suspended",
    "paused",
    "unserved",
    "backlog",
    "destination",
    "failing",
    "dead",
    "rejections",
    "catch-up",
]
KINDS: tuple[str, ...] = get_args(Kind)
NO_HANDLER = "no handler named"
"""Starts the error of a job that waits for a handler which no running worker has."""

_NEARLY_FULL = 0.9  # done events are dropped from 0.8 on, so what is left cannot be dropped
_PATIENCE = 30  # seconds of waiting or failing before that is more than a passing moment
_MANY_FAILING = 10
_SAMPLE = 20  # retrying events that are read for their errors
_SAMPLED = 10  # sources for which that is done; the others are judged by their counts


class Problem(msgspec.Struct, frozen=True):
    kind: Kind
    source: str
    text: str
    detail: str = ""
    """May hold a sender's or a handler's text."""


class _Load(msgspec.Struct):
    slots: int = 0
    running: Counter[str] = msgspec.field(default_factory=Counter)


def problems_of(config: Config, store: Store, health: Health) -> list[Problem]:
    problems = list(_of_installation(config, health))
    if trouble := archive_problem(store):
        problems.append(Problem("archive", "", *trouble))
    retrying = [source for source in health.sources if source.events["retrying"]]
    sampled = {s.name for s in nlargest(_SAMPLED, retrying, lambda s: s.events["retrying"])}
    loads = _loads(health.workers)
    for source in health.sources:
        if source.is_idle:
            continue
        problems += _of_source(config, health, source, loads)
        if source.name in sampled:
            problems += _failing(store, source)
        elif source.events["retrying"] and source.last_hour["failed"] >= _MANY_FAILING:
            problems.append(Problem("failing", source.name, f"{_retrying(source)}."))
        if source.last_hour["rejected"]:
            problems += _rejections(config, source.name, source.last_hour)
    return problems + list(_rejections(config, "", health.unknown_source))


def by_urgency(sources: list[SourceHealth], problems: list[Problem]) -> list[SourceHealth]:
    """Those with a problem or a pause first; then by their last hour's deliveries."""
    troubled = {problem.source for problem in problems}
    return sorted(
        sources,
        key=lambda s: (s.name not in troubled and not s.paused, -s.last_hour.get("accepted", 0)),
    )


def _loads(workers: list[Worker]) -> dict[frozenset[str], _Load]:
    """By the sources that they serve, so that workers are not added up again for each source."""
    loads: dict[frozenset[str], _Load] = defaultdict(_Load)
    for worker in workers:
        if not worker.is_outdated:
            load = loads[frozenset(worker.sources)]
            load.slots += worker.concurrency
            load.running.update(worker.running)
    return loads


def _of_installation(config: Config, health: Health) -> Iterator[Problem]:
    memory = health.memory
    if not health.can_store:
        yield Problem("storage", "", "New events cannot be stored.", health.storage_error)
    if memory.share >= _NEARLY_FULL:
        text = f"Redis is {memory.share:.0%} full: {size(memory.used)} of {size(memory.limit)}."
        yield Problem("memory", "", f"{text} Raise maxmemory, or clear the backlog.")
    if config.sources and not health.has_ingress:
        yield Problem(
            "ingress", "", "No ingress is running, so nothing arrives: start `hookgate serve`."
        )
    if outdated := [f"{w.host}:{w.pid}" for w in health.workers if w.is_outdated]:
        text = "Workers of an earlier hookgate are running, and can claim nothing. Stop them:"
        yield Problem("outdated", "", text, ", ".join(outdated))
    if len(outdated) == len(health.workers):
        yield Problem("workers", "", "No worker is running: start `hookgate worker`.")
    if health.suspended:
        yield Problem("suspended", "", "RQ is suspended, so no job starts: run `rq resume`.")
    for handler, since in health.destinations_down.items():
        if (name := handler.removeprefix(DESTINATION)) in config.destinations:
            text = (
                f"The destination {name} went down {ago(since)}. Its events wait while it is probed"
            )
            yield Problem("destination", "", f"{text} one request at a time: bring it back up.")


def _of_source(
    config: Config, health: Health, source: SourceHealth, loads: dict[frozenset[str], _Load]
) -> Iterator[Problem]:
    name, events = source.name, source.events
    waiting = counted(events["queued"] + events["retrying"], "event")
    if source.is_refused:
        held = ", ".join(
            f"{n:,} {status}" for status, n in events.items() if n and status != "done"
        )
        text = f"{name}: deliveries get 503, as its events ({held}) have their share of Redis."
        yield Problem("full", name, f"{text} Run or discard them, or raise maxmemory.")
    if dropped := source.last_hour["dropped"]:
        text = (
            f"{name}: {counted(dropped, 'done event')} dropped early in the last hour, as Redis was"
        )
        fix = "Raise maxmemory, shorten `[retention] done`, or move other data out."
        yield Problem("dropped", name, f"{text} over 80% full. {fix}")
    if events["queued"] + events["retrying"] and source.paused:
        text = f"{name} is paused, with {waiting} held: `hookgate resume {name}` releases them."
        yield Problem("paused", name, text)
    elif events["queued"] + events["retrying"] and not source.workers and health.workers:
        text = f"{name}: no worker serves it, with {waiting} waiting."
        yield Problem("unserved", name, f"{text} Run `hookgate worker --source {name}`.")
    elif (wait := source.longest_wait) and wait.seconds > min(config.alerts.backlog_age, _PATIENCE):
        text = (
            f"{name}: an event has waited {duration(wait.seconds)}, and {events['queued']:,} in all"
        )
        why = _why_waiting(health, wait, [load for of, load in loads.items() if name in of])
        yield Problem("backlog", name, f"{text} are queued. {why}".rstrip())
    if dead := events["dead"]:
        text = f"{name}: {counted(dead, 'dead letter')}. Fix the cause and replay, or discard."
        yield Problem("dead", name, text, _whose(source))
    if source.catch_up and not source.catch_up.ok:
        yield Problem("catch-up", name, f"{name}: catch-up is failing.", source.catch_up.message)


def _whose(source: SourceHealth) -> str:
    failing = source.tenants and ", ".join(source.tenants.failing)
    return f"(Failing tenants: {failing}.)" if failing else ""


def _why_waiting(health: Health, wait: Wait, serving: list[_Load]) -> str:
    if health.suspended or not serving or wait.handler in health.destinations_down:
        return ""  # a problem of its own says so
    if wait.handler == ENDPOINT:
        return "They wait for tenants' endpoints that are slow or down: see `hookgate stats`."
    if wait.for_key:
        return (
            f"They wait for a key of {wait.handler}, which runs one at a time: "
            "`hookgate events list --status running` shows what holds it."
        )
    running = sum((load.running for load in serving), Counter[str]())
    slots = sum(load.slots for load in serving)
    if running.total() >= slots and not wait.handler.startswith(DESTINATION):
        return (
            f"All {counted(slots, 'slot')} are busy, mostly with {running.most_common(1)[0][0]}: "
            "raise `--concurrency` or `--processes`, or add workers."
        )
    return (
        f"Slots are free, so {wait.handler or 'their handler'} is held back by its concurrency or "
        "rate, or the workers are short of CPU: raise that limit, or add workers."
    )


def _failing(store: Store, source: SourceHealth) -> Iterator[Problem]:
    """A handler that asked to run later has not failed."""
    scan = store.history.scan(Query(source=source.name, statuses=("retrying",)), oldest_first=True)
    count, now = source.events["retrying"], datetime.now(UTC)
    for event in filter(None, store.history.records([hit.job for hit, _ in islice(scan, _SAMPLE)])):
        for handler in event.handlers:
            if handler.status != "retrying":
                continue
            last, seconds = handler.attempts[-1], (now - event.received_at).total_seconds()
            is_failure = last.outcome == "failed" or last.detail.startswith(NO_HANDLER)
            if is_failure and (count >= _MANY_FAILING or seconds > _PATIENCE):
                detail = f"{handler.handler}: {error_line(last.detail)}"
                if event.tenant:
                    detail = f"tenant {event.tenant}, {detail} {_whose(source)}".rstrip()
                yield Problem("failing", source.name, f"{_retrying(source)}:", detail)
                return


def _retrying(source: SourceHealth) -> str:
    events = counted(source.events["retrying"], "event")
    return f"{source.name}: {events} retrying. Fix the cause before the attempts run out"


def _rejections(config: Config, name: str, counts: Counter[str]) -> Iterator[Problem]:
    reasons = reasons_of(counts)
    # A browser's visit says nothing about the sender.
    is_all = (
        name and reasons.keys() - {"method"} and not (counts["accepted"] or counts["duplicate"])
    )
    if is_all or counts["rejected"] >= config.alerts.rejections:
        reason = reasons.most_common(1)[0][0]
        text = f"{counted(counts['rejected'], 'request')} rejected in the last hour"
        text += ", and none accepted" if is_all else ""
        text = f"{name or 'Unknown sources'}: {text}, mostly for {reason}."
        yield Problem("rejections", name, f"{text} {advice_for(config, name, reason)}")

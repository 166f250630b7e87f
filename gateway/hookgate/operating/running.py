"""What runs: each handler's rate, failures and duration, and each release's workers."""

from collections import Counter, defaultdict
from itertools import accumulate
from typing import Literal, get_args

import msgspec

from hookgate.store.figures.handlers import Named, shared_name
from hookgate.store.figures.recent import STEPS, Period
from hookgate.store.figures.stats import Worker
from hookgate.store.figures.tally import BUCKETS
from hookgate.store.store import Store

Order = Literal["attempts", "failed", "time"]
ORDERS: tuple[Order, ...] = get_args(Order)

_HANDLERS_SHOWN, _CHANGES_SHOWN = 50, 10


class HandlerFigures(msgspec.Struct, frozen=True):
    source: str
    handler: str
    """`endpoint:` stands for all of tenants' endpoints."""
    is_deployed: bool
    """A live release has it."""
    attempts: int
    per_minute: float
    failed: int
    """Attempts that raised, other than with `RetryLater`."""
    dead: int
    """Dead letters stored now."""
    mean: float | None
    """Seconds."""
    p95: float | None
    """19 in 20 attempts took at most so many seconds. None for no attempts, or past 300."""
    attempts_by_step: list[int]
    """By the minute or the hour, oldest first."""
    failed_by_step: list[int]


class Handlers(msgspec.Struct, frozen=True):
    handlers: list[HandlerFigures]
    """The first 50."""
    total: int


class ReleaseState(msgspec.Struct, frozen=True):
    name: str
    """Empty for workers that have none: RQ's own, and those of an earlier hookgate."""
    is_newest: bool
    """New events of the sources that it serves are routed by it."""
    workers: list[Worker]
    handlers: int
    only_here: list[Named]
    """Some of its handlers that the newest release lacks."""
    missing: list[Named]
    """Some of the newest release's handlers, of sources that both serve, that it lacks."""


def handler_figures(
    store: Store, period: Period, *, source: str = "", text: str = "", order: Order = "attempts"
) -> Handlers:
    """Those that have run in the period, have dead letters or are deployed."""
    stats, text = store.stats.handlers, text.casefold()
    recent, dead = stats.recent(period, source), Counter[Named]()
    for cause in store.stats.causes():
        dead[cause.source, shared_name(cause.handler)] += cause.count if cause.handler else 0
    deployed = set[Named]().union(*map(stats.of_release, stats.releases()))
    found = [
        named
        for named in {*recent, *+dead, *deployed}
        if source in ("", named[0]) and text in " ".join(named).casefold()
    ]
    figure = "sum" if order == "time" else order
    found.sort(key=lambda named: (-recent.get(named, {}).get(figure, 0), named))
    shown, (seconds, steps) = found[:_HANDLERS_SHOWN], STEPS[period]
    series = (stats.series(period, shown, name) for name in ("attempts", "failed"))
    handlers = []
    for named, *by_step in zip(shown, *series, strict=True):
        figures = Counter(recent.get(named))
        attempts = figures["attempts"]
        handlers.append(
            HandlerFigures(
                source=named[0],
                handler=named[1],
                is_deployed=named in deployed,
                attempts=attempts,
                per_minute=attempts * 60 / (seconds * steps),
                failed=figures["failed"],
                dead=dead[named],
                mean=figures["sum"] / attempts / 1e6 if attempts else None,
                p95=_bound(figures, 0.95) if attempts else None,
                attempts_by_step=by_step[0],
                failed_by_step=by_step[1],
            )
        )
    return Handlers(handlers, len(found))


def releases(store: Store) -> list[ReleaseState]:
    """Newest first. One stays live for a few seconds after its last worker has gone."""
    stats, workers = store.stats.handlers, defaultdict(list)
    for worker in store.stats.workers():
        workers[worker.release].append(worker)
    handlers = {name: stats.of_release(name) for name in stats.releases()}
    newest, found = next(iter(handlers), None), []
    latest = handlers[newest] if newest else set()
    for name in dict.fromkeys([*handlers, *sorted(workers, reverse=True)]):
        own, some = handlers.get(name, set()), workers[name][:1]
        served = {source for worker in some if name in handlers for source in worker.sources}
        only_here = sorted(own - latest)[:_CHANGES_SHOWN]
        missing = sorted(named for named in latest - own if named[0] in served)[:_CHANGES_SHOWN]
        found.append(
            ReleaseState(name, name == newest, workers[name], len(own), only_here, missing)
        )
    return found


def _bound(figures: Counter[str], share: float) -> float | None:
    within = accumulate(figures[str(position)] for position in range(len(BUCKETS)))
    enough = share * figures["attempts"]
    return next((bound for bound, n in zip(BUCKETS, within, strict=True) if n >= enough), None)

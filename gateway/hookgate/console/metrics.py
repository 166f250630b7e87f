"""/metrics. Every figure is read from Redis, so one console speaks for all processes and hosts."""

from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import accumulate
from typing import NamedTuple

import msgspec
from flask import Response
from prometheus_client import generate_latest
from prometheus_client.core import (
    CounterMetricFamily,
    GaugeMetricFamily,
    HistogramMetricFamily,
    Metric,
)

from hookgate.console.context import console
from hookgate.console.guard import open_to
from hookgate.errors import HookgateError
from hookgate.operating.health import Health, examine
from hookgate.operating.problems import KINDS, problems_of
from hookgate.operating.words import FIXES
from hookgate.store.figures.stats import Counts
from hookgate.store.figures.tally import BUCKETS

_DELIVERIES = ("accepted", "duplicate", "revived", "filtered", "rejected")
_ENDINGS = ("done", "dead", "unhandled", "discarded", "dropped")
_LISTED_WHEN_UNUSED = (
    100  # sources; with more, one gets its series when something first happens to it
)
_TIMINGS = {
    "ack": ("ack_seconds", "Time from a request's start to its 2xx."),
    "run": ("handler_seconds", "Time that a handler's attempts took."),
}

Sample = tuple[list[str], float]


class _Collected(NamedTuple):
    families: list[Metric]

    def collect(self) -> list[Metric]:
        return self.families


@open_to("metrics")
def metrics() -> Response:
    config, store = console().config, console().store
    try:
        health, totals = examine(config, store), store.stats.totals()
        kinds = Counter[str](problem.kind for problem in problems_of(config, store, health))
        if len(health.sources) > _LISTED_WHEN_UNUSED:
            used = [
                source for source in health.sources if source.name in totals or not source.is_idle
            ]
            health = msgspec.structs.replace(health, sources=used)
        sources = [source.name for source in health.sources]
        families = [*_gauges(health), *_counters(sources, totals), *_histograms(sources, totals)]
        text = "What needs attention. `hookgate stats` gives each one's cause and remedy."
        families.append(_gauge("problems", text, ["kind"], (([k], kinds[k]) for k in KINDS)))
    except HookgateError:
        return without_redis()
    return _page(families)


def without_redis() -> Response:
    return _page([])


def _page(families: list[Metric]) -> Response:
    up = _gauge("redis_up", "Whether Redis answers the console.", [], [([], bool(families))])
    page = generate_latest(_Collected([up, *families]))
    return Response(page, content_type="text/plain; version=0.0.4; charset=utf-8")


def _gauges(health: Health) -> Iterator[Metric]:
    sources = health.sources
    yield _gauge(
        "events",
        "Events stored now.",
        ["source", "status"],
        (([s.name, status], count) for s in sources for status, count in s.events.items()),
    )
    for name, text, field in (
        ("backlog_age_seconds", "How long the longest-waiting event has waited.", "backlog_age"),
        ("paused", "Whether the source is paused.", "paused"),
        ("source_workers", "Worker processes that serve the source.", "workers"),
    ):
        yield _gauge(name, text, ["source"], (([s.name], getattr(s, field)) for s in sources))
    checks = [([s.name], s.catch_up) for s in sources if s.catch_up]
    yield _gauge(
        "catch_up_ok",
        "Whether the last catch-up went well.",
        ["source"],
        ((labels, last.ok) for labels, last in checks),
    )
    yield _gauge(
        "catch_up_timestamp_seconds",
        "When catch-up last ran.",
        ["source"],
        ((labels, last.checked_at.timestamp()) for labels, last in checks),
    )
    for name, text, value in (
        ("workers", "Worker processes.", len(health.workers)),
        (
            "worker_slots",
            "Handlers that can run at once.",
            sum(w.concurrency for w in health.workers),
        ),
        ("can_store", "Whether Redis takes events at the configured durability.", health.can_store),
        ("redis_memory_used_bytes", "Redis's memory.", health.memory.used),
        ("redis_memory_limit_bytes", "Its maxmemory, or else its machine's.", health.memory.limit),
    ):
        yield _gauge(name, text, [], [([], value)])


def _counters(sources: list[str], totals: Counts) -> Iterator[Metric]:
    """Each series exists from the start, at 0, or `increase` would miss its first event."""
    for name, text, outcomes in (
        ("deliveries", "Deliveries at the ingress.", _DELIVERIES),
        ("endings", "Times that an event ended.", _ENDINGS),
    ):
        family = CounterMetricFamily(f"hookgate_{name}", text, labels=["source", "outcome"])
        for source in sources:
            for outcome in outcomes:
                family.add_metric([source, outcome], totals[source][outcome])
        yield family
    text = "Requests turned away. The source is empty if the URL named none."
    family = CounterMetricFamily("hookgate_rejections", text, labels=["source", "reason"])
    for source in ("", *sources):
        for reason in FIXES:
            if (reason == "unknown_source") == (source == ""):
                family.add_metric([source, reason], totals[source][f"rejected:{reason}"])
    yield family
    for name, text, field in (
        ("failed_attempts", "Attempts that failed.", "failed"),
        ("repeats", "Signed bodies that came again under a new ID.", "repeat"),
    ):
        family = CounterMetricFamily(f"hookgate_{name}", text, labels=["source"])
        for source in sources:
            family.add_metric([source], totals[source][field])
        yield family


def _histograms(sources: list[str], totals: Counts) -> Iterator[Metric]:
    bounds = [*(str(float(bound)) for bound in BUCKETS), "+Inf"]
    for field, (name, text) in _TIMINGS.items():
        family = HistogramMetricFamily(f"hookgate_{name}", text, labels=["source"])
        for source in sources:
            counts: Counter[str] = totals[source]
            below = accumulate(counts[f"{field}:{n}"] for n in range(len(bounds)))
            buckets = list(zip(bounds, below, strict=True))
            family.add_metric([source], buckets, counts[f"{field}:sum"] / 1e6)
        yield family


def _gauge(name: str, text: str, labels: list[str], samples: Iterable[Sample]) -> Metric:
    family = GaugeMetricFamily(f"hookgate_{name}", text, labels=labels)
    for values, value in samples:
        family.add_metric(values, float(value))
    return family

"""/metrics. Every figure is read from Redis, so one console speaks for all processes and hosts.

The text is written here: a source has nearly 90 series, and prometheus_client takes several times
as long over each. No label needs escaping, as each is a source's name or a word of ours.
"""

from collections import Counter
from collections.abc import Iterable, Iterator

import msgspec
from flask import Response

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
_LISTED_WHEN_UNUSED = 100  # sources; with more, each gets its series when it is first used
_TIMINGS = {
    "ack": ("ack_seconds", "Time from a request's start to its 2xx."),
    "run": ("handler_seconds", "Time that a handler's attempts took."),
}

Sample = tuple[str, float]
"""What follows the family's name, such as `_sum{source="shop"}`; and the value."""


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
        families.append(_family("problems", text, ((f'{{kind="{k}"}}', kinds[k]) for k in KINDS)))
    except HookgateError:
        return without_redis()
    return _page(families)


def without_redis() -> Response:
    return _page([])


def _page(families: list[str]) -> Response:
    up = _family("redis_up", "Whether Redis answers the console.", [("", bool(families))])
    page = "".join([up, *families])
    return Response(page, content_type="text/plain; version=0.0.4; charset=utf-8")


def _gauges(health: Health) -> Iterator[str]:
    stored = (
        (f'{{source="{source.name}",status="{status}"}}', count)
        for source in health.sources
        for status, count in source.events.items()
    )
    yield _family("events", "Events stored now.", stored)
    sources = [(f'{{source="{source.name}"}}', source) for source in health.sources]
    for name, text, field in (
        ("backlog_age_seconds", "How long the longest-waiting event has waited.", "backlog_age"),
        ("paused", "Whether the source is paused.", "paused"),
        ("source_workers", "Worker processes that serve the source.", "workers"),
    ):
        yield _family(name, text, ((labels, getattr(s, field)) for labels, s in sources))
    checks = [(labels, source.catch_up) for labels, source in sources if source.catch_up]
    verdicts = ((labels, last.ok) for labels, last in checks)
    yield _family("catch_up_ok", "Whether the last catch-up went well.", verdicts)
    times = ((labels, last.checked_at.timestamp()) for labels, last in checks)
    yield _family("catch_up_timestamp_seconds", "When catch-up last ran.", times)
    slots = sum(worker.concurrency for worker in health.workers)
    for name, text, value in (
        ("workers", "Worker processes.", len(health.workers)),
        ("worker_slots", "Handlers that can run at once.", slots),
        ("can_store", "Whether Redis takes events at the configured durability.", health.can_store),
        ("redis_memory_used_bytes", "Redis's memory.", health.memory.used),
        ("redis_memory_limit_bytes", "Its maxmemory, or else its machine's.", health.memory.limit),
    ):
        yield _family(name, text, [("", value)])


def _counters(sources: list[str], totals: Counts) -> Iterator[str]:
    """Each series exists from the start, at 0, or `increase` would miss its first event."""
    for name, text, outcomes in (
        ("deliveries_total", "Deliveries at the ingress.", _DELIVERIES),
        ("endings_total", "Times that an event ended.", _ENDINGS),
    ):
        samples = (
            (f'{{outcome="{outcome}",source="{source}"}}', totals[source].get(outcome, 0))
            for source in sources
            for outcome in outcomes
        )
        yield _family(name, text, samples, "counter")
    samples = (
        (f'{{reason="{reason}",source="{source}"}}', totals[source].get(f"rejected:{reason}", 0))
        for source in ("", *sources)
        for reason in FIXES
        if (reason == "unknown_source") == (source == "")
    )
    text = "Requests turned away. The source is empty if the URL named none."
    yield _family("rejections_total", text, samples, "counter")
    for name, text, field in (
        ("failed_attempts_total", "Attempts that failed.", "failed"),
        ("repeats_total", "Signed bodies that came again under a new ID.", "repeat"),
    ):
        samples = ((f'{{source="{source}"}}', totals[source][field]) for source in sources)
        yield _family(name, text, samples, "counter")


def _histograms(sources: list[str], totals: Counts) -> Iterator[str]:
    for field, (name, text) in _TIMINGS.items():
        yield _family(name, text, _timings(field, sources, totals), "histogram")


def _timings(field: str, sources: list[str], totals: Counts) -> Iterator[Sample]:
    bounds = [*(str(float(bound)) for bound in BUCKETS), "+Inf"]
    buckets = {bound: f"{field}:{position}" for position, bound in enumerate(bounds)}
    for source in sources:
        counts, below = totals[source], 0
        for bound, bucket in buckets.items():
            below += counts.get(bucket, 0)
            yield f'_bucket{{le="{bound}",source="{source}"}}', below
        yield f'_count{{source="{source}"}}', below
        yield f'_sum{{source="{source}"}}', counts[f"{field}:sum"] / 1e6


def _family(name: str, text: str, samples: Iterable[Sample], kind: str = "gauge") -> str:
    name = f"hookgate_{name}"
    lines = [f"{name}{rest} {float(value)}\n" for rest, value in samples]
    return "".join([f"# HELP {name} {text}\n# TYPE {name} {kind}\n", *lines])

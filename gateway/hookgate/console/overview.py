"""The overview and the pages behind it: sources, handlers, workers, dead letters, rejections."""

from collections import Counter, defaultdict
from collections.abc import Mapping
from datetime import datetime

from flask import Blueprint, render_template, request

from hookgate.console.charts import INCOMING, OUTCOMES, Chart, chart, outline
from hookgate.console.context import console
from hookgate.operating.finding import require_source
from hookgate.operating.health import Health, SourceHealth, examine
from hookgate.operating.problems import Problem, by_urgency, problems_of
from hookgate.operating.rejections import rejections_of
from hookgate.operating.running import ORDERS, handler_figures, releases
from hookgate.store.figures.recent import Period
from hookgate.store.figures.stats import Counts
from hookgate.store.records import STATUSES

_CHARTED, _CHARTED_OF_MANY, _LISTED = 6, 2, 12  # sources on the overview
_PAGE = 50

pages = Blueprint("overview", __name__)
pages.add_app_template_global(outline)


@pages.get("/")
def home() -> str:
    config, store, period = console().config, console().store, _period()
    health = examine(config, store)
    problems, charted, listed = problems_of(config, store, health), health.sources, []
    if len(charted) > _CHARTED:
        listed = by_urgency(charted, problems)[: _CHARTED_OF_MANY + _LISTED]
        charted, listed = listed[:_CHARTED_OF_MANY], listed[_CHARTED_OF_MANY:]
    by_kind: dict[str, list[Problem]] = defaultdict(list)
    for problem in problems:
        by_kind[problem.kind].append(problem)
    counts = _counts(period, health)
    stored = [source.events for source in health.sources]
    return render_template(
        "overview.html",
        health=health,
        problems=by_kind,
        charted=charted,
        listed=listed,
        period=period,
        charts=_charts(_series(period, charted, counts), charted),
        traffic={name: sum(c.get(name, 0) for c in counts.values()) for name in INCOMING},
        stored=Counter({status: sum(e[status] for e in stored) for status in STATUSES}),
        configured=config.sources,
    )


@pages.get("/sources")
def sources() -> str:
    config, store = console().config, console().store
    health, text = examine(config, store), request.args.get("q", "").strip().lower()
    problems, kind = problems_of(config, store, health), request.args.get("problem", "")
    having = {problem.source for problem in problems if problem.kind == kind}
    found = [s for s in health.sources if text in s.name.lower() and (not kind or s.name in having)]
    start = max(request.args.get("after", 0, int), 0)
    return render_template(
        "sources.html",
        sources=by_urgency(found, problems)[start : start + _PAGE],
        total=len(found),
        following=start + _PAGE if start + _PAGE < len(found) else None,
    )


@pages.get("/sources/<source>")
def source(source: str) -> str:
    config, store, period = console().config, console().store, _period()
    require_source(config, store, source)
    health = examine(config, store, source)
    series = _series(period, health.sources, _counts(period, health))
    return render_template(
        "source.html",
        source=health.sources[0],
        problems=[p for p in problems_of(config, store, health) if p.source == source],
        period=period,
        charts=_charts(series, health.sources)[source],
        values={at: counts[source] for at, counts in reversed(series.items()) if counts[source]},
        columns=INCOMING + OUTCOMES,
        handlers=handler_figures(store, period, source=source),
        configured=config.sources,
    )


@pages.get("/handlers")
def handlers() -> str:
    period, text = _period(), request.args.get("q", "").strip()
    order = next((name for name in ORDERS if name == request.args.get("order")), ORDERS[0])
    found = handler_figures(console().store, period, text=text, order=order)
    return render_template("handlers.html", found=found, period=period, order=order)


@pages.get("/workers")
def workers() -> str:
    return render_template("workers.html", releases=releases(console().store))


@pages.get("/dead")
def dead() -> str:
    source = request.args.get("source", "")
    causes = [cause for cause in console().store.stats.causes() if source in ("", cause.source)]
    start = max(request.args.get("after", 0, int), 0)
    return render_template(
        "dead.html",
        causes=causes[start : start + _PAGE],
        total=sum(cause.count for cause in causes),
        groups=len(causes),
        following=start + _PAGE if start + _PAGE < len(causes) else None,
        source=source,
    )


@pages.get("/rejections")
def rejections() -> str:
    source = request.args.get("source", "")
    found = rejections_of(console().config, console().store, source)
    return render_template("rejections.html", found=found, source=source)


def _period() -> Period:
    return "day" if request.args.get("period") == "day" else "hour"


def _counts(period: Period, health: Health) -> Mapping[str, Counter[str]]:
    if period == "day":
        return console().store.stats.recent(period)
    return {s.name: s.last_hour for s in health.sources} | {"": health.unknown_source}


def _series(
    period: Period, sources: list[SourceHealth], counts: Mapping[str, Counter[str]]
) -> dict[datetime, Counts]:
    """Reads only the counters that the period has."""
    wanted = {source.name: counts[source.name].keys() - {"rejected"} for source in sources}
    return console().store.stats.series(period, wanted)


def _charts(series: dict[datetime, Counts], sources: list[SourceHealth]) -> dict[str, list[Chart]]:
    return {s.name: [chart(series, s.name, of) for of in (INCOMING, OUTCOMES)] for s in sources}

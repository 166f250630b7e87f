"""The geometry of the charts. The templates draw them as SVG."""

from datetime import datetime
from typing import NamedTuple

from hookgate.store.figures.stats import Counts

INCOMING = ("accepted", "duplicate", "filtered", "rejected")
OUTCOMES = ("done", "unhandled", "failed", "dead")

_SMALLEST = 3  # percent: one failure among thousands must still be seen


class Segment(NamedTuple):
    name: str
    top: float
    height: float


class Bar(NamedTuple):
    label: str
    segments: list[Segment]


class Chart(NamedTuple):
    totals: dict[str, int]
    peak: int
    bars: list[Bar]


def chart(series: dict[datetime, Counts], source: str, names: tuple[str, ...]) -> Chart:
    """Stacked bars, in percent of the chart's height."""
    steps = {at: {name: counts[source][name] for name in names} for at, counts in series.items()}
    peak = max(sum(step.values()) for step in steps.values())
    scale = 100 - _SMALLEST * (len(names) - 1)
    bars = []
    for at, step in steps.items():
        top, segments = 100.0, []
        for name, count in step.items():
            if count:
                height = max(scale * count / peak, _SMALLEST)
                top -= height
                segments.append(Segment(name, round(top, 1), round(height, 1)))
        counts = ", ".join(f"{count:,} {name}" for name, count in step.items())
        bars.append(Bar(f"{at:%H:%M} UTC: {counts}", segments))
    totals = {name: sum(step[name] for step in steps.values()) for name in names}
    return Chart(totals, peak, bars)


def outline(values: list[int], peak: int) -> str:
    """A path of small bars, each 1 wide, in a box 20 high."""
    heights = ((x, max(round(20 * value / peak), 2)) for x, value in enumerate(values) if value)
    return "".join(f"M{x} 20v-{height}h.8v{height}z" for x, height in heights)

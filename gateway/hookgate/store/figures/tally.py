"""Figures that a process gathers in memory and adds to Redis about once a second."""

import json
import threading
import time
from bisect import bisect_left
from collections import Counter, deque

from redis import Redis

from hookgate.store.figures.handlers import Named, field_of
from hookgate.store.messages import AddFigures
from hookgate.store.redis.scripts import run_script

BUCKETS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 300)
"""Upper bounds in seconds. TOTALS holds "source:name:<position>", and ":sum" in microseconds."""

_FAILURES = ("failed", "rejected")
_SAMPLES = 5  # for each source and reason in one flush, so that a flood hides no other cause


class Tally:
    """Count in one thread; `flush` in any."""

    def __init__(self, redis: Redis) -> None:
        self._redis = redis
        self._flushing = threading.Lock()
        self._sealed: deque[AddFigures] = deque(maxlen=600)
        self._counts: Counter[tuple[str, str]] = Counter()
        self._timings: dict[tuple[str, str], list[float]] = {}
        self._attempts: dict[Named, list[float]] = {}
        self._rejections: list[str] = []

    def count(self, source: str, name: str, amount: int = 1) -> None:
        self._counts[source, name] += amount

    def time(self, source: str, name: str, seconds: float) -> None:
        buckets = self._timings.get((source, name))
        if buckets is None:
            buckets = self._timings[source, name] = [0] * (len(BUCKETS) + 2)
        buckets[bisect_left(BUCKETS, seconds)] += 1
        buckets[-1] += seconds

    def attempt(self, source: str, handler: str, seconds: float, outcome: str) -> None:
        """Called for every job, so all else is left to `seal`."""
        figures = self._attempts.get((source, handler))
        if figures is None:
            figures = self._attempts[source, handler] = [0] * (len(BUCKETS) + 3)
        figures[bisect_left(BUCKETS, seconds)] += 1
        figures[-2] += seconds
        if outcome in _FAILURES:
            figures[-1] += 1

    def reject(self, source: str, reason: str, **details: object) -> None:
        self.count(source, f"rejected:{reason}")
        if self._counts[source, f"rejected:{reason}"] <= _SAMPLES:
            sample = {"at": time.time(), "source": source, "reason": reason, **details}
            self._rejections.append(json.dumps(sample))

    def seal(self) -> None:
        """Set aside what has been counted, for `flush`."""
        if not (self._counts or self._timings or self._attempts):
            return
        timings: Counter[str] = Counter()
        handlers: Counter[str] = Counter()
        for (source, name), (*buckets, seconds) in self._timings.items():
            timings.update({f"{source}:{name}:{f}": n for f, n in _histogram(buckets, seconds)})
        for named, (*buckets, seconds, failed) in self._attempts.items():
            figures = _histogram(buckets, seconds)
            timings.update({f"{named[0]}:run:{figure}": n for figure, n in figures})
            figures += [("attempts", int(sum(buckets))), ("failed", int(failed))]
            handlers.update({field_of(named, figure): n for figure, n in figures if n})
        counts = [(*key, amount) for key, amount in self._counts.items()]
        self._sealed.append(AddFigures(counts, dict(timings), dict(handlers), self._rejections))
        self._counts, self._timings, self._attempts, self._rejections = Counter(), {}, {}, []

    def flush(self) -> None:
        with self._flushing:  # a process's last flush can meet its periodic one
            while self._sealed:
                run_script(self._redis, self._sealed[0])
                self._sealed.popleft()


def _histogram(buckets: list[float], seconds: float) -> list[tuple[str, int]]:
    used = [(str(position), int(hits)) for position, hits in enumerate(buckets) if hits]
    return [*used, ("sum", round(seconds * 1e6))]

"""The rows of the comparison, their goals, and whether a run met them."""

from typing import NamedTuple


class Row(NamedTuple):
    title: str
    scenario: str
    figure: str
    peer: str | None = None
    """Whom the goal is against. With none, it is a bound on our own figure."""
    local: float | None = None
    production: float | None = None
    """With a replica too."""
    charted: bool = False

    def goal(self, profile):
        return self.local if profile == "local" else self.production


MAIN = [
    Row("Ingress, deliveries/s", "ingress", "rate", "bullmq", 2, 2, charted=True),
    Row("Ingress, p99 ms", "ingress", "p99", "bullmq", 2.5, 2.5),
    Row("Worker at 64, jobs/s", "worker", "rate", "bullmq", 3, 3, charted=True),
    Row("Request to handler, deliveries/s", "end-to-end", "rate", "bullmq", 2, 2, charted=True),
    Row("Redis bytes a queued event", "ingress", "bytes", "bullmq", 4, charted=True),
    Row("One hot key, events/s", "hot-key", "rate", "0.1.0", 3, 5),
    Row("`concurrency=4`, events/s", "concurrency", "rate", "0.1.0", 3, 5),
    Row("Ten handlers for each, events/s", "ten-handlers", "rate", "0.1.0", 2),
]
ROWS = [
    *MAIN,
    Row("Ingress process, MB", "ingress", "memory", None, 100, 100),
    Row("Worker at 8, jobs/s", "worker-8", "rate", "bullmq"),
    Row("Sync handlers of 50 ms, jobs/s", "wait", "rate", None, 0.9 * 1280),
    Row("Async handlers of 50 ms, jobs/s", "wait-async", "rate", None, 0.9 * 1280),
    Row("Idle, request to handler, p50 ms", "idle", "p50", None, 5),
    Row("Small deliveries among 25 MB ones, p99 ms", "large", "p99", None, 100),
]


def usual_scenarios(profile):
    return list(dict.fromkeys(row.scenario for row in MAIN if row.goal(profile)))


def judge(row, profile, medians):
    """How many times better we are than each peer, the goal, and whether it was met.

    `met` is None where there is no goal, or where the run left out a stack that it needs.
    """
    ours, goal, more_is_better = medians.get("hookgate"), row.goal(profile), row.figure == "rate"
    ratios = {
        peer: ours / theirs if more_is_better else theirs / ours
        for peer, theirs in medians.items()
        if ours and theirs and peer not in ("hookgate", "limit")
    }
    if goal is None:
        text, met = None, None
    elif row.peer:
        text, met = (
            f"{goal:g}x {row.peer}",
            ratios[row.peer] >= goal if row.peer in ratios else None,
        )
    else:
        text = f"{'at least' if more_is_better else 'under'} {goal:,g}"
        met = None if ours is None else ours >= goal if more_is_better else ours < goal
    return {"ratios": ratios, "goal": text, "met": met}

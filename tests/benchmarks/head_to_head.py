"""hookgate beside its peers. Each scenario takes a fresh stack and returns its figures."""

import operator
import time
from collections import defaultdict
from functools import partial
from statistics import median
from typing import NamedTuple

from tests.benchmarks import report
from tests.benchmarks.load import Load, percentile, send
from tests.benchmarks.measure import (
    CpuMeter,
    accept,
    drain,
    fill,
    say,
    scaled,
    wait_done,
    warm_ingress,
)
from tests.benchmarks.posts import attachment, github, push_body, pushes
from tests.benchmarks.stacks import STACKS


def ingress(stack):
    warm_up, count = (200, 2000) if stack.name == "textbook" else (3000, 20_000)
    return accept(stack, warm_ingress(stack, warm_up), Load(pushes(scaled(count, 128))))


def worker(stack, handler="parse", concurrency=64, count=40_000):
    count = scaled(150, 10) if stack.name == "textbook" else scaled(count, min(count // 6, 1500))
    fill(stack, pushes(count))
    return drain(stack, stack.work(handler, concurrency), count)


def start_both(stack, handler, concurrency):
    processes = {"worker": stack.work(handler, concurrency), "ingress": warm_ingress(stack)}
    wait_done(stack, len(stack.acknowledged))
    return processes


def end_to_end(stack):
    load = Load(pushes(scaled(50_000)))
    meter = CpuMeter(stack, **start_both(stack, "parse", 64))
    send(stack.port, load)
    ended, _ = wait_done(stack, len(stack.acknowledged) + len(load.posts))
    meter.per(len(load.posts))
    stack.check(load)
    return {"rate": len(load.posts) / (ended - load.began)}


def idle(stack):
    processes = start_both(stack, "stamp", 8)
    time.sleep(0.5)  # to be idle
    meter = CpuMeter(stack, **processes)
    load = stack.deliver(Load(pushes(scaled(120, 10)), 1, rate=40))
    wait_done(stack, len(stack.acknowledged))
    meter.per(len(load.posts))
    starts = dict(map(str.split, (stack.project.directory / "starts").read_text().splitlines()))
    waits = [(float(starts[post.ids[0]]) - sent) * 1000 for post, _, sent, _ in load.replies]
    return {"p50": percentile(waits, 0.5), "p99": percentile(waits, 0.99)}


def large(stack):
    """25 MB deliveries, one after another, and 200 small ones a second meanwhile."""
    bodies = [push_body(25_000_000), attachment(25_000_000)] * scaled(8)
    big, small = Load([*map(github, bodies)], 1), Load(pushes(12_000), rate=200)
    meter = CpuMeter(stack, ingress=warm_ingress(stack))
    send(stack.port, big, beside=small)
    meter.per(len(big.posts))
    stack.check(big)
    stack.check(small)
    return {"p99": small.latency(0.99), "large_rate": big.per_second}


PAIR = ("hookgate", "bullmq")
SCENARIOS = {
    "ingress": (ingress, (*PAIR, "textbook", "limit")),
    "worker": (worker, (*PAIR, "textbook")),
    "worker-8": (partial(worker, concurrency=8, count=20_000), PAIR),
    "end-to-end": (end_to_end, PAIR),
    "wait": (partial(worker, handler="wait", count=3200), ("hookgate",)),
    "wait-async": (partial(worker, handler="wait_async", count=3200), PAIR),
    "idle": (idle, PAIR),
    "large": (large, PAIR),
}


class Row(NamedTuple):
    title: str
    scenario: str
    figure: str
    goals: dict[str, float]
    """How many times better than each peer; or a `bound` on our own figure."""
    charted: bool = False


ROWS = [
    Row("Ingress, deliveries/s", "ingress", "rate", {"bullmq": 2, "textbook": 10}, charted=True),
    Row("Ingress, p99 ms", "ingress", "p99", {"bullmq": 5}),
    Row("Ingress process, MB", "ingress", "memory", {"bound": 100}),
    Row("Worker at 64, jobs/s", "worker", "rate", {"bullmq": 2, "textbook": 100}, charted=True),
    Row("Worker at 8, jobs/s", "worker-8", "rate", {}),
    Row("Request to handler, deliveries/s", "end-to-end", "rate", {"bullmq": 2}, charted=True),
    Row("Sync handlers of 50 ms, jobs/s", "wait", "rate", {"bound": 0.9 * 1280}),
    Row("Async handlers of 50 ms, jobs/s", "wait-async", "rate", {"bound": 0.9 * 1280}),
    Row("Idle, request to handler, p50 ms", "idle", "p50", {"bound": 5, "bullmq": 1}),
    Row(
        "Redis bytes a queued event (less is better)",
        "ingress",
        "bytes",
        {"bullmq": 3},
        charted=True,
    ),
    Row("Small deliveries among 25 MB ones, p99 ms", "large", "p99", {"bound": 100}),
]


def run(names, rounds, only, chart):
    runs = defaultdict(lambda: defaultdict(list))
    for round in range(rounds):
        for name in names or SCENARIOS:
            scenario, contenders = SCENARIOS[name]
            for contender in contenders[:: -1 if round % 2 else 1]:
                if contender in only:
                    with STACKS[contender].fresh() as stack:
                        figures = scenario(stack)
                    say(f"{round + 1}/{rounds} {name}, {contender}: {report.inline(figures)}")
                    for figure, value in figures.items():
                        runs[name, figure][contender].append(value)
    results = [
        (row, {contender: median(values) for contender, values in found.items()})
        for row in ROWS
        if (found := runs.get((row.scenario, row.figure)))
    ]
    shown = [name for name in STACKS if any(name in medians for _, medians in results)]
    report.table(
        ["", *(STACKS[name].label for name in shown), "Times better", "Goal", "Met"],
        [[row.title, *map(medians.get, shown), *judge(row, medians)] for row, medians in results],
    )
    print(f"Medians of {rounds}.", report.machine(peers=True))
    if chart:
        panels = {
            row.title: {STACKS[name].label: medians[name] for name in shown[:3] if name in medians}
            for row, medians in results
            if row.charted
        }
        chart.write_text(report.chart(panels))


def judge(row, medians):
    """The row's ratios, its goals, and whether each was met."""
    if (ours := medians.get("hookgate")) is None:
        return None, None, None
    more_is_better = row.figure == "rate"
    ratios = {
        peer: ours / medians[peer] if more_is_better else medians[peer] / ours
        for peer in ("bullmq", "textbook")
        if peer in medians
    }
    goals, met = [], []
    for peer, goal in row.goals.items():
        if peer == "bound":
            goals.append(f"{'at least' if more_is_better else 'under'} {goal:,g}")
            met.append((operator.ge if more_is_better else operator.lt)(ours, goal))
        else:
            goals.append(f"{goal}x {peer}")
            met.append(ratios[peer] >= goal if peer in ratios else None)
    return (
        ", ".join(f"{ratio:.2f}x {peer}" for peer, ratio in ratios.items()),
        ", ".join(goals),
        ", ".join({True: "yes", False: "**no**", None: "not run"}[each] for each in met),
    )

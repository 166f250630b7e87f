"""What is measured beside the peers. Each function takes a fresh stack and the names of the
scenarios that are wanted of it, and yields (name, figures). Scenarios that can share processes do.
"""

import signal
import time
from contextlib import contextmanager
from functools import partial

from tests.benchmarks.bodies import varied
from tests.benchmarks.load import Load, percentile, send
from tests.benchmarks.measure import (
    CpuMeter,
    accept,
    cpu_figures,
    drain,
    fill,
    scaled,
    settings,
    start_ingress,
    wait_done,
)
from tests.benchmarks.posts import attachment, github, push_body
from tests.benchmarks.stacks import source_table

MOST = 60_000  # events in one measurement: they are made beforehand, and take 11 KB each
# Each has a source of the same name, so that one worker serves them all.
HANDLER_OPTIONS = {
    "hot-key": ["key=lambda event: 'hot'"],
    "concurrency": ["concurrency=4"],
    "ten-handlers": [""] * 10,
}


def unsent(stack, count, source="github"):
    """The next deliveries of the series that every stack is sent."""
    return varied(min(max(round(count), 1), MOST), len(stack.acknowledged), source)


@contextmanager
def frozen(worker):
    """Lets a queue build up for any stack, with no restart that would leave its worker cold."""
    worker.signal_all(signal.SIGSTOP)
    yield
    worker.signal_all(signal.SIGCONT)


def finish(stack, load):
    """When the last of these was handled."""
    stack.check_replies(load)
    ended, _ = wait_done(stack, len(stack.acknowledged) + len(load.replies))
    return ended


def check(stack, load):
    stack.check(load)
    stack.check_handled()


def pass_through(stack, processes, count, source="github"):
    """From the first request to the last handler."""
    load = Load(unsent(stack, count, source))
    meter = CpuMeter(stack, **processes)
    send(stack.port, load)
    rate = len(load.posts) / (finish(stack, load) - load.began)
    cpu = meter.per(len(load.posts))
    check(stack, load)
    return {"rate": rate} | cpu_figures(cpu)


def work_off(stack, worker, count, source="github"):
    """From a full queue to an empty one."""
    with frozen(worker):
        send(stack.port, load := Load(unsent(stack, count, source)))
        meter = CpuMeter(stack, worker=worker)
        began = time.monotonic()
    rate = len(load.posts) / (finish(stack, load) - began)
    cpu = meter.per(len(load.posts))
    check(stack, load)
    return {"rate": rate} | cpu_figures(cpu)


def for_a_while(measure, count):
    """Figures for as many events as take the set time, which shorter runs find out first."""
    while (wanted := min(measure(count)["rate"] * settings.seconds, MOST)) > count * 12:
        count *= 6
    return measure(wanted)


def start_both(stack, handler, concurrency, source="github"):
    processes = {"worker": stack.work(handler, concurrency), "ingress": start_ingress(stack)}
    pass_through(stack, processes, 1 if stack.is_slow else 64, source)
    return processes


def warm_count(stack):
    """V8 needs a few thousand requests to reach its speed, and a pool needs to fill."""
    return scaled(64, 8) if stack.is_slow else scaled(4000, 64)


def timed_load(stack, rate, seconds):
    """`rate` is a low guess. If it is far too low, the load ends early."""
    return Load(unsent(stack, max(rate * seconds * 2, 128)), seconds=seconds)


def warm_rate(stack):
    """Half is the ingress's warm-up, and half gives a first idea of its rate."""
    for _ in range(2):
        load = stack.deliver(Load(unsent(stack, max(warm_count(stack) / 2, 128))))
    return load.per_second


def accept_for_a_while(stack, server):
    return accept(stack, server, timed_load(stack, warm_rate(stack), settings.seconds))


def flow(stack, names):
    """The ingress alone, the worker alone, and both."""
    if names == ["ingress"]:
        yield "ingress", accept_for_a_while(stack, start_ingress(stack))
        return
    processes, few = start_both(stack, "parse", 64), warm_count(stack) / 2
    server, worker = processes["ingress"], processes["worker"]
    through = partial(pass_through, stack, processes)
    through(warm_count(stack))
    if "end-to-end" in names:
        yield "end-to-end", for_a_while(through, few)
    if stack.is_slow:
        if "worker" in names:
            yield "worker", for_a_while(partial(work_off, stack, worker), few)
        if "ingress" in names:
            worker.kill_all()
            yield "ingress", accept_for_a_while(stack, server)
    elif names != ["end-to-end"]:
        if (other := stack.work_backlog("parse", 64, worker)) is not worker:
            worker = processes["worker"] = other
            through(warm_count(stack))
        done = len(stack.acknowledged)
        with frozen(worker):  # what the ingress is timed on is then the worker's queue
            yield "ingress", accept_for_a_while(stack, server)
        if "worker" in names:
            yield "worker", drain(stack, worker, len(stack.acknowledged) - done, after=done)
        wait_done(stack, len(stack.acknowledged))
        stack.check_handled()


def handler_options(stack, names):
    stack.configure(sources="".join(map(source_table, names)))
    code = "".join(
        f"@router.on({name!r}, name='{name}-{number}', {options})\n"
        "def handle(event): len(event.json)\n"
        for name in names
        for number, options in enumerate(HANDLER_OPTIONS[name])
    )
    worker = start_both(stack, code, 64, names[0])["worker"]
    for name in names:
        yield name, for_a_while(partial(work_off, stack, worker, source=name), scaled(60, 8))


def steady_worker(stack, names, handler, concurrency, count):
    fill(stack, posts := unsent(stack, scaled(count, min(count // 6, 1500))))
    yield names[0], drain(stack, stack.work_backlog(handler, concurrency), len(posts))
    stack.check_handled()


def idle(stack, names):
    processes = start_both(stack, "stamp", 8)
    pass_through(stack, processes, warm_count(stack))
    time.sleep(0.5)  # to be idle
    load = Load(unsent(stack, scaled(120, 10)), 1, rate=40)
    meter = CpuMeter(stack, **processes)
    send(stack.port, load)
    finish(stack, load)
    cpu = meter.per(len(load.posts))
    check(stack, load)
    starts = dict(map(str.split, (stack.project.directory / "starts").read_text().splitlines()))
    waits = [(float(starts[post.ids[0]]) - sent) * 1000 for post, _, sent, _ in load.replies]
    yield "idle", {"p50": percentile(waits, 0.5), "p99": percentile(waits, 0.99)} | cpu_figures(cpu)


def large(stack, names):
    """25 MB deliveries, one after another, and 200 small ones a second meanwhile."""
    start_ingress(stack)
    warm_rate(stack)
    bodies = [push_body(25_000_000), attachment(25_000_000)] * scaled(8)
    big, small = Load([*map(github, bodies)], 1), Load(unsent(stack, 12_000), rate=200)
    send(stack.port, big, beside=small)
    stack.check(big)
    stack.check(small)
    yield "large", {"p99": small.latency(0.99), "large_rate": big.per_second}


_PAIR = ("hookgate", "bullmq")
_ALL = (*_PAIR, "celery", "textbook")
_waiting = partial(steady_worker, concurrency=64, count=3200)
# The function that measures each, and for which stacks.
SCENARIOS = {
    "ingress": (flow, (*_ALL, "limit")),
    "worker": (flow, _ALL),
    "end-to-end": (flow, _ALL),
    **dict.fromkeys(HANDLER_OPTIONS, (handler_options, ("hookgate", "0.1.0"))),
    "worker-8": (partial(steady_worker, handler="parse", concurrency=8, count=20_000), _PAIR),
    "wait": (partial(_waiting, handler="wait"), ("hookgate",)),
    "wait-async": (partial(_waiting, handler="wait_async"), _PAIR),
    "idle": (idle, _PAIR),
    "large": (large, _PAIR),
}

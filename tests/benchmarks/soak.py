"""A steady mixed load, and each process's resident memory as it goes on."""

import time

from tests.benchmarks import posts, report
from tests.benchmarks.load import BenchmarkFailed, Load, send
from tests.benchmarks.measure import family, redis_bytes, say, start_ingress
from tests.benchmarks.nginx import destination_table
from tests.benchmarks.stacks import Hookgate
from tests.harness import wait_for

RATE = 500
SAMPLES = 20
SETTINGS = "[retention]\ndone = 10\n[retry]\nfirst_delay = 0.1\n"
HANDLERS = """
@router.on("github")
def flaky(event):
    event.json
    if event.id.startswith("00"):
        raise Reject("never")
    if event.id.endswith("0") and event.attempt == 1:
        raise OSError("not yet")

@router.on("github", "pull_request", "push", key=lambda e: e.id[:2])
async def keyed(event):
    await asyncio.sleep(0.005)

@router.latest("github", "issues", key=lambda e: e.id[:3], fetch=lambda e: {})
def mirror(event, current): ...
"""


def keep_sending(stack, seconds):
    """One in ten is a duplicate. Returns the worst p99 of any few seconds."""
    worst, end = 0, time.monotonic() + seconds
    while (left := end - time.monotonic()) > 0:
        fresh = posts.mixed(max(int(RATE * min(left, 5)), 10))
        load = Load(fresh + fresh[::9], rate=RATE)
        send(stack.port, load)
        stack.check(load, duplicates=True)
        worst = max(worst, load.latency(0.99))
    return worst


def run(minutes):
    with Hookgate.fresh() as stack:
        stack.configure(SETTINGS + destination_table(stack.project))
        worker, server = stack.work(HANDLERS, 8), start_ingress(stack)
        wait_for(lambda: worker.lines("worker"))
        supervisor, *children = family(worker)
        processes = {"Ingress MB": family(server)[0], "Supervisor MB": supervisor}
        processes |= {f"Child {n} MB": child for n, child in enumerate(children, 1)}
        rows, began = [], time.monotonic()
        for sample in range(1, SAMPLES + 1):
            p99 = keep_sending(stack, began + minutes * 60 * sample / SAMPLES - time.monotonic())
            if gone := [name for name, process in processes.items() if not process.is_running()]:
                raise BenchmarkFailed(f"a process ended: {gone}")
            row = {"Minute": (time.monotonic() - began) / 60, "Events": len(stack.acknowledged)}
            row |= {"Unfinished": unfinished(stack), "p99 ms": p99}
            row |= {name: process.memory_info().rss / 1e6 for name, process in processes.items()}
            rows.append(row | {"Redis data MB": redis_bytes(stack) / 1e6})
            say(report.inline(rows[-1]))
        wait_for(lambda: unfinished(stack) == 0)
        totals = {name: stack.total(name) for name in ("done", "dead", "failed", "duplicate")}
    report.table(list(rows[0]), [row.values() for row in rows])
    half = {name: f"{rows[-1][name] - rows[SAMPLES // 2 - 1][name]:+.1f}" for name in processes}
    print(f"Over the second half: {report.inline(half)}. In all: {report.inline(totals)}.")
    print("Redis grows by the IDs that it remembers.", report.machine())


def unfinished(stack):
    return len(stack.acknowledged) - stack.total("done") - stack.total("dead")

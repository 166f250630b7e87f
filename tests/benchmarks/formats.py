"""What an event costs Redis in this release and in 0.1.0, and how long a migration takes."""

import sys
import time
from statistics import median

from hookgate.store.redis import keys
from tests import released
from tests.benchmarks import report
from tests.benchmarks.load import BenchmarkFailed, Load, send
from tests.benchmarks.measure import (
    CpuMeter,
    drain,
    ingress_figures,
    redis_bytes,
    say,
    scaled,
    start_ingress,
    wait_done,
    wait_rewritten,
)
from tests.benchmarks.posts import pushes
from tests.benchmarks.stacks import Hookgate, source_table
from tests.harness import free_port, wait_for

FAILING = """
import httpx

@router.on("github")
def call(event):
    httpx.Client(trust_env=False, verify=False).get("http://127.0.0.1:{port}/")
"""
# Run by 0.1.0's own code, since its ingress would take minutes longer.
FILL = """
import sys, uuid
from hookgate.config import load_config
from hookgate.senders import Delivery
from hookgate.store import Store

store, count = Store(load_config()), int(sys.argv[1])
for start in range(0, count, 10_000):
    ids = [uuid.uuid4() for _ in range(min(count - start, 10_000))]
    deliveries = [Delivery(str(id), "push", id.hex.encode() * 6, True, id.hex) for id in ids]
    store.accept("github", deliveries, {}, remember=604_800)
"""


def start(stack, variables):
    stack.project.env |= variables
    # What an event costs is timed, not how often Redis happens to rewrite its file meanwhile.
    stack.redis.config_set("auto-aof-rewrite-percentage", 0)


def cpu_in_and_out(stack):
    server, count = start_ingress(stack), scaled(30_000, 2000)
    send(stack.port, Load(pushes(scaled(2000, 64))))
    accepting = ingress_figures(stack, server, Load(pushes(count)))
    server.kill_all()
    total = stack.total("accepted")
    if total != count + scaled(2000, 64):
        raise BenchmarkFailed(f"only {total} were stored")
    claiming = drain(stack, stack.work("parse", 64), total)
    return {
        "Redis's CPU to accept an event, µs": accepting["redis_cpu"],
        "To claim and finish it, µs": claiming["redis_cpu"],
        "In and out, µs": accepting["redis_cpu"] + claiming["redis_cpu"],
    }


def remembered_id(stack):
    stack.configure("[retention]\ndone = 0.001")
    start_ingress(stack), stack.work("parse", 64)
    sizes, total = [], 0
    for count in (scaled(2000, 500), scaled(40_000, 2000)):
        send(stack.port, Load(pushes(count, 200)))
        wait_done(stack, total := total + count)
        wait_for(lambda: not next(stack.redis.scan_iter(keys.BODY + "*", 100_000), None), every=0.5)
        names = list(stack.redis.scan_iter(count=10_000))
        with stack.redis.pipeline(transaction=False) as pipeline:
            for name in names:
                pipeline.memory_usage(name, 0)
            sizes.append((total, sum(filter(None, pipeline.execute()))))
    (few, before), (many, after) = sizes
    return {"A remembered ID with its fingerprint, bytes": (after - before) / (many - few)}


def failures(stack):
    retry = "[retry]\nfirst_delay = 0.001\nmax_delay = 0.001"
    stack.project.configure(sources=source_table("github"), retry=retry)
    server, count = start_ingress(stack), scaled(200, 20)

    def fail(events):
        send(stack.port, Load(pushes(events)))
        before, expected = redis_bytes(stack), stack.total("accepted")
        worker = stack.work(FAILING.format(port=free_port()), 8)
        wait_for(lambda: stack.total("dead") == expected, 200)
        worker.terminate(), worker.wait()
        return redis_bytes(stack) - before

    fail(20)  # Redis keeps the scripts, and statistics of each command that it has run
    added = fail(count)
    server.kill_all()
    return {"15 identical failures add, bytes": added / count}


def idle(stack, sources):
    stack.configure(sources="".join(source_table(f"s{n}") for n in range(sources)))
    server = start_ingress(stack)
    send(
        stack.port, Load([post for n in range(sources) for post in pushes(1, 200, source=f"s{n}")])
    )
    stack.work("for n in range(%d): router.on(f's{n}', name='h')(id)" % sources, 8)  # noqa: UP031
    wait_done(stack, sources)
    if stack.redis.get(keys.FORMAT) != "1":
        wait_for(lambda: not stack.redis.exists(keys.WATCHED), 120, 0.5)
    seconds, meter = scaled(10, 2), CpuMeter(stack)
    before = stack.redis.info()
    time.sleep(seconds)
    after, cpu = stack.redis.info(), meter.per(seconds)["Redis"]
    server.kill_all()
    commands, written = (
        after[n] - before[n] for n in ("total_commands_processed", "aof_current_size")
    )
    return {
        f"{sources:,} idle sources: Redis's CPU, µs a second": cpu,
        f"{sources:,} idle sources: commands a second": commands / seconds,
        f"{sources:,} idle sources: bytes written a second": written / seconds,
    }


def migration(old):
    """Half of the events are done, and half are queued."""
    count = scaled(1_000_000, 4000)
    with Hookgate.fresh() as stack:
        project = stack.project
        project.run("-c", FILL, count // 2, program="python", env=old)
        project.handlers("router.on('github')(id)")
        project.run("worker", "--burst", "--concurrency", 64, env=old)
        project.run("-c", FILL, count - count // 2, program="python", env=old)
        wait_rewritten(stack)
        say(f"{count:,} events in format 1, in {redis_bytes(stack) / 1e6:,.0f} MB")
        began, loads = time.monotonic(), []
        start_ingress(stack), project.start("worker")
        while not loads or stack.redis.exists(keys.MIGRATION):
            loads.append(stack.deliver(Load(pushes(400), rate=200)))
        seconds = time.monotonic() - began
        sent, stored = sum(len(load.posts) for load in loads), project.counts("github").total()
        if stored != count + sent:
            raise BenchmarkFailed(f"{stored} events are stored, not {count + sent}")
    p99 = max(load.latency(0.99) for load in loads)
    print(
        f"{count:,} events migrated in {seconds:.0f} s. Meanwhile all of {sent:,} deliveries were "
        f"stored; the worst p99 of any 2 s was {p99:.0f} ms.\n"
    )


PARTS = {
    "cpu": cpu_in_and_out,
    "ids": remembered_id,
    "failures": failures,
    "idle": lambda stack: idle(stack, 5),
    "many-idle": lambda stack: idle(stack, scaled(5000, 50)),
}
NAMES = [*PARTS, "migration"]


def run(names, rounds):
    rows = []
    old = released.installed()
    for name in (name for name in names if name in PARTS):
        results = [], []
        for _ in range(rounds if name == "cpu" else 1):
            for found, variables in zip(results, (old, {}), strict=True):
                with Hookgate.fresh() as stack:
                    start(stack, variables)
                    found.append(PARTS[name](stack))
                    print(report.inline(found[-1]), file=sys.stderr, flush=True)
        for label in results[0][0]:
            before, now = (median(each[label] for each in side) for side in results)
            rows.append([label, before, now, f"{now / before:.2f}"])
    if rows:
        report.table(["", "0.1.0", "Now", "Ratio"], rows)
    if "migration" in names:
        migration(old)
    print(f"CPU: medians of {rounds}, alternating.", report.machine())

"""How quick the console and commands are with many events stored, and what a replay costs."""

import base64
import contextlib
import io
import json
import statistics
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from hookgate.cli import main as hookgate
from hookgate.operating.finding import select
from hookgate.store.history.interface import Query
from tests.benchmarks import api
from tests.benchmarks.filling import SHARES, add_busy_day, fill
from tests.console.scenes import many_sources
from tests.harness import SOURCES, Project, RedisServer, free_port, request, wait_for
from tests.tenants.helpers import with_tenants

GOAL_MS = 200
REPEATS = 7
PASSWORD = "benchmark"
LOGIN = {"Authorization": "Basic " + base64.b64encode(f"admin:{PASSWORD}".encode()).decode()}
SHOPS = '[sources.shops]\nsender = "github"\ntenant = "url"\nrefs = ["body:customer"]\n'
HANDLERS = """
    @router.on("github", name="github")
    @router.on("shop", name="shop")
    @router.on("shops", name="shops")
    @router.on("app", name="app")
    def handle(event):
        event.json
"""


def timed(call):
    times = []
    for _ in range(REPEATS):
        began = time.perf_counter()
        call()
        times.append((time.perf_counter() - began) * 1000)
    return statistics.median(times), max(times)


def pages(project, total):
    store = project.store
    cause = store.stats.causes()[0].digest
    dead = next(store.history.scan(Query(statuses=("dead",))))[0]
    middle = select(store, Query(source="shop", id=f"evt_{round(total * SHARES['shop'] / 2)}"))[
        0
    ].position
    jobs = "/rq/0/data/jobs/hookgate-github"
    return {
        "Overview, last hour": "/",
        "Overview, last day": "/?period=day",
        "Sources": "/sources",
        "A source": "/sources/shops",
        "Handlers": "/handlers",
        "Workers": "/workers",
        "Tenants": "/tenants?source=shops",
        "Tenants with endpoints": "/tenants?source=app",
        "Tenants by backlog": "/tenants?source=shops&view=queued",
        "Search of tenants, by a part of a name": "/tenants?source=shops&q=NT-77",
        "Search of tenants, no match (one bounded step)": "/tenants?source=shops&q=nobody",
        "The busiest tenant": "/tenant?source=shops&tenant=tenant-0",
        "Its dead letters": "/events?source=shops&tenant=tenant-0&status=dead",
        "A tenant with endpoints": "/tenant?source=app&tenant=tenant-0",
        "An endpoint's attempts (one bounded step)": "/endpoint?tenant=tenant-0&name=main",
        "Audit trail": "/audit",
        "Events": "/events",
        "Events, halfway back": f"/events?after={middle}",
        "Events by source, type, status and time": (
            "/events?source=github&type=kind3&status=dead&since=1d"
        ),
        "Events that are queued": "/events?status=queued",
        "Find by delivery ID": "/events?q=evt_7",
        "Find by entity key": "/events?q=customer",
        "Search in bodies, no match (one bounded step)": "/events?q=nowhere",
        "Find by reference, with no archive (one bounded step)": "/events?ref=nowhere",
        "An event": f"/events/{dead.job}",
        "Dead letters": "/dead",
        "Dead letters of one cause": f"/events?cause={cause}",
        "The count before replaying all dead letters": "/bulk/replay",
        "The count before discarding one cause": f"/bulk/discard?cause={cause}",
        "Rejections": "/rejections",
        "/metrics": "/metrics",
        "RQ: queues": "/rq/0/data/queues.json",
        "RQ: failed jobs": f"{jobs}/failed/50/dsc/1.json",
        "RQ: queued jobs, last page": f"{jobs}/queued/50/dsc/1.json",
        "RQ: a job": f"/rq/0/data/job/{dead.job}.json",
    }


def start_console(project):
    """Gives its process, its port, and a function that times a page."""
    port = free_port()
    console = project.listen(port, "console", env={"HOOKGATE_CONSOLE_PASSWORD": PASSWORD})

    def get(path):
        assert request(port, "GET", path, headers=LOGIN).status == 200, path

    return console, port, lambda path: timed(lambda: get(path))


def time_reading(project, total):
    console, port, time_page = start_console(project)
    calls = api.calls(project, port, total)  # which also fills the audit trail

    def run(command):  # in this process, to leave out Python's start
        with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(io.StringIO()):
            hookgate(command.split(), standalone_mode=False)

    rows = {name: time_page(path) for name, path in pages(project, total).items()}
    rows |= {name: timed(call) for name, call in calls.items()}
    for command in (
        "events list",
        "events list --status dead --type kind3 --since 1d",
        "events list --id evt_7",
        "events list --key customer",
        "events list --json --limit 500",
        "events show github evt_7",
        "events dead",
        "stats",
    ):
        rows[f"`hookgate {command}`"] = timed(lambda c=command: run(c))
    console.kill_all()
    return rows


def time_many_sources(project, count):
    """Each has had events in every minute, and one in 20 has a dead letter."""
    project.configure(sources=many_sources(count))
    project.handlers(f"""
        def handle(event):
            if event.type == "bad":
                raise Reject("no")

        for n in range({count}):
            router.on(f"s{{n}}", name=f"s{{n}}")(handle)
    """)
    for n in range(count):
        project.put(f"s{n}", "push" if n % 20 else "bad", 1)
    project.worker()
    wait_for(lambda: not any(c.pending for c in project.store.stats.census().values()), 600, 0.5)
    add_busy_day(project, list(project.config.sources))
    time_page = start_console(project)[2]
    paths = {
        "Overview, last hour": "/",
        "Overview, last day": "/?period=day",
        "Sources": "/sources",
        "A source": "/sources/s0",
        "Handlers": "/handlers",
        "Workers": "/workers",
        "Events": "/events",
        "Events of one source": "/events?source=s0",
        "Find by delivery ID, no match": "/events?q=nowhere",
        "Dead letters": "/dead",
        "Rejections": "/rejections",
        "RQ: queues": "/rq/0/data/queues.json",
    }
    return {name: time_page(path) for name, path in paths.items()}


def deliver(project, goes_on):
    """Starts a delivery every 5 ms, answered or not, and times each from when it was due."""

    def send(due):
        assert project.post("shop", "ping", {}, id=f"live-{due}").status == 200
        return (time.perf_counter() - due) * 1000

    sent, due = [], time.perf_counter()
    with ThreadPoolExecutor(64) as senders:
        while goes_on(sent):
            due += 0.005
            time.sleep(max(due - time.perf_counter(), 0))
            sent.append(senders.submit(send, due))
    return [delivery.result() for delivery in sent]


def slowest_call(redis):
    calls = redis.execute_command("SLOWLOG", "GET", -1)
    redis.slowlog_reset()
    return max((call[2] for call in calls), default=0) / 1000


def time_replay(project):
    project.store.changes.set_paused("app", True)  # its endpoints do not exist
    project.serve()
    project.worker()
    wait_for(lambda: not any(project.counts(s)["queued"] for s in SHARES if s != "app"), 600, 0.5)
    project.store.redis.slowlog_reset()
    quiet = deliver(project, lambda sent: len(sent) < 1000)
    began = time.perf_counter()
    replay = project.start("events", "replay", "--status", "dead", "--yes", "--json")
    busy = deliver(project, lambda _: replay.poll() is None)
    return quiet, busy, time.perf_counter() - began, json.loads(replay.output)["replayed"]


@contextlib.contextmanager
def fresh_project():
    with contextlib.ExitStack() as stack:
        directory = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        settings = ("--slowlog-log-slower-than", 1000, "--slowlog-max-len", 100_000)
        server = RedisServer(directory / "redis", *settings, "--auto-aof-rewrite-percentage", 0)
        stack.callback(server.kill)
        project = Project(directory / "project", server.url)
        stack.callback(lambda: [process.kill_all() for process in project.processes])
        yield project


def show(title, rows):
    print(f"| {title} | Median of {REPEATS}, ms | Slowest, ms |\n|---|--:|--:|")
    for name, (median, slowest) in rows.items():
        missed = f" (over {GOAL_MS})" if median >= GOAL_MS else ""
        print(f"| {name} | {median:.0f}{missed} | {slowest:.0f} |")
    print(flush=True)


def run(total):
    """`total` events, with a tenth as many tenants; before that, a source for each 200 of them."""
    tenants, sources = total // 10, total // 200
    with fresh_project() as project:
        print(f"Setting up {sources:,} sources...", file=sys.stderr)
        show(f"With {sources:,} busy sources", time_many_sources(project, sources))
    with fresh_project() as project:
        with_tenants(project, sources=SOURCES + SHOPS)
        project.handlers(HANDLERS)
        print(f"Storing {total:,} events...", file=sys.stderr)
        began, redis = time.perf_counter(), project.store.redis
        fill(project, total, tenants)
        wait_for(lambda: not redis.info("persistence")["aof_rewrite_in_progress"], 300, 0.5)
        print(f"That took {time.perf_counter() - began:.0f} s.", file=sys.stderr)
        add_busy_day(project, list(SHARES))
        redis.slowlog_reset()
        show(f"With {total:,} events and {tenants:,} tenants", time_reading(project, total))
        print(f"Redis's slowest call for these: {slowest_call(redis):.1f} ms.\n", flush=True)

        quiet, busy, seconds, replayed = time_replay(project)
        print("| 200 deliveries a second | Deliveries | Median, ms | p99, ms | Slowest, ms |")
        print("|---|--:|--:|--:|--:|")
        for name, times in (("With no replay", quiet), ("During the replay", busy)):
            marks = statistics.quantiles(times, n=100, method="inclusive")
            spread = " | ".join(f"{ms:.1f}" for ms in (marks[49], marks[98], max(times)))
            print(f"| {name} | {len(times):,} | {spread} |")
        print(f"\nReplayed {replayed:,} dead letters in {seconds:.1f} s, as a worker ran them.")
        print(f"Redis's slowest call meanwhile: {slowest_call(redis):.1f} ms.")

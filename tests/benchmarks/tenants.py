"""What 100,000 tenants cost: `python -m tests.benchmarks.tenants [--scale 0.1] [PART...]`."""

import argparse
import asyncio
import socket
import threading
import time
from contextlib import contextmanager
from statistics import median

import uvloop
from aiohttp import web

from hookgate import endpoints
from hookgate.senders import Delivery
from tests.benchmarks import measure
from tests.benchmarks.load import BenchmarkFailed, Load, percentile, send
from tests.benchmarks.measure import resident_mb, say, scaled
from tests.benchmarks.posts import github, push_body
from tests.benchmarks.report import inline, table
from tests.benchmarks.stacks import HANDLERS, Hookgate, source_table
from tests.harness import SECRET, wait_for
from tests.tenants.helpers import LOOPBACK, register, secret_of, with_tenants

WITH_TENANTS = '[sources.github]\nsender = "github"\ntenant = "url"\n'


@contextmanager
def project_with(sources=WITH_TENANTS, more=""):
    with Hookgate.fresh() as stack:
        with_tenants(stack.project, more, sources, retry="")
        yield stack


def posts(count, active):
    def one(name):
        return github(push_body(), source=f"github/{name}", secret=secret_of(name))

    return [
        one(f"t{n % active}") if active else github(push_body(), secret=SECRET)
        for n in range(count)
    ]


def rates(registered, active):
    count, warming = scaled(30_000, 2000), scaled(10_000, 200)
    with project_with(WITH_TENANTS if active else source_table("github")) as stack:
        if active:
            register(stack.project, "github", [f"t{n}" for n in range(registered)])
        server = stack.serve()
        loads = Load(posts(warming, active)), Load(posts(count, active))
        for load in loads:
            measure.wait_rewritten(stack)
            send(stack.port, load)
        if stack.project.counts("github") != {"queued": warming + count}:
            raise BenchmarkFailed("not every delivery was stored")
        memory = resident_mb(server)
        server.kill_all()
        measure.wait_rewritten(stack)
        drained = measure.drain(stack, stack.work("parse", 16), warming + count)
        say(f"  {active:,} active: {inline(drained)}")
        return loads[0].per_second, loads[1].per_second, drained["rate"], memory


def throughput():
    runs = [(rates(0, 0), rates(scaled(100_000), scaled(10_000))) for _ in range(2)]
    none, many = (
        [median(values) for values in zip(*side, strict=True)] for side in zip(*runs, strict=True)
    )
    names = (
        "Ingress, each tenant's first, a second",
        "Ingress, a second",
        "Worker, a second",
        "Ingress, MB",
    )
    rows = [(name, a, b, f"{b / a:.0%}") for name, a, b in zip(names, none, many, strict=True)]
    table(("", "No tenants", f"{scaled(10_000):,} active of {scaled(100_000):,}", ""), rows)


def backlog():
    count, probes = scaled(1_000_000, 20_000), scaled(300, 50)
    with project_with() as stack:
        project = stack.project
        stack.redis.config_set("appendonly", "no")  # only while filling
        project.set_env(HOOKGATE_DURABILITY="memory")
        with_tenants(project, "", WITH_TENANTS, retry="")
        for start in range(0, count, 10_000):
            project.put(
                "github", "noise", *range(start, min(start + 10_000, count)), tenant="noisy"
            )
        stack.redis.config_set("appendonly", "yes")
        measure.wait_rewritten(stack)
        project.set_env(HOOKGATE_DURABILITY="disk")
        register(project, "github", ["t0"])
        stack.serve()
        stamp = HANDLERS["stamp"].replace(
            ":\n", ":\n    if event.type == 'noise': return time.sleep(0.01)\n", 1
        )
        stack.work(f"@router.on('github')\n{stamp}", 16)
        wait_for(stack.done)
        load = Load(posts(probes, 1), 4, rate=50)
        send(stack.port, load)
        path = project.directory / "starts"
        wait_for(lambda: path.exists() and path.read_text().count("\n") == probes)
        starts = dict(line.split() for line in path.read_text().splitlines())
        waits = [(float(starts[post.ids[0]]) - sent) * 1000 for post, _, sent, _ in load.replies]
        row = (project.counts("github")["queued"], median(waits), percentile(waits, 0.99))
        table(("One tenant's backlog", "Another's start: p50, ms", "p99, ms"), [row])


@contextmanager
def healthy_server():
    """Gives its URL, and the times at which events came."""
    arrivals, loop = {}, uvloop.new_event_loop()

    async def answer(request):
        arrivals[request.headers["x-hookgate-delivery"]] = time.monotonic()
        return web.Response()

    async def start():
        runner = web.ServerRunner(web.Server(answer))
        await runner.setup()
        await web.TCPSite(runner, "127.0.0.1", 0).start()
        return runner

    threading.Thread(target=loop.run_forever, daemon=True).start()
    runner = asyncio.run_coroutine_threadsafe(start(), loop).result()
    yield f"http://127.0.0.1:{runner.addresses[0][1]}", arrivals
    asyncio.run_coroutine_threadsafe(runner.cleanup(), loop).result()


def to_healthy(hanging):
    count, probes = scaled(10_000, 1000), scaled(200, 50)
    with (
        project_with(more=LOOPBACK + "timeout = 120") as stack,
        healthy_server() as (url, arrivals),
        socket.create_server(("127.0.0.1", 0), backlog=4096) as silent,  # it never answers
    ):
        project = stack.project

        def publish(tenant, *ids):
            events = [Delivery(id, "order.paid", b"{}") for id in ids]
            project.store.accept("app", events, {}, remember=604_800, tenant=tenant, own_ids=True)

        for number in range(20):
            endpoints.put(f"healthy{number}", "main", url=url)
        for number in range(hanging):
            endpoints.put(
                f"hangs{number}", "main", url=f"http://127.0.0.1:{silent.getsockname()[1]}"
            )
            publish(f"hangs{number}", *map(str, range(12)))
        project.worker()
        wait_for(lambda: project.counts("app")["running"] == 8 * hanging)
        waits = []
        for id in (f"probe{number}" for number in range(probes)):
            sent = time.monotonic()
            publish("healthy0", id)
            waits.append((wait_for(lambda id=id: arrivals.get(id), every=0.002) - sent) * 1000)
        project.store.changes.set_paused("app", True)
        for number in range(20):
            publish(f"healthy{number}", *(f"{number}-{n}" for n in range(count // 20)))
        began = time.monotonic()
        project.store.changes.set_paused("app", False)
        wait_for(lambda: len(arrivals) == probes + count // 20 * 20)
        rate = count / (time.monotonic() - began)
        return hanging, rate, median(waits), percentile(waits[1:], 0.99), waits[0]


def hanging():
    rows = [to_healthy(0), to_healthy(scaled(1000))]
    first = "The first, while those connect, ms"
    table(("Hanging endpoints", "To healthy ones, a second", "p50, ms", "p99, ms", first), rows)


if __name__ == "__main__":
    parts = {part.__name__: part for part in (throughput, backlog, hanging)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="|".join(parts))
    parser.add_argument("--scale", type=float, default=1)
    parser.add_argument("--profile", action="store_true")
    arguments = parser.parse_args()
    measure.settings.scale, measure.settings.profile = arguments.scale, arguments.profile
    for name in arguments.parts or parts:
        say(name)
        parts[name]()

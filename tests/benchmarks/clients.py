"""Why forwards have an HTTP client of their own: `python -m tests.benchmarks.clients`.

aiohttp and httpx take turns to post an 8 KB body to nginx. CPU is this process's alone.
"""

import asyncio
import socket
import time
from contextlib import asynccontextmanager
from statistics import median

import httpx
import uvloop

from hookgate.process.startup import allow_open_files
from hookgate_workers.forwarding.posting import new_session
from tests.benchmarks.load import BenchmarkFailed
from tests.benchmarks.nginx import start_nginx
from tests.benchmarks.report import table
from tests.benchmarks.stacks import Hookgate

BODY, HEADERS = b"x" * 8000, {"content-type": "application/json"}
CASES = ((1, 0), (16, 0), (64, 0), (16, 500))  # requests at once; others that hang meanwhile
ROUNDS, SECONDS, TIMEOUT = 3, 0.4, 60


@asynccontextmanager
async def with_aiohttp():
    async def post(url):
        async with session.post(url, data=BODY, headers=HEADERS) as reply:
            await reply.read()
            return reply.status

    async with new_session(TIMEOUT) as session:
        yield post


@asynccontextmanager
async def with_httpx():
    async def post(url):
        return (await client.post(url, content=BODY, headers=HEADERS)).status_code

    limits = httpx.Limits(max_connections=None, max_keepalive_connections=None)
    async with httpx.AsyncClient(limits=limits, timeout=TIMEOUT, trust_env=False) as client:
        yield post


@asynccontextmanager
async def hanging(post, count):
    """So many requests that have been sent, and get no reply."""
    with socket.create_server(("127.0.0.1", 0), backlog=count) as silent:
        silent.setblocking(False)
        url, loop = f"http://127.0.0.1:{silent.getsockname()[1]}", asyncio.get_running_loop()
        requests = [asyncio.create_task(post(url)) for _ in range(count)]
        links = [(await loop.sock_accept(silent))[0] for _ in requests]
        for link in links:
            await loop.sock_recv(link, 1)
        yield
        for link in links:
            link.close()
        await asyncio.gather(*requests, return_exceptions=True)


async def timed(post, url, at_once):
    """Requests a second, and microseconds of CPU for each."""

    async def keep_posting():
        while time.monotonic() < began + SECONDS:
            statuses.append(await post(url))

    statuses = await asyncio.gather(*(post(url) for _ in range(at_once)))  # they connect
    began, cpu = time.monotonic(), time.process_time()
    await asyncio.gather(*(keep_posting() for _ in range(at_once)))
    if set(statuses) != {204}:
        raise BenchmarkFailed(f"the replies were {set(statuses)}")
    count = len(statuses) - at_once
    return count / (time.monotonic() - began), (time.process_time() - cpu) / count * 1e6


async def compare(url, at_once, hung):
    async with (
        with_aiohttp() as first,
        with_httpx() as second,
        hanging(first, hung),
        hanging(second, hung),
    ):
        rounds = [
            (*await timed(first, url, at_once), *await timed(second, url, at_once))
            for _ in range(ROUNDS)
        ]
    return at_once, hung, *map(median, zip(*rounds, strict=True))


if __name__ == "__main__":
    allow_open_files(4096)
    with Hookgate.fresh() as stack:
        sink = f"http://127.0.0.1:{start_nginx(stack.project)}/sink"
        rows = [uvloop.run(compare(sink, *case)) for case in CASES]
    table(
        ("At once", "Hanging", "aiohttp, a second", "CPU, µs", "httpx, a second", "CPU, µs"), rows
    )

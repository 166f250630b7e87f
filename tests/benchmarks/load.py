"""The load generator. It sends each prepared request once, and keeps each one's status and times.

wrk does not say which request a reply belongs to, which the check for lost deliveries needs.
"""

import asyncio
import gc
from collections import defaultdict
from math import inf
from time import monotonic

import httptools
import uvloop


class BenchmarkFailed(Exception):
    """The run did not do the whole job, so its figures mean nothing."""


class Load:
    """With a `rate`, requests fall due on a schedule, and the time that one is late counts.

    With `seconds`, what is unsent by then stays so. With `keep_bodies`, `bodies` has each reply's.
    """

    def __init__(
        self, posts, connections=64, *, rate=None, reconnect=False, seconds=inf, keep_bodies=False
    ):
        self.posts = posts
        self.connections = min(connections, len(posts))
        self.rate = rate
        self.reconnect = reconnect
        self.seconds = seconds
        self.unsent = enumerate(posts)
        self.bodies = defaultdict(bytes) if keep_bodies else None
        """By the post's IDs."""
        self.replies = []
        """(post, status, when it was sent, when it was answered)"""

    @property
    def per_second(self):
        return len(self.replies) / (self.replies[-1][3] - self.began)

    def latency(self, fraction):
        return percentile([answered - sent for *_, sent, answered in self.replies], fraction) * 1000

    async def run(self, port):
        self.began = monotonic()
        await asyncio.gather(*(self._keep_busy(port) for _ in range(self.connections)))

    async def _keep_busy(self, port):
        loop, more = asyncio.get_running_loop(), True
        while more:
            _, connection = await loop.create_connection(
                lambda: _Connection(self, loop), "127.0.0.1", port
            )
            more = await connection.closed


class _Connection(asyncio.Protocol):
    """Callbacks, not streams: the generator takes its time from the cores that it measures."""

    def __init__(self, load, loop):
        self.load = load
        self.loop = loop
        self.closed = loop.create_future()
        if load.bodies is not None:
            self.on_body = self.keep_body
        self.parser = httptools.HttpResponseParser(self)
        self.data_received = self.parser.feed_data

    def connection_made(self, transport):
        self.transport = transport
        self.take_next()

    def take_next(self):
        number, self.post = next(self.load.unsent, (0, None))
        is_late = self.load.replies and monotonic() > self.load.began + self.load.seconds
        if self.post is None or is_late:
            self.close(more=False)
        elif not self.load.rate:
            self.send()
        elif (due := self.load.began + number / self.load.rate) > monotonic():
            self.loop.call_later(due - monotonic(), self.send)
        else:
            self.send(due)

    def send(self, due=None):
        self.sent = due or monotonic()
        self.transport.write(self.post.wire)

    def on_headers_complete(self):
        self.reusable = self.parser.should_keep_alive() and not self.load.reconnect

    def keep_body(self, part):
        self.load.bodies[self.post.ids] += part

    def on_message_complete(self):
        self.load.replies.append((self.post, self.parser.get_status_code(), self.sent, monotonic()))
        if self.reusable:
            self.take_next()
        else:
            self.close(more=True)

    def close(self, more):
        self.closed.set_result(more)
        self.transport.close()

    def connection_lost(self, error):
        if not self.closed.done():
            self.closed.set_exception(BenchmarkFailed(f"the server hung up: {error}"))


def send(port, load, beside=None):
    """Run `load` to its end, and `beside` for as long."""

    async def both():
        other = beside and asyncio.create_task(beside.run(port))
        await asyncio.wait_for(load.run(port), 300)
        if other:
            beside.unsent = iter(())
            await asyncio.wait_for(other, 60)

    gc.disable()  # a pause of ours would count as the server's
    try:
        uvloop.run(both())
    finally:
        gc.enable()


def percentile(values, fraction):
    return sorted(values)[int(len(values) * fraction)]

"""Waiting for what a `reply` handler returns."""

import asyncio
import threading
import time
import uuid
from contextlib import suppress

from redis import Redis

from hookgate.errors import HookgateError
from hookgate.ingress.deadlines import LONGEST_WAIT
from hookgate.senders import Reply
from hookgate.store.queue.replies import collect


class Replies:
    """Workers leave them in this loop's mailbox, a list in Redis, which one thread reads."""

    def __init__(self, redis: Redis) -> None:
        self.mailbox = uuid.uuid4().hex[:12]
        self._redis = redis
        self._loop = asyncio.get_running_loop()
        self._by_receipt: dict[str, asyncio.Future[Reply | None]] = {}
        self._is_reading = False

    async def wait(self, receipt: str, deadline: float) -> Reply | None:
        """None if the handler fails, has nothing to say, or is late."""
        if not self._is_reading:
            self._is_reading = True
            threading.Thread(target=self._read, name="replies", daemon=True).start()
        reply = self._expect(receipt)
        await asyncio.wait([reply], timeout=deadline - time.monotonic())
        return reply.result() if reply.done() else None

    def close(self) -> None:
        self._is_reading = False

    def _expect(self, receipt: str) -> asyncio.Future[Reply | None]:
        """A reply may come before its write is confirmed, or after its request has gone."""
        if receipt not in self._by_receipt:
            self._by_receipt[receipt] = self._loop.create_future()
            self._loop.call_later(LONGEST_WAIT, self._by_receipt.pop, receipt)
        return self._by_receipt[receipt]

    def _read(self) -> None:
        with suppress(RuntimeError):  # the loop has closed
            while self._is_reading:
                try:
                    if found := collect(self._redis, self.mailbox):
                        self._loop.call_soon_threadsafe(self._hand_out, found)
                except HookgateError:  # the next write says why
                    time.sleep(0.1)

    def _hand_out(self, found: dict[str, Reply | None]) -> None:
        for receipt, reply in found.items():
            if not (expected := self._expect(receipt)).done():
                expected.set_result(reply)

"""Group commit: deliveries that arrive while a write is in flight share the next one's fsync.

Under load, a batch goes as soon as it has half of the requests that are open at once. We then read
one half while Redis stores the other. Smaller batches would only queue for more fsyncs.
"""

import asyncio
import time
from collections import deque
from functools import partial

import msgspec

from hookgate.errors import HookgateError
from hookgate.ingress.deadlines import SLOWEST_WRITE
from hookgate.store.packing import CHUNK
from hookgate.store.queue.writers import Writers
from hookgate.store.queue.writing import BATCH_BYTES, BATCH_ITEMS, Entry
from hookgate.store.store import Store
from hookgate.telemetry.logs import log

_SLOW = 0.1  # seconds after which a write no longer holds back the next, and between retries
_MAX_WRITES = 16  # enough for WAITAOF under `appendfsync everysec`, where each takes a second
_MAX_LARGE_WRITES = 2
_LEAST_FULL = 8  # requests, below which a batch is not worth a write of its own


class _Waiting(msgspec.Struct):
    """One request's entries, which stay together and so in order."""

    entries: list[Entry]
    size: int
    deadline: float
    since: float
    results: asyncio.Future[list[str]]

    @property
    def is_large(self) -> bool:
        return self.size > CHUNK or len(self.entries) > BATCH_ITEMS


class GroupCommit:
    def __init__(self, store: Store) -> None:
        self._loop = asyncio.get_running_loop()
        self._writers = Writers(store.redis, store.intake, self._opened, _MAX_WRITES)
        self._small: deque[_Waiting] = deque()
        self._large: deque[_Waiting] = deque()
        self._in_flight: dict[int, list[_Waiting]] = {}
        self._large_writes = 0
        self._most_open = 0  # requests at once, since the last tick
        self._full = _LEAST_FULL
        self._newest: list[_Waiting] | None = None
        self._hold_until = self._next_opening = 0.0
        self._scheduled = False
        self._timer: asyncio.TimerHandle | None = None
        self._problem = ""

    def submit(self, entries: list[Entry], deadline: float) -> asyncio.Future[list[str]]:
        """Resolves to accept.lua's results; or, past the deadline, to "error" and the cause."""
        size = (
            len(entries[0].payload) if len(entries) == 1 else sum(len(e.payload) for e in entries)
        )
        waiting = _Waiting(entries, size, deadline, time.monotonic(), self._loop.create_future())
        queue = self._large if waiting.is_large else self._small
        queue.append(waiting)
        if len(self._small) == self._full and not self._problem:
            self._pump()
        elif not self._scheduled and (self._newest is None or queue is self._large):
            self._scheduled = True
            self._loop.call_soon(self._pump)  # after the requests that came in the same poll
        return waiting.results

    def close(self) -> None:
        if self._timer:
            self._timer.cancel()
        self._writers.close()

    def _pump(self) -> None:
        self._scheduled = False
        now = time.monotonic()
        count = len(self._small) + sum(map(len, self._in_flight.values()))
        self._most_open = max(self._most_open, count)
        while (
            self._small
            and (now >= self._hold_until or (len(self._small) >= self._full and not self._problem))
            and self._has_writer(now)
        ):
            self._newest, self._hold_until = self._next_batch(), now + _SLOW
            self._write(self._newest)
        if self._large and self._large_writes < _MAX_LARGE_WRITES and self._has_writer(now):
            self._large_writes += 1
            self._write([self._large.popleft()])
        if self._timer is None and (self._in_flight or self._small or self._large):
            self._timer = self._loop.call_later(_SLOW, self._tick)

    def _has_writer(self, now: float) -> bool:
        """If not, one is opened: at once, unless an opening is under way or has just failed."""
        writers = self._writers
        if len(self._in_flight) >= _MAX_WRITES:
            return False
        if writers.has_idle(now):
            return True
        if now >= self._next_opening and len(writers.opening) < _MAX_WRITES:
            self._next_opening = now + _SLOW
            writers.open()
        return False

    def _next_batch(self) -> list[_Waiting]:
        batch: list[_Waiting] = []
        items = size = 0
        while self._small and items < BATCH_ITEMS and size < BATCH_BYTES:
            batch.append(waiting := self._small.popleft())
            items, size = items + len(waiting.entries), size + waiting.size
        return batch

    def _write(self, batch: list[_Waiting]) -> None:
        self._in_flight[id(batch)] = batch
        entries = [entry for waiting in batch for entry in waiting.entries]
        self._writers.write(entries, partial(self._finish, batch))

    def _opened(self, error: Exception | None) -> None:
        if error:
            self._report(error)
        else:
            self._next_opening = 0
            self._pump()

    def _tick(self) -> None:
        self._timer = None
        now = time.monotonic()
        self._full = min(max((self._most_open + 1) // 2, _LEAST_FULL), BATCH_ITEMS)
        self._most_open = 0
        self._writers.check_times(now)
        for batch in (self._small, self._large, *self._in_flight.values()):
            for waiting in batch:
                # Until Redis is known to be failing, a late 200 is truer than a 503 in time.
                is_failing = self._problem or now - waiting.since >= SLOWEST_WRITE
                if waiting.deadline <= now and is_failing and not waiting.results.done():
                    self._report(HookgateError(self._problem or "Redis did not answer"))
                    waiting.results.set_result([f"error {self._problem}"] * len(waiting.entries))
        self._small = deque(waiting for waiting in self._small if not waiting.results.done())
        self._large = deque(waiting for waiting in self._large if not waiting.results.done())
        self._pump()

    def _report(self, error: Exception) -> None:
        problem = str(error) if isinstance(error, HookgateError) else repr(error)
        if problem != self._problem:
            log.error("cannot store", error=problem)
        self._problem = problem

    def _finish(self, batch: list[_Waiting], results: list[str] | Exception) -> None:
        del self._in_flight[id(batch)]
        self._large_writes -= batch[0].is_large
        if batch is self._newest:
            self._newest = None
        if isinstance(results, Exception):
            self._report(results)
            queue = self._large if batch[0].is_large else self._small
            queue.extendleft(reversed(batch))  # the timer sends them again
            self._hold_until = self._next_opening = time.monotonic() + _SLOW / 2
            return
        if self._problem:
            log.info("storing again")
            self._problem = ""
        start = 0
        for waiting in batch:
            end = start + len(waiting.entries)
            if not waiting.results.done():
                waiting.results.set_result(results[start:end])
            start = end
        if self._newest is None:
            self._hold_until = 0
        self._pump()

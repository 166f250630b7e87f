"""An event loop's checked connections for writing entries."""

import asyncio
import time
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from typing import Any

from redis import Redis
from redis.connection import Connection

from hookgate.errors import StoreError
from hookgate.store.queue.intake import Intake, Terms
from hookgate.store.queue.writing import Entry, writing
from hookgate.store.redis.link import Link

_RENEW_AHEAD = 0.3  # seconds before a check runs out

Done = Callable[[list[str] | Exception], None]


class Writers:
    """Redis's settings can change under a connection, so each is used only soon after a check."""

    def __init__(
        self, redis: Redis, intake: Intake, opened: Callable[[Exception | None], None], most: int
    ) -> None:
        """`opened` is told when another is ready, or why it is not."""
        self._redis = redis
        self._intake = intake
        self._opened = opened
        self._loop = asyncio.get_running_loop()
        self._threads = ThreadPoolExecutor(most, "redis-checks")
        self._terms: dict[Link, Terms] = {}
        self._idle: list[Link] = []
        self._renewed: set[Link] = set()
        self.opening: set[Future[tuple[Connection, Terms]]] = set()

    def has_idle(self, now: float) -> bool:
        while self._idle and not self._is_good(self._idle[-1], now):
            self._retire(self._idle[-1])
        return bool(self._idle)

    def write(self, entries: Sequence[Entry], done: Done) -> None:
        """Only after `has_idle`."""
        link = self._idle.pop()
        terms, finish = self._terms[link], partial(self._finish, link, done)
        if terms.until - time.monotonic() < _RENEW_AHEAD and link not in self._renewed:
            self._renewed.add(link)
            self.open()
        if not terms.is_migrating:
            return self._start(link, entries, finish)

        def start(migrated: asyncio.Future[None]) -> None:
            if isinstance(error := migrated.exception(), Exception):
                return finish(error)
            return self._start(link, entries, finish)

        migrating = self._loop.run_in_executor(self._threads, self._intake.migrate_first, entries)
        return migrating.add_done_callback(start)

    def open(self) -> None:
        self.opening.add(lent := self._threads.submit(self._intake.lend))
        asyncio.wrap_future(lent).add_done_callback(partial(self._adopt, lent))

    def check_times(self, now: float) -> None:
        for link in list(self._terms):
            link.check_time(now)

    def close(self) -> None:
        for link in list(self._terms):
            self._retire(link)
        while self.opening:
            self.opening.pop().add_done_callback(self._give_back)

    def _give_back(self, lent: Future[tuple[Connection, Terms]]) -> None:
        if not lent.exception():
            self._redis.connection_pool.release(lent.result()[0])

    def _start(self, link: Link, entries: Sequence[Entry], finish: Done) -> None:
        # In this order, so that a count from after a failover never meets the old primary.
        proofs = self._intake.current(self._terms[link].proofs)
        if link.is_open and link.leads_to_primary:
            link.start(writing(entries, proofs), finish)
        else:
            finish(StoreError("the connection to Redis was replaced"))

    def _adopt(self, lent: Future[tuple[Connection, Terms]], done: asyncio.Future[Any]) -> None:
        error = done.exception()
        if lent not in self.opening:  # closed meanwhile
            return None
        self.opening.remove(lent)
        if isinstance(error, Exception):
            return self._opened(error)
        connection, terms = lent.result()
        link = Link(self._redis, connection)
        self._terms[link] = terms
        self._idle.append(link)
        self._loop.call_later(terms.until - time.monotonic(), self._expire, link)
        return self._opened(None)

    def _finish(self, link: Link, done: Done, results: list[str] | Exception) -> None:
        if self._is_good(link, time.monotonic()):
            self._idle.append(link)
        else:
            self._retire(link)
        done(results)

    def _is_good(self, link: Link, now: float) -> bool:
        return link.is_open and now < self._terms[link].until and link.leads_to_primary

    def _expire(self, link: Link) -> None:
        if link in self._idle:
            self._retire(link)

    def _retire(self, link: Link) -> None:
        link.close()
        self._terms.pop(link, None)
        self._renewed.discard(link)
        if link in self._idle:
            self._idle.remove(link)

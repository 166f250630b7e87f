"""Running attempts, so many at once: sync handlers on threads, and async ones on one loop.

Forwards have another loop, which no handler can block.
"""

import asyncio
import inspect
import os
import sys
import threading
import time
import traceback
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from contextvars import copy_context
from functools import cached_property
from itertools import islice
from typing import Any, NoReturn

from hookgate.errors import HandlerTimeout
from hookgate.telemetry.logs import about, keep_one_format
from hookgate_workers.execution.attempts import Attempt
from hookgate_workers.execution.loops import Loop
from hookgate_workers.execution.programs import kill_marked, release_marked
from hookgate_workers.execution.threads import HandlerThread, WorkQueue, raise_in, stack_of
from hookgate_workers.execution.tracking import running, track_attempts

_LOOK_AGAIN = 0.02  # seconds between looks at what a failed attempt has left running
_CHAIN_GOOD_FOR = 1  # seconds: under any lease, after which another worker may have its key


class Slots:
    def __init__(self, concurrency: int, finished: Callable[[Attempt], None]) -> None:
        self._concurrency = concurrency
        self._finished = finished
        self._lock = threading.Lock()
        self._free = concurrency
        self._waiting: deque[Attempt] = deque()
        self._next: dict[Attempt, Attempt] = {}  # in its chain, by the one that it follows
        self._for_threads: WorkQueue[Attempt] = WorkQueue()
        self._threads = self._on_threads = 0
        self._pid = os.getpid()
        track_attempts()

    def start_up(self, hooks: list[Callable[[], Any]]) -> None:
        keep_one_format()
        for hook in hooks:
            if inspect.iscoroutine(result := hook()):
                asyncio.run_coroutine_threadsafe(result, self._loop).result()
            keep_one_format()
        self._context = copy_context()

    def start(self, attempts: list[Attempt]) -> None:
        """Each runs as soon as a slot is free."""
        with self._lock:
            for attempt in attempts:
                if attempt.after:
                    self._next[attempt.after], attempt.after = attempt, None
                elif not attempt.takes_slot:
                    self._launch(attempt)
                elif self._free:
                    self._free -= 1
                    self._launch(attempt)
                else:
                    self._waiting.append(attempt)

    @property
    def longest_waiting(self) -> set[Attempt]:
        """Of those that wait for a slot, and of those that wait in a chain."""
        with self._lock:
            return {*islice(self._waiting, 1), *islice(self._next.values(), 1)}

    def withdraw(self) -> list[Attempt]:
        """Those still without a slot or behind another, which will now never start."""
        with self._lock:
            waiting = [*self._waiting, *self._next.values()]
            self._waiting, self._next = deque(), {}
        return waiting

    def interrupt(self, attempt: Attempt) -> None:
        """Takes effect at its next line of Python, or its next `await`."""
        with self._lock:
            if attempt.thread:
                attempt.timed_out = True
                raise_in(attempt.thread, HandlerTimeout)
            elif attempt.task:
                attempt.timed_out = True
                self._loop_of(attempt).call_soon_threadsafe(attempt.task.cancel)
        if attempt.timed_out and attempt.thread and attempt.programs:
            kill_marked(attempt.programs)  # the thread may be waiting for one, outside Python

    def is_held_up(self, attempt: Attempt) -> bool:
        """Whether it is async, and another attempt is on its loop without awaiting."""
        if not attempt.call.handler.is_async:
            return False
        return self._loop_of(attempt).occupant not in (None, attempt)

    def whereabouts(self, attempt: Attempt) -> str:
        if attempt.task and (loop := self._loop_of(attempt)).occupant is attempt:
            return stack_of(loop.thread.ident)
        return stack_of(attempt.thread)

    @cached_property
    def _loop(self) -> Loop:
        loop = Loop("async", helpers=self._concurrency + 8)
        loop.watch_for_blocking()
        return loop

    @cached_property
    def _forwarding_loop(self) -> Loop:
        return Loop("forwards", helpers=8)

    def _loop_of(self, attempt: Attempt) -> Loop:
        return self._forwarding_loop if attempt.call.handler.is_destination else self._loop

    def _launch(self, attempt: Attempt) -> None:
        if attempt.call.handler.is_async:
            loop = self._loop_of(attempt)
            loop.call_soon_threadsafe(self._create_task, loop, attempt, context=self._context)
            return
        self._on_threads += 1
        if self._threads < self._on_threads:
            self._threads += 1
            HandlerThread(target=self._serve, name="handler").start()
        self._for_threads.put(attempt)

    def _end(self, attempt: Attempt) -> None:
        running.set(None)  # a thread that starts now is not this attempt's
        del attempt.call.event  # so that the next one parses into memory that is still in the cache
        if attempt.programs and attempt.error is None:
            release_marked(attempt.programs)
        attempt.seconds = time.monotonic() - attempt.started
        if attempt.timed_out and isinstance(attempt.error, HandlerTimeout | asyncio.CancelledError):
            timeout = HandlerTimeout(f"ran past its timeout of {attempt.call.handler.timeout:g} s")
            attempt.error = timeout.with_traceback(attempt.error.__traceback__)
        with self._lock:
            attempt.task = attempt.thread = None
            self._on_threads -= not attempt.call.handler.is_async
            self._finished(attempt)  # before the next can end: a chain is reported in order
            follower = self._next.get(attempt) if attempt.is_followed else None
            if follower and time.monotonic() - follower.asked_at < _CHAIN_GOOD_FOR:
                self._launch(self._next.pop(attempt))
            elif attempt.takes_slot:
                if self._waiting:
                    self._launch(self._waiting.popleft())
                else:
                    self._free += 1

    def _serve(self) -> None:
        thread = threading.get_ident()
        while True:
            self._context.copy().run(self._run, self._for_threads.get(), thread)

    def _run(self, attempt: Attempt, thread: int) -> None:
        _begin(attempt)
        try:
            try:
                attempt.thread = thread
                attempt.result = attempt.call.run()
            finally:
                with self._lock:  # after this, no interruption can reach the thread's next job
                    attempt.thread = None
                    if attempt.timed_out:
                        raise_in(thread, None)
        except BaseException as error:
            attempt.error = error
        if os.getpid() != self._pid:
            _exit_fork(attempt.error)
        while attempt.programs and _is_winding_down(attempt):
            time.sleep(_LOOK_AGAIN)
        self._end(attempt)

    def _create_task(self, loop: Loop, attempt: Attempt) -> None:
        attempt.task = loop.create_task(self._run_async(loop, attempt))
        loop.owners[attempt.task] = attempt

    async def _run_async(self, loop: Loop, attempt: Attempt) -> None:
        _begin(attempt)
        try:
            attempt.result = await attempt.call.run_async()
        except BaseException as error:
            attempt.error = error
        if os.getpid() != self._pid:
            _exit_fork(attempt.error)
        while _is_winding_down(attempt):
            with suppress(asyncio.CancelledError):  # its timeout may pass meanwhile
                await asyncio.sleep(_LOOK_AGAIN)
        del loop.owners[attempt.task]
        self._end(attempt)


def _begin(attempt: Attempt) -> None:
    about.set(attempt.line)
    running.set(attempt)
    attempt.began, attempt.started = time.time(), time.monotonic()


def _is_winding_down(attempt: Attempt) -> bool:
    """Kills a failed attempt's programs. It keeps its key until they and its threads are gone."""
    if attempt.error is None and not attempt.timed_out:
        return False
    return bool((attempt.programs and kill_marked(attempt.programs)) or attempt.helpers)


def _exit_fork(error: BaseException | None) -> NoReturn:
    """A child from a handler's `os.fork()` has left the handler, and must not become a worker."""
    code = error.code if isinstance(error, SystemExit) else error
    if not isinstance(code, int | None):
        traceback.print_exception(error)
        code = 1
    sys.stdout.flush()
    os._exit(code or 0)

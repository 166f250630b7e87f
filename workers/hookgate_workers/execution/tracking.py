"""Noticing what an attempt does to the whole process: starting programs, and changing directory.

Python has no hook around either, and an audit hook would slow every handler down. So the standard
library's functions are wrapped, with no change to what they take or return.
"""

import multiprocessing.util
import os
import subprocess
import sys
import threading
import traceback
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextvars import ContextVar
from functools import cache, partial, wraps
from multiprocessing.process import BaseProcess
from typing import Any

from hookgate.telemetry.logs import log
from hookgate.telemetry.redaction import working_for
from hookgate_workers.execution.attempts import Attempt
from hookgate_workers.execution.programs import new_mark, own_mark, set_mark

running: ContextVar[Attempt | None] = ContextVar("running", default=None)
"""The attempt that this thread or task works for."""

Function = Callable[..., Any]

# What these start serves later attempts too, and a pool that loses a process is broken for good.
_SHARED = {
    "concurrent.futures.process",
    "joblib.externals.loky.process_executor",
    "multiprocessing.forkserver",
    "multiprocessing.pool",
    "multiprocessing.resource_tracker",
}


@cache
def track_attempts() -> None:
    """Best called before handlers are imported, as they may take a function by name."""
    marker = _Marker()
    wrappers: list[tuple[object, str, Callable[[Function], Function]]] = [
        (subprocess.Popen, "__init__", marker.around),
        (multiprocessing.util, "spawnv_passfds", marker.around),
        (BaseProcess, "start", marker.afterwards),
        (os, "posix_spawn", marker.around),
        (os, "posix_spawnp", marker.around),
        (os, "system", lambda _: _system),
        (threading.Thread, "start", _starting_for_attempt),
        (ThreadPoolExecutor, "submit", _submitting_for_attempt),
        (os, "chdir", marker.reporting),
        (os, "fchdir", marker.reporting),
    ]
    for owner, name, wrap in wrappers:
        original = getattr(owner, name)
        setattr(owner, name, wraps(original)(wrap(original)))


class _Marker:
    def __init__(self) -> None:
        self._lock = threading.RLock()  # the mark is the whole process's, while a program starts
        self._is_worker = True
        self._unmark()
        # uvloop calls these around its programs' start too, even where it does not fork.
        os.register_at_fork(
            before=self._mark, after_in_parent=self._unmark, after_in_child=self._become_child
        )
        release = self._lock.release
        os.register_at_fork(
            before=self._lock.acquire, after_in_parent=release, after_in_child=release
        )

    def around(self, start: Function) -> Function:
        def marked(*args: Any, **kwargs: Any) -> Any:
            with self._lock:
                try:
                    self._mark()
                    return start(*args, **kwargs)
                finally:
                    self._unmark()

        return marked

    def afterwards(self, start: Function) -> Function:
        """A fork server's children inherit its mark, and not ours."""

        def marked(process: BaseProcess) -> None:
            start(process)
            if self._is_worker and process.pid:
                set_mark(_current_mark(), process.pid)

        return marked

    def reporting(self, change: Function) -> Function:
        def reported(*args: Any, **kwargs: Any) -> None:
            change(*args, **kwargs)
            if self._is_worker and running.get():
                log.error(
                    "a handler changed the working directory, which all handlers share",
                    directory=os.path.realpath(os.curdir),
                    fix="use absolute paths, and cwd= for programs",
                )

        return reported

    def _mark(self) -> None:
        if self._is_worker:
            set_mark(_current_mark())

    def _unmark(self) -> None:
        if self._is_worker:
            set_mark(own_mark())

    def _become_child(self) -> None:
        """It keeps the mark that it was forked with, and so does all that it starts."""
        self._is_worker = False


def _current_mark() -> int:
    attempt = running.get()
    callers = (
        frame.f_globals.get("__name__") for frame, _ in traceback.walk_stack(sys._getframe())
    )
    if attempt is None or not _SHARED.isdisjoint(callers):
        return own_mark()
    attempt.programs = attempt.programs or new_mark()
    return attempt.programs


def _system(command: Any) -> int:
    """The original starts and waits in one call, which would hold the marker's lock throughout."""
    return os.waitpid(os.posix_spawn("/bin/sh", ["sh", "-c", command], os.environ), 0)[1]


def _call_for(attempt: Attempt | None, function: Function, /, *args: Any, **kwargs: Any) -> Any:
    token = running.set(attempt)
    tenant = working_for.set(attempt.claim.event.tenant if attempt else None)
    try:
        return function(*args, **kwargs)
    finally:
        working_for.reset(tenant)
        running.reset(token)


def _starting_for_attempt(start: Function) -> Function:
    def started(thread: threading.Thread) -> None:
        if attempt := running.get():
            thread.run = partial(_call_for, attempt, thread.run)  # type: ignore[method-assign]
        start(thread)

    return started


def _submitting_for_attempt(submit: Function) -> Function:
    def submitted(pool: object, function: Function, /, *args: Any, **kwargs: Any) -> Future[Any]:
        work = partial(_call_for, running.get(), function)
        # With no attempt: a thread that the pool starts now will go on to serve others.
        future: Future[Any] = _call_for(None, submit, pool, work, *args, **kwargs)
        return future

    return submitted

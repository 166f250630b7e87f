"""Making a handler's children, such as multiprocessing's, behave as in a plain Python program."""

import os
import signal
import threading
from collections.abc import Callable
from multiprocessing import popen_fork, popen_forkserver
from typing import Any

_DEFAULTS: dict[int, Any] = {
    signal.SIGTERM: signal.SIG_DFL,
    signal.SIGINT: signal.default_int_handler,
}

_forking = threading.local()


def reset_signals_in_forks() -> None:
    """A child that kept the worker's handlers would ignore `terminate()`."""
    os.register_at_fork(before=_block, after_in_parent=_unblock, after_in_child=_reset)


def protect_exit_codes() -> None:
    """Each `Process.start()` polls every thread's children, and of two polls at once, one loses."""
    for kind in (popen_fork.Popen, popen_forkserver.Popen):
        kind.poll = _one_at_a_time(kind.poll)  # type: ignore[method-assign]


def _one_at_a_time(poll: Callable[[Any, int], int | None]) -> Callable[..., int | None]:
    def polled(child: Any, flag: int = os.WNOHANG) -> int | None:
        lock = vars(child).setdefault("polling", threading.Lock())
        if not lock.acquire(blocking=flag != os.WNOHANG):  # a `join` may hold it for long
            code: int | None = child.returncode
            return code
        try:
            return poll(child, flag)
        finally:
            lock.release()

    return polled


def _block() -> None:
    """Python forgets a signal that reaches a child in its first moments. A blocked one waits."""
    _forking.mask = signal.pthread_sigmask(signal.SIG_BLOCK, _DEFAULTS)


def _unblock() -> None:
    signal.pthread_sigmask(signal.SIG_SETMASK, _forking.mask)


def _reset() -> None:
    for number, default in _DEFAULTS.items():
        module = getattr(signal.getsignal(number), "__module__", None) or ""
        if module.partition(".")[0] in ("rq", "hookgate_workers"):
            signal.signal(number, default)
    _unblock()

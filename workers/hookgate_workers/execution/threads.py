"""The threads that handlers run on."""

import ctypes
import sys
import threading
import traceback
from collections import deque
from queue import SimpleQueue


class HandlerThread(threading.Thread):
    """A daemon, so that it never keeps the process alive, whose own threads are not daemons.

    A new thread copies `daemon` from the one that makes it. As under a main thread, those that a
    handler makes should be waited for when the worker, or a forked child, exits.
    """

    _is_running = False

    @property
    def daemon(self) -> bool:  # type: ignore[override]
        return not (self._is_running and threading.current_thread() is self)

    def run(self) -> None:
        self._is_running = True
        super().run()


class WorkQueue[T]:
    """A first-in queue that wakes its threads one at a time, each woken by the one before.

    SimpleQueue wakes a thread for each item, which costs as much as a quick handler. Here a thread
    that is running takes item after item, and the next gets its chance as soon as that one blocks.
    """

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._items: deque[T] = deque()
        self._bell: SimpleQueue[None] = SimpleQueue()
        self._asleep = 0
        self._is_ringing = False

    def put(self, item: T) -> None:
        with self._lock:
            self._items.append(item)
            self._wake_one()

    def get(self) -> T:
        with self._lock:
            while not self._items:
                self._asleep += 1
                self._lock.release()
                self._bell.get()
                self._lock.acquire()
                self._is_ringing = False
            item = self._items.popleft()
            self._wake_one()
            return item

    def _wake_one(self) -> None:
        if not self._is_ringing and self._items and self._asleep:
            self._asleep, self._is_ringing = self._asleep - 1, True
            self._bell.put(None)


def raise_in(thread: int, error: type[BaseException] | None) -> None:
    """None calls off one that has not been raised yet."""
    ctypes.pythonapi.PyThreadState_SetAsyncExc(
        ctypes.c_ulong(thread), ctypes.py_object(error) if error else None
    )


def stack_of(thread: int | None) -> str:
    frame = sys._current_frames().get(thread or 0)
    return "".join(traceback.format_stack(frame, 12)) if frame else ""

"""The threads that run bulk actions. Any console takes up one that another has left."""

import threading
import time
from contextlib import suppress

from hookgate.errors import HookgateError
from hookgate.operating.access import Actor
from hookgate.operating.task_runs import TaskRun
from hookgate.operating.tasks import Order, cancel_task, start_task
from hookgate.store.registry.tasks import Lease, TaskRecords
from hookgate.store.store import Store
from hookgate.telemetry.logs import log

_MOST_FOR_TENANTS = 4  # at once in one console; the staff's never wait


class Tasks:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._records = TaskRecords(store.redis)
        self._running: dict[str, tuple[str, threading.Thread]] = {}
        self._lock = threading.Lock()

    def start(self, actor: Actor, order: Order, patience: float = 1) -> str:
        """Waits so many seconds for its end, so that a small one has ended by then."""
        id = start_task(self._store, actor, order)
        self._wait_for(id, patience)
        return id

    def cancel(self, actor: Actor, id: str) -> None:
        cancel_task(self._store, actor, id)
        self._wait_for(id, 0.1)

    def watch(self) -> None:
        """For as long as the console runs."""
        while True:
            try:
                with suppress(HookgateError):  # the pages say why the store cannot be used
                    self.take_up()
            except Exception:
                log.exception("a bulk action cannot be taken up")
            time.sleep(1)

    def take_up(self) -> None:
        """Starts each open one that no console is running."""
        with self._lock:
            self._running = {id: run for id, run in self._running.items() if run[1].is_alive()}
            for id, owner in self._records.open().items():
                for_tenants = sum(bool(owner) for owner, _ in self._running.values())
                if id in self._running or (owner and for_tenants >= _MOST_FOR_TENANTS):
                    continue
                lease = Lease(self._store.redis, id)
                if lease.hold(may_take=True) != "lost":
                    [(record, _)] = self._records.read([id])
                    run = TaskRun(self._store, lease, record).run
                    self._running[id] = owner, threading.Thread(target=run, daemon=True)
                    self._running[id][1].start()

    def _wait_for(self, id: str, seconds: float) -> None:
        self.take_up()
        with self._lock:
            run = self._running.get(id)
        if run:
            run[1].join(seconds)

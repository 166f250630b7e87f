"""One worker process: RQ's worker, with the dispatcher as its loop."""

import json
import os
import socket
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from types import FrameType
from typing import Any

from redis import RedisError
from rq import worker_registration
from rq.utils import now

from hookgate.errors import HookgateError, StoreError
from hookgate.process.startup import tune_memory
from hookgate.store.figures.tally import Tally
from hookgate.store.queue.claims import Claims
from hookgate.store.queue.releases import Release
from hookgate.store.redis.keys import ALONE, queue_name
from hookgate.store.store import Store
from hookgate.telemetry.logs import log
from hookgate_workers.alerts.speaker import CHECK_EVERY
from hookgate_workers.execution.capacity import Capacity
from hookgate_workers.execution.dispatcher import Dispatcher
from hookgate_workers.execution.project import Project
from hookgate_workers.rq.chores import Chores
from hookgate_workers.rq.private import LoopLessWorker
from hookgate_workers.rq.protocol import Assignment, Channel, Finished, Ready
from hookgate_workers.rq.watchdog import Watchdog

_HEARTBEAT = 5
_SOURCES_LOGGED = 20


class HookgateWorker(LoopLessWorker):
    def __init__(self, assignment: Assignment, project: Project, store: Store) -> None:
        self._sources = sources = assignment.sources or project.sources
        name, queues = assignment.name, [queue_name(source) for source in sources]
        super().__init__(
            queues, name, connection=store.redis, serializer="json", prepare_for_work=False
        )
        self.hostname, self.pid = socket.gethostname(), os.getpid()
        self._assignment = assignment
        self._store = store
        self._settings = project.config.workers
        self._tally = Tally(store.redis)
        self._channel = Channel(assignment.pipe)
        self._watchdog = Watchdog(assignment, self._channel, self._settings.lease)
        self._claims = Claims(
            store.redis,
            name,
            Release(sources, project.routes.handlers),
            holder=assignment.holder,
            lease=self._settings.lease,
        )
        self._chores = None if assignment.burst else Chores(project, store, sources)
        self._capacity = capacity = Capacity(assignment.concurrency, alone=name.startswith(ALONE))
        self._dispatcher = Dispatcher(
            project, self._claims, self._tally, capacity, self._watchdog, burst=assignment.burst
        )
        self._reported = ""
        self._next_heartbeat = 0.0
        self._ending = threading.Event()

    def work(self, *_: Any, **__: Any) -> bool:
        """False if handlers are still running."""
        self.listen_for_signals()
        self._wait_for_redis()
        self.birth_date = now()
        with suppress(RedisError):  # it may be full, which must not keep us from draining it
            self._report()
            self.subscribe()  # type: ignore[no-untyped-call]
        named = self._sources[:_SOURCES_LOGGED] + ["..."] * (len(self._sources) > _SOURCES_LOGGED)
        self._channel.send(Ready(self._claims.release.name, " ".join(named)))
        self._every(1, self._report)
        self._every(1, self._listen)
        self._every(1, self._watchdog.count_second)
        if self._chores:
            self._every(2, self._chores.catch_up)
            self._every(CHECK_EVERY, self._chores.watch)
        tune_memory()
        finished = self._dispatcher.run()
        self._ending.set()
        with suppress(RedisError, HookgateError):
            self._tally.flush()
            self.register_death()  # type: ignore[no-untyped-call]
        self._channel.send(Finished())
        return finished

    def on_stop(self) -> None:
        if self._chores:
            self._chores.stop.set()
        self._dispatcher.stop(self._settings.stop_within)
        self._every(_HEARTBEAT, self._claims.wake_all)  # the dispatcher may be waiting in Redis
        log.info("stopping", within=self._settings.stop_within)

    def request_force_stop(self, signum: int, frame: FrameType | None) -> None:
        # A signal to the whole process group comes twice: the supervisor passes it on too.
        if (self.seconds_since_stop or 0) >= 1:
            self._dispatcher.stop(0)

    def _wait_for_redis(self) -> None:
        told = ""
        while self.seconds_since_stop is None:
            try:
                self._store.check()
                self._capacity.note_round_trip(self._claims.round_trip())
                return self._claims.publish()
            except StoreError as error:
                if self._assignment.burst:
                    raise
                if str(error) != told:
                    log.warning("waiting for Redis", error=(told := str(error)))
                self._watchdog.on_tick(())
                time.sleep(0.25)
        return None

    def _every(self, seconds: float, chore: Callable[[], None]) -> None:
        def repeat() -> None:
            while not self._ending.is_set():
                try:
                    chore()
                except RedisError, StoreError:
                    pass  # the dispatcher reports an outage
                except Exception:
                    log.exception("a background task failed")
                self._ending.wait(seconds)

        threading.Thread(target=repeat, name=chore.__name__, daemon=True).start()

    def _listen(self) -> None:
        with suppress(HookgateError):  # the dispatcher reports it, and still looks once a second
            for id in self._claims.wakeups():
                self._dispatcher.wake(id)

    def _report(self) -> None:
        self._tally.flush()
        dispatcher = self._dispatcher
        state = "suspended" if dispatcher.suspended else "busy" if dispatcher.busy else "idle"
        if state == self._reported and time.monotonic() < self._next_heartbeat:
            return
        self.last_heartbeat = now()
        # Registering costs a command for each source, so only if Redis has lost the worker.
        is_registered = self.connection.hexists(self.key, "release")
        with self.connection.pipeline() as pipeline:
            if not is_registered:
                own = {
                    "concurrency": self._assignment.concurrency,
                    "release": self._claims.release.name,
                }
                pipeline.hset(self.key, mapping=self.serialize() | own)  # type: ignore[arg-type]
                worker_registration.register(self, pipeline)
            pipeline.hset(self.key, "successful_job_count", str(dispatcher.succeeded))
            pipeline.hset(self.key, "failed_job_count", str(dispatcher.failed))
            pipeline.hset(self.key, "running", json.dumps(self._capacity.runs_by_handler()))
            self.set_state(state, pipeline)
            self.heartbeat(4 * _HEARTBEAT, pipeline)
            pipeline.execute()
        self._reported, self._next_heartbeat = state, time.monotonic() + _HEARTBEAT

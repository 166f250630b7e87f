"""`hookgate worker`: keeps worker processes alive, and their leases with them.

It runs none of the user's code, so no handler can keep it from renewing a healthy worker's lease.
"""

import math
import os
import select
import signal
import socket
import subprocess
import time
import uuid
from contextlib import suppress
from types import FrameType

import msgspec
import psutil

from hookgate.config.loading import config_path
from hookgate.config.schema import Config
from hookgate.errors import HookgateError
from hookgate.process.startup import python_module
from hookgate.store.queue.releases import lease_name
from hookgate.store.redis.keys import ALONE
from hookgate.store.store import Store
from hookgate.telemetry.logs import log
from hookgate_workers.execution.programs import MARK, end_programs_of
from hookgate_workers.rq.protocol import Alive, Assignment, Channel, Finished, Ready, Retire, Stuck
lazy from hookgate_workers.archiving.archiver import Archiver

_ALONE_AT_LEAST, _ALONE_AT_MOST = 4, 16  # processes for jobs that were in a crash twice
_RETIRING_EACH = 2  # for each wanted process; further ones with a stuck handler go on working
_RESTART_PAUSE = 5  # seconds, after a process that could not even start


class _Child:
    def __init__(self, prefix: str, assignment: Assignment) -> None:
        self.name = prefix + uuid.uuid4().hex[:12]
        self.alone = prefix == ALONE
        self.release = ""
        """Set once it is ready."""
        self.stuck = self.retiring = self.finished = False
        self.seconds_left = math.inf
        ours, theirs = socket.socketpair()
        self.channel = Channel(ours.detach())
        with theirs:
            own = msgspec.structs.replace(assignment, name=self.name, pipe=theirs.fileno())
            self.process = subprocess.Popen(
                python_module("hookgate_workers.process.child", msgspec.json.encode(own).decode()),
                stdin=subprocess.DEVNULL,
                pass_fds=[theirs.fileno()],
                env=os.environ | {MARK: self.name, "HOOKGATE_CONFIG": str(config_path())},
            )

    @property
    def is_frozen(self) -> bool:
        with suppress(psutil.Error):
            return psutil.Process(self.process.pid).status() == psutil.STATUS_STOPPED
        return False


class Supervisor:
    def __init__(
        self,
        config: Config,
        store: Store,
        sources: list[str],
        processes: int,
        concurrency: int,
        burst: bool,
    ) -> None:
        self._config = config
        self._store = store
        self._settings = config.workers
        self._assignment = Assignment(
            "", sources, concurrency, burst, os.getpid(), uuid.uuid4().hex[:12], 0
        )
        self._wanted = processes
        self._children: list[_Child] = []
        self._release = ""
        """Of the process that was ready last. It stays live while that one is being replaced."""
        self._releases: set[str] = set()
        self._gone: dict[str, str] = {}
        self._suspects = 0
        self._next_start = self._next_upkeep = 0.0
        self._kill_at: float | None = None
        self._status = 0

    def run(self) -> int:
        if self._assignment.burst and self._store.database.open() != "current":
            self._store.database.migrate()
        self._store.database.migrate_in_background()
        if not self._store.binding.url:
            return self._supervise()
        archiver = Archiver(self._config, self._store)
        archiver.start()
        status = self._supervise()
        archiver.stop(finish=self._assignment.burst and not self._wanted)
        return status

    def _supervise(self) -> int:
        signal.signal(signal.SIGTERM, self._stop)
        signal.signal(signal.SIGINT, self._stop)
        self._start_missing()
        while self._children or (self._kill_at is None and self._wanted):
            ended = [child for child in self._children if child.process.poll() is not None]
            self._listen()  # to their last words too
            self._reap(ended)
            self._withdraw_releases()
            if self._gone or time.monotonic() >= self._next_upkeep:
                self._keep_up()
            if self._kill_at is None:
                self._start_missing()
            elif time.monotonic() > self._kill_at:
                for child in self._children:
                    child.process.kill()
        self._stop()
        self._withdraw_releases()
        self._keep_up()
        for number in (signal.SIGTERM, signal.SIGINT):  # an exiting Python drops its handlers
            signal.signal(number, signal.SIG_IGN)
        return self._status

    def _stop(self, _signal: int = 0, _frame: FrameType | None = None) -> None:
        self._kill_at = self._kill_at or time.monotonic() + self._settings.stop_within + 3
        for child in self._children:
            child.process.terminate()

    def _start_missing(self) -> None:
        self._let_retire()
        if time.monotonic() < self._next_start:
            return
        working = sum(not (child.alone or child.retiring) for child in self._children)
        for _ in range(self._wanted - working):
            self._children.append(_Child("worker-", self._assignment))
        alone = [child for child in self._children if child.alone]
        most = min(max(self._assignment.concurrency, _ALONE_AT_LEAST), _ALONE_AT_MOST)
        if self._suspects and len(alone) < most and all(child.release for child in alone):
            one_job = msgspec.structs.replace(self._assignment, concurrency=1, burst=True)
            self._suspects = 0
            self._children.append(_Child(ALONE, one_job))
        if self._kill_at:  # the signal came while a process was starting
            self._stop()

    def _let_retire(self) -> None:
        for child in self._children:
            retiring = sum(other.retiring for other in self._children)
            if child.stuck and not child.retiring and retiring < _RETIRING_EACH * self._wanted:
                child.retiring = True
                child.channel.send(Retire())

    def _listen(self) -> None:
        children = {child.channel: child for child in self._children}
        for channel in select.select(list(children), [], [], 0.25)[0]:
            child = children[channel]
            for message in channel.receive():
                match message:
                    case Ready(release, sources):
                        if not self._release:
                            concurrency = self._assignment.concurrency
                            log.info(
                                "worker", sources=sources, concurrency=concurrency, release=release
                            )
                        child.release = self._release = release
                        self._releases.add(release)
                    case Alive(seconds):
                        child.seconds_left = seconds
                    case Stuck():
                        child.stuck = not child.alone
                    case Finished():
                        child.finished, child.seconds_left = True, math.inf
            if channel.has_ended:
                with suppress(subprocess.TimeoutExpired):
                    child.process.wait(0.25)

    def _reap(self, ended: list[_Child]) -> None:
        for child in ended:
            self._children.remove(child)
            child.channel.close()
            code = child.process.returncode
            how = f"was killed by {signal.strsignal(-code)}" if code < 0 else f"exited with {code}"
            self._gone[child.name] = f"The worker's process {how}."
            if not (code == 0 and child.finished):
                end_programs_of(child.name)
            if self._kill_at:
                continue
            if not child.release:
                self._next_start = time.monotonic() + _RESTART_PAUSE
                if self._assignment.burst or not self._release:  # waiting will not help
                    self._status = 1
                    self._stop()
            elif not child.finished:
                log.error("worker died", worker=child.name, error=self._gone[child.name])
            elif self._assignment.burst and not (child.alone or child.stuck):
                self._wanted -= 1

    def _withdraw_releases(self) -> None:
        """Those that none of our processes claims for any more, so that another routes at once."""
        claiming = {child.release for child in self._children if not child.retiring}
        for release in self._releases - (set() if self._kill_at else {self._release, *claiming}):
            self._releases.remove(release)
            self._gone[lease_name(release, self._assignment.holder)] = "It has stopped."

    def _keep_up(self) -> None:
        interval, now = min(self._settings.lease / 4, 1), time.monotonic()
        healthy = [child for child in self._children if not child.is_frozen]
        if now >= self._next_upkeep:
            self._next_upkeep = now + interval
            for child in healthy:  # counted, not timed: this process may have been frozen too
                child.seconds_left -= interval
                if child.seconds_left < 0:
                    child.process.kill()
        leases = [child.name for child in healthy]
        leases += [lease_name(release, self._assignment.holder) for release in self._releases]
        with suppress(HookgateError):  # the workers report an outage
            self._suspects = self._store.upkeep.recover(leases, self._gone, self._release or None)
            self._gone = {}
            self._store.upkeep.tidy()

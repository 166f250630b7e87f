"""What a worker process does beside its jobs, off the hot path."""

import threading
import time

from hookgate.store.store import Store
from hookgate.telemetry.logs import log
from hookgate_workers.alerts.speaker import Alerts
from hookgate_workers.execution.project import Project
lazy from hookgate_workers import catch_up

_WARN_EVERY = 300


class Chores:
    def __init__(self, project: Project, store: Store, sources: list[str]) -> None:
        self.stop = threading.Event()
        self._project = project
        self._store = store
        self._sources = sources
        self._next_warning = 0.0
        self._alerts = Alerts(project.config, store)
        configured = project.config.sources
        self._catching_up = [s for s in sources if s in configured and configured[s].catch_up]
        if self._catching_up:
            self._run_due = catch_up.run_due
            for source in self._catching_up:
                catch_up.validate(project.config, source, store)
        for source, handler in project.unconfigured.items():
            log.warning("a handler's source is not configured", source=source, handler=handler)

    def catch_up(self) -> None:
        if self._catching_up:
            self._run_due(self._project.config, self._store, self._catching_up, self.stop)

    def watch(self) -> None:
        self._alerts.check()
        if time.monotonic() >= self._next_warning:
            stranded = self._store.stats.stranded([*self._project.sources, *self._sources])
            self._next_warning = time.monotonic() + _WARN_EVERY
            for source, jobs in stranded.items():
                fix = f"run `hookgate worker --source {source}`, or discard them"
                log.error("a removed source still has jobs", source=source, jobs=jobs, fix=fix)

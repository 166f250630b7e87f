"""Running a stored bulk action, from its start or from where another console left it."""

import threading
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress

import msgspec
from msgspec.structs import replace

from hookgate.errors import ConfigError, HookgateError, StoreError
from hookgate.operating import erasing
from hookgate.operating.actions import BATCH, Action
from hookgate.operating.tasks import State, read_task
from hookgate.store.history.interface import Hit, Query
from hookgate.store.registry import tasks
from hookgate.store.store import Store
from hookgate.telemetry.logs import log
from hookgate.telemetry.redaction import redact

_FOLLOWED = 1000  # replayed events whose runs its progress tells of


class _Stopped(Exception):
    """It was cancelled, or another console has it."""


class TaskRun:
    def __init__(self, store: Store, lease: tasks.Lease, record: bytes) -> None:
        self._store = store
        self._lease = lease
        self._task = read_task(record)
        self._results = Counter(self._task.results)
        self._verb = f"{self._task.order.verb.removesuffix('e')}ed"
        self._standing = "held"
        self._ended = threading.Event()

    def run(self) -> None:
        """While the store is away, the task stays open, and is taken up once its lease lapses."""
        threading.Thread(target=self._keep_lease, daemon=True).start()
        try:
            with suppress(_Stopped, StoreError, ConfigError):
                self._end(self._attempt())
        finally:
            self._ended.set()

    def _attempt(self) -> State:
        task = self._task
        try:
            self._standing = self._lease.hold()
            action = task.order.action
            for replayed in self._change(action) if action else self._erase():
                task.error = ""
                self._save(replayed)
                self._require_going()
        except _Stopped:
            if self._standing == "lost":
                raise
            return "finished" if self._results.total() == task.total else "cancelled"
        except (StoreError, ConfigError) as error:
            task.error = redact(str(error))
            self._save([])
            raise
        except HookgateError as error:
            task.error = redact(str(error))
            return "failed"
        except Exception:
            task.error = "It failed: the console's log has the cause"
            log.exception("a bulk action failed")
            return "failed"
        if (rest := (task.total or 0) - self._results.total()) > 0:  # while no console ran it
            self._results["changed"] += rest
        task.total = self._results.total()
        return "finished"

    def _change(self, action: Action) -> Iterator[list[str]]:
        """Yields whenever there is progress to save, with the events that it has just replayed."""
        task, hits = self._task, sorted({hit.job: hit for hit in self._find()}.values(), key=_place)
        if task.total is None:
            hits = hits[: task.order.limit]
            task.total, task.last = len(hits), max(map(_place, hits), default=(0, ""))
        # A change takes its event out of the query. So those in hand that are gone were changed.
        unsettled = set(task.in_hand)
        changed = sorted(unsettled - {hit.job for hit in hits})
        hits = [h for h in hits if task.reached < _place(h) <= task.last or h.job in unsettled]
        self._results.update([self._verb] * len(changed))
        task.in_hand = [hit.job for hit in hits[:BATCH]]
        yield changed
        for number, batch in enumerate(action.on_many(self._store, task.actor, hits), 1):
            self._results.update(batch.values())
            end = min(number * BATCH, len(hits))
            task.reached = max(task.reached, _place(hits[end - 1]))
            task.in_hand = [job for job in task.in_hand if job not in batch]
            task.in_hand += [hit.job for hit in hits[end : end + BATCH]]
            yield [job for job, result in batch.items() if result == "replayed"]

    def _erase(self) -> Iterator[list[str]]:
        task, left = self._task, sum(hit.status != "missing" for hit in self._find())
        task.total = left if task.total is None else task.total
        self._results["erased"] = max(self._results["erased"], task.total - left)
        yield []
        for batch in erasing.erase(self._store, task.order.query):
            self._results["erased"] += batch.total()
            yield []

    def _find(self) -> Iterator[Hit]:
        self._require_going()
        for hit, fits in self._store.history.scan(self._task.order.query, oldest_first=True):
            self._require_going()
            if fits and self._task.actor.owns(hit.source, hit.tenant):
                yield hit

    def _count(self) -> int:
        action = self._task.order.action
        return action.changed(self._results) if action else self._results["erased"]

    def _require_going(self) -> None:
        if self._standing != "held":
            raise _Stopped

    def _save(self, replayed: list[str], ending: str = "") -> None:
        task = self._task
        task.results = dict(+self._results)
        room = max(_FOLLOWED - self._results["replayed"] + len(replayed), 0)
        sample = replayed[:room] if task.order.verb == "replay" else []
        self._standing = self._lease.hold(msgspec.json.encode(task), replayed=sample, ending=ending)
        if self._standing != "lost" and not ending:
            task.entry.add(self._store, self._count() - task.entry.change.count)

    def _end(self, state: State) -> None:
        """The trail comes first: a task that is still open will be ended again."""
        if self._lease.hold() == "lost":
            return
        task = self._task
        task.state, task.in_hand, task.entry.change.count = state, [], self._count()
        if state == "finished":
            task.entry.end(self._store, "done")
        else:
            task.entry.end(self._store, "cancelled" if state == "cancelled" else "interrupted")
        query = task.order.query  # its other filters may hold what was to be erased
        task.order = replace(task.order, query=Query(source=query.source, tenant=query.tenant))
        self._save([], ending=state)

    def _keep_lease(self) -> None:
        """One step may outlast the lease, as when it waits for room in Redis."""
        while not self._ended.wait(tasks.LEASE / 5):
            with suppress(HookgateError):
                if (standing := self._lease.hold()) != "held":
                    self._standing = standing


def _place(hit: Hit) -> tuple[int, str]:
    return hit.received or hit.position, hit.job  # one whose record is gone has only a position

"""How far catch-up has come, and what one run of it did."""

import threading
import time
from collections.abc import Callable

import msgspec

from hookgate.errors import RetryLater
from hookgate.store.registry import note_names
from hookgate.store.store import Store

PATIENCE = 60  # a longer rate limit ends the run, and a later run goes on
MOST_WAITS = 5
_SAVED_A_SECOND = 500  # entries of the state, all of which each save writes


class Report(msgspec.Struct, kw_only=True):
    source: str
    tenant: str = ""
    dry_run: bool = False
    first: bool = False
    """Catch-up was off until now, and leaves earlier events alone."""
    scanned: int = 0
    missing: list[str] = []
    """The IDs that this run found missing."""
    requested: int = 0
    """Redeliveries asked for."""
    recovered: int = 0
    """Events stored, or asked for earlier and since arrived."""
    waiting: int = 0
    """Deliveries still to arrive."""
    finished: bool = True
    """False if it was stopped early; the next run goes on from there."""
    problems: list[str] = []

    @property
    def ok(self) -> bool:
        return not self.problems

    @property
    def whose(self) -> dict[str, str]:
        """Fields for a log line."""
        return {"source": self.source} | ({"tenant": self.tenant} if self.tenant else {})

    @property
    def summary(self) -> str:
        if self.first and self.ok:
            start = "would start" if self.dry_run else "starts"
            return f"catch-up {start} from now; to look further back, give --since"
        counts = {
            "redeliveries requested": self.requested,
            "recovered": self.recovered,
            "still to arrive": self.waiting,
        }
        parts = [f"{self.scanned} scanned", f"{len(self.missing)} missing"]
        parts += [f"{count} {what}" for what, count in counts.items() if count]
        return ", ".join(parts if self.finished else [*parts, "not finished"])


class Page(msgspec.Struct):
    url: str
    account: str = ""


class Scan(msgspec.Struct):
    """A walk back through the sender's lists, from `started` to `since`."""

    since: float
    started: float
    pages: list[Page]
    """The next page of each list that is not yet read through."""
    succeeded: set[str] = set()
    """Deliveries whose redelivery got through, which the walk meets before their failure."""


class Missed(msgspec.Struct, array_like=True):
    attempt_id: str
    delivered_at: float
    requests: int = 0
    requested_at: float = 0


class State(msgspec.Struct):
    target: str
    """What is scanned. If the settings come to name something else, catch-up starts afresh."""
    enabled_at: float
    scanned_until: float
    scan: Scan | None = None
    missed: dict[str, Missed] = {}
    loss: str = ""
    """The last thing that could not be recovered."""
    loss_at: float = 0


class Interrupted(Exception):
    """The worker is stopping, the lock was lost, or another source is owed its turn."""


class Run:
    """One run's state and report. Only a scheduled run has a `stop`."""

    def __init__(
        self, store: Store, report: Report, target: str, stop: threading.Event | None = None
    ) -> None:
        self.report = report
        self.scheduled = stop is not None
        self.should_end: Callable[[], bool] = lambda: False
        self._stop = stop or threading.Event()
        self._notes = store.notes
        self._note = note_names.catch_up_state(report.source, report.tenant)
        self._saved_at = time.monotonic()
        saved = store.notes.get(self._note)
        self.is_new = not saved or saved["target"] != target
        now = int(time.time())  # the senders' times have whole seconds
        self.state = State(target, now, now) if self.is_new else msgspec.convert(saved, State)

    def save(self) -> None:
        if not self.report.dry_run:
            self._notes.set(self._note, msgspec.to_builtins(self.state))
            self._saved_at = time.monotonic()

    def checkpoint(self) -> None:
        """Save, less often as the state grows: repeating a step is harmless."""
        size = len(self.state.missed) + len(self.state.scan.succeeded if self.state.scan else ())
        if time.monotonic() - self._saved_at >= size // _SAVED_A_SECOND:
            self.save()

    def wait(self, seconds: float) -> None:
        if self._stop.wait(seconds) or self.should_end():
            raise Interrupted

    def patiently[T](self, request: Callable[[], T]) -> T:
        """Sits out short rate limits."""
        for _ in range(MOST_WAITS):
            try:
                return request()
            except RetryLater as limit:
                if limit.seconds > PATIENCE:
                    raise
                self.wait(limit.seconds)
        return request()

    def lose(self, message: str) -> None:
        """Report what no later run can put right."""
        self.report.problems.append(message)
        self.state.loss, self.state.loss_at = message, time.time()

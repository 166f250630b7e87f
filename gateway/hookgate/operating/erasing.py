"""Removing events of every status, wherever they are."""

import time
from collections import Counter
from collections.abc import Iterator

from hookgate.operating.finding import batches_of
from hookgate.store.history.interface import Query
from hookgate.store.store import Store

_BATCH = 100
_WAIT_FOR_RUNS = 5  # seconds: an attempt that ends first gives up its key in good order


def erase(store: Store, query: Query) -> Iterator[Counter[str]]:
    """For each batch, how many it erased, by status. Those that were `running` come last."""
    running: list[str] = []
    for jobs in batches_of(store, query, _BATCH):
        yield _erase(store, jobs, running, even_running=False)
    deadline = time.monotonic() + _WAIT_FOR_RUNS
    while running:
        time.sleep(0.1)
        jobs, running = running, []
        yield _erase(store, jobs, running, even_running=time.monotonic() > deadline)


def other_copies(store: Store) -> list[str]:
    """What may still hold something of an erased event."""
    copies = ["Redis's append-only file, until it is rewritten (BGREWRITEAOF), and its snapshots"]
    if store.binding.url and store.archive().is_sqlite:
        copies.append("SQLite's write-ahead log, until its last connection closes")
    elif store.binding.url:
        copies.append("PostgreSQL's files, until they are vacuumed and reused, and its WAL")
    copies.append(
        "the audit trail, where it names an event's ID or a replay's or a discard's filters"
    )
    return [*copies, "your backups, exports and logs, and whatever your handlers stored"]


def _erase(
    store: Store, jobs: list[str], running: list[str], *, even_running: bool
) -> Counter[str]:
    hits = store.history.look_up(jobs)
    results = list(zip(hits, store.changes.erase(jobs, even_running=even_running), strict=True))
    running += [hit.job for hit, result in results if result == "running"]
    return Counter(hit.status for hit, result in results if result == "discarded")

"""When catch-up runs: on request or on schedule, and in one process at a time."""

import threading
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress
from datetime import datetime

from redis.exceptions import RedisError

from hookgate.config.schema import Config
from hookgate.errors import HookgateError
from hookgate.store.registry import note_names
from hookgate.store.registry.schedule import Schedule
from hookgate.store.store import Store
from hookgate.telemetry.logs import log
from hookgate_workers.catch_up.feeds import client_of, feed_of
from hookgate_workers.catch_up.scanning import scan_and_recover
from hookgate_workers.catch_up.status import record, record_failure
from hookgate_workers.providers.client import Client
from hookgate_workers.providers.progress import Report, Run

LOCK_TTL = 6  # how long a killed run holds up the next
TURN = 60  # then a scheduled run lets the other sources have theirs

_TENANTS_AT_ONCE, _TENANTS_IN_A_TURN = 8, 2000


def catch_up(
    config: Config,
    source_name: str,
    store: Store,
    *,
    tenant: str = "",
    since: datetime | None = None,
    dry_run: bool = False,
) -> Report:
    """Run now. A failure of the sender's API is among the report's problems."""
    report = Report(source=source_name, tenant=tenant, dry_run=dry_run)
    start = None if since is None else since.timestamp()
    with closing(client_of(config, source_name, store)) as client:
        feed = feed_of(config, source_name, store, client, tenant)
        if start is not None and start > time.time():
            raise HookgateError("--since is in the future; give a past time, or an age such as 2h")
        if dry_run:
            scan_and_recover(feed, Run(store, report, feed.target), start)
            return report
        give_up = time.monotonic() + 1.5 * LOCK_TTL
        while time.monotonic() < give_up:
            with _lock(store, source_name, tenant) as lost:
                if lost:
                    run = Run(store, report, feed.target)
                    run.should_end = lost.is_set
                    scan_and_recover(feed, run, start)
                    record(store, report, run)
                    return report
            time.sleep(0.2)
    name = note_names.catch_up_name(source_name, tenant)
    raise HookgateError(f"catch-up for {name} is running elsewhere; try again when it ends")


def run_due(
    config: Config, store: Store, source_names: Iterable[str], stop: threading.Event
) -> None:
    """Run each source's catch-up if its time has come. Failures are logged and recorded."""
    for name in source_names:
        source = config.sources.get(name)
        if not (source and source.catch_up) or stop.is_set():
            continue
        run = _run_tenants if source.has_tenant_urls else _run_source
        try:
            run(config, store, name, source.catch_up.every, stop)
        except Exception as error:
            record_failure(store, Report(source=name), error)


def _run_source(
    config: Config, store: Store, name: str, every: float, stop: threading.Event
) -> None:
    if not _is_due(store, name, every):
        return
    with _lock(store, name) as lost:
        if lost and _is_due(store, name, every):  # another worker may just have finished
            with closing(client_of(config, name, store)) as client:
                _take_turn(config, store, client, Report(source=name), stop, lost.is_set)


def _run_tenants(
    config: Config, store: Store, name: str, every: float, stop: threading.Event
) -> None:
    """Those that are due, several at once, so that one whose API hangs holds up no other."""
    schedule, end = Schedule(store.redis, name), time.monotonic() + TURN
    if not (due := schedule.due(time.time(), _TENANTS_IN_A_TURN)):
        last, (ok, message) = store.notes.get(note_names.catch_up_status(name)), schedule.summary()
        if last and last["message"] != message:  # a tenant that was failing may have been removed
            store.notes.set(note_names.catch_up_status(name), last | {"ok": ok, "message": message})
        return

    def run(tenant: str) -> None:
        if stop.is_set() or time.monotonic() > end:
            return
        try:
            with _lock(store, name, tenant) as lost:
                if lost and schedule.take(tenant, every):
                    report = Report(source=name, tenant=tenant)
                    _take_turn(config, store, client, report, stop, lost.is_set)
        except Exception as error:
            record_failure(store, Report(source=name, tenant=tenant), error)

    with (
        closing(client_of(config, name, store)) as client,
        ThreadPoolExecutor(_TENANTS_AT_ONCE) as threads,
    ):
        list(threads.map(run, due))


def _is_due(store: Store, name: str, every: float) -> bool:
    last = store.notes.get(note_names.catch_up_status(name))
    if Schedule(store.redis, name).requested():
        return True
    return not last or not last.get("finished", True) or time.time() >= last["checked_at"] + every


def _take_turn(
    config: Config,
    store: Store,
    client: Client,
    report: Report,
    stop: threading.Event,
    lost: Callable[[], bool],
) -> None:
    schedule = Schedule(store.redis, report.source)
    request = schedule.requested(report.tenant)
    since = request.since if request else None
    try:
        feed = feed_of(config, report.source, store, client, report.tenant)
        run, end = Run(store, report, feed.target, stop), time.monotonic() + TURN
        run.should_end = lambda: lost() or time.monotonic() > end
        scan_and_recover(feed, run, since)
        scan = run.state.scan
        if since is not None and not report.finished and scan and scan.since > since:
            request = None  # an earlier scan took the whole turn, so it waits for the next
        for problem in report.problems:
            log.error("catch-up problem", **report.whose, problem=problem)
        if report.first or report.missing or report.requested or report.recovered:
            log.info("catch-up", **report.whose, summary=report.summary)
        record(store, report, run)
    finally:  # after a failure too, or it would be due without a break
        if request:
            schedule.end_request(report.tenant, request)


@contextmanager
def _lock(store: Store, source: str, tenant: str = "") -> Iterator[threading.Event | None]:
    """None if another process has it. Otherwise an event, which is set if the lock is lost."""
    with store.notes.lock(note_names.catch_up_lock(source, tenant), LOCK_TTL) as lock:
        if lock is None:
            yield None
            return
        ended = threading.Event()

        def renew() -> None:
            with suppress(RedisError):
                while not ended.wait(LOCK_TTL / 4):
                    lock.reacquire()
            ended.set()

        renewer = threading.Thread(target=renew, name="catch-up-lock", daemon=True)
        renewer.start()
        try:
            yield ended
        finally:
            ended.set()
            renewer.join()

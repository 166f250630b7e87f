"""Running catch-up: one process at a time, from where the last run ended."""

import threading
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress
from datetime import datetime
from functools import partial

from redis.exceptions import RedisError

from hookgate.config.hooks import HOOK_FORMS
from hookgate.config.schema import DAY, CatchUpSettings, Config
from hookgate.errors import AttemptFailed, ConfigError, HookgateError, RetryLater, StoreError
from hookgate.handling.api import ErrorReply
from hookgate.store.registry import note_names
from hookgate.store.registry.schedule import Schedule
from hookgate.store.registry.tenants import Tenants
from hookgate.store.store import Store
from hookgate.telemetry.logs import log
from hookgate.telemetry.redaction import redact
from hookgate_workers.providers.catalog import parts_of
from hookgate_workers.providers.client import Client
from hookgate_workers.providers.feed import Account, Feed
from hookgate_workers.providers.fields import rfc3339
from hookgate_workers.providers.parts import MakeClient, MakeFeed
from hookgate_workers.providers.progress import Interrupted, Report, Run, Scan

OVERLAP = 900  # a sender's list can be late, and its clock is not ours
LOCK_TTL = 6  # how long a killed run holds up the next
TURN = 60  # then a scheduled run lets the other sources have theirs
LOSS_SHOWN = DAY  # the next good run must not wipe a loss off the console

_TENANTS_AT_ONCE, _TENANTS_IN_A_TURN = 8, 2000


def validate(config: Config, source_name: str, store: Store) -> None:
    """Raises ConfigError unless this source's catch-up, if it has one, can work. Calls no API."""
    source = config.source(source_name)
    if not source.catch_up:
        return
    with closing(_client(config, source_name, store)) as client:
        if not source.has_tenant_urls:
            _feed(config, source_name, store, client)
            return
        if source.catch_up.hook or source.catch_up.accounts:
            raise ConfigError(
                f"sources.{source_name}.catch_up: remove hook and accounts; tenants have their own"
            )
        form = HOOK_FORMS.get(source.provider)
        _feed_for(config, source_name, store, Account("", client, form.example if form else ""))
    with suppress(StoreError):  # a worker waits for Redis
        Tenants(config, store.redis).require_key()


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
    with closing(_client(config, source_name, store)) as client:
        feed = _feed(config, source_name, store, client, tenant)
        if start is not None and start > time.time():
            raise HookgateError("--since is in the future; give a past time, or an age such as 2h")
        if dry_run:
            _work(feed, Run(store, report, feed.target), start)
            return report
        give_up = time.monotonic() + 1.5 * LOCK_TTL
        while time.monotonic() < give_up:
            with _lock(store, source_name, tenant) as lost:
                if lost:
                    run = Run(store, report, feed.target)
                    run.should_end = lost.is_set
                    _work(feed, run, start)
                    _record(store, report, run)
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
        is_due = partial(_is_due, store, name, source.catch_up.every)
        try:
            if source.has_tenant_urls:
                _run_tenants(config, store, name, source.catch_up.every, stop)
            elif is_due():
                with _lock(store, name) as lost:
                    if lost and is_due():  # another worker may just have finished
                        with closing(_client(config, name, store)) as client:
                            _take_turn(
                                config, store, client, Report(source=name), stop, lost.is_set
                            )
        except Exception as error:
            _record_failure(store, Report(source=name), error)


def _parts(config: Config, name: str) -> tuple[MakeClient, MakeFeed]:
    source, parts = config.source(name), parts_of(config, name)
    if not (parts and parts.feed):
        raise ConfigError(
            f"sources.{name}: only github, gitlab, paddle and stripe have catch-up, "
            "or a provider of your own with `deliveries`"
        )
    if source.catch_up is None:
        raise ConfigError(f"catch-up is off for {name}; add a [sources.{name}.catch_up] table")
    return parts.client, parts.feed


def _client(config: Config, name: str, store: Store) -> Client:
    return _parts(config, name)[0](config, name, store)


def _feed(config: Config, name: str, store: Store, client: Client, tenant: str = "") -> Feed:
    if config.source(name).has_tenant_urls:
        found = Tenants(config, store.redis).require(name, tenant)
        if not found.api_token:
            raise ConfigError(
                f"the tenant {tenant!r} has no API token: give it one with tenants.put"
            )
        account = Account(tenant, client.for_tenant(tenant, found.api_token), found.hook)
    elif tenant:
        raise ConfigError(f"{name} has one webhook, so its catch-up is not for one tenant")
    elif not client.has_credentials:
        raise ConfigError(f"[{client.table}] needs {client.credentials_hint}")
    else:
        account = Account(
            "", client, (config.source(name).catch_up or CatchUpSettings()).hook or ""
        )
    return _feed_for(config, name, store, account)


def _feed_for(config: Config, name: str, store: Store, account: Account) -> Feed:
    return _parts(config, name)[1](config, name, store, account)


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
                    _take_turn(
                        config, store, client, Report(source=name, tenant=tenant), stop, lost.is_set
                    )
        except Exception as error:
            _record_failure(store, Report(source=name, tenant=tenant), error)

    with (
        closing(_client(config, name, store)) as client,
        ThreadPoolExecutor(_TENANTS_AT_ONCE) as threads,
    ):
        list(threads.map(run, due))


def _record_failure(store: Store, report: Report, error: Exception) -> None:
    ours = isinstance(error, HookgateError)
    log.error("catch-up failed", **_whose(report), error=str(error), exc_info=not ours)
    report.problems.append(f"catch-up failed: {error}")
    with suppress(HookgateError):
        _record(store, report)


def _whose(report: Report) -> dict[str, str]:
    return {"source": report.source} | ({"tenant": report.tenant} if report.tenant else {})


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
        feed = _feed(config, report.source, store, client, report.tenant)
        run, end = Run(store, report, feed.target, stop), time.monotonic() + TURN
        run.should_end = lambda: lost() or time.monotonic() > end
        _work(feed, run, since)
        scan = run.state.scan
        if since is not None and not report.finished and scan and scan.since > since:
            request = None  # an earlier scan took the whole turn, so it waits for the next
        for problem in report.problems:
            log.error("catch-up problem", **_whose(report), problem=problem)
        if report.first or report.missing or report.requested or report.recovered:
            log.info("catch-up", **_whose(report), summary=report.summary)
        _record(store, report, run)
    finally:  # after a failure too, or it would be due without a break
        if request:
            schedule.end_request(report.tenant, request)


def _work(feed: Feed, run: Run, since: float | None) -> None:
    run.report.first = run.is_new and since is None
    run.save()  # the moment of turning it on counts, even if the API then fails
    steps = {
        "the scan is incomplete": partial(_scan, feed, run, since),
        "redelivery stopped": partial(feed.recover, run, insist=since is not None),
    }
    try:
        for failure, step in steps.items():
            try:
                step()
            except RetryLater as limit:
                run.report.problems.append(f"{failure}: {limit}, for {limit.seconds:.0f} s more")
                break
            except AttemptFailed as error:
                run.report.problems.append(f"{failure}: {error}")
    except Interrupted:
        run.report.finished = False
    run.save()


def _scan(feed: Feed, run: Run, since: float | None) -> None:
    state = run.state
    if unfinished := state.scan:
        if run.report.dry_run:
            since = unfinished.since if since is None else since
        else:
            _walk(feed, run, unfinished)
            if since is not None and since >= unfinished.since:
                since = None
    now = time.time()
    kept_from, name = now - feed.retention, feed.client.name
    too_old = f"{name} keeps only {feed.retention / DAY:g} days, so anything missed between"
    if since is None:
        since = max(state.scanned_until - OVERLAP, state.enabled_at)
        if state.scanned_until < kept_from:
            gap = f"{rfc3339(state.scanned_until)} and {rfc3339(kept_from)}"
            run.lose(f"{too_old} {gap} cannot be recovered")
            state.scanned_until = kept_from
    elif since < kept_from - OVERLAP:
        run.report.problems.append(f"{too_old} --since and {rfc3339(kept_from)} was not seen")
    state.scan = Scan(since, now, feed.first_pages(since))
    _walk(feed, run, state.scan)


def _walk(feed: Feed, run: Run, scan: Scan) -> None:
    while scan.pages:
        run.wait(0)
        page = scan.pages[0]
        try:
            following = run.patiently(partial(feed.read, run, scan, page))
        except ErrorReply as error:
            if error.status < 500:  # the saved position may be what it refuses
                run.state.scan = None
            raise
        if following == page.url:
            run.state.scan = None
            raise AttemptFailed(f"{feed.client.name}'s list names the same page as its next")
        if following:
            page.url = following
        else:
            del scan.pages[0]
        run.checkpoint()
    if scan.since <= run.state.scanned_until:  # a later --since leaves a stretch unread
        run.state.scanned_until = scan.started
    run.state.scan = None


def _record(store: Store, report: Report, run: Run | None = None) -> None:
    problems = list(report.problems)
    if run and time.time() < run.state.loss_at + LOSS_SHOWN and run.state.loss not in problems:
        problems.append(run.state.loss)
    status = {
        "checked_at": time.time(),
        "ok": not problems,
        "message": redact("; ".join(problems) or report.summary),
        "recovered": report.recovered,
        "finished": report.finished,
    }
    if report.tenant:
        schedule = Schedule(store.redis, report.source)
        schedule.record(report.tenant, redact("; ".join(problems)), finished=report.finished)
        status["ok"], status["message"] = schedule.summary()
    store.notes.set(note_names.catch_up_status(report.source), status)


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

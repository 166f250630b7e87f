"""One run's work: walk the sender's lists, and recover what is missing."""

import time
from functools import partial

from structlog.contextvars import bound_contextvars

from hookgate.config.schema import DAY
from hookgate.errors import AttemptFailed, RetryLater
from hookgate.handling.api import ErrorReply
from hookgate_workers.providers.feed import Feed
from hookgate_workers.providers.fields import rfc3339
from hookgate_workers.providers.progress import Interrupted, Run, Scan

OVERLAP = 900  # a sender's list can be late, and its clock is not ours


def scan_and_recover(feed: Feed, run: Run, since: float | None) -> None:
    run.report.first = run.is_new and since is None
    run.save()  # the moment of turning it on counts, even if the API then fails
    steps = {
        "the scan is incomplete": partial(_scan, feed, run, since),
        "redelivery stopped": partial(feed.recover, run, insist=since is not None),
    }
    try:
        for failure, step in steps.items():
            try:
                with bound_contextvars(**run.report.whose):  # for what a user's provider logs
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

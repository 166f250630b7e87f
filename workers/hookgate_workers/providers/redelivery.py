"""Catch-up where the sender logs its attempts, and delivers one again when it is asked to."""

import time
from abc import ABC, abstractmethod
from functools import partial
from itertools import islice

import httpx

from hookgate.config.schema import CatchUpSettings, Config
from hookgate.handling.patterns import matcher
from hookgate.store.store import Store
from hookgate_workers.providers.client import Client
from hookgate_workers.providers.feed import Account, refuse_accounts
from hookgate_workers.providers.progress import Missed, Run

# With waits that double from `every`, these span 42 hours by default, of the shortest log's 72.
MOST_REQUESTS = 10


class RedeliveryFeed(ABC):
    client: Client
    retention: float
    log_page: str
    """Where the sender shows people its attempts."""

    def __init__(self, config: Config, name: str, store: Store, account: Account) -> None:
        refuse_accounts(config, name)
        source = config.source(name)
        self.wanted = matcher(source.events or ["*"])
        self.held = partial(store.held, name, tenant=account.tenant)
        self._settings = source.catch_up or CatchUpSettings()

    @abstractmethod
    def request(self, entry: Missed) -> httpx.Response:
        """Ask for one delivery again."""

    def may_request(self, run: Run) -> bool:
        return True

    def should_stop(self, reply: httpx.Response) -> bool:
        """Whether this reply to `request` means that the rest should wait for a later run."""
        return False

    def note_succeeded(self, run: Run, guids: set[str]) -> None:
        for guid in guids:
            if entry := run.state.missed.pop(guid, None):
                run.report.recovered += entry.requests > 0

    def note_failed(self, run: Run, failed: dict[str, Missed]) -> None:
        # A delivery that timed out may have been stored all the same.
        for guid in failed.keys() - self.held(list(failed)) - run.state.missed.keys():
            run.state.missed[guid] = failed[guid]
            run.report.missing.append(guid)

    def recover(self, run: Run, *, insist: bool) -> None:
        missed = run.state.missed
        self._forget_arrived(run)
        expired = [g for g, m in missed.items() if m.delivered_at < time.time() - self.retention]
        for guid in expired:
            del missed[guid]
        if expired:
            run.lose(f"{self.client.name} no longer keeps {some(expired)} that never arrived")
        if run.report.dry_run:
            run.report.missing = list(missed)
            return
        exhausted, due = [], []
        for guid, entry in sorted(missed.items(), key=lambda item: _order(item[1])):
            wait = self._settings.every * 2 ** (min(entry.requests, MOST_REQUESTS) - 1)
            if entry.requests >= MOST_REQUESTS and not insist:
                exhausted.append(guid)
            elif not run.scheduled or time.time() >= entry.requested_at + wait:
                due.append(guid)
        if exhausted:
            run.report.problems.append(
                f"{some(exhausted)} did not arrive after {MOST_REQUESTS} redeliveries; see why "
                f"on the hook's {self.log_page} page, then run catch-up with --since"
            )
        try:
            if self.may_request(run):
                self._request_all(run, due)
        finally:
            self._forget_arrived(run)
            run.report.waiting = len(missed)

    def _request_all(self, run: Run, guids: list[str]) -> None:
        refused, refusal = [], None
        for position, guid in enumerate(guids):
            run.wait(self._settings.pace if position else 0)
            entry = run.state.missed[guid]
            reply = run.patiently(partial(self.request, entry))
            if reply.is_success:
                run.report.requested += 1
            elif reply.status_code in (401, 403):
                raise self.client.failure(reply, "redelivering needs write access to webhooks")
            else:  # it may be about this delivery alone, which must not block the rest
                refused.append(guid)
                refusal = self.client.failure(reply)
            entry.requests += 1
            entry.requested_at = time.time()
            run.checkpoint()
            if self.should_stop(reply):
                break
        if refused:
            run.report.problems.append(f"could not ask for {some(refused)}: {refusal}")

    def _forget_arrived(self, run: Run) -> None:
        guids = iter(list(run.state.missed))
        while batch := list(islice(guids, 1000)):
            for guid in self.held(batch):
                del run.state.missed[guid]
                run.report.recovered += 1


def _order(entry: Missed) -> tuple[int, float, int]:
    """Oldest first, after those that were asked for less often."""
    return entry.requests, entry.delivered_at, int(entry.attempt_id)


def some(guids: list[str]) -> str:
    noun = "delivery" if len(guids) == 1 else "deliveries"
    return f"{len(guids)} {noun} ({', '.join(guids[:3])}{', ...' if guids[3:] else ''})"

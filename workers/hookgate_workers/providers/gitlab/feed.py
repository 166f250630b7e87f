"""GitLab never retries, so we walk a hook's log and ask it to resend what failed.

The logged bodies have e-mail addresses removed, so they cannot stand in for the deliveries.
https://docs.gitlab.com/api/project_webhooks/
"""

from datetime import datetime
from email.utils import mktime_tz, parsedate_tz
from itertools import takewhile
from typing import Any
from urllib.parse import quote, unquote

import httpx
import msgspec

from hookgate.config.schema import DAY, Config
from hookgate.store.store import Store
from hookgate_workers.providers.client import error_field
from hookgate_workers.providers.feed import Account, hook_of, listing
from hookgate_workers.providers.fields import dig
from hookgate_workers.providers.progress import Missed, Page, Run, Scan
from hookgate_workers.providers.redelivery import RedeliveryFeed, some

PER_PAGE = 20  # GitLab refuses more for this list


class Row(msgspec.Struct):
    """One attempt at a delivery."""

    id: int
    response_status: str | int | None
    """A status, or "internal error" where there was no reply."""
    request_headers: dict[str, Any] = {}
    request_data: Any = None
    response_headers: dict[str, Any] = {}
    created_at: datetime | None = None

    @property
    def succeeded(self) -> bool:
        return str(self.response_status).startswith("2")

    @property
    def key(self) -> str:
        """The same for every attempt, and the event's ID here."""
        sent = self.request_headers
        return _header(sent, "webhook-id") or _header(sent, "idempotency-key")

    @property
    def type(self) -> str:
        named = dig(self.request_data, "object_kind") or dig(self.request_data, "event_name")
        return str(named or _header(self.request_headers, "x-gitlab-event"))

    @property
    def time(self) -> float | None:
        """Older versions list no time, and then only a reply has one."""
        if self.created_at:
            return self.created_at.timestamp()
        date = parsedate_tz(_header(self.response_headers, "date"))
        return mktime_tz(date) if date else None


class GitLabFeed(RedeliveryFeed):
    retention: float = 7 * DAY
    log_page = "Recent events"

    def __init__(self, config: Config, name: str, store: Store, account: Account) -> None:
        super().__init__(config, name, store, account)
        kind, owner, number = hook_of("gitlab", name, account).groups()
        self.client = account.client
        self.target = self.client.url(f"/{kind}/{quote(unquote(owner), safe='')}/hooks/{number}")

    def first_pages(self, since: float) -> list[Page]:
        # No `status` filter: it would hide the success that settles a failure.
        return [Page(f"{self.target}/events?per_page={PER_PAGE}&page=1")]

    def read(self, run: Run, scan: Scan, page: Page) -> str | None:
        reply = self.client.ask("GET", page.url)
        listed = listing(self.client, reply, list[Row])
        rows = list(takewhile(lambda row: (row.time or scan.started) >= scan.since, listed))
        run.report.scanned += len(rows)
        # A resend looks like any other attempt. Only successes that we lack need remembering.
        succeeded = {row.key for row in listed if row.succeeded and row.key}
        scan.succeeded |= succeeded - self.held(list(succeeded))
        self.note_succeeded(run, succeeded)
        failed = [row for row in rows if not row.succeeded and self.wanted(row.type)]
        if keyless := [str(row.id) for row in failed if not row.key]:
            run.lose(f"GitLab before 17.4 cannot resend {some(keyless)} that failed")
        self.note_failed(
            run,
            {
                row.key: Missed(str(row.id), row.time or scan.started)
                for row in failed
                if row.key and row.key not in scan.succeeded
            },
        )
        # By number, since the links name the instance's external URL, which ours may not be.
        following = reply.headers.get("x-next-page", "")
        if len(rows) < len(listed) or not following.isdecimal():
            return None
        return f"{page.url.rpartition('=')[0]}={following}"

    def may_request(self, run: Run) -> bool:
        hook = self.client.record(self.client.ask("GET", self.target))
        if is_off := hook.get("alert_status") in ("disabled", "temporarily_disabled"):
            run.lose(
                "GitLab has disabled the hook after failures, and neither sends nor logs events "
                "meanwhile; send a test from the hook's settings page to enable it"
            )
        return not is_off

    def request(self, entry: Missed) -> httpx.Response:
        return self.client.ask("POST", f"{self.target}/events/{entry.attempt_id}/resend")

    def should_stop(self, reply: httpx.Response) -> bool:
        """GitLab answers once it has tried, and disables a hook after a few failures in a row."""
        is_delivered = error_field(reply, "response_status").startswith("2")
        return reply.status_code != 404 and not is_delivered


def _header(headers: dict[str, Any], name: str) -> str:
    return next((str(value) for key, value in headers.items() if key.lower() == name), "")

"""GitHub never retries, so we walk a hook's delivery log and ask for what failed."""

from datetime import datetime
from typing import cast

import httpx
import msgspec

from hookgate.config.schema import DAY, Config
from hookgate.errors import ConfigError
from hookgate.store.store import Store
from hookgate_workers.providers.feed import Account, hook_of, listing
from hookgate_workers.providers.github.client import AS_APP, GitHubClient
from hookgate_workers.providers.progress import Missed, Page, Run, Scan
from hookgate_workers.providers.redelivery import RedeliveryFeed


class Row(msgspec.Struct):
    """One attempt at a delivery."""

    id: int
    guid: str
    delivered_at: datetime
    redelivery: bool
    status_code: int | None
    event: str
    action: str | None = None

    @property
    def succeeded(self) -> bool:
        return 200 <= (self.status_code or 0) < 300

    @property
    def type(self) -> str:
        return f"{self.event}.{self.action}" if self.action else self.event


class GitHubFeed(RedeliveryFeed):
    log_page = "Recent Deliveries"

    def __init__(self, config: Config, name: str, store: Store, account: Account) -> None:
        super().__init__(config, name, store, account)
        table, hook = f"sources.{name}.catch_up", hook_of("github", name, account)
        self.client: GitHubClient = cast(GitHubClient, account.client)
        if not (hook[1] or self.client.is_app):
            raise ConfigError(
                f'{table}: hook = "app" needs app_id and a private key in [{self.client.table}]'
            )
        self._owner = f"/{hook[1]}" if hook[1] else AS_APP
        self.target = self.client.url(f"/{hook[0] if hook[1] else 'app/hook'}/deliveries")
        self.retention = (7 if self.client.base_url.endswith("/api/v3") else 3) * DAY

    def first_pages(self, since: float) -> list[Page]:
        # No `status` filter: it would hide the success that settles a failure.
        return [Page(f"{self.target}?per_page=100")]

    def read(self, run: Run, scan: Scan, page: Page) -> str | None:
        reply = self.client.request("GET", page.url, self._owner)
        listed = listing(self.client, reply, list[Row])
        rows = [row for row in listed if row.delivered_at.timestamp() >= scan.since]
        run.report.scanned += len(rows)
        scan.succeeded |= {row.guid for row in listed if row.succeeded and row.redelivery}
        self.note_succeeded(run, {row.guid for row in listed if row.succeeded})
        # Only first attempts count: a failed redelivery may be of something long since handled.
        failed = {
            row.guid: Missed(str(row.id), row.delivered_at.timestamp())
            for row in rows
            if not (row.succeeded or row.redelivery or row.guid in scan.succeeded)
            and self.wanted(row.type)
        }
        self.note_failed(run, failed)
        link = reply.links.get("next", {}).get("url")
        if not link or (listed and listed[-1].delivered_at.timestamp() < scan.since):
            return None
        return self.client.follow(reply, link)

    def request(self, entry: Missed) -> httpx.Response:
        url = f"{self.target}/{entry.attempt_id}/attempts"
        return self.client.request("POST", url, self._owner)

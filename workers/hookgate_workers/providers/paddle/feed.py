"""Paddle lists a destination's notifications with their bodies, so we store those that we lack.

https://developer.paddle.com/api-reference/notifications/list-notifications
"""

import json
from datetime import datetime
from typing import Any
from urllib.parse import urlencode

import msgspec

from hookgate.config.schema import DAY, Config
from hookgate.errors import AttemptFailed
from hookgate.store.store import Store
from hookgate_workers.providers.feed import Account, hook_of, listing, refuse_accounts
from hookgate_workers.providers.fields import rfc3339
from hookgate_workers.providers.listed import Listed, ListedFeed
from hookgate_workers.providers.progress import Page, Run, Scan


class Notification(msgspec.Struct):
    type: str
    status: str
    occurred_at: datetime
    payload: dict[str, Any]


class Pagination(msgspec.Struct):
    has_more: bool
    next: str | None = None
    """Given on the last page too."""


class Meta(msgspec.Struct):
    pagination: Pagination


class Listing(msgspec.Struct):
    data: list[Notification]
    meta: Meta


class PaddleFeed(ListedFeed):
    retention: float = 90 * DAY

    def __init__(self, config: Config, name: str, store: Store, account: Account) -> None:
        super().__init__(config, name, store, account)
        refuse_accounts(config, name)
        self.client = account.client
        destination = hook_of("paddle", name, account)[0]
        self.target = self.client.url(f"/notifications?notification_setting_id={destination}")

    def first_pages(self, since: float) -> list[Page]:
        query = {"from": rfc3339(max(since, 0)), "order_by": "id[asc]", "per_page": 200}
        return [Page(f"{self.target}&{urlencode(query)}")]

    def read(self, run: Run, scan: Scan, page: Page) -> str | None:
        reply = self.client.ask("GET", page.url)
        found = listing(self.client, reply, Listing)
        run.report.scanned += len(found.data)
        remembered, listed = self.remembered_since(0, scan.started), []
        for each in found.data:
            if not isinstance(id := each.payload.get("event_id"), str):
                raise AttemptFailed("Paddle listed a notification with no event ID")
            # Where we may have forgotten the ID, only Paddle knows whether it arrived.
            created = each.occurred_at.timestamp()
            if self.wanted(each.type) and (created >= remembered or each.status != "delivered"):
                listed.append(Listed(id, each.type, json.dumps(each.payload).encode(), created))
        self.store_missing(run, scan, listed)
        more = found.meta.pagination
        return self.client.follow(reply, more.next) if more.has_more and more.next else None

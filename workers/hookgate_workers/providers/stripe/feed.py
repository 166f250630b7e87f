"""Stripe lists an account's events, so we store those that we lack."""

import json
import re
import time
from typing import Any, cast
from urllib.parse import urlencode

import msgspec

from hookgate.config.schema import DAY, Config
from hookgate.errors import AttemptFailed, ConfigError
from hookgate.handling.patterns import matcher
from hookgate.store.store import Store
from hookgate_workers.providers.feed import Account, listing, refuse_hook
from hookgate_workers.providers.fields import epoch, rfc3339
from hookgate_workers.providers.listed import Listed, ListedFeed
from hookgate_workers.providers.progress import Page, Run, Scan
from hookgate_workers.providers.stripe.client import StripeClient


class Listing(msgspec.Struct):
    data: list[dict[str, Any]]
    has_more: bool = False
    next_page_url: str | None = None


class StripeFeed(ListedFeed):
    retention: float = 30 * DAY

    def __init__(self, config: Config, name: str, store: Store, account: Account) -> None:
        super().__init__(config, name, store, account)
        source, table = config.source(name), f"sources.{name}"
        if not source.events:
            raise ConfigError(
                f"{table}: catch-up needs events = [...], the types that the endpoint subscribes "
                "to, since Stripe lists every event of the account"
            )
        refuse_hook(name, account)
        if not all(
            re.fullmatch(r"acct_\w+", account, re.ASCII) for account in self.settings.accounts
        ):
            raise ConfigError(f"{table}.catch_up.accounts takes IDs that start with acct_")
        self.client = cast(StripeClient, account.client)
        self.target = f"{self.client.base_url} livemode={self.client.livemode}"
        # A thin event may be the twin of a snapshot event, so `*` alone does not ask for both.
        thin = [pattern for pattern in source.events if re.match(r"v[12]\b", pattern)]
        self._wanted_thin = matcher(thin)
        self._lists = ["/v1/events"] * (len(thin) < len(source.events))
        self._lists += ["/v2/core/events"] * bool(thin)

    def first_pages(self, since: float) -> list[Page]:
        since = self.remembered_since(since, time.time())
        pages = []
        for path in self._lists:
            start = int(since) if path.startswith("/v1") else rfc3339(since)
            url = self.client.url(f"{path}?limit=100&created[gte]={start}")
            pages += [Page(url, account) for account in self.settings.accounts or [""]]
        return pages

    def read(self, run: Run, scan: Scan, page: Page) -> str | None:
        thin = page.url.startswith(self.client.url("/v2/"))
        header, field = ("stripe-context", "context") if thin else ("stripe-account", "account")
        reply = self.client.get(page.url, {header: page.account} if page.account else {})
        listed = listing(self.client, reply, Listing)
        if not all(isinstance(e.get(name), str) for e in listed.data for name in ("id", "type")):
            raise AttemptFailed("Stripe listed an event with no ID or type")
        run.report.scanned += len(listed.data)
        wanted = self._wanted_thin if thin else self.wanted
        whose = {field: page.account} if page.account else {}
        events = [
            Listed(event["id"], event["type"], json.dumps(event | whose).encode(), _created(event))
            for event in reversed(listed.data)
            if wanted(event["type"])
        ]
        self.store_missing(run, scan, events)
        if listed.next_page_url:
            return self.client.follow(reply, listed.next_page_url)
        if listed.has_more and listed.data:
            after = urlencode({"starting_after": listed.data[-1]["id"]})
            return f"{page.url.partition('&starting_after=')[0]}&{after}"
        return None


def _created(event: dict[str, Any]) -> float:
    created = event.get("created")
    return created if isinstance(created, int) else epoch(created) or 0

"""Catch-up where the API lists whole events, so that we store those that we lack."""

from itertools import groupby
from typing import NamedTuple

from hookgate.config.schema import CatchUpSettings, Config
from hookgate.config.sources import sender_of, tenant_field_of
from hookgate.handling.patterns import matcher
from hookgate.senders.messages import Delivery
from hookgate.senders.names import tenant_name
from hookgate.senders.payloads import parse_json
from hookgate.store.store import Store
from hookgate_workers.providers.feed import Account
from hookgate_workers.providers.progress import Run, Scan

# A scheduled run leaves newer events to their real delivery, which is signed and in the
# endpoint's own API version. The next scan overlaps them.
IN_FLIGHT = 60


class Listed(NamedTuple):
    id: str
    type: str
    body: bytes
    created: float = 0


class ListedFeed:
    def __init__(self, config: Config, name: str, store: Store, account: Account) -> None:
        source = config.source(name)
        self.settings = source.catch_up or CatchUpSettings()
        self.wanted = matcher(source.events or ["*"])
        self._name, self._store, self._tenant = name, store, account.tenant
        self._tenant_field = tenant_field_of(config, name)
        self._remember = sender_of(config, name).remember

    def remembered_since(self, since: float, now: float) -> float:
        """An earlier event, whose ID we have forgotten, would look missing and run again."""
        return max(since, now - self._remember, 0)

    def recover(self, run: Run, *, insist: bool) -> None:
        """Reading a page has stored its events already."""

    def store_missing(self, run: Run, scan: Scan, listed: list[Listed]) -> None:
        newest = scan.started - min(IN_FLIGHT, self.settings.every)
        events = {e.id: e for e in listed if not (run.scheduled and e.created > newest)}
        # Not left to `accept`, which would revive the dead ones.
        held = self._store.held(self._name, list(events), self._tenant)
        missing = [Delivery(e.id, e.type, e.body) for e in events.values() if e.id not in held]
        run.report.missing += [delivery.id for delivery in missing]
        if run.report.dry_run:
            return
        for tenant, own in groupby(missing, self._tenant_of):
            results = self._store.accept(
                self._name,
                list(own),
                {"content-type": "application/json"},
                remember=self._remember,
                tenant=tenant,
                own_ids=bool(self._tenant),
                fetched=True,
            )
            run.report.recovered += results.count("stored")

    def _tenant_of(self, delivery: Delivery) -> str:
        if not (field := self._tenant_field):
            return self._tenant
        return tenant_name(field.find({}, parse_json(delivery.body), delivery.body) or "")

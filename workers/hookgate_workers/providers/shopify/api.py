"""The current state of what a Shopify delivery is about. Its version is its `updatedAt`."""

import time

from hookgate.config.schema import DAY
from hookgate.errors import AttemptFailed
from hookgate.event import Event
from hookgate.handling.latest import GONE, Entity, Fetched
from hookgate.store.store import Store
from hookgate_workers.providers.fields import dig, epoch
from hookgate_workers.providers.lag import wait_while_early
from hookgate_workers.providers.shopify.client import ShopifyClient, shop_of
from hookgate_workers.providers.shopify.entities import FIELDS, Subject, subject_of

ACCESS = "{ shop { myshopifyDomain } currentAppInstallation { accessScopes { handle } } }"
ORDERS_SHOWN = 59 * DAY  # after 60 days an order is null, unless the app has read_all_orders


class ShopifyApi:
    def __init__(self, client: ShopifyClient, store: Store) -> None:
        self.client = client
        self._lag = client.settings.lag

    def entity(self, event: Event) -> Entity:
        subject = subject_of(event)
        return Entity(subject.id, GONE if subject.deleted else subject.updated_at)

    def fetch(self, event: Event) -> Fetched:
        subject = subject_of(event)
        kind = subject.kind
        # Not `node`: a kind's own query gives an error, and not null, where a scope is lacking.
        fields = self.client.settings.fields.get(kind, FIELDS[kind])
        query = f"query($id: ID!) {{ current: {kind[0].lower()}{kind[1:]}(id: $id) "
        data = self.client.query(query + f"{{ id updatedAt {fields} }} }}", id=subject.id)
        if "current" not in data:
            raise AttemptFailed(f"Shopify's reply says nothing of {subject.id}")
        if (current := data["current"]) is None:
            if not subject.deleted:
                self._prove_gone(event, subject)
            return Fetched(None, GONE)
        version = epoch(dig(current, "updatedAt")) or 0
        behind = f"Shopify's API shows {subject.id} as it was before this event"
        if subject.deleted or version < subject.updated_at:
            wait_while_early(event, self._lag, behind)
        if subject.deleted:  # an ID is never used again
            raise AttemptFailed(behind)
        return Fetched(current, version)

    def _prove_gone(self, event: Event, subject: Subject) -> None:
        missing = f"Shopify's API does not show {subject.id}"
        wait_while_early(event, self._lag, f"{missing} yet")
        access = self.client.query(ACCESS)
        if (shop := dig(access, "shop.myshopifyDomain")) != shop_of(event):
            raise AttemptFailed(f"{missing}, and the event is not known to be from {shop}")
        scopes = dig(access, "currentAppInstallation.accessScopes") or []
        is_recent = subject.kind == "Order" and subject.created_at > time.time() - ORDERS_SHOWN
        may_be_hidden = subject.kind in ("Order", "Fulfillment", "Refund") and not is_recent
        if may_be_hidden and {"handle": "read_all_orders"} not in scopes:
            raise AttemptFailed(
                f"{missing}; orders over 60 days old need the scope read_all_orders"
            )

"""The current state of what a Mollie delivery is about.

A classic ping holds only the entity's ID, and is not signed. A newer event names it in `entityId`.
Entities have no version, so any fetch made after a delivery arrived settles it.
"""

import re

from hookgate.errors import Reject
from hookgate.event import Event
from hookgate.handling.latest import GONE, Entity, Fetched
from hookgate.store.store import Store
from hookgate_workers.providers.client import Client, error_field
from hookgate_workers.providers.fields import dig, no_entity, payload_of
from hookgate_workers.providers.lag import wait_while_early

ROUTES = {
    # A ping for a refund or a chargeback names only its payment.
    "tr": "/v2/payments/{id}?embed=refunds,chargebacks",
    "re": "/v2/payments/{payment}/refunds/{id}",
    "chb": "/v2/payments/{payment}/chargebacks/{id}",
    "cpt": "/v2/payments/{payment}/captures/{id}",
    "pl": "/v2/payment-links/{id}",
    "ord": "/v2/orders/{id}",
    "invoice": "/v2/sales-invoices/{id}",
    "payout": "/v2/payouts/{id}",
    "batrf": "/v2/business-accounts/transfers/{id}",
}
_ID = re.compile(r"([a-z]+)_[\w-][\w.-]{0,99}", re.ASCII)


class MollieApi:
    def __init__(self, client: Client, store: Store) -> None:
        self.client = client

    def entity(self, event: Event) -> Entity:
        return Entity(_subject_of(event)[0])

    def fetch(self, event: Event) -> Fetched:
        client, (id, path) = self.client, _subject_of(event)
        reply = client.ask("GET", client.url(path))
        is_mollies = reply.is_error and error_field(reply, "status") == str(reply.status_code)
        if is_mollies and reply.status_code == 410:
            return Fetched(None, GONE)
        if is_mollies and reply.status_code == 404:
            # Never "gone": anyone can make up an ID, and another mode's key gets a 404 too.
            wait_while_early(event, client.settings.lag, f"Mollie's API does not show {id} yet")
            advice = "the ID is made up, or the key is another profile's or mode's"
            raise Reject(str(client.failure(reply, advice)))
        return Fetched(client.record(reply))


def _subject_of(event: Event) -> tuple[str, str]:
    """The entity's ID and path."""
    payload = payload_of(event)
    id = _ID.fullmatch(str(dig(payload, "entityId") or dig(payload, "id")))
    if not (id and (route := ROUTES.get(id[1]))):
        raise no_entity(event, f"it has no ID that starts with {'_, '.join(ROUTES)}_")
    payment = str(dig(payload, "_embedded.entity.paymentId"))
    if "{payment}" in route and not _ID.fullmatch(payment):
        raise no_entity(event, "it does not name its payment, as only a full payload does")
    return id[0], route.format(id=id[0], payment=payment)

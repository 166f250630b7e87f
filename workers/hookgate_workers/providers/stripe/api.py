"""The current state of what a Stripe event is about.

Stripe's objects have no version, so any fetch made after an event arrived settles it.
"""

import httpx

from hookgate.errors import RetryLater
from hookgate.event import Event
from hookgate.handling.latest import GONE, Entity, Fetched
from hookgate.store.store import Store
from hookgate_workers.providers.client import error_field
from hookgate_workers.providers.lag import wait_while_early
from hookgate_workers.providers.stripe.client import StripeClient
from hookgate_workers.providers.stripe.entities import Subject, subject_of


class StripeApi:
    def __init__(self, client: StripeClient, store: Store) -> None:
        self.client = client
        self._lag = self.client.settings.lag

    def entity(self, event: Event) -> Entity:
        subject = subject_of(event)
        return Entity(subject.key, GONE if subject.deleted else 0)

    def fetch(self, event: Event) -> Fetched:
        subject, client = subject_of(event), self.client
        client.require_mode(subject.livemode)  # a product can have the same ID in both
        reply = client.get(client.url(subject.path), subject.headers)
        if reply.status_code == 429:
            raise RetryLater(client.first_pause, "the object is busy at Stripe")
        if _is_missing(reply):
            if not subject.deleted:
                self._prove_gone(event, subject, reply)
            return Fetched(None, GONE)
        current = client.record(reply)
        if current.get("deleted") is True:
            return Fetched(None, GONE)
        if subject.deleted:  # past the lag, it is a new object under the old ID
            wait_while_early(event, self._lag, f"Stripe's API still shows {subject.path}")
        return Fetched(current)

    def _prove_gone(self, event: Event, subject: Subject, reply: httpx.Response) -> None:
        client = self.client
        wait_while_early(event, self._lag, f"Stripe's API does not show {subject.path} yet")
        if client.livemode is None or client.livemode is not subject.livemode:
            raise client.failure(reply, "the key is not known to be of this event's mode")
        # To another account's key, every object is missing, and so is the event itself.
        witness = client.get(client.url(subject.event_path), subject.headers)
        if _is_missing(witness):
            advice = f"the key in [{client.table}] cannot see this event either: is it another "
            raise client.failure(reply, advice + "account's, or the event over 30 days old?")
        if witness.status_code == 403:
            raise client.failure(witness, "to confirm a deletion, let the key read Events")
        if witness.status_code != 200:
            raise client.failure(witness)


def _is_missing(reply: httpx.Response) -> bool:
    """A 404 for the object, and not for an unknown route or from a proxy."""
    code = error_field(reply, "error.code") if reply.status_code == 404 else ""
    return code in ("resource_missing", "not_found")

"""One source at the ingress: from a request to the entries to store."""

import time
from collections.abc import Awaitable, Callable

from hookgate.config.schema import Config
from hookgate.config.sources import awaited_secret, receiver_of
from hookgate.errors import ConfigError, Refused
from hookgate.handling.patterns import matcher
from hookgate.ingress.body import SMALL
from hookgate.ingress.deadlines import patience_for
from hookgate.senders import OK, Delivery, Receiver, Reply, Request, Sender
from hookgate.senders.keys import LOGIN
from hookgate.store.messages import Repeats
from hookgate.store.queue.intake import Intake
from hookgate.store.queue.writing import Entry
from hookgate.telemetry.logs import log
lazy from hookgate.ingress.keys import with_keys
lazy from hookgate.ingress.setup import take_secret

Verified = tuple[list[Entry], list[Delivery], Reply]
"""What to store, what the filter dropped, and the reply once it is stored."""


class Endpoint:
    def __init__(self, config: Config, name: str, intake: Intake) -> None:
        source = config.source(name)
        self._config, self._name = config, name
        self._intake = intake
        self.receiver = receiver_of(config, name)
        self.has_tenant_urls = source.has_tenant_urls
        self.sender = self.receiver.sender
        self._wanted = matcher([*source.events, *self.sender.notices]) if source.events else None
        self._awaited_secret = awaited_secret(config, name)
        self.fetches_keys = any(scheme.key_source for scheme in self.sender.schemes)
        """If so, `verify` must be called through `with_keys`."""
        self.largest_on_loop = _largest_on_loop(self.sender)
        """Bytes of a body that may be verified on the event loop."""
        self._repeats: Repeats = "refuse" if self.sender.binds_fingerprint else source.repeats
        self.patience = patience_for(self.sender)

    def takes(self, method: str, headers: dict[str, str]) -> bool:
        if method in self.sender.methods:
            return True
        # A signed GET may hold an event, which the 200 for a probe would lose.
        places = (place.lower() for scheme in self.sender.schemes for place in scheme.places)
        may_be_event = method == "GET" and any(
            place.startswith("query:") or place.removeprefix("header:") in headers
            for place in places
        )
        return method in self.sender.probes and not may_be_event

    def verify(self, request: Request, receiver: Receiver, tenant: str = "") -> Verified:
        """`tenant` is the one in the URL, whose `receiver` this is."""
        if request.method not in self.sender.methods:  # a probe
            return [], [], OK
        if self._awaited_secret:
            receiver = self._set_up(request)
        try:
            deliveries, reply = receiver.receive(request, time.time())
        except Refused:
            raise
        except Exception:  # in a user's own sender; the delivery may be good, so ask for it again
            log.exception("sender failed", source=self._name)
            raise Refused("sender_failed", "cannot check the delivery: try again", 503) from None
        headers = receiver.stored_headers(request.headers)
        entries, filtered = [], []
        terms = (headers, self.sender.remember, self._repeats)
        for delivery in deliveries:
            dropped = bool(self._wanted and delivery.readable and not self._wanted(delivery.type))
            if dropped and self._repeats != "refuse":
                filtered.append(delivery)
            else:
                entries.append(
                    self._intake.entry(
                        self._name,
                        delivery,
                        *terms,
                        tenant=tenant or delivery.tenant,
                        own_ids=bool(tenant),
                        filtered=dropped,
                    )
                )
        return entries, filtered, reply

    async def with_keys(self, verify: Callable[[], Awaitable[Verified]]) -> Verified:
        return await with_keys(verify, 0.6 * self.patience)  # the rest is for storing

    def refusal(self, reply: Reply) -> Reply:
        """A refusal in the form that this sender needs."""
        if reply.status != 401:
            return reply
        if self.sender.empty_refusals:
            return Reply(401)
        if self.sender.scheme.algorithm is LOGIN:  # some clients send a login only when asked
            return Reply(
                401, reply.body, (*reply.headers, ("www-authenticate", 'Basic realm="hooks"'))
            )
        return reply

    def _set_up(self, request: Request) -> Receiver:
        if path := awaited_secret(self._config, self._name):
            take_secret(self._name, self.sender, request, path)
        try:  # another process may have taken it
            self.receiver, self._awaited_secret = receiver_of(self._config, self._name), None
        except ConfigError as error:
            raise not_set_up(self._name, error) from None
        return self.receiver


def not_set_up(source: str, error: ConfigError) -> Refused:
    """Logs the cause, which is not for the sender to see."""
    log.error("a source is not set up", source=source, error=str(error))
    return Refused("unavailable", "the source is not set up: see the log", 503)


def _largest_on_loop(sender: Sender) -> int:
    """Less where anyone can have a body inflated or parsed: that costs far more than a hash."""
    if sender.inflate == "before_verifying":
        return 0
    parses_first = any(step.parses_body for step in sender.schemes) or any(
        step.parses_body for step in sender.handshakes
    )
    return SMALL // 16 if parses_first else SMALL

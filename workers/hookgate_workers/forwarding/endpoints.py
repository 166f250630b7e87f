"""Sending published events to tenants' endpoints, and disabling those that are gone."""

import asyncio
import time
from contextlib import suppress
from dataclasses import dataclass
from urllib.request import getproxies

from msgspec.structs import replace

from hookgate.config.schema import APP, DAY, Config, RetryPolicy
from hookgate.errors import AttemptFailed, Reject, RetryLater, StoreError
from hookgate.event import Event
from hookgate.handling.outcomes import Remark
from hookgate.handling.routing import Handler
from hookgate.ingress.publishing import HEADERS
from hookgate.operating.words import duration
from hookgate.process.startup import allow_open_files
from hookgate.senders import SENDERS, Delivery
from hookgate.senders.payloads import to_body
from hookgate.store.redis.keys import ENDPOINT
from hookgate.store.registry.cache import RecordCache
from hookgate.store.registry.endpoints import Endpoints, StoredEndpoint
from hookgate.store.store import Store
from hookgate.telemetry.logs import log
from hookgate_workers.forwarding.addresses import Address
from hookgate_workers.forwarding.guard import Guard
from hookgate_workers.forwarding.posting import signed_headers

DISABLED = "endpoint.disabled"

_REDIS_PATIENCE = 5
_OPEN_FILES = 65_536  # each endpoint that hangs holds sockets, and must not starve the rest


def endpoint_handler(config: Config, store: Store) -> Handler:
    """One for all endpoints. Its function takes an endpoint's name, and then the event."""
    settings = config.endpoints
    allow_open_files(_OPEN_FILES)
    return Handler(
        name=ENDPOINT,
        source=APP,
        patterns=(),
        function=_Sender(config, store).send,
        is_async=True,
        timeout=2 * settings.timeout + 4 * _REDIS_PATIENCE,  # its own deadlines come first
        tenant_concurrency=settings.concurrency,
        tenant_rate=settings.rate,
        retry=retries_lasting(settings.retry_for),
        is_destination=True,
    )


def retries_lasting(seconds: float) -> RetryPolicy:
    """For three days: after 5 s at first, and at most 6 hours apart."""
    longest = seconds / 12
    first, attempts, waited = min(5, longest), 1, 0.0
    while waited < seconds:
        waited += 0.8 * min(first * 2 ** (attempts - 1), longest)  # jitter takes up to a fifth off
        attempts += 1
    return RetryPolicy(attempts, first, longest, max_postponement=longest)


@dataclass
class _Target:
    tenant: str
    name: str
    stored: StoredEndpoint
    address: Address


class _Sender:
    def __init__(self, config: Config, store: Store) -> None:
        self._store = store
        self._retry_for = config.endpoints.retry_for
        self._registry = Endpoints(config, store.redis)
        self._guard = Guard(config.endpoints)
        proxies = getproxies()
        self._targets = RecordCache(
            self._registry,
            lambda tenant, name, new: _Target(tenant, name, new, Address(new.url, proxies)),
        )

    async def send(self, name: str, event: Event) -> Remark:
        tenant = event.tenant or ""
        target = self._targets.peek(tenant, name)
        # One that has trouble may just have been put right.
        if not target or target.stored.disabled or target.stored.failing_since:
            try:
                target = await self._targets.fetch(tenant, name, time.monotonic() + _REDIS_PATIENCE)
            except StoreError as error:
                raise RetryLater(1, str(error)) from None
        if not target:
            return Remark("Not sent: the endpoint was removed.")
        if target.stored.disabled:
            await self._announce(target)
            raise Reject(f"the endpoint is disabled: {target.stored.disabled}")
        headers = signed_headers(SENDERS["standard"], target.stored.secrets(time.time()), event, {})
        try:
            remark = await self._guard.post(target.address, event, headers)
        except Reject as gone:
            await self._disable(target, "it answered 410 Gone", gone)
            raise
        except AttemptFailed as failure:
            await self._note_failure(target, failure)
            raise
        if target.stored.failing_since:
            with suppress(StoreError):  # it has the event, which must not be sent again for this
                await self._note(target, failing_since=0, failed_at=0)
        return remark

    async def _note_failure(self, target: _Target, failure: AttemptFailed) -> None:
        now, stored = time.time(), target.stored
        # Retries are never this far apart, so nothing has been tried meanwhile.
        if now - stored.failed_at > self._retry_for / 2:
            # At once, so that the requests that fail beside this one do not each write it too.
            target.stored = replace(stored, failing_since=now, failed_at=now)
            await self._note(target, failing_since=now, failed_at=now)
        elif now - stored.failing_since >= self._retry_for:
            reason = f"every request failed for {duration(self._retry_for)}"
            await self._disable(target, reason, failure)
            raise Reject(f"{failure}\nThe endpoint is now disabled: {reason}.")
        elif now - stored.failed_at > self._retry_for / 24:
            target.stored = replace(stored, failed_at=now)
            await self._note(target, failed_at=now)

    async def _disable(self, target: _Target, reason: str, cause: Exception) -> None:
        if not await self._note(target, disabled=reason):
            raise AttemptFailed(f"{cause}\nThe endpoint has been changed since.")
        await self._announce(target)

    async def _announce(self, target: _Target) -> None:
        """With no tenant: it is for the application, and not for the customer's other endpoints."""
        if target.stored.is_announced:
            return
        facts = {"tenant": target.tenant, "endpoint": target.name, "reason": target.stored.disabled}
        delivery = Delivery(f"{DISABLED}:{target.stored.revision}", DISABLED, to_body(facts))
        results = await asyncio.to_thread(
            self._store.accept, APP, [delivery], HEADERS, remember=7 * DAY
        )
        if results == ["stored"]:
            log.warning("endpoint disabled", **facts)
        await self._note(target, is_announced=True)

    async def _note(self, target: _Target, **facts: object) -> bool:
        """False if the endpoint is no longer the one that was called."""
        place = (target.tenant, target.name, target.stored.revision)
        noted = await asyncio.to_thread(self._registry.note, *place, facts)
        target.stored = noted or target.stored
        return noted is not None

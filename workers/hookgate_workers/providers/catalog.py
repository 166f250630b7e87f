"""Each source's provider: its client, and what it has for `latest` and catch-up."""

from contextlib import suppress
from functools import cache, partial
from importlib import import_module

from hookgate.config.schema import Config
from hookgate.errors import AttemptFailed, ConfigError, StoreError
from hookgate.event import Event
from hookgate.handling.api import Connection
from hookgate.handling.latest import Entity, Fetched
from hookgate.store.registry.tenants import Tenants
from hookgate.store.store import Store
from hookgate_workers.providers.client import Client
from hookgate_workers.providers.custom import custom_parts
from hookgate_workers.providers.parts import Parts

BUILT_IN = ("github", "gitlab", "mollie", "paddle", "shopify", "stripe")
"""Each is a folder here, with a `PARTS`."""
SHARED = {"mollie_events": "mollie"}
"""Senders that use the API of another."""
PATIENCE = 10  # seconds for which a handler that has written keeps its slot, to sit out rate limits


def parts_of(config: Config, name: str) -> Parts | None:
    if not (source := config.sources.get(name)):
        return None
    if (folder := SHARED.get(source.provider, source.provider)) in BUILT_IN:
        parts: Parts = import_module(f"hookgate_workers.providers.{folder}").PARTS
        return parts
    if not (source.api and (source.api.provider or source.api.base_url)):
        return None
    if source.api.provider and ":" not in source.api.provider:
        raise ConfigError(
            f"sources.{name}.api.provider must be one of {', '.join(BUILT_IN)}, "
            'or a class of yours, as "package.module:Class"'
        )
    return custom_parts(config, name)


def api_for(config: Config, name: str, store: Store) -> SourceApi:
    """For `latest` handlers that have no key and fetch of their own. Makes no request."""
    if not ((parts := parts_of(config, name)) and parts.latest):
        raise ConfigError(
            f"the source {name!r} has no built-in fetch, as only github, mollie, shopify and "
            "stripe do; give its latest handlers your own key= and fetch="
        )
    return SourceApi(config, name, store)


class SourceApi:
    """A source's API, used as each event's tenant where that has a token of its own."""

    def __init__(self, config: Config, name: str, store: Store) -> None:
        if not (parts := parts_of(config, name)):
            how = f"give [sources.{name}.api] a base_url and a token_env, or a provider"
            raise ConfigError(
                f"the source {name!r} has no API" + (f": {how}" if name in config.sources else "")
            )
        self.client = parts.client(config, name, store)
        self._latest = parts.latest and partial(parts.latest, store=store)
        self._source = name
        self._tenants = Tenants(config, store.redis) if config.source(name).tenant else None
        with suppress(StoreError):  # a worker waits for Redis
            if self._tenants and not (self.client.has_credentials and self._tenants.is_empty()):
                self._tenants.require_key()

    def entity(self, event: Event) -> Entity:
        assert self._latest
        return self._latest(self.client).entity(event)

    def fetch(self, event: Event) -> Fetched:
        assert self._latest
        return self._latest(self._client_of(event)).fetch(event)

    def connect(self, event: Event) -> Connection:
        """Does no I/O, since an async handler calls it on its loop."""
        own = cache(partial(self._client_of, event))
        return Connection(
            self.client.for_event(event).base_url,
            lambda request: own().send(request, event),
            lambda reply: own().failure(reply),
            PATIENCE,
        )

    def _client_of(self, event: Event) -> Client:
        client = self.client.for_event(event)
        if self._tenants and event.tenant:
            tenant = self._tenants.get(self._source, event.tenant)
            if tenant and tenant.api_token:
                return client.for_tenant(event.tenant, tenant.api_token)
        if not client.has_credentials:
            raise AttemptFailed(
                f"the tenant {event.tenant!r} has no API token: give it one with tenants.put"
                if event.tenant
                else f"the event names no tenant, and [{client.table}] has no credentials"
            )
        return client

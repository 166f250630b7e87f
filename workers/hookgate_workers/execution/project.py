"""Loading the user's handlers, with the destinations and APIs that the configuration adds."""

import os
import pkgutil
import threading
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache, partial

from hookgate.config.schema import APP, Config
from hookgate.errors import ConfigError, StoreError
from hookgate.event import ApiConnection, Event, connect_apis_with
from hookgate.handling.outcomes import traceback_of
from hookgate.handling.routing import Handler, Router, Routes
from hookgate.store.redis.keys import ENDPOINT
from hookgate.store.registry.endpoints import Endpoints
from hookgate.store.store import Store
lazy from hookgate_workers.forwarding.destinations import forwarders
lazy from hookgate_workers.forwarding.endpoints import endpoint_handler
lazy from hookgate_workers.providers.catalog import SourceApi, api_for
lazy from hookgate_workers.subscriptions.sns import confirmer


class Project:
    def __init__(self, config: Config, store: Store) -> None:
        self.config, self._store = config, store
        self._endpoints = _endpoints(config, store)
        self._for_endpoint = lru_cache(1024)(self._bind_endpoint)
        self.routes = Routes(
            _load_router(config), (*_forwarders(config), *_confirmers(config), *self._endpoints)
        )
        self.apis: dict[str, SourceApi] = {}
        """By source: those that `latest` needs, and those that handlers have used."""
        for handler in self.routes.handlers:
            source = config.sources.get(handler.source)
            has_tenants = self._endpoints or (source and source.tenant)
            if has_tenants and handler.patterns and handler.name.startswith(ENDPOINT):
                raise ConfigError(f"{handler.name}: names that start so are for tenants' endpoints")
            if handler.latest and not handler.fetch and handler.source not in self.apis:
                self.apis[handler.source] = api_for(config, handler.source, store)
        self._pid, self._connecting = os.getpid(), threading.Lock()
        connect_apis_with(self._connect)

    def _connect(self, event: Event) -> ApiConnection:
        if self._pid != os.getpid():  # a handler's fork must not share its parent's sockets
            self._pid, self.apis, self._connecting = os.getpid(), {}, threading.Lock()
        if event.source not in self.apis:
            with self._connecting:  # or each of a first burst would fetch tokens of its own
                if event.source not in self.apis:
                    self.apis[event.source] = SourceApi(self.config, event.source, self._store)
        return self.apis[event.source].connect(event)

    def handler_for(self, source: str, type: str, name: str) -> Handler | None:
        for handler in self.routes.match(source, type):
            if handler.name == name:
                return handler
        is_endpoint = self._endpoints and source == APP and name.startswith(ENDPOINT)
        return self._for_endpoint(name) if is_endpoint else None

    def _bind_endpoint(self, name: str) -> Handler:
        [shared] = self._endpoints
        return replace(
            shared, name=name, function=partial(shared.function, name.removeprefix(ENDPOINT))
        )

    @property
    def unconfigured(self) -> dict[str, str]:
        """Sources that a handler names and the configuration does not, each with one handler."""
        known = set(self.config.source_names)
        return {h.source: h.name for h in self.routes.handlers if h.source not in known}

    @property
    def sources(self) -> list[str]:
        """A source that was removed still drains while it has a handler."""
        return [*self.config.source_names, *self.unconfigured]


def _load_router(config: Config) -> Router:
    if not config.handlers:
        return Router()
    config.allow_imports()
    try:
        router = pkgutil.resolve_name(config.handlers)
    except (Exception, SystemExit) as error:
        where = traceback_of(error).replace("Traceback (most recent call last):\n", "")
        raise ConfigError(f'cannot import handlers = "{config.handlers}":\n{where}') from None
    if not isinstance(router, Router):
        raise ConfigError(
            f'handlers = "{config.handlers}" must name a Router, as "handlers:router"'
        )
    return router


def _forwarders(config: Config) -> tuple[Handler, ...]:
    if not config.destinations:
        return ()
    return tuple(forwarders(config))


def _confirmers(config: Config) -> tuple[Handler, ...]:
    if not (names := [name for name, source in config.sources.items() if source.sender == "sns"]):
        return ()
    return tuple(confirmer(config, name) for name in names)


def _endpoints(config: Config, store: Store) -> tuple[Handler, ...]:
    """There can be none without a key to encrypt their secrets."""
    registry = Endpoints(config, store.redis)
    with suppress(StoreError):  # a worker waits for Redis, and then each use of the key is checked
        if config.has_encryption_key or not registry.is_empty():
            registry.require_key()
    if not config.has_encryption_key:
        return ()
    return (endpoint_handler(config, store),)

"""A project's `Provider`, fitted to the parts that the built-in ones have."""

import pkgutil
from datetime import UTC, datetime
from functools import partial
from typing import cast

import httpx

from hookgate.config.schema import ApiSettings, Config
from hookgate.errors import AttemptFailed, ConfigError, HookgateError, Reject
from hookgate.event import Event
from hookgate.handling.api import Connection
from hookgate.handling.latest import Entity, Fetched
from hookgate.handling.outcomes import traceback_of
from hookgate.senders.names import storable
from hookgate.store.store import Store
from hookgate_workers.providers.client import Client
from hookgate_workers.providers.feed import Account, refuse_accounts, refuse_hook
from hookgate_workers.providers.interface import Provider
from hookgate_workers.providers.listed import Listed, ListedFeed
from hookgate_workers.providers.parts import Parts
from hookgate_workers.providers.progress import Page, Run, Scan


def custom_parts(config: Config, name: str) -> Parts:
    """With no `provider`, those of an API that takes a bearer token."""
    path = (config.source(name).api or ApiSettings()).provider
    setting = f'sources.{name}.api.provider = "{path}"'
    config.allow_imports()
    try:
        kind = pkgutil.resolve_name(path) if path else Provider
    except Exception as error:
        raise ConfigError(f"cannot import {setting}:\n{traceback_of(error)}") from None
    if not (isinstance(kind, type) and issubclass(kind, Provider)):
        raise ConfigError(f"{setting} must name a subclass of hookgate_workers.providers.Provider")
    has_key, has_fetch = kind.key is not Provider.key, kind.fetch is not Provider.fetch
    if has_key != has_fetch:
        raise ConfigError(f"{setting} needs both key and fetch, or neither")
    return Parts(
        partial(CustomClient, kind),
        CustomApi if has_fetch else None,
        CustomFeed if kind.deliveries is not Provider.deliveries else None,
    )


class CustomClient(Client):
    def __init__(self, kind: type[Provider], config: Config, name: str, store: Store) -> None:
        self.name = "the API" if kind is Provider else kind.__name__
        try:
            self.provider = kind()
        except Exception as error:
            raise ConfigError(f"cannot make {self.name}():\n{traceback_of(error)}") from None
        self.default_url = self.provider.base_url
        super().__init__(config, name, store)

    @property
    def api(self) -> httpx.Client:
        return Connection(self.base_url, self.send, self.failure).client

    def _credentials(self) -> dict[str, str]:
        return self.provider.credentials(self._token)

    def _pause(self, reply: httpx.Response) -> float | None:
        return self.provider.rate_limit(reply)


class CustomApi:
    def __init__(self, client: CustomClient, store: Store) -> None:
        self._client = client

    def entity(self, event: Event) -> Entity:
        if (key := self._client.provider.key(event)) is None:
            raise Reject(f"the event is about no entity: {self._client.name}.key returned None")
        return Entity(str(key))

    def fetch(self, event: Event) -> Fetched:
        return Fetched(self._client.provider.fetch(self._client.api, event))


class CustomFeed(ListedFeed):
    """A page's `url` holds the provider's cursor."""

    def __init__(self, config: Config, name: str, store: Store, account: Account) -> None:
        super().__init__(config, name, store, account)
        refuse_hook(name, account)
        refuse_accounts(config, name)
        self.client: CustomClient = cast(CustomClient, account.client)
        self.target = self.client.base_url
        self.retention = min(self.client.provider.retention, self._remember)

    def first_pages(self, since: float) -> list[Page]:
        return [Page("")]

    def read(self, run: Run, scan: Scan, page: Page) -> str | None:
        since = datetime.fromtimestamp(self.remembered_since(scan.since, scan.started), UTC)
        try:
            found, cursor = self.client.provider.deliveries(
                self.client.api, since, page.url or None
            )
            listed = [Listed(storable(str(d.id)), storable(d.type), d.body) for d in found]
        except HookgateError:
            raise
        except Exception as error:
            run.state.scan = None  # the saved cursor may be the cause
            cause = traceback_of(error, self.client.tenant).strip()
            raise AttemptFailed(f"{self.client.name}.deliveries failed:\n{cause}") from None
        run.report.scanned += len(listed)
        self.store_missing(run, scan, [each for each in listed if self.wanted(each.type)])
        return str(cursor) if cursor else None

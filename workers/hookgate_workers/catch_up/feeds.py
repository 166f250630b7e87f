"""From a source's settings to its client and its feed."""

from contextlib import closing, suppress

from hookgate.config.hooks import HOOK_FORMS
from hookgate.config.schema import CatchUpSettings, Config
from hookgate.errors import ConfigError, StoreError
from hookgate.store.registry.tenants import Tenants
from hookgate.store.store import Store
from hookgate_workers.providers.catalog import parts_of
from hookgate_workers.providers.client import Client
from hookgate_workers.providers.feed import Account, Feed
from hookgate_workers.providers.parts import MakeClient, MakeFeed


def validate(config: Config, source_name: str, store: Store) -> None:
    """Raises ConfigError unless this source's catch-up, if it has one, can work. Calls no API."""
    source = config.source(source_name)
    if not source.catch_up:
        return
    with closing(client_of(config, source_name, store)) as client:
        if not source.has_tenant_urls:
            feed_of(config, source_name, store, client)
            return
        if source.catch_up.hook or source.catch_up.accounts:
            raise ConfigError(
                f"sources.{source_name}.catch_up: remove hook and accounts; tenants have their own"
            )
        form = HOOK_FORMS.get(source.provider)
        _feed_for(config, source_name, store, Account("", client, form.example if form else ""))
    with suppress(StoreError):  # a worker waits for Redis
        Tenants(config, store.redis).require_key()


def client_of(config: Config, name: str, store: Store) -> Client:
    return _parts(config, name)[0](config, name, store)


def feed_of(config: Config, name: str, store: Store, client: Client, tenant: str = "") -> Feed:
    if config.source(name).has_tenant_urls:
        found = Tenants(config, store.redis).require(name, tenant)
        if not found.api_token:
            raise ConfigError(
                f"the tenant {tenant!r} has no API token: give it one with tenants.put"
            )
        account = Account(tenant, client.for_tenant(tenant, found.api_token), found.hook)
    elif tenant:
        raise ConfigError(f"{name} has one webhook, so its catch-up is not for one tenant")
    elif not client.has_credentials:
        raise ConfigError(f"[{client.table}] needs {client.credentials_hint}")
    else:
        account = Account(
            "", client, (config.source(name).catch_up or CatchUpSettings()).hook or ""
        )
    return _feed_for(config, name, store, account)


def _feed_for(config: Config, name: str, store: Store, account: Account) -> Feed:
    return _parts(config, name)[1](config, name, store, account)


def _parts(config: Config, name: str) -> tuple[MakeClient, MakeFeed]:
    source, parts = config.source(name), parts_of(config, name)
    if not (parts and parts.feed):
        raise ConfigError(
            f"sources.{name}: only github, gitlab, paddle and stripe have catch-up, "
            "or a provider of your own with `deliveries`"
        )
    if source.catch_up is None:
        raise ConfigError(f"catch-up is off for {name}; add a [sources.{name}.catch_up] table")
    return parts.client, parts.feed

"""Listing and changing tenants and endpoints, on somebody's behalf. No result holds a secret."""

from collections.abc import Sequence

import msgspec

from hookgate.config.schema import APP, Config
from hookgate.errors import ConfigError, HookgateError
from hookgate.operating.access import Actor, Forbidden
from hookgate.operating.auditing import audited
from hookgate.operating.endpoints import host_of
from hookgate.operating.finding import NotFound
from hookgate.store.registry.endpoints import Endpoints, NoSuchEndpoint
from hookgate.store.registry.tenants import Tenant, Tenants
from hookgate.store.store import Store


class SavedTenant(msgspec.Struct):
    source: str
    tenant: str
    secrets: int
    """How many."""
    has_api_token: bool


def saved_tenant(source: str, name: str, tenant: Tenant) -> SavedTenant:
    return SavedTenant(source, name, len(tenant.secrets), bool(tenant.api_token))


class Registrar:
    def __init__(self, config: Config, store: Store, actor: Actor) -> None:
        self._store = store
        self._actor = actor
        self.tenants = Tenants(config, store.redis)
        self.endpoints = Endpoints(config, store.redis)

    def require_endpoints_of(self, tenant: str) -> None:
        if not self._actor.owns(APP, tenant):
            raise Forbidden("this token is for another tenant or source")

    def put_tenant(
        self, source: str, tenant: str, secret: Sequence[str] | None, **texts: str | None
    ) -> None:
        self._require_source(source)
        self.tenants.require_key()
        given = [name for name, value in {"secret": secret, **texts}.items() if value is not None]
        facts = {"source": source, "tenant": tenant, "changed": given}
        with audited(self._store, self._actor, "put-tenant", **facts) as entry:
            try:
                self.tenants.put(source, tenant, secret, **texts)
            except ConfigError as error:  # the key is in order, so it is about what was given
                raise HookgateError(str(error)) from None
            entry.change.count = 1

    def remove_tenant(self, source: str, tenant: str) -> None:
        if source not in self.tenants.groups():
            self._require_source(source)
        with audited(self._store, self._actor, "remove-tenant", source=source, tenant=tenant) as e:
            if not self.tenants.remove(source, tenant):
                raise NotFound(f"{source} has no tenant {tenant!r}")
            e.change.count = 1

    def put_endpoint(
        self,
        tenant: str,
        name: str,
        url: str | None,
        events: Sequence[str] | None,
        secret: str | None,
    ) -> str:
        """Returns its secret."""
        self.require_endpoints_of(tenant)
        facts = {"tenant": tenant, "subject": name, "events": events, "new_secret": bool(secret)}
        with audited(self._store, self._actor, "put-endpoint", **facts) as entry:
            secret = self.endpoints.put(tenant, name, url, events, secret)
            entry.change.count = 1
            entry.change.details |= {"host": host_of(url)} if url else {}
        return secret

    def rotate_endpoint(self, tenant: str, name: str, overlap: str) -> str:
        """Returns its new secret."""
        self.require_endpoints_of(tenant)
        facts = {"tenant": tenant, "subject": name, "overlap": overlap}
        with audited(self._store, self._actor, "rotate-endpoint", **facts) as entry:
            try:
                secret = self.endpoints.rotate(tenant, name, overlap)
            except NoSuchEndpoint as error:
                raise NotFound(str(error)) from None
            entry.change.count = 1
        return secret

    def remove_endpoint(self, tenant: str, name: str) -> None:
        self.require_endpoints_of(tenant)
        with audited(self._store, self._actor, "remove-endpoint", tenant=tenant, subject=name) as e:
            if not self.endpoints.remove(tenant, name):
                raise NotFound(f"{tenant} has no endpoint {name!r}")
            e.change.count = 1

    def rekey(self) -> int:
        self.tenants.require_key()
        with audited(self._store, self._actor, "rekey") as entry:
            for registry in (self.tenants, self.endpoints):
                entry.add(self._store, registry.rekey())
        return entry.change.count

    def _require_source(self, source: str) -> None:
        try:
            self.tenants.config.source(source)
        except ConfigError as error:
            raise NotFound(str(error)) from None

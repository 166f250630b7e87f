"""Tenants, and their endpoints."""

from typing import Annotated

import msgspec

from hookgate.console.api.routing import Cursor, Given, Text, call, cursor_of, position_of
from hookgate.console.context import actor, console
from hookgate.operating.finding import NotFound, require_source
from hookgate.operating.registering import (
    EndpointSummary,
    Registrar,
    TenantSummary,
    endpoint_summary,
    tenant_summary,
)
from hookgate.senders.names import checked_tenant

_TENANT = "/sources/<source>/tenants/<path:tenant>"
_ENDPOINT = "/tenants/<path:tenant>/endpoints/<name>"


class Paging(Given, kw_only=True):
    cursor: Cursor = ""


class EndpointPaging(Paging, kw_only=True):
    tenant: Text = ""


class TenantList(msgspec.Struct):
    tenants: list[TenantSummary]
    next: str | None


class EndpointList(msgspec.Struct):
    endpoints: list[EndpointSummary]
    next: str | None


class TenantChange(Given, kw_only=True):
    """What is left out stays as it was, and "" removes a token. Each of `secrets` is accepted."""

    secrets: Annotated[list[str], msgspec.Meta(min_length=1, max_length=10)] | None = None
    api_token: str | None = None
    verify_token: str | None = None
    hook: str | None = None


class EndpointChange(Given, kw_only=True):
    """What is left out stays as it was. A new one needs a `url`, and takes all `events`."""

    url: str | None = None
    events: list[str] | None = None
    secret: str | None = None


class SavedEndpoint(msgspec.Struct):
    """`secret` is given once, when hookgate has made it."""

    endpoint: EndpointSummary
    secret: str | None


class Rotation(Given, kw_only=True):
    """For how long the old secret signs too."""

    overlap: Text = "24h"


@call("GET", "/sources/<source>/tenants")
def list_tenants(source: str, query: Paging) -> TenantList:
    """List a source's saved tenants, in no order. Go on until `next` is null."""
    require_source(console().config, console().store, source)
    found, after = _registrar().tenants.some_items(source, position_of(query.cursor) or 0)
    return TenantList([tenant_summary(source, *item) for item in found], cursor_of(after or None))


@call("GET", _TENANT)
def get_tenant(source: str, tenant: str) -> TenantSummary:
    """Show a saved tenant, with no secrets."""
    if not (found := _registrar().tenants.get(source, checked_tenant(tenant))):
        raise NotFound(f"{source} has no tenant {tenant!r}")
    return tenant_summary(source, tenant, found)


@call("PUT", _TENANT)
def put_tenant(source: str, tenant: str, body: TenantChange) -> TenantSummary:
    """Add or change a tenant."""
    texts = msgspec.structs.asdict(body)
    _registrar().put_tenant(source, tenant, texts.pop("secrets"), **texts)
    return get_tenant(source, tenant)


@call("DELETE", _TENANT, status=204)
def remove_tenant(source: str, tenant: str) -> None:
    """Forget a tenant's secrets and token. Its stored events stay."""
    _registrar().remove_tenant(source, tenant)


@call("GET", "/endpoints", for_tenants=True)
def list_endpoints(query: EndpointPaging) -> EndpointList:
    """List one tenant's endpoints, or everyone's in no order. Go on until `next` is null."""
    registrar = _registrar()
    if tenant := query.tenant or actor().tenant:
        registrar.require_endpoints_of(tenant)
        tenants, after = [checked_tenant(tenant)], 0
    else:
        tenants, after = registrar.endpoints.some_groups(position_of(query.cursor) or 0)
    found = [endpoint_summary(t, *item) for t in tenants for item in registrar.endpoints.items(t)]
    return EndpointList(found, cursor_of(after or None))


@call("GET", _ENDPOINT, for_tenants=True)
def get_endpoint(tenant: str, name: str) -> EndpointSummary:
    """Show an endpoint, with no secrets."""
    registrar = _registrar()
    registrar.require_endpoints_of(tenant)
    if not (found := registrar.endpoints.get(tenant, name)):
        raise NotFound(f"{tenant} has no endpoint {name!r}")
    return endpoint_summary(tenant, name, found)


@call("PUT", _ENDPOINT, for_tenants=True, verbatim=True)
def put_endpoint(tenant: str, name: str, body: EndpointChange) -> SavedEndpoint:
    """Add an endpoint, or change and enable it."""
    registrar = _registrar()
    registrar.require_endpoints_of(tenant)
    is_made = not (body.secret or registrar.endpoints.get(tenant, name))
    secret = registrar.put_endpoint(tenant, name, body.url, body.events, body.secret)
    return SavedEndpoint(get_endpoint(tenant, name), secret if is_made else None)


@call("POST", f"{_ENDPOINT}/rotate", for_tenants=True, verbatim=True)
def rotate_endpoint(tenant: str, name: str, body: Rotation) -> SavedEndpoint:
    """Give an endpoint a fresh secret."""
    secret = _registrar().rotate_endpoint(tenant, name, body.overlap)
    return SavedEndpoint(get_endpoint(tenant, name), secret)


@call("DELETE", _ENDPOINT, status=204, for_tenants=True)
def remove_endpoint(tenant: str, name: str) -> None:
    """Remove an endpoint. Events that still wait for it are not sent."""
    _registrar().remove_endpoint(tenant, name)


def _registrar() -> Registrar:
    return Registrar(console().config, console().store, actor())

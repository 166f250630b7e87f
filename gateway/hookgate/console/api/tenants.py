"""Tenants, and their endpoints."""

from typing import Annotated

import msgspec
from msgspec.structs import replace

from hookgate.console.api.routing import Cursor, Given, Text, call, cursor_of, position_of
from hookgate.console.context import actor, console
from hookgate.operating.endpoints import (
    EndpointStatus,
    Sending,
    attempts_of,
    endpoint_status,
    endpoints_of,
)
from hookgate.operating.registering import Registrar, SavedTenant, saved_tenant
from hookgate.operating.tenant_lists import (
    TenantPage,
    TenantSummary,
    View,
    find_tenants,
    tenant_summary,
)
from hookgate.operating.viewing import handler_for
from hookgate.senders.names import checked_tenant

_TENANT = "/sources/<source>/tenants/<path:tenant>"
_ENDPOINT = "/tenants/<path:tenant>/endpoints/<name>"


class Paging(Given, kw_only=True):
    cursor: Cursor = ""


class EndpointPaging(Paging, kw_only=True):
    tenant: Text = ""


class TenantSearch(Given, kw_only=True):
    view: View = "all"
    q: Annotated[Text, msgspec.Meta(description="Part of a name, in any view.")] = ""
    cursor: Text = ""


class TenantDetail(msgspec.Struct):
    """One that deliveries name need not be `saved`."""

    tenant: TenantSummary
    saved: SavedTenant | None


class SendingList(msgspec.Struct):
    sendings: list[Sending]
    next: str | None


class EndpointList(msgspec.Struct):
    endpoints: list[EndpointStatus]
    next: str | None


class TenantChange(Given, kw_only=True):
    """What is left out stays as it was, and "" removes a token. Each of `secrets` is accepted."""

    secrets: Annotated[list[str], msgspec.Meta(min_length=1, max_length=10)] | None = None
    api_token: str | None = None
    verify_token: str | None = None
    hook: str | None = None
    account: str | None = None


class EndpointChange(Given, kw_only=True):
    """What is left out stays as it was. A new one needs a `url`, and takes all `events`."""

    url: str | None = None
    events: list[str] | None = None
    secret: str | None = None


class SavedEndpoint(msgspec.Struct):
    """`secret` is given once, when hookgate has made it."""

    endpoint: EndpointStatus
    secret: str | None


class Rotation(Given, kw_only=True):
    """For how long the old secret signs too."""

    overlap: Text = "24h"


@call("GET", "/sources/<source>/tenants")
def list_tenants(source: str, query: TenantSearch) -> TenantPage:
    """List or search a source's tenants, with their backlogs. Go on until `next` is null."""
    config, store = console().config, console().store
    return find_tenants(config, store, source, query.view, query.q, query.cursor)


@call("GET", _TENANT)
def get_tenant(source: str, tenant: str) -> TenantDetail:
    """Show a tenant, with no secrets."""
    summary = tenant_summary(console().config, console().store, source, tenant)
    found = _registrar().tenants.get(source, tenant)
    return TenantDetail(summary, saved_tenant(source, tenant, found) if found else None)


@call("PUT", _TENANT)
def put_tenant(source: str, tenant: str, body: TenantChange) -> TenantDetail:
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
    found = endpoints_of(console().config, console().store, *tenants)
    return EndpointList(found, cursor_of(after or None))


@call("GET", _ENDPOINT, for_tenants=True)
def get_endpoint(tenant: str, name: str) -> EndpointStatus:
    """Show an endpoint, with no secrets."""
    _registrar().require_endpoints_of(tenant)
    return endpoint_status(console().config, console().store, checked_tenant(tenant), name)


@call("GET", f"{_ENDPOINT}/attempts", for_tenants=True)
def list_attempts(tenant: str, name: str, query: Paging) -> SendingList:
    """List what was sent to an endpoint, newest first. Go on until `next` is null."""
    _registrar().require_endpoints_of(tenant)
    page = attempts_of(console().store, checked_tenant(tenant), name, position_of(query.cursor))
    shown = [replace(s, handler=handler_for(actor(), s.handler)) for s in page.sendings]
    return SendingList(shown, cursor_of(page.next))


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

"""Tenants and their endpoints. Names are in the query, since a tenant's can be anything."""

from flask import Blueprint, render_template, request

from hookgate.config.schema import APP
from hookgate.console.context import SEARCH_SECONDS, console
from hookgate.operating.endpoints import attempts_of, endpoint_status, endpoints_of
from hookgate.operating.finding import find_page
from hookgate.operating.tenant_lists import VIEWS, find_tenants, tenant_summary
from hookgate.operating.tenants import tenant_sources
from hookgate.senders.names import checked_tenant
from hookgate.store.history.interface import Query

_LATEST = 10

pages = Blueprint("tenants", __name__)


@pages.get("/tenants")
def index() -> str:
    config, store, given = console().config, console().store, request.args
    sources = tenant_sources(config, store)
    source = given.get("source") or next(iter(sources), "")
    # Tenants that deliveries name are seldom registered.
    is_named = source in config.sources and not config.sources[source].has_tenant_urls
    view = next((v for v in VIEWS if v == given.get("view")), VIEWS[is_named])
    text, cursor = given.get("q", "").strip(), given.get("after", "")
    page = find_tenants(config, store, source, view, text, cursor) if source else None
    return render_template(
        "tenants.html", sources=sources, source=source, view=view, text=text, page=page
    )


@pages.get("/tenant")
def show() -> str:
    config, store = console().config, console().store
    source, name = request.args.get("source", ""), request.args.get("tenant", "")
    query = Query(source=source, tenant=name)
    return render_template(
        "tenant.html",
        tenant=tenant_summary(config, store, source, name),
        endpoints=endpoints_of(config, store, name) if source == APP else None,
        events=find_page(store, query, _LATEST, seconds=SEARCH_SECONDS).events,
        rejections=[r for r in store.stats.rejections() if (r.source, r.tenant) == (source, name)],
    )


@pages.get("/endpoint")
def endpoint() -> str:
    config, store = console().config, console().store
    tenant, name = checked_tenant(request.args.get("tenant", "")), request.args.get("name", "")
    return render_template(
        "endpoint.html",
        status=endpoint_status(config, store, tenant, name),
        paused=tenant_summary(config, store, APP, tenant).paused,
        page=attempts_of(store, tenant, name, request.args.get("after", type=int)),
    )

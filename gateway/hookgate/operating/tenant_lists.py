"""Listing and searching a source's tenants, at a cost that does not grow with their number."""

import time
from typing import Literal, get_args

import msgspec

from hookgate.config.schema import Config
from hookgate.errors import HookgateError
from hookgate.operating.finding import NotFound
from hookgate.operating.tenants import tenant_sources
from hookgate.senders.names import checked_tenant
from hookgate.store.figures import tenants as figures
from hookgate.store.history.interface import Query
from hookgate.store.store import Store

View = Literal["all", "busiest", "queued", "retrying", "dead", "paused"]
"""`all` is the registered; for `app`, those with endpoints. A status ranks those that have it."""
VIEWS: tuple[View, ...] = get_args(View)

_PAGE = 50
_SECONDS = 0.1


class TenantSummary(msgspec.Struct, frozen=True):
    source: str
    name: str
    queued: int
    """Or running. These three count the events in Redis."""
    retrying: int
    dead: int
    paused: bool
    last_hour: int | None
    """At least so many deliveries; None unless it is among the busiest."""


class TenantPage(msgspec.Struct, frozen=True):
    tenants: list[TenantSummary]
    totals: dict[str, int]
    """How many tenants each view has."""
    next: str | None
    """A cursor, if there may be more."""


def find_tenants(
    config: Config, store: Store, source: str, view: View = "all", text: str = "", cursor: str = ""
) -> TenantPage:
    """With `text`, searches all names, whatever the view. An exact match comes first."""
    _require_tenants(config, store, source)
    busiest = figures.busiest(store.redis, source)
    totals = figures.tenant_totals(store.redis, source)
    totals |= {"all": totals.pop("registered"), "busiest": len(busiest)}
    number, _, last = cursor.partition(" ")
    if cursor and not (number.isascii() and number.isdigit() and len(number) < 19):
        raise HookgateError("this is not a cursor that a list of tenants gave")
    start = int(number or 0)
    if text or view in ("all", "paused"):
        names, next = _scan(store, source, text, start, last, paused=view == "paused" and not text)
        if text:
            names = [name for name in names if name != text]
        if text and not cursor:
            names = [*_unlisted(store, source, text, list(busiest)), *names]
    else:
        if view == "busiest":
            names = [name for name, _ in busiest.most_common()[start : start + _PAGE]]
        else:
            names = figures.ranked(store.redis, source, view, start, _PAGE)
        next = str(start + _PAGE) if start + _PAGE < totals[view] else None
    states = zip(names, figures.tenant_states(store.redis, source, names), strict=True)
    tenants = [TenantSummary(source, name, *state, busiest.get(name)) for name, state in states]
    return TenantPage(tenants, totals, next)


def tenant_summary(config: Config, store: Store, source: str, tenant: str) -> TenantSummary:
    _require_tenants(config, store, source)
    if not _is_known(store, source, checked_tenant(tenant)):
        raise NotFound(f"{source} has no tenant {tenant!r}")
    [state] = figures.tenant_states(store.redis, source, [tenant])
    return TenantSummary(source, tenant, *state, figures.busiest(store.redis, source).get(tenant))


def _require_tenants(config: Config, store: Store, source: str) -> None:
    if source not in tenant_sources(config, store):
        raise NotFound(f"no source named {source!r} has tenants")


def _is_known(store: Store, source: str, tenant: str) -> bool:
    """A tenant that deliveries name need not be registered."""
    return (
        figures.is_registered(store.redis, source, tenant)
        or any(figures.tenant_states(store.redis, source, [tenant])[0])
        or any(store.history.scan(Query(source=source, tenant=tenant)))
    )


def _unlisted(store: Store, source: str, text: str, busiest: list[str]) -> list[str]:
    """The exact match, and the matches among the busiest that the scan will not come to."""
    exact = [text] if text.isprintable() and _is_known(store, source, text) else []
    like = sorted(name for name in busiest if name != text and text.lower() in name.lower())
    return exact + [n for n in like[:_PAGE] if not figures.is_registered(store.redis, source, n)]


def _scan(
    store: Store, source: str, text: str, cursor: int, last: str, *, paused: bool
) -> tuple[list[str], str | None]:
    """A page can end within one of Redis's steps, so its cursor adds the last name that it has."""
    names: list[str] = []
    deadline = time.monotonic() + _SECONDS
    while True:
        following, found = figures.scan_names(store.redis, source, text, cursor, paused=paused)
        names += [name for name in found if name > last]
        if len(names) > _PAGE:
            is_begun = names[_PAGE - 1] in found
            return names[:_PAGE], f"{cursor} {names[_PAGE - 1] if is_begun else ''}"
        cursor, last = following, ""
        if not cursor or time.monotonic() > deadline:
            return names, str(cursor) if cursor else None

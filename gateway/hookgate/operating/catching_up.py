"""Asking for a run of catch-up. A worker makes it, as only workers have the APIs' credentials."""

from datetime import UTC, datetime

import msgspec

from hookgate.config.schema import Config
from hookgate.errors import HookgateError
from hookgate.operating.access import Actor
from hookgate.operating.auditing import audited
from hookgate.operating.finding import NotFound, require_source
from hookgate.senders.names import checked_tenant
from hookgate.store.registry.schedule import Schedule
from hookgate.store.store import Store


class CatchUp(msgspec.Struct, frozen=True):
    checked_at: datetime
    ok: bool
    message: str


class CatchUpState(msgspec.Struct, frozen=True):
    is_requested: bool
    """A run was asked for, and a worker has yet to take a turn at it."""
    last: CatchUp | None
    """The source's last run. Where tenants have their own, it says whose are failing."""


def last_runs(store: Store, sources: list[str]) -> dict[str, CatchUp]:
    return {
        name: CatchUp(datetime.fromtimestamp(note["checked_at"], UTC), note["ok"], note["message"])
        for name, note in store.stats.catch_ups(sources).items()
    }


def catch_up_state(config: Config, store: Store, source: str, tenant: str) -> CatchUpState:
    require_source(config, store, source)
    request = Schedule(store.redis, source).requested(tenant and checked_tenant(tenant))
    return CatchUpState(bool(request), last_runs(store, [source]).get(source))


def request_catch_up(
    config: Config, store: Store, actor: Actor, source: str, tenant: str, since: datetime | None
) -> None:
    require_source(config, store, source)
    settings, schedule = config.sources.get(source), Schedule(store.redis, source)
    if not (settings and settings.catch_up):
        raise HookgateError(
            f"catch-up is off for {source}; add a [sources.{source}.catch_up] table"
        )
    if tenant and not settings.has_tenant_urls:
        raise HookgateError(f"{source} has one webhook, so its catch-up is not for one tenant")
    if settings.has_tenant_urls and not tenant:
        raise HookgateError(f"each tenant of {source} has its own catch-up: give a `tenant`")
    if tenant and not schedule.has(checked_tenant(tenant)):
        raise NotFound(f"{source} has no tenant {tenant!r} with an API token")
    if since and since > datetime.now(UTC):
        raise HookgateError("`since` is in the future; give a past time, or an age such as 2h")
    with audited(store, actor, "catch-up", source=source, tenant=tenant, since=since) as entry:
        schedule.request(tenant, since.timestamp() if since else None)
        entry.change.count = 1

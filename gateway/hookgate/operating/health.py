"""How the installation is doing. `problems.py` says what of that needs someone's attention."""

from collections import Counter, defaultdict
from datetime import datetime
from itertools import chain

import msgspec

from hookgate.config.schema import APP, Config
from hookgate.errors import HookgateError
from hookgate.operating.catching_up import CatchUp, last_runs
from hookgate.operating.tenants import TenantHealth, tenant_health, tenant_sources
from hookgate.store.figures.stats import Census, Memory, Wait, Worker
from hookgate.store.store import Store

_WITH_TENANTS_READ = 10  # sources, as each takes several calls to Redis


class SourceHealth(msgspec.Struct, frozen=True):
    name: str
    removed: bool
    """It has events, but is no longer in the configuration."""
    paused: bool
    events: dict[str, int]
    weight: int
    is_refused: bool
    backlog_age: float
    longest_wait: Wait | None
    workers: int
    last_hour: Counter[str]
    catch_up: CatchUp | None
    tenants: TenantHealth | None = None

    @property
    def is_idle(self) -> bool:
        return not (self.paused or self.catch_up or self.last_hour or any(self.events.values()))


class Health(msgspec.Struct, frozen=True):
    sources: list[SourceHealth]
    workers: list[Worker]
    memory: Memory
    durability: str
    """The proofs in use, such as "disk and 1 replica"; the setting while nothing can be stored."""
    can_store: bool
    storage_error: str
    has_ingress: bool
    suspended: bool
    destinations_down: dict[str, datetime]
    """By handler's name: since when."""
    unknown_source: Counter[str]
    """The last hour's counts for URLs that name no source."""


def examine(config: Config, store: Store, *only: str) -> Health:
    """Of these sources, or of all."""
    stats, storage_error, durability = store.stats, "", config.durability
    workers, census, last_hour = stats.workers(), stats.census(*only), stats.recent("hour")
    serving = Counter(chain.from_iterable(w.sources for w in workers if not w.is_outdated))
    waits: dict[str, Wait | None] = defaultdict(lambda: None)
    for wait in stats.waits([name for name, counted in census.items() if counted.pending]):
        waits[wait.source] = waits[wait.source] or wait
    sources, nothing = [], Census()
    catch_ups = last_runs(
        store, [name for name, source in config.sources.items() if source.catch_up]
    )

    def load(name: str) -> tuple[int, int]:
        counted = census.get(name, nothing)
        return counted.pending + counted.events["dead"], last_hour[name]["accepted"]

    with_tenants = [name for name in tenant_sources(config, store) if not only or name in only]
    with_tenants = sorted(with_tenants, key=load)[-_WITH_TENANTS_READ:]
    for name in only or dict.fromkeys([*config.sources, *census]):
        counted, longest = census.get(name, nothing), waits[name]
        has_tenants = name in with_tenants
        sources.append(
            SourceHealth(
                name=name,
                removed=name not in config.sources and name != APP,
                paused=counted.paused,
                events=counted.events,
                weight=counted.weight,
                is_refused=counted.is_refused,
                backlog_age=longest.seconds if longest else 0,
                longest_wait=longest,
                workers=serving[name],
                last_hour=last_hour[name],
                catch_up=catch_ups.get(name),
                tenants=tenant_health(store, name, counted.events) if has_tenants else None,
            )
        )
    try:
        durability = str(store.intake.check())
    except HookgateError as error:
        storage_error = str(error)
    return Health(
        sources=sources,
        workers=workers,
        memory=stats.memory(),
        durability=durability,
        can_store=not storage_error,
        storage_error=storage_error,
        has_ingress=stats.has_ingress(),
        suspended=stats.is_suspended(),
        destinations_down=stats.destinations_down(),
        unknown_source=last_hour[""],
    )

"""The parts of the store, on one client."""

from collections.abc import Iterable, Sequence
from functools import partial

from hookgate.config.schema import Config
from hookgate.config.secrets import conceal_configured
from hookgate.errors import StoreError
from hookgate.senders.messages import Delivery
from hookgate.store.figures.stats import Stats
from hookgate.store.history.archive.binding import Binding, archive_url
from hookgate.store.history.in_redis import RedisHistory
from hookgate.store.history.interface import History
from hookgate.store.history.references import References
from hookgate.store.migrations.database import Database
from hookgate.store.queue.changes import Changes
from hookgate.store.queue.intake import Intake
from hookgate.store.queue.upkeep import Upkeep
from hookgate.store.redis import keys
from hookgate.store.redis.connection import ask, connect, one_connection
from hookgate.store.redis.server import check_server
from hookgate.store.registry.audit import Trail
from hookgate.store.registry.notes import Notes
from hookgate.store.registry.tokens import Tokens
lazy from hookgate.store.history.archive.archive import Archive
lazy from hookgate.store.history.archive.figures import StatsWithArchive
lazy from hookgate.store.history.combined import CombinedHistory


class Store:
    """Thread-safe. Connects on first use."""

    def __init__(self, config: Config) -> None:
        conceal_configured(config)
        self.redis = connect(config.redis_url)
        self.database = Database(self.redis, config)
        self.intake = Intake(self.redis, config.durability, self.database)
        self.binding = Binding(self.redis, archive_url(config))
        self.references = References(config)
        self.in_redis = RedisHistory(self.redis, self.references)
        self.history: History = self.in_redis
        self.notes = Notes(self.redis)
        self.tokens = Tokens(self.redis)
        self.trail = Trail(self.redis, has_archive=bool(self.binding.url))
        self.stats = Stats(self.redis)
        self._archive: Archive | None = None
        if self.binding.url:
            combined = CombinedHistory(self.in_redis, self.archive, self.binding, self.references)
            self.history, self.stats = combined, StatsWithArchive(self.redis, combined)
        archive = self.archive if self.binding.url else None
        self.changes = Changes(self.redis, self.stats, self.in_redis, archive)
        self.upkeep = Upkeep(self.redis, self.stats, self.database, config)

    def archive(self) -> Archive:
        """Only if there is one. Made on first use, so the ingress never loads its libraries."""
        if not self._archive:
            self._archive = Archive(self.binding, self.references)
        return self._archive

    def close(self) -> None:
        self.redis.close()
        if self._archive:
            self._archive.close()

    def check(self) -> None:
        """Raises unless jobs can be claimed from this Redis, whatever its durability."""
        with one_connection(self.redis) as connection:
            check_server(partial(ask, connection))
        if self.database.open() == "migrating":
            raise StoreError("its live events are being migrated")
        self.binding.require_url()

    def held(self, source: str, ids: Iterable[str], tenant: str = "") -> set[str]:
        """Those of these IDs that are remembered, or whose event is still kept.

        `tenant` is given only where each tenant has IDs of its own.
        """
        ids = list(ids)
        found = set(self.intake.recall(source, ids, tenant))
        others = [id for id in ids if id not in found]
        hits = self.history.look_up([keys.event_job(source, id, tenant) for id in others])
        return found | {id for id, hit in zip(others, hits, strict=True) if hit.status != "missing"}

    def accept(
        self,
        source: str,
        deliveries: Sequence[Delivery],
        headers: dict[str, str],
        *,
        remember: float,
        tenant: str = "",
        own_ids: bool = False,
        fetched: bool = False,
    ) -> list[str]:
        """Store deliveries durably. For each: stored, duplicate or revived."""
        entries = [
            self.intake.entry(
                source, delivery, headers, remember, tenant=tenant, own_ids=own_ids, fetched=fetched
            )
            for delivery in deliveries
        ]
        results = self.intake.write(entries) if entries else []
        for result in results:
            if result.startswith("error"):
                raise StoreError(f"Redis could not store an event: {result[6:]}")
        return results

"""Storing deliveries durably: the one way in, for the ingress, `publish` and catch-up."""

import itertools
import os
import re
import time
from collections.abc import Iterable, Sequence
from functools import partial
from typing import NamedTuple
from weakref import WeakKeyDictionary

from redis import Redis
from redis.connection import Connection

from hookgate.senders.messages import Delivery
from hookgate.senders.names import digest, storable
from hookgate.store.messages import Arrival, Recall, Repeats
from hookgate.store.migrations.database import Database
from hookgate.store.packing import CHUNK, pack, weight_of
from hookgate.store.queue.writing import Entry, writing
from hookgate.store.records import Fate, StoredEvent, StoredJob
from hookgate.store.redis import keys
from hookgate.store.redis.connection import ask, one_connection, promotable_replicas
from hookgate.store.redis.dialogue import converse
from hookgate.store.redis.durability import Proofs, proofs_of, slowest_confirmation
from hookgate.store.redis.restores import refuse_ignored_dump
from hookgate.store.redis.scripts import run_script
from hookgate.telemetry.tracing import origin

RECHECK = 2  # seconds: Redis's settings can change under an open connection

_UNROUTED = [StoredJob("queued")]


class Terms(NamedTuple):
    """What a check of one connection found."""

    proofs: Proofs
    is_migrating: bool
    until: float
    """On the monotonic clock."""


class Intake:
    def __init__(self, redis: Redis, durability: str, database: Database) -> None:
        self._redis = redis
        self._durability = durability
        self._database = database
        self._checked: WeakKeyDictionary[Connection, Terms] = WeakKeyDictionary()
        self._receipts = itertools.count(int.from_bytes(os.urandom(7)))

    def entry(
        self,
        source: str,
        delivery: Delivery,
        headers: dict[str, str],
        remember: float,
        repeats: Repeats = "run",
        *,
        tenant: str = "",
        own_ids: bool = False,
        fetched: bool = False,
        filtered: bool = False,
    ) -> Entry:
        """A `filtered` delivery is not stored: it only uses up its signature.

        With `own_ids`, IDs and fingerprints count only within the tenant.
        """
        payload = b"" if filtered else pack(headers, delivery.body, delivery.query, origin.get())
        id, type, size = storable(delivery.id), storable(delivery.type), len(payload)
        event = StoredEvent(
            keys.event_job(source, id),
            source,
            id,
            type,
            tenant,
            len(delivery.body),
            weight_of(size),
            f"{next(self._receipts):x}",
            fetched,
            _UNROUTED,
        )
        fingerprint = delivery.fingerprint
        if own_ids:
            event.twin_of, event.name = event.name, keys.event_job(source, id, tenant)
            fingerprint = fingerprint and digest(fingerprint + tenant)
        chunks = -(-size // CHUNK) if size > CHUNK else 0
        terms = (remember, fingerprint, repeats, delivery.any_type, filtered, chunks)
        return Entry(Arrival(event, *terms), payload, id, type)

    def check(self) -> Proofs:
        """Raises unless Redis would take an event now, with these proofs. Changes nothing."""
        with one_connection(self._redis) as connection:
            proofs = self._proofs(connection)
            self._database.state()
            converse(connection, writing([], proofs))
            return proofs

    def slowest_confirmation(self) -> float:
        """The seconds that a healthy Redis may take, beyond the write itself."""
        with one_connection(self._redis) as connection:
            return slowest_confirmation(partial(ask, connection), self._proofs(connection))

    def write(self, entries: Sequence[Entry]) -> list[str]:
        """Confirmed at the configured durability. Returns accept.lua's results."""
        with one_connection(self._redis) as connection:
            terms = self._checked.get(connection)
            if not terms or time.monotonic() >= terms.until:
                connection.register_connect_callback(self._reconnected)  # type: ignore[no-untyped-call]
                terms = self._checked[connection] = self._terms(connection)
            if terms.is_migrating:
                self.migrate_first(entries)
            return converse(connection, writing(entries, self.current(terms.proofs)))

    def lend(self) -> tuple[Connection, Terms]:
        """A connection that has just been checked. Give it back to its pool."""
        with one_connection(self._redis, keep=True) as connection:
            return connection, self._terms(connection)

    def current(self, proofs: Proofs) -> Proofs:
        """With Sentinel's count of replicas, which is newer than a check's."""
        promotable = proofs.replicas and promotable_replicas(self._redis)
        return proofs._replace(replicas=promotable) if promotable else proofs

    def migrate_first(self, entries: Sequence[Entry]) -> None:
        arrivals = (entry.arrival for entry in entries)
        self._database.migrate_first((one.event.name, one.fingerprint) for one in arrivals)

    def recall(self, source: str, ids: Iterable[str], tenant: str = "") -> dict[str, Fate]:
        """Those of these IDs that are remembered. The fate counts only if the event is gone."""
        names = {id: keys.event_job(source, id, tenant) for id in ids}
        if self._database.state() != "current":
            self._database.migrate_first((name, "") for name in names.values())
        found: dict[str, Fate] = {}
        pairs = iter(names.items())
        while batch := dict(itertools.islice(pairs, 500)):
            fates = run_script(self._redis, Recall(source, list(batch.values())))
            found |= {id: Fate(fate) for id, fate in zip(batch, fates, strict=True) if fate >= 0}
        return found

    def fate_of(self, event: str) -> Fate | None:
        """The same for one event, by its name."""
        if not re.fullmatch(r"[\w-]+-[0-9a-f]{32}", event):
            return None
        [fate] = run_script(self._redis, Recall(keys.source_of_event(event), [event]))
        return Fate(fate) if fate >= 0 else None

    def _proofs(self, connection: Connection) -> Proofs:
        promotable = promotable_replicas(self._redis)
        proofs = proofs_of(partial(ask, connection), self._durability, promotable)
        if not proofs.is_hosted:
            refuse_ignored_dump(connection)
        return proofs

    def _terms(self, connection: Connection) -> Terms:
        proofs = self._proofs(connection)
        return Terms(proofs, self._database.open() != "current", time.monotonic() + RECHECK)

    def _reconnected(self, connection: Connection) -> None:
        self._checked.pop(connection, None)

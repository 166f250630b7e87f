"""The archive's tables, and the migrations that make them.

Senders' text is kept as bytes, since PostgreSQL's text cannot hold a NUL. Times are microseconds on
Redis's clock.
"""

import hashlib
import uuid
from collections.abc import Callable

import sqlalchemy as sa
from sqlalchemy import BigInteger, Column, Integer, LargeBinary, Table, Text

from hookgate.errors import ConfigError
from hookgate.senders.names import storable

_tables = sa.MetaData()


def _key(name: str, kind: type[Integer] = BigInteger) -> Column[int]:
    return Column(name, kind, primary_key=True, autoincrement=False)


identity = Table(
    "hookgate_archive",
    _tables,
    Column("version", Integer, nullable=False),
    Column("id", Text, nullable=False),
    Column("writes", BigInteger, nullable=False),  # batches committed
    Column("last_event", BigInteger, nullable=False),  # the last number given to one
)

# Every index of events starts with their kind. So any choice of sources, types and statuses is a
# few short ranges, however rare its events are, and is counted without reading one.
kinds = Table(
    "hookgate_kinds",
    _tables,
    _key("id", Integer),
    Column("source", Text, nullable=False),
    Column("status", Text, nullable=False),
    Column("type", LargeBinary, nullable=False),  # empty for types with no index of their own
    Column("events", BigInteger, nullable=False),
    sa.UniqueConstraint("source", "status", "type"),
)

events = Table(
    "hookgate_events",
    _tables,
    _key("id"),
    Column("position", BigInteger, nullable=False),  # when it was received
    Column("block", BigInteger, nullable=False),
    Column("kind", Integer, nullable=False),
    Column("name", Text, nullable=False, unique=True),
    Column("record", LargeBinary, nullable=False),  # a StoredEvent
    Column("extras", LargeBinary, nullable=False),  # an Extras
    sa.Index("hookgate_events_by_kind", "kind", "position"),
)

# An index of events by reference, key, tenant, cause and, where the name does not give it, ID.
terms = Table(
    "hookgate_terms",
    _tables,
    _key("term"),
    _key("kind", Integer),
    _key("position"),  # when it was received; for a cause, when it died
    _key("event"),
    sqlite_with_rowid=False,
)

# Payloads that are compressed together take half the room. A block is written again when one of
# its events is removed, so nothing of that event stays.
blocks = Table(
    "hookgate_blocks",
    _tables,
    _key("id"),
    Column("events", Integer, nullable=False),
    Column("payloads", LargeBinary, nullable=False),  # Payloads by their events' numbers
)

causes = Table(
    "hookgate_causes",
    _tables,
    Column("digest", Text, primary_key=True),
    Column("summary", LargeBinary, nullable=False),  # a Cause of figures/stats.py
)

audit = Table(
    "hookgate_audit",
    sa.MetaData(),  # of its own, since the first migration makes every table in `_tables`
    _key("position"),
    Column("entry", LargeBinary, nullable=False),  # JSON of a Change
)


def term(field: str, value: str, tenant: str = "") -> int:
    """With a tenant, a term for its events alone, since neither may be rare by itself."""
    text = f"{field}:{storable(tenant)}\0{storable(value)}"
    digest = hashlib.sha256(text.encode()).digest()
    return int.from_bytes(digest[:8], signed=True)


def _create(connection: sa.Connection) -> None:
    _tables.create_all(connection)
    connection.execute(identity.insert().values((0, uuid.uuid4().hex, 0, 0)))
    if connection.dialect.name == "postgresql":
        run = connection.exec_driver_sql
        run(f"ALTER TABLE {blocks.name} ALTER payloads SET STORAGE EXTERNAL")  # compressed already
        for table in (events, terms, blocks):
            # By default a fifth of a table must be dead before its room is used again.
            run(f"ALTER TABLE {table.name} SET (autovacuum_vacuum_scale_factor = 0.02)")


MIGRATIONS: list[Callable[[sa.Connection], None]] = [_create, audit.create]
"""The schema's version is how many of these have run. Add to them; never change one's effect."""


def version_of(connection: sa.Connection) -> int:
    exists = sa.inspect(connection).has_table(identity.name)
    version: int = (exists and connection.scalar(sa.select(identity.c.version))) or 0
    if version > len(MIGRATIONS):
        raise ConfigError(
            f"the archive's schema has version {version}, and this release knows "
            f"{len(MIGRATIONS)}: upgrade hookgate"
        )
    return version


def migrate(connection: sa.Connection) -> None:
    """In a writer's transaction, so that one process does it, and does all of it or none."""
    for migration in MIGRATIONS[version_of(connection) :]:
        migration(connection)
    connection.execute(identity.update().values(version=len(MIGRATIONS)))

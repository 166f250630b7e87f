"""The archive: opened, migrated, and checked to be the one that this Redis uses."""

import uuid
from collections.abc import Iterator
from contextlib import contextmanager

import sqlalchemy as sa

from hookgate.errors import ConfigError, StoreError
from hookgate.store.history.archive import schema
from hookgate.store.history.archive.binding import USE_IT, Binding, Bound
from hookgate.store.history.archive.reader import Reader
from hookgate.store.history.archive.schema import events, identity, kinds
from hookgate.store.history.archive.sql import Database
from hookgate.store.history.archive.writer import Writer
from hookgate.store.history.references import References

_STATE = sa.select(
    identity.c.version,
    identity.c.id,
    identity.c.writes,
    sa.exists().where(kinds.c.events > 0),
    sa.select(sa.func.max(events.c.id)).scalar_subquery(),
)


class Archive:
    """Thread-safe."""

    def __init__(self, binding: Binding, references: References) -> None:
        self._binding = binding
        self._references = references
        self._database = Database(binding.url or "")
        self._is_migrated = False
        self.is_sqlite = self._database.is_sqlite

    def close(self) -> None:
        self._database.close()

    @contextmanager
    def reading(self) -> Iterator[Reader]:
        with self._checked(write=False) as (connection, _):
            yield Reader(connection)

    @contextmanager
    def writing(self, *, bind: bool = False) -> Iterator[Writer]:
        """No other process writes, or reads events from Redis in order to, until this ends.

        With `bind`, a new archive becomes this Redis's, if that has none. That is for whoever moves
        events: a command that is run with a stray URL must not change what the workers use.
        """
        with self._checked(write=True, bind=bind) as (connection, id):
            yield Writer(connection, self._references, id)

    @contextmanager
    def transaction(self, *, write: bool) -> Iterator[sa.Connection]:
        """For the tables that hold no events. Writing binds, as moving events does."""
        with self._checked(write=write, bind=write) as (connection, _):
            yield connection

    def check(self) -> int:
        """Raises unless it can be used. Returns how many events it holds."""
        with self.reading() as reader:
            return sum(kind.events for kind in reader.kinds())

    def adopt(self) -> None:
        """Makes it this Redis's archive, as it is. A Redis that used it before no longer can."""
        with self._database.transaction(write=True) as connection:
            schema.migrate(connection)
            if connection.execute(_STATE).one()[-1] is None:
                for table in (kinds, schema.terms, schema.blocks, schema.causes):
                    connection.execute(table.delete())
            connection.execute(identity.update().values(id=uuid.uuid4().hex))
            _, id, writes, *_ = connection.execute(_STATE).one()
            has_dead = bool(Reader(connection).causes())
        self._binding.write(Bound(id, writes, has_dead), replace=True)

    @contextmanager
    def _checked(self, *, write: bool, bind: bool = False) -> Iterator[tuple[sa.Connection, str]]:
        bound = self._binding.read()  # first, so that the archive cannot seem to be behind it
        if not self._is_migrated:
            self._migrate(bound)
        try:
            with self._database.transaction(write=write) as connection:
                yield connection, self._require_ours(connection, bound, bind)
        except ConfigError, StoreError:
            self._is_migrated = False  # its tables may be gone, or have changed
            raise

    def _migrate(self, bound: Bound) -> None:
        with self._database.transaction(write=False) as connection:
            version = schema.version_of(connection)
        if bound.id and not version:
            raise _refusal("is empty, but this Redis has used an archive before")
        if version < len(schema.MIGRATIONS):
            with self._database.transaction(write=True) as connection:
                schema.migrate(connection)
        self._is_migrated = True

    def _require_ours(self, connection: sa.Connection, bound: Bound, bind: bool) -> str:
        state = connection.execute(_STATE).first()
        if not state or (state[3] and state[4] is None):
            raise _refusal("has been emptied")
        version, id, writes, *_ = state
        if version != len(schema.MIGRATIONS):
            schema.version_of(connection)
        if not bound.id and (writes or bind):
            if not writes:
                self._binding.write(Bound(id, 0, False))
            if not (now := self._binding.read()).id:
                raise _refusal("holds the history of another Redis, or this one was emptied")
            bound = now._replace(writes=0)
        if bound.id and id != bound.id:
            raise _refusal("is not the one that this Redis's events have moved to")
        if writes < bound.writes:
            raise _refusal("lacks events that have moved to it, as a copy or an old backup would")
        return str(id)


def _refusal(problem: str) -> ConfigError:
    return ConfigError(
        f"the archive in HOOKGATE_ARCHIVE_URL {problem}. Give every process the same archive and "
        f"the same Redis; or, to go on with these two as they are, run {USE_IT}"
    )

"""Connections and transactions: most of what differs between PostgreSQL and SQLite."""

import os
import socket
import sqlite3
import threading
import weakref
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import sqlalchemy as sa

from hookgate.errors import ConfigError, StoreError
from hookgate.telemetry.redaction import redact

_FORMS = (
    "HOOKGATE_ARCHIVE_URL must look like postgresql://user:password@host:port/database or "
    "sqlite:///PATH. In a password, percent-encode any of / ? # @ %"
)
_READ_SECONDS, _WRITE_SECONDS = 5, 30  # then the server is taken to be frozen
_LOCK = int.from_bytes(b"hookgate")
# For each transaction, not each connection, so that they hold behind a pooler. A frozen client
# loses the lock after 10 s. Every query here has an index, which stale statistics must not hide.
_SETTINGS = """SELECT set_config('idle_in_transaction_session_timeout', '10s', true),
    set_config('statement_timeout', '30s', true), set_config('jit', 'off', true),
    set_config('enable_seqscan', 'off', true), set_config('enable_mergejoin', 'off', true),
    set_config('enable_hashjoin', 'off', true),
    set_config('synchronous_commit',
        replace(current_setting('synchronous_commit'), 'off', 'on'), true)"""
_TYPES = {sa.BigInteger: "int8", sa.Integer: "int4", sa.Text: "text", sa.LargeBinary: "bytea"}

Rows = Sequence[tuple[Any, ...]]
"""Each has every column of its table, in order."""


class Database:
    def __init__(self, url: str) -> None:
        self.is_sqlite = url.startswith("sqlite:///")
        self._engine = _sqlite(url) if self.is_sqlite else _postgresql(url)
        weakref.finalize(self, self._engine.dispose)

    def close(self) -> None:
        self._engine.dispose()

    @contextmanager
    def transaction(self, *, write: bool) -> Iterator[sa.Connection]:
        """Writers take turns, across all processes. Readers wait for nobody."""
        try:
            with ExitStack() as stack:
                connection = self._begin(stack, write)
                yield connection
                connection.commit()
        except (sa.exc.DBAPIError, sa.exc.TimeoutError, self._driver_error, OSError) as error:
            cause = str(getattr(error, "orig", error)).strip().partition("\n")[0]
            raise StoreError(f"the archive is not available: {redact(cause)}") from None

    @property
    def _driver_error(self) -> type[Exception]:
        return self._engine.dialect.loaded_dbapi.Error

    def _begin(self, stack: ExitStack, write: bool, is_retry: bool = False) -> sa.Connection:
        connection = stack.enter_context(self._engine.connect())
        if self.is_sqlite:
            connection.exec_driver_sql("BEGIN IMMEDIATE" if write else "BEGIN")
            return connection
        seconds = _WRITE_SECONDS if write else _READ_SECONDS
        is_late = stack.enter_context(_deadline(connection, seconds))
        try:
            connection.exec_driver_sql(_SETTINGS)
        except sa.exc.DBAPIError as error:
            if is_retry or is_late.is_set() or not error.connection_invalidated:
                raise
            return self._begin(stack, write, is_retry=True)  # it was closed while it lay idle
        if write:
            connection.exec_driver_sql(f"SELECT pg_advisory_xact_lock({_LOCK})")
        return connection


def insert_many(connection: sa.Connection, table: sa.Table, rows: Rows) -> None:
    if not rows:
        return
    if connection.dialect.name == "sqlite":
        marks = ", ".join("?" * len(table.columns))
        connection.exec_driver_sql(f"INSERT INTO {table.name} VALUES ({marks})", list(rows))
        return
    driver: Any = connection.connection.driver_connection
    with (
        driver.cursor() as cursor,
        cursor.copy(f"COPY {table.name} FROM STDIN (FORMAT BINARY)") as copy,
    ):
        copy.set_types([_TYPES[type(column.type)] for column in table.columns])
        for row in rows:
            copy.write_row(row)


def delete_many(connection: sa.Connection, table: sa.Table, rows: Rows) -> None:
    if not rows:
        return
    deleting = f"DELETE FROM {table.name} WHERE ({', '.join(table.columns.keys())})"
    if connection.dialect.name == "sqlite":
        marks = ", ".join("?" * len(table.columns))
        connection.exec_driver_sql(f"{deleting} = ({marks})", list(rows))
        return
    arrays = ", ".join(f"%b::{_TYPES[type(column.type)]}[]" for column in table.columns)
    columns = tuple(map(list, zip(*rows, strict=True)))
    connection.exec_driver_sql(f"{deleting} IN (SELECT * FROM unnest({arrays}))", columns)


@contextmanager
def _deadline(connection: sa.Connection, seconds: float) -> Iterator[threading.Event]:
    """Cuts the connection after so long: a frozen server's kernel would keep it alive for ever."""
    driver: Any = connection.connection.driver_connection
    is_late = threading.Event()

    def cut() -> None:
        is_late.set()
        with suppress(OSError):
            link.shutdown(socket.SHUT_RDWR)

    with socket.socket(fileno=os.dup(driver.fileno())) as link:
        timer = threading.Timer(seconds, cut)
        timer.daemon = True
        timer.start()
        try:
            yield is_late
        except Exception:
            if is_late.is_set():
                raise TimeoutError(f"it did not answer within {seconds} s") from None
            raise
        finally:
            timer.cancel()


def _postgresql(text: str) -> sa.Engine:
    try:
        url = sa.make_url(text)
    except ValueError, sa.exc.ArgumentError:
        raise ConfigError(_FORMS) from None
    # With a second @, part of a password would be read as the host, and shown in errors.
    is_misread = "@" in f"{url.host}{url.database}"
    if is_misread or url.get_backend_name() not in ("postgresql", "postgres"):
        raise ConfigError(_FORMS)
    defaults = {"connect_timeout": "3", "application_name": "hookgate"}
    url = url.set(drivername="postgresql+psycopg", query={**defaults, **url.query})
    try:
        # Prepared statements do not survive a pooler, and their generic plans ignore our ranges.
        options = {"prepare_threshold": None, "client_encoding": "utf8"}
        return sa.create_engine(url, connect_args=options, hide_parameters=True, pool_size=2)
    except ImportError:
        raise ConfigError(
            "an archive on PostgreSQL needs its driver: install hookgate with the extra `postgres`"
        ) from None


def _sqlite(url: str) -> sa.Engine:
    path = Path(unquote(url.removeprefix("sqlite:///")))
    if not path.is_absolute():
        raise ConfigError(_FORMS)
    if not path.parent.is_dir():
        raise ConfigError(
            f"HOOKGATE_ARCHIVE_URL names a directory that is not there: {path.parent}"
        )

    def connect() -> sqlite3.Connection:
        with suppress(FileExistsError):  # it holds webhooks' bodies
            path.touch(0o600, exist_ok=False)
        link = sqlite3.connect(
            path, timeout=_WRITE_SECONDS, isolation_level=None, check_same_thread=False
        )
        try:
            for setting in ("journal_mode = WAL", "synchronous = FULL", "secure_delete = ON"):
                link.execute(f"PRAGMA {setting}").close()
        except sqlite3.Error:
            link.close()
            raise
        return link

    # With no pool, a file that was deleted or replaced is noticed before anything is written.
    return sa.create_engine(
        "sqlite://", creator=connect, poolclass=sa.NullPool, hide_parameters=True
    )

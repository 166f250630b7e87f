"""Noticing a restore that did not take: under `appendonly yes`, Redis ignores a dump in silence."""

import mmap
from functools import partial
from pathlib import Path

from redis.connection import Connection

from hookgate.errors import ConfigError
from hookgate.senders.hosts import LOOPBACK
from hookgate.store.redis import keys
from hookgate.store.redis.connection import ask
from hookgate.store.redis.server import settings_of

IGNORED_DUMP = (
    "With `appendonly yes`, Redis ignores dump.rdb and starts empty: to load it, follow "
    '"Restoring" in docs/backups.md'
)


def refuse_ignored_dump(connection: Connection) -> None:
    """No command tells of a dump, so this works only where we can read Redis's directory."""
    is_local = getattr(connection, "host", "localhost") in LOOPBACK  # a Unix socket has none
    if not is_local or ask(connection, "EXISTS", keys.SOURCES, keys.QUEUES):
        return
    settings = settings_of(partial(ask, connection), "dir", "dbfilename")
    dump = Path(settings.get("dir", ""), settings.get("dbfilename", ""))
    # If another database has keys, the dump may be Redis's own, and the events another project's.
    lines = ask(connection, "INFO", "keyspace").decode().splitlines()
    in_use = {line.partition(":")[0] for line in lines if line.startswith("db")}
    if settings and in_use <= {f"db{connection.db}"} and _holds_events(dump):
        raise ConfigError(
            f"this Redis has no events, but {dump} has. {IGNORED_DUMP}. To start afresh, "
            "move that file away"
        )


def _holds_events(dump: Path) -> bool:
    """A dump never compresses names as short as these. Both exist from the first event on."""
    try:
        with dump.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
            return all(data.find(name.encode()) >= 0 for name in (keys.FORMAT, keys.QUEUES))
    except OSError, ValueError:  # missing, private or empty
        return False

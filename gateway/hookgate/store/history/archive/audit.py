"""The audit trail in the archive, where it stays for good."""

import sqlalchemy as sa

from hookgate.store.history.archive.archive import Archive
from hookgate.store.history.archive.schema import audit
from hookgate.store.history.archive.sql import insert_many
from hookgate.store.registry.audit import Trail

_BATCH = 500


def copy(trail: Trail, archive: Archive) -> int:
    """One batch of what the archive lacks. Returns how many entries that was."""
    with archive.transaction(write=True) as connection:
        entries = trail.unarchived(_BATCH)  # under the lock, so that no older state is written last
        connection.execute(audit.delete().where(audit.c.position.in_(entries)))
        insert_many(connection, audit, [row for row in entries.items() if row[1]])
    trail.mark_archived(entries)
    return len(entries)


def before(archive: Archive, position: int, most: int) -> dict[int, bytes]:
    """The latest entries below this position."""
    wanted = sa.select(audit).where(audit.c.position < position).order_by(audit.c.position.desc())
    with archive.transaction(write=False) as connection:
        return {row.position: row.entry for row in connection.execute(wanted.limit(most))}

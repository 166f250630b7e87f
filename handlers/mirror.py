"""Mirrors GitHub issues into SQLite, whatever order their events come in.

It needs a `github` source with a `[sources.github.api]` table. MIRROR_DATABASE names the file.
"""

import os
import sqlite3
from contextlib import closing
from typing import Any

from hookgate import Event, Router

router = Router()

SCHEMA = """
CREATE TABLE IF NOT EXISTS issues (
    repository_id INTEGER,
    number INTEGER,
    title TEXT NOT NULL,
    state TEXT NOT NULL,
    updated_at TEXT NOT NULL,
    PRIMARY KEY (repository_id, number)
)
"""


@router.latest("github", "issues")
def mirror_issue(event: Event, current: dict[str, Any] | None) -> None:
    # The event says only which issue. What is true of it now is in `current`.
    key = event.json["repository"]["id"], event.json["issue"]["number"]
    path = os.environ.get("MIRROR_DATABASE", "issues.sqlite3")
    with closing(sqlite3.connect(path, timeout=30)) as database, database:
        database.execute(SCHEMA)
        if current is None:
            database.execute("DELETE FROM issues WHERE repository_id = ? AND number = ?", key)
        else:
            row = (*key, current["title"], current["state"], current["updated_at"])
            database.execute("INSERT OR REPLACE INTO issues VALUES (?, ?, ?, ?, ?)", row)

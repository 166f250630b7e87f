"""Books paid invoices in SQLite. Try it: hookgate send stripe invoice.paid"""

import logging
import os
import sqlite3
from contextlib import closing

from hookgate import Event, Router

router = Router()
log = logging.getLogger(__name__)

SCHEMA = (
    "CREATE TABLE IF NOT EXISTS payments (invoice TEXT PRIMARY KEY, amount INTEGER, currency TEXT)"
)


@router.on("stripe", "invoice.paid")
def book(event: Event) -> None:
    invoice = event.json["data"]["object"]
    row = invoice["id"], invoice["amount_paid"], invoice["currency"]
    path = os.environ.get("LEDGER_DATABASE", "ledger.sqlite3")
    with closing(sqlite3.connect(path, timeout=30)) as database, database:
        database.execute(SCHEMA)
        # A handler can run again after a crash, so the second write must change nothing.
        database.execute("INSERT OR IGNORE INTO payments VALUES (?, ?, ?)", row)
    log.info("booked %s: %s %s", *row)

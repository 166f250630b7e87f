"""`hookgate dev --from`: copying a deployed gateway's new events into the local store."""

import threading
import time
from datetime import datetime
from typing import Any

import click

from hookgate.cli.remote import Remote
from hookgate.config.schema import APP, DAY, Config
from hookgate.errors import StoreError
from hookgate.operating.exporting import Line
from hookgate.operating.following import Feed
from hookgate.senders.messages import Delivery
from hookgate.senders.names import digest
from hookgate.store.queue.writing import Entry
from hookgate.store.store import Store
from hookgate.telemetry.logs import safe

_PAUSE, _PAUSE_WHEN_FAILING = 0.25, 2  # seconds


class Follower:
    """Its place is saved after each page is stored, so a break repeats only duplicates."""

    def __init__(
        self, config: Config, url: str, filters: dict[str, Any], since: datetime | None
    ) -> None:
        """Makes the first call, so that a wrong URL, token or filter is refused at once."""
        self._remote, self._filters = Remote(url), filters
        self._sources = {*config.sources, *([APP] if filters["source"] == APP else [])}
        self._skipped = {APP}
        self._file = config.dev_directory / f"from-{digest(repr((self._remote.url, filters)))}"
        self._cursor = self._file.read_text() if self._file.exists() and not since else ""
        self._first: Feed | None = self._read(since)
        self.ended = threading.Event()
        self.failure: Exception | None = None
        """Set once going on is of no use, as when the token is revoked."""

    def start(self, config: Config) -> None:
        store = Store(config)

        def follow() -> None:
            try:
                self._follow(store)
            except Exception as error:
                self.failure = error
            self.ended.set()

        click.echo(safe(f"Following {self._remote.url}; only local destinations get forwards"))
        threading.Thread(target=follow, name="following", daemon=True).start()

    def _follow(self, store: Store) -> None:
        problem = ""
        while True:
            try:
                feed = self._first or self._read(None)
                self._copy(store, feed)
            except StoreError as error:
                if str(error) != problem:
                    click.echo(safe(f"Still trying to follow: {(problem := str(error))}"))
                time.sleep(_PAUSE_WHEN_FAILING)
                continue
            if problem:
                click.echo("Following again")
            self._first, problem = None, ""
            time.sleep(0 if feed.more else _PAUSE)

    def _read(self, since: datetime | None) -> Feed:
        start = {"cursor": self._cursor, "since": since and since.isoformat()}
        return self._remote.get("feed", Feed, **start, **self._filters)

    def _copy(self, store: Store, feed: Feed) -> None:
        for source in {line.source for line in feed.events} - self._sources - self._skipped:
            self._skipped.add(source)
            click.echo(safe(f"Skipping {source}, which is not a source here"))
        lines = [line for line in feed.events if line.source in self._sources]
        results = store.intake.write([_entry(store, line) for line in lines]) if lines else []
        for line, result in zip(lines, results, strict=True):
            if result.startswith("error"):
                raise StoreError(result.removeprefix("error "))
            if result == "stored":
                click.echo(safe(f"Copied {line.source} {line.type} {line.id}"))
        if feed.next != self._cursor:
            self._cursor = feed.next
            (draft := self._file.with_suffix(".new")).write_text(feed.next)
            draft.replace(self._file)


def _entry(store: Store, line: Line) -> Entry:
    entry = store.intake.entry(
        line.source,
        Delivery(line.id, line.type, line.content, query=line.query),
        line.headers,
        30 * DAY,
        tenant=line.tenant or "",
        own_ids="tenant" in line.distinct_by,
        fetched=line.fetched,
    )
    entry.arrival.event.is_repeat = line.repeat
    return entry

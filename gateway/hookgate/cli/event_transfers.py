"""`hookgate events export`, `import`, `erase`, `reindex` and `use-archive`."""

import os
import shutil
import sys
import tempfile
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO

import click

from hookgate.cli.event_changes import confirm
from hookgate.cli.event_views import named_event
from hookgate.cli.output import say, say_json
from hookgate.config.loading import load_config
from hookgate.config.schema import Config
from hookgate.errors import HookgateError
from hookgate.operating import erasing, exporting, importing
from hookgate.operating.access import shell_user
from hookgate.operating.auditing import audited, facts_of
from hookgate.operating.finding import batches_of
from hookgate.operating.words import counted
from hookgate.store.history.archive.binding import Bound
from hookgate.store.history.interface import Query
from hookgate.store.store import Store


def export(store: Store, query: Query, output: Path | None) -> None:
    total = 0
    with _output(output) as file, _progress("Exported", not file.isatty()) as advance:
        for lines in exporting.export(store, query):
            file.writelines(lines)
            total += len(lines)
            advance(len(lines))
    say(f"Exported {counted(total, 'event')}.", aside=True)


def import_file(config: Config, store: Store, file: IO[bytes], as_json: bool) -> None:
    results = Counter[str]()
    with ExitStack() as stack:
        if not file.seekable():  # it is read twice
            shutil.copyfileobj(file, file := stack.enter_context(tempfile.TemporaryFile()))
        file.seek(0)
        try:
            with _progress("Checked") as advance:
                for _ in importing.read_events(file):
                    advance(1)
        except HookgateError as error:
            raise HookgateError(f"{error}. Nothing was imported") from None
        file.seek(0)
        try:
            with _progress("Stored") as advance:
                events = importing.read_events(file)
                for batch in importing.store_events(config, store, shell_user(), events):
                    results += batch
                    advance(batch.total())
        except HookgateError as error:
            raise HookgateError(
                f"{error}. Import again for the rest: {results['imported']:,} are stored so far"
            ) from None
    if as_json:
        return say_json({name: results[name] for name in ("imported", "present", "expired")})
    say(f"Imported {counted(results['imported'], 'event')}.")
    if results["present"]:
        say(f"Skipped {results['present']:,} that were here already.")
    if results["expired"]:
        say(f"Skipped {results['expired']:,} past retention: raise [retention] and import again.")
    return None


def erase(
    config: Config,
    store: Store,
    query: Query,
    named: Sequence[str],
    dry_run: bool,
    yes: bool,
    as_json: bool,
) -> None:
    if event := named_event(config, store, query, named):
        query = Query(source=event.source, id=event.id, tenant=event.tenant or "")
    if dry_run or not yes:
        total = sum(map(len, batches_of(store, query, 1000)))
        if dry_run:
            return (
                say_json({"would_erase": total})
                if as_json
                else say(f"Would erase {counted(total, 'event')}.")
            )
        if total:
            confirm(f"Erase {counted(total, 'event')} for good?")
    erased = Counter[str]()
    try:
        with (
            audited(store, shell_user(), "erase", **facts_of(query)) as entry,
            _progress("Erased") as advance,
        ):
            for batch in erasing.erase(store, query):
                erased += batch
                entry.add(store, batch.total())
                advance(batch.total())
    finally:  # also when interrupted: how far it got
        _say_erased(erased, erasing.other_copies(store) if erased else [], as_json)
    return None


def reindex(store: Store, query: Query) -> None:
    if not store.binding.url:
        raise HookgateError("there is no archive, and references in Redis need no index")
    with (
        audited(store, shell_user(), "reindex", **facts_of(query)) as entry,
        _progress("Read") as advance,
    ):
        for names in batches_of(store, query, exporting.BATCH):
            with store.archive().writing() as writer:
                changed = writer.reindex(names)
            entry.add(store, changed)
            advance(len(names))
    say(f"The references of {counted(entry.change.count, 'event')} changed.")


def use_archive(yes: bool) -> None:
    store = Store(load_config())
    click.get_current_context().call_on_close(store.close)
    store.database.require_readable()
    store.database.require_ours()
    if not store.binding.url:
        if not yes:
            confirm("Go on with no archive? Archived events will no longer be found.")
        with audited(store, shell_user(), "use-archive", archive="none") as entry:
            store.binding.write(Bound("", 0, False), replace=True)
            entry.change.count = 1
        return say("This Redis now has no archive.")
    if not yes:
        confirm("Use this archive as it is? Any other Redis that uses it will be refused.")
    with audited(store, shell_user(), "use-archive") as entry:
        store.archive().adopt()
        entry.change.count = 1
    return say(
        f"This Redis now uses the archive, which holds {counted(store.archive().check(), 'event')}."
    )


def _say_erased(erased: Counter[str], copies: list[str], as_json: bool) -> None:
    if as_json:
        say_json({"erased": erased.total(), "by_status": dict(erased), "copies": copies})
        return
    parts = ", ".join(f"{count:,} {status}" for status, count in erased.items())
    say(f"Erased {counted(erased.total(), 'event')}{f' ({parts})' if parts else ''}.")
    if erased["running"]:
        say("A handler that was running is not stopped, but its outcome will not be kept.")
    if copies:
        say("Their IDs stay remembered, so a redelivery is a duplicate. Copies may remain in:")
        for copy in copies:
            say(f"  {copy}")


@contextmanager
def _output(path: Path | None) -> Iterator[IO[bytes]]:
    """A file appears only once it is whole, and only its owner can read it."""
    if not path or str(path) == "-":
        yield sys.stdout.buffer
        return
    try:
        if path.exists() and not path.is_file():  # a pipe or a device
            with path.open("wb") as file:
                yield file
            return
        with tempfile.TemporaryDirectory(dir=path.parent, prefix=f".{path.name}.") as directory:
            (partial := Path(directory, path.name)).touch(0o600)
            with partial.open("wb") as file:
                yield file
                file.flush()
                os.fsync(file.fileno())
            partial.replace(path)
    except OSError as error:
        raise HookgateError(f"cannot write {path}: {error.strerror}") from None


@contextmanager
def _progress(label: str, wanted: bool = True) -> Iterator[Callable[[int], None]]:
    unknown_length = (None for _ in ())
    with click.progressbar(
        unknown_length,
        label=label,
        show_pos=True,
        file=sys.stderr,
        hidden=not (wanted and sys.stderr.isatty()),
        update_min_steps=50,
    ) as bar:
        yield bar.update

"""`hookgate events`: its options and help. The work is in `event_views` and `event_changes`."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from hookgate.cli.filters import filtered, open_store
from hookgate.cli.output import as_json
lazy from hookgate.cli import event_changes, event_transfers, event_views

_named = click.argument("named", metavar="[SOURCE ID]", nargs=-1)
_yes = click.option("--yes", "-y", is_flag=True, help="Do not ask first.")


def _changing(command: Callable[..., None]) -> Callable[..., None]:
    for option in (
        as_json,
        _yes,
        click.option("--dry-run", is_flag=True, help="List the events, and change nothing."),
        click.option("--limit", type=click.IntRange(1), help="Only the oldest so many."),
    ):
        command = option(command)
    return command


@click.group()
def events() -> None:
    """Find, read, replay, discard, export and erase stored events."""


@events.command("list")
@filtered
@click.option(
    "--limit", type=click.IntRange(0), help="At most this many; 0 for all. [default: 50; JSON: all]"
)
@as_json
def list_events(*context: Any, **options: Any) -> None:
    """List events, newest first.

    \b
    hookgate events list --status dead --since 2h
    hookgate events list --source stripe --ref cus_123 --json
    """
    event_views.list_events(*context[1:], **options)


@events.command()
@_named
@filtered
@click.option("--body", is_flag=True, help="Print only the body, byte for byte: a test's fixture.")
@as_json
def show(*context: Any, **options: Any) -> None:
    """Show an event's attempts, headers and body.

    Name it, or give filters to see the newest that fits.

    \b
    hookgate events show stripe evt_123
    hookgate events show --status dead --body > fixture.json
    """
    event_views.show(*context, **options)


@events.command()
@filtered
@click.option("--limit", type=click.IntRange(0), default=10, help="Earlier events to start with.")
@as_json
def tail(*context: Any, **options: Any) -> None:
    """Print events as they arrive, and again when their status changes."""
    event_views.tail(*context[1:], **options)


@events.command()
@as_json
def dead(as_json: bool) -> None:
    """Group the dead letters by handler and error."""
    event_views.dead(open_store()[1], as_json)


@events.command()
@_named
@filtered
@click.option("--all", is_flag=True, help="Also run handlers that have succeeded.")
@click.option("--handler", metavar="NAME", help="Run only this one, even if it has succeeded.")
@_changing
def replay(*context: Any, **options: Any) -> None:
    """Run events again, oldest first, with fresh attempts.

    Name one event, or give filters, which take only dead letters unless one is --status or --id.
    Handlers that have succeeded do not run again unless you give --all or --handler.

    \b
    hookgate events replay stripe evt_123
    hookgate events replay --source stripe --since 2h --dry-run
    hookgate events replay --status unhandled --type 'invoice.*' --yes
    """
    event_changes.change(*context, verb="replay", **options)


@events.command()
@_named
@filtered
@_changing
def discard(*context: Any, **options: Any) -> None:
    """Delete events for good. A redelivery then counts as a duplicate.

    Name one event, or give filters, which take only dead letters unless one is --status or --id.

    \b
    hookgate events discard stripe evt_123
    hookgate events discard --source stripe --until 7d --dry-run
    """
    event_changes.change(*context, verb="discard", **options)


@events.command()
@filtered
@click.option(
    "--output", "-o", type=click.Path(dir_okay=False, path_type=Path), help="Write to this file."
)
def export(*context: Any, **options: Any) -> None:
    """Write events as JSON Lines, oldest first, with their attempts, headers and bodies.

    \b
    hookgate events export --output events.jsonl
    hookgate events export --ref cus_123 > customer.jsonl
    """
    event_transfers.export(*context[1:], **options)


@events.command("import")
@click.argument("file", type=click.File("rb"))
@as_json
def import_file(**options: Any) -> None:
    """Store the events of an export; - reads standard input.

    Every line is checked first. Events that had ended do not run, and those that are here already
    are skipped.
    """
    event_transfers.import_file(*open_store(), **options)


@events.command()
@_named
@filtered
@click.option("--dry-run", is_flag=True, help="Count the events, and change nothing.")
@_yes
@as_json
def erase(*context: Any, **options: Any) -> None:
    """Remove events of every status, from Redis and the archive. Their IDs stay remembered.

    \b
    hookgate events erase --ref cus_123 --dry-run
    hookgate events erase --source shops --tenant acme --yes
    """
    event_transfers.erase(*context, **options)


@events.command()
@filtered
def reindex(*context: Any) -> None:
    """Apply a change of a source's `refs` to the events that are archived already."""
    event_transfers.reindex(*context[1:])


@events.command("use-archive")
@_yes
def use_archive(yes: bool) -> None:
    """Make the archive in HOOKGATE_ARCHIVE_URL, or none, the one that this Redis uses.

    Needed only after restoring, replacing or giving up an archive, or moving to an empty Redis.
    """
    event_transfers.use_archive(yes)

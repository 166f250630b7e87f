"""`hookgate audit`."""

import sys
from typing import Any

import click

from hookgate.cli.filters import open_store, text_option
from hookgate.cli.options import Moment
from hookgate.cli.output import as_json, say, say_json, say_table
from hookgate.operating.auditing import AuditFilter, find_changes
from hookgate.operating.words import stamp

_PAGE = 500
_HEADER = ("TIME (UTC)", "ACTOR", "ACTION", "COUNT", "WHAT")


@click.command()
@text_option("--actor", "NAME", "Only this person's, or token:NAME's.")
@text_option("--action", "NAME", "Such as replay or pause.")
@text_option("--source", "NAME", "Only those that name this source.")
@text_option("--tenant", "NAME", "Only those that name this tenant.")
@text_option("--subject", "NAME", "An event's ID, or an endpoint's or a token's name.")
@click.option("--since", type=Moment(), help="Such as 2h, or 2027-01-31T09:00 (UTC).")
@click.option("--until", type=Moment())
@click.option(
    "--limit", type=click.IntRange(0), help="At most this many; 0 for all. [default: 50; JSON: all]"
)
@as_json
def audit(limit: int | None, as_json: bool, **filters: Any) -> None:
    """List who changed what, newest first."""
    store, after, shown = open_store()[1], None, 0
    most = (limit if limit is not None else 0 if as_json else 50) or sys.maxsize
    while shown < most:
        page = find_changes(store, AuditFilter(**filters), min(most - shown, _PAGE), after)
        rows = []
        for change in page.changes:
            what = ["/".join(filter(None, (change.source, change.tenant))), change.subject]
            what += [f"{name}={value}" for name, value in change.details.items()]
            what += [f"({change.outcome})"] * (change.outcome != "done")
            facts = (change.actor, change.action, change.count, " ".join(filter(None, what)))
            rows.append((stamp(change.at), *facts))
            if as_json:
                say_json(change)
        if not as_json:
            say_table(() if shown else _HEADER, rows)
        shown += len(rows)
        if (after := page.next) is None:
            break
    if not as_json and after is not None:
        say(f"These are the newest {shown:,}; --limit shows more.", aside=True)
    elif not (as_json or shown):
        say("No changes.", aside=True)

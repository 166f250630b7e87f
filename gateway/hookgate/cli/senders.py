"""`hookgate senders`."""

import shutil
import textwrap
from typing import TYPE_CHECKING

import click

from hookgate.cli.output import as_json, say, say_json, say_table
from hookgate.errors import HookgateError
lazy from hookgate.senders import catalog, describing
lazy from hookgate.senders.recipes import require_known

if TYPE_CHECKING:
    from hookgate.senders.describing import Facts


@click.command()
@click.argument("word", required=False)
@click.option("--toml", is_flag=True, help="Print its row, whose keys a source can set too.")
@as_json
def senders(word: str | None, toml: bool, as_json: bool) -> None:
    """List the built-in senders whose names hold WORD, or describe one."""
    names = [word] if word and catalog.has(word) else describing.matching(word or "")
    if not names:
        require_known(word or "")
    if toml:
        if len(names) > 1:
            raise HookgateError("--toml takes one sender's name")
        click.echo(catalog.text_of(names[0]), nl=False)
    elif as_json:
        say_json(*map(describing.facts_of, names))
    elif len(names) == 1:
        facts = describing.facts_of(names[0])
        _describe(facts, describing.CHECKED[facts.checked])
        if len(names[0]) > 2 and (others := set(describing.matching(names[0])) - set(names)):
            say(f"See also: {', '.join(sorted(others))}", aside=True)
    else:
        rows = [(name, (a := describing.about(name)).checked, a.title) for name in names]
        say_table(("SENDER", "CHECKED AGAINST", "FOR"), rows)
        say(f"{len(rows)} senders. `hookgate senders NAME` describes one.", aside=True)


def _describe(facts: Facts, checked: str) -> None:
    click.secho(f"{facts.name}: {facts.title}", bold=True)
    lines = {
        "Secret": facts.secret,
        "Also needs": "; ".join(facts.needs),
        "Not signed": facts.unsigned or "Nothing: the signature covers the event and its time",
        "ID": facts.id,
        "Type": facts.type,
        "Retries": facts.retries,
        "Limits": facts.limits,
        "Modes": ", ".join(facts.modes),
        "Checked": f"Against {checked}",
        "Note": facts.note,
        "Start": f"hookgate init {facts.name}",
    }
    width = min(max(shutil.get_terminal_size().columns, 60), 110)
    for label, text in lines.items():
        for line in textwrap.wrap(
            text,
            width,
            initial_indent=f"  {label:12}",
            subsequent_indent=" " * 14,
            break_on_hyphens=False,
        ):
            say(line)

"""Writing to a terminal or a script. A sender's text is shown, never obeyed."""

import json
import shutil
import sys
from collections.abc import Sequence

import click
import msgspec

from hookgate.telemetry.logs import safe

as_json = click.option("--json", "as_json", is_flag=True, help="Print JSON, one object a line.")

_COLOURS = {"done": "green", "dead": "red", "retrying": "yellow", "running": "cyan"}
_COLOURS |= {"unhandled": "magenta", "paused": "yellow", "queued": "blue"}
_WIDEST = 60  # a longer cell is written in full, and pushes only its own row aside


def say(text: str = "", *, aside: bool = False, fg: str | None = None) -> None:
    """An `aside` goes to standard error, so that it stays out of a script's input."""
    click.secho(safe(text), err=aside, dim=aside or None, fg=fg)


def say_heading(text: str) -> None:
    click.secho(f"\n{text}", bold=True)


def say_block(text: str, indent: str = "  ") -> None:
    click.echo(indent + safe(text, "\n\t").rstrip("\n").replace("\n", "\n" + indent))


def say_json(*values: object) -> None:
    click.echo("".join(json.dumps(msgspec.to_builtins(v)) + "\n" for v in values), nl=False)


def say_table(header: Sequence[str], rows: Sequence[Sequence[object]], *, cut: bool = True) -> None:
    """Numbers go to the right. Only the last column is ever cut, and only on a terminal."""
    if not rows:
        return
    lines = [list(header)] if header else []
    lines += [[f"{v:,}" if isinstance(v, int) else safe(str(v)) for v in row] for row in rows]
    widths = [min(max(map(len, column)), _WIDEST) for column in zip(*lines, strict=True)]
    room = shutil.get_terminal_size().columns - sum(widths[:-1]) - 2 * len(widths[:-1])
    most = max(room, 30) if cut and sys.stdout.isatty() else sys.maxsize
    pads = [str.rjust if isinstance(sample, int) else str.ljust for sample in rows[0]]
    widths[-1], written = 0, []
    for line in lines:
        if len(line[-1]) > most:
            line[-1] = line[-1][: most - 1] + "…"
        cells = []
        for cell, pad, width in zip(line, pads, widths, strict=True):
            padded = pad(cell, width)
            cells.append(click.style(padded, _COLOURS[cell]) if cell in _COLOURS else padded)
        written.append("  ".join(cells if line[-1] else cells[:-1]))
    if header:
        written[0] = click.style(written[0], bold=True)
    click.echo("\n".join(written))

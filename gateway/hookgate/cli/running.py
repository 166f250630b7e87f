"""`hookgate handlers` and `releases`."""

import click

from hookgate.cli.filters import open_store, text_option
from hookgate.cli.output import as_json, say, say_json, say_table
from hookgate.operating import running, words
from hookgate.operating.finding import require_source
from hookgate.store.figures.recent import Period

_HANDLERS = ("SOURCE", "HANDLER", "ATTEMPTS", "A MINUTE", "FAILED", "MEAN", "95% IN", "DEAD", "")


@click.command()
@text_option("--source", "NAME", "Only this source's.")
@click.option("--period", type=click.Choice(["hour", "day"]), default="hour", help="The last one.")
@click.option("--order", type=click.Choice(["attempts", "failed", "time"]), default="attempts")
@as_json
def handlers(source: str, period: Period, order: running.Order, as_json: bool) -> None:
    """Show each handler's rate, failures and duration."""
    config, store = open_store()
    if source:
        require_source(config, store, source)
    found, rows = running.handler_figures(store, period, source=source, order=order), []
    for each in found.handlers:
        mean = "-" if each.mean is None else words.duration(each.mean)
        p95 = words.duration(each.p95) if each.p95 else "over 5 min" if each.attempts else "-"
        figures = (each.attempts, words.amount(each.per_minute), each.failed, mean, p95, each.dead)
        note = "" if each.is_deployed else "in no running worker"
        rows.append((each.source, each.handler, *figures, note))
        if as_json:
            say_json(each)
    if not as_json:
        say_table(_HANDLERS, rows)
    if found.total > len(rows):
        say(f"These are the first {len(rows)} of {found.total:,}; --source narrows it.", aside=True)
    elif not rows:
        say("No handlers.", aside=True)


@click.command()
@as_json
def releases(as_json: bool) -> None:
    """List the releases that are running, newest first, with their workers."""
    found = running.releases(open_store()[1])
    for release in found:
        if as_json:
            say_json(release)
            continue
        title = f"Release {release.name}" if release.name else "With no release"
        title += ", the newest" * release.is_newest
        say(f"{title}: {words.counted(release.handlers, 'handler')}" if release.name else title)
        rows = [
            (
                f"  {worker.host}:{worker.pid}",
                "outdated" if worker.is_outdated else worker.state,
                words.counted(worker.concurrency, "slot"),
                ", ".join(f"{count} of {name}" for name, count in worker.running.items()),
            )
            for worker in release.workers
        ]
        say_table((), rows)
        for label, some in (
            ("Not in the newest", release.only_here),
            ("It lacks", release.missing),
        ):
            if some:
                say(f"  {label}: {', '.join(f'{name} of {source}' for source, name in some)}")
    if not found:
        say("No worker is running.", aside=True)

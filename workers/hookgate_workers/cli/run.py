"""`hookgate run`."""

import click

lazy from hookgate.config.loading import load_config
lazy from hookgate_workers.cli import foreground


@click.command()
@click.argument("source")
@click.argument("id")
@click.option("--handler", metavar="NAME", help="Run only this one.")
@click.option("--tenant", metavar="NAME", help="Whose event, if several have this ID.")
@click.option("--type", metavar="PATTERN", help="Which event, if several have this ID.")
@click.option("--pdb", is_flag=True, help="Open the debugger where a handler raises.")
@click.option("--from", "url", metavar="URL", help="Read it from this console, by HOOKGATE_TOKEN.")
def run(
    source: str,
    id: str,
    handler: str | None,
    tenant: str | None,
    type: str | None,
    pdb: bool,
    url: str | None,
) -> None:
    """Run a stored event's handlers here, in the foreground, where breakpoint() works.

    Nothing in the store changes, and no destination gets it. What handlers publish is only printed.
    """
    config = load_config()
    event = foreground.find_event(config, url, source, id, tenant or "", type)
    if not foreground.run_handlers(config, event, handler, debug=pdb):
        raise SystemExit(1)

"""The options that choose events, shared by the `events` commands."""

from collections.abc import Callable
from functools import wraps
from typing import Any

import click

from hookgate.cli.options import Moment
from hookgate.config.loading import load_config
from hookgate.config.schema import Config
from hookgate.operating.finding import checked
from hookgate.store.history.interface import Query
from hookgate.store.store import Store

_STATUS = click.Choice(["queued", "running", "retrying", "done", "dead", "unhandled"])
_TIME = "30m, 2h, 3d, or 2027-01-31T09:00 (UTC)"
_FIELDS = (
    "source",
    "tenant",
    "types",
    "statuses",
    "id",
    "key",
    "ref",
    "contains",
    "cause",
    "since",
    "until",
)


def _not_blank(_ctx: click.Context, _param: click.Parameter, value: str | None) -> str:
    if value == "":  # a script's unset variable must not widen a discard to everything
        raise click.BadParameter("it is empty")
    return value or ""


def text_option(name: str, metavar: str, help: str) -> Callable[[Any], Any]:
    return click.option(name, metavar=metavar, callback=_not_blank, help=help)


_OPTIONS = [
    text_option("--source", "NAME", "Only this source's."),
    text_option("--tenant", "NAME", "Only this tenant's."),
    click.option("--type", "types", metavar="PATTERN", multiple=True, help="Such as 'invoice.*'."),
    click.option("--status", "statuses", type=_STATUS, multiple=True, help="May be repeated."),
    text_option("--id", "ID", "The sender's delivery ID."),
    text_option("--key", "KEY", "An entity's key, as `events show` prints it."),
    text_option("--ref", "VALUE", "A reference, such as a customer's ID."),
    text_option(
        "--contains", "TEXT", "Text in the body. Reads each body, so narrow it if you can."
    ),
    text_option("--cause", "CAUSE", "A group of dead letters, from `events dead`."),
    click.option("--since", type=Moment(), help=f"Received from then on: {_TIME}."),
    click.option("--until", type=Moment(), help="Received by then."),
]


def open_store(*, with_history: bool = True) -> tuple[Config, Store]:
    config = load_config()
    store = Store(config)
    if with_history:
        store.database.require_readable()
        store.binding.require_url()
    if context := click.get_current_context(silent=True):
        context.call_on_close(store.close)
    return config, store


def filtered(command: Callable[..., None]) -> Callable[..., None]:
    """Adds the filters, and calls the command with the configuration, the store and the query."""

    @wraps(command)
    def run(**options: Any) -> None:
        config, store = open_store()
        query = Query(**{name: options.pop(name) for name in _FIELDS})
        command(config, store, checked(config, store, query), **options)

    for option in reversed(_OPTIONS):
        run = option(run)
    return run

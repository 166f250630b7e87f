"""`hookgate serve`."""

import os
from collections.abc import Iterator
from contextlib import contextmanager

import click

from hookgate.cli.dev import children
from hookgate.config.loading import load_config
from hookgate.config.schema import Config
from hookgate.errors import ConfigError
from hookgate.process.startup import python_module
from hookgate.telemetry.logs import configure_logging, log
lazy from hookgate.ingress import server

PORT = click.IntRange(1, 65535)


def default_port() -> int:
    """Call it once `.env` is read."""
    port = os.environ.get("PORT", "").strip() or "8000"
    if not (port.isdecimal() and 0 < int(port) < 65536):
        raise ConfigError("PORT must be a number from 1 to 65535")
    return int(port)


@click.command()
@click.option("--host", default="127.0.0.1", help="The address to listen on.")
@click.option("--port", type=PORT, help="[default: $PORT, or 8000]")
@click.option("--processes", type=click.IntRange(1, 256), default=1, help="Ingress processes.")
def serve(host: str, port: int | None, processes: int) -> None:
    """Run the ingress: verify, store and answer deliveries."""
    configure_logging()
    config = load_config()
    with _watching(config):
        server.serve(config, host, port or default_port(), processes)


@contextmanager
def _watching(config: Config) -> Iterator[None]:
    """Workers cannot report that they have all stopped, and the ingress itself calls nobody."""
    variable = config.alerts.url_env
    if variable and not os.environ.get(variable):
        log.warning("no alert is sent if every worker stops", fix=f"set {variable} here too")
    if not (variable and os.environ.get(variable)):
        yield
        return
    watcher = children.start(python_module("hookgate", "watch"))
    try:
        yield
    finally:
        children.stop(watcher)

"""`hookgate console`."""

import click

from hookgate.cli.serve import PORT
from hookgate.config.loading import load_config
from hookgate.telemetry.logs import configure_logging
lazy from hookgate.console.app import serve


@click.command()
@click.option("--host", default="127.0.0.1", help="The address to listen on.")
@click.option("--port", type=PORT, default=8001, help="The port to listen on.")
def console(host: str, port: int) -> None:
    """Serve the operator's pages, the API at /api/v1/, the RQ dashboard at /rq/, and /metrics.

    Sign in as `admin`, with the password in HOOKGATE_CONSOLE_PASSWORD, or through the provider in
    [console.oidc]. Programs send a token from `hookgate tokens create`.
    """
    configure_logging()
    serve(load_config(), host, port)

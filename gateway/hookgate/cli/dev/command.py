"""`hookgate dev`."""

from datetime import datetime
from functools import partial
from typing import Any

import click

from hookgate.cli.options import Moment
from hookgate.cli.serve import PORT
lazy from hookgate.cli.dev.following import Follower
lazy from hookgate.cli.dev.session import develop


@click.command()
@click.option("--port", type=PORT, help="The ingress's port.  [default: $PORT, or 8000]")
@click.option("--redis-url", help="Use this Redis, not a private one under .hookgate/.")
@click.option("--send", "sample", nargs=2, metavar="SOURCE TYPE", help="Send a sample once up.")
@click.option("--from", "url", metavar="URL", help="Copy this console's events, by HOOKGATE_TOKEN.")
@click.option("--source", metavar="NAME", help="With --from: only this source's.")
@click.option("--tenant", metavar="NAME", help="With --from: only this tenant's.")
@click.option("--type", metavar="PATTERN", multiple=True, help="With --from: such as 'invoice.*'.")
@click.option("--ref", metavar="VALUE", help="With --from: a reference, such as a customer's ID.")
@click.option("--contains", metavar="TEXT", help="With --from: text in the body.")
@click.option("--since", type=Moment(), help="With --from: start then, such as 2h ago.")
def dev(
    port: int | None,
    redis_url: str | None,
    sample: tuple[str, str] | None,
    url: str | None,
    since: datetime | None,
    **filters: Any,
) -> None:
    """Run Redis, the ingress, a worker and the console, and reload them when files change.

    History is kept in SQLite under .hookgate/. REDIS_URL and HOOKGATE_ARCHIVE_URL are ignored, as
    they may be production's.
    """
    if url is None and (since or any(filters.values())):
        raise click.UsageError("filters choose among another gateway's events, so give --from")
    follower = None
    if url is not None:
        follower = partial(Follower, url=url, filters=filters, since=since)
    develop(port, redis_url, sample, follower)

"""`hookgate tokens`."""

from typing import Any

import click

from hookgate.cli.filters import open_store
from hookgate.cli.output import as_json, say, say_json, say_table
from hookgate.operating.access import shell_user
from hookgate.operating.tokens import create_token, get_token, revoke_token
from hookgate.operating.words import stamp


@click.group()
def tokens() -> None:
    """Create, list and revoke tokens for the console's API and /metrics."""


@tokens.command()
@click.argument("name")
@click.option(
    "--role",
    type=click.Choice(["viewer", "operator", "metrics"]),
    required=True,
    help="A viewer changes nothing; metrics opens only /metrics.",
)
@click.option("--tenant", metavar="NAME", help="Only this tenant's events and endpoints.")
@click.option("--source", metavar="NAME", help="With --tenant: only in this source.")
@click.option("--expires", "expires_in", metavar="TIME", help="Such as 12h or 90d.")
def create(**options: Any) -> None:
    """Print a new token, once. Send it as `Authorization: Bearer TOKEN`."""
    token, secret = create_token(*open_store(with_history=False), shell_user(), **options)
    life = f"expires at {stamp(token.expires_at)} UTC" if token.expires_at else "does not expire"
    say(f"Created {token.name}, which {life}. It cannot be shown again.", aside=True)
    click.echo(secret)


@tokens.command("list")
@as_json
def list_tokens(as_json: bool) -> None:
    """List tokens, with no secrets."""
    store = open_store(with_history=False)[1]
    found, cursor = store.tokens.page(0)
    while cursor:
        more, cursor = store.tokens.page(cursor)
        found += more
    found = sorted(set(found), key=lambda token: token.name)
    if as_json:
        say_json(*found)
        return
    rows = [
        (
            token.name,
            token.role,
            "/".join(filter(None, (token.source, token.tenant))) or "-",
            "expired" if token.has_expired else stamp(end) if (end := token.expires_at) else "-",
            f"{stamp(token.created_at)} by {token.created_by}",
        )
        for token in found
    ]
    say_table(("NAME", "ROLE", "TENANT", "EXPIRES (UTC)", "CREATED"), rows)
    if not rows:
        say("No tokens.", aside=True)


@tokens.command()
@click.argument("name")
def revoke(name: str) -> None:
    """End a token at once, in every console."""
    store = open_store(with_history=False)[1]
    revoke_token(store, shell_user(), get_token(store, name))
    say(f"Revoked {name}.")

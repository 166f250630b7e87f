"""`hookgate tenants` and `hookgate endpoints`. Secrets come on standard input, not as arguments."""

import sys

import click

from hookgate.cli.filters import open_store
from hookgate.cli.output import as_json, say, say_json, say_table
from hookgate.errors import HookgateError
from hookgate.operating.access import shell_user
from hookgate.operating.endpoints import endpoints_of
from hookgate.operating.registering import Registrar, saved_tenant
from hookgate.senders.names import checked_tenant
from hookgate.store.registry.endpoints import Endpoints

_TENANTS_AT_ONCE = 200


@click.group()
def tenants() -> None:
    """Add, list and remove a source's tenants."""


@tenants.command("put")
@click.argument("source")
@click.argument("tenant")
@click.option("--api-token", is_flag=True, help="The input is its API token, not its secrets.")
@click.option("--verify-token", is_flag=True, help="The first line is its verify token.")
@click.option("--hook", help="Its webhook, for catch-up from GitHub, GitLab or Paddle.")
@click.option("--account", help="For a sender that needs one. Alone, it reads no input.")
def put_tenant(
    source: str,
    tenant: str,
    api_token: bool,
    verify_token: bool,
    hook: str | None,
    account: str | None,
) -> None:
    """Add or change a tenant. Its secrets come on standard input, one a line."""
    is_alone = account is not None and not (api_token or verify_token)
    lines = [] if is_alone else _read_lines("API token" if api_token else "secret")
    verifying = lines.pop(0) if verify_token else None
    if api_token and len(lines) != 1:
        raise HookgateError("--api-token takes one line on standard input")
    secrets, token = (None, lines[0]) if api_token else (lines or None, None)
    _registrar().put_tenant(
        source, tenant, secrets, api_token=token, verify_token=verifying, hook=hook, account=account
    )
    say(f"Saved {tenant} of {source}.")


@tenants.command("list")
@click.argument("source", required=False)
@as_json
def list_tenants(source: str | None, as_json: bool) -> None:
    """List tenants, with no secrets."""
    registry = _registrar().tenants
    if source and source not in registry.groups():
        registry.config.source(source)
    sources = [source] if source else registry.groups()
    found = [saved_tenant(name, *item) for name in sources for item in registry.items(name)]
    if as_json:
        say_json(*found)
        return
    rows = [(t.source, t.tenant, t.secrets, "yes" if t.has_api_token else "no") for t in found]
    say_table(("SOURCE", "TENANT", "SECRETS", "API TOKEN"), rows)
    if not rows:
        say("No tenants.", aside=True)


@tenants.command("remove")
@click.argument("source")
@click.argument("tenant")
def remove_tenant(source: str, tenant: str) -> None:
    """Forget a tenant's secrets and token. Its stored events stay."""
    _registrar().remove_tenant(source, tenant)
    say(f"Removed {tenant} of {source}.")


@tenants.command()
def rekey() -> None:
    """Encrypt all tenants and endpoints with the first key in HOOKGATE_ENCRYPTION_KEY."""
    say(f"Encrypted {_registrar().rekey():,} anew. Only the first key is needed now.")


@click.group()
def endpoints() -> None:
    """Add, list and remove the URLs that get tenants' published events."""


@endpoints.command("put")
@click.argument("tenant")
@click.argument("name")
@click.option("--url", help="Where to post. A new endpoint needs it.")
@click.option("--events", metavar="PATTERN", multiple=True, help="May be repeated.  [default: all]")
@click.option("--secret", is_flag=True, help="Read its secret from standard input.")
def put_endpoint(
    tenant: str, name: str, url: str | None, events: tuple[str, ...], secret: bool
) -> None:
    """Add an endpoint, or change and enable it. Prints its secret, unless you gave that."""
    given = _read_lines("secret")[0] if secret else None
    made = _registrar().put_endpoint(tenant, name, url, events or None, given)
    say(f"Saved {name} of {tenant}.", aside=True)
    if not given:
        click.echo(made)


@endpoints.command()
@click.argument("tenant")
@click.argument("name")
@click.option("--overlap", metavar="TIME", default="24h", help="How long the old one signs too.")
def rotate(tenant: str, name: str, overlap: str) -> None:
    """Give an endpoint a fresh secret, and print it."""
    click.echo(_registrar().rotate_endpoint(tenant, name, overlap))


@endpoints.command("list")
@click.argument("tenant", required=False)
@as_json
def list_endpoints(tenant: str | None, as_json: bool) -> None:
    """List endpoints. Only a URL's host is shown, since the rest may hold a token."""
    config, store = open_store(with_history=False)
    registry, found = Endpoints(config, store.redis), []
    owners = registry.groups() if tenant is None else [checked_tenant(tenant)]
    for start in range(0, len(owners), _TENANTS_AT_ONCE):
        found += endpoints_of(config, store, *owners[start : start + _TENANTS_AT_ONCE])
    if as_json:
        say_json(*found)
    else:
        rows = [
            (e.tenant, e.name, e.host or "-", " ".join(e.events), e.state, e.reason) for e in found
        ]
        say_table(("TENANT", "NAME", "HOST", "EVENTS", "STATE", ""), rows)
    if not found:
        say("No endpoints.", aside=True)


@endpoints.command("remove")
@click.argument("tenant")
@click.argument("name")
def remove_endpoint(tenant: str, name: str) -> None:
    """Remove an endpoint. Events that still wait for it are not sent."""
    _registrar().remove_endpoint(tenant, name)
    say(f"Removed {name} of {tenant}.")


def _registrar() -> Registrar:
    return Registrar(*open_store(with_history=False), shell_user())


def _read_lines(what: str) -> list[str]:
    if sys.stdin.isatty():
        return [click.prompt(f"The {what}", hide_input=True, err=True)]
    text = sys.stdin.buffer.read().decode(errors="surrogateescape").strip()
    if not text:
        raise HookgateError(f"give the {what} on standard input")
    return (
        [text]
        if text.startswith("-----BEGIN")
        else [*filter(None, map(str.strip, text.split("\n")))]
    )

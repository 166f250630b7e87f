"""`hookgate tenants` and `hookgate endpoints`. Secrets come on standard input, not as arguments."""

import sys
from urllib.parse import urlsplit

import click

from hookgate.cli.filters import open_store
from hookgate.cli.output import as_json, say, say_json, say_table
from hookgate.errors import HookgateError


@click.group()
def tenants() -> None:
    """Add, list and remove a source's tenants."""


@tenants.command("put")
@click.argument("source")
@click.argument("tenant")
@click.option("--api-token", is_flag=True, help="The input is its API token, not its secrets.")
@click.option("--verify-token", is_flag=True, help="The first line is Meta's verify token.")
@click.option("--hook", help="Its webhook, for catch-up from GitHub, GitLab or Paddle.")
def put_tenant(
    source: str, tenant: str, api_token: bool, verify_token: bool, hook: str | None
) -> None:
    """Add or change a tenant. Its secrets come on standard input, one a line."""
    from hookgate.tenants import put  # `hookgate --help` loads every command

    lines = _read_lines("API token" if api_token else "secret")
    verifying = lines.pop(0) if verify_token else None
    if api_token and len(lines) != 1:
        raise HookgateError("--api-token takes one line on standard input")
    secrets, token = (None, lines[0]) if api_token else (lines or None, None)
    put(source, tenant, secret=secrets, api_token=token, verify_token=verifying, hook=hook)
    say(f"Saved {tenant} of {source}.")


@tenants.command("list")
@click.argument("source", required=False)
@as_json
def list_tenants(source: str | None, as_json: bool) -> None:
    """List tenants, with no secrets."""
    from hookgate.store.registry.tenants import Tenants

    config, store = open_store()
    registry = Tenants(config, store.redis)
    if source and source not in registry.groups():
        config.source(source)
    found = [
        (name, tenant, len(record.secrets), bool(record.api_token))
        for name in ([source] if source else registry.groups())
        for tenant, record in registry.items(name)
    ]
    if as_json:
        for row in found:
            say_json(dict(zip(("source", "tenant", "secrets", "has_api_token"), row, strict=True)))
        return
    rows = [(*row, "yes" if has_token else "no") for *row, has_token in found]
    say_table(("SOURCE", "TENANT", "SECRETS", "API TOKEN"), rows)
    if not rows:
        say("No tenants.", aside=True)


@tenants.command("remove")
@click.argument("source")
@click.argument("tenant")
def remove_tenant(source: str, tenant: str) -> None:
    """Forget a tenant's secrets and token. Its stored events stay."""
    from hookgate.tenants import remove

    if not remove(source, tenant):
        raise HookgateError(f"{source} has no tenant {tenant!r}")
    say(f"Removed {tenant} of {source}.")


@tenants.command()
def rekey() -> None:
    """Encrypt all tenants and endpoints with the first key in HOOKGATE_ENCRYPTION_KEY."""
    from hookgate.store.registry.endpoints import Endpoints
    from hookgate.store.registry.tenants import Tenants

    config, store = open_store()
    registries = Tenants(config, store.redis), Endpoints(config, store.redis)
    registries[0].require_key()
    say(f"Encrypted {sum(r.rekey() for r in registries):,} anew. Only the first key is needed now.")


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
    from hookgate.endpoints import put

    given = _read_lines("secret")[0] if secret else None
    made = put(tenant, name, url=url, events=events or None, secret=given)
    say(f"Saved {name} of {tenant}.", aside=True)
    if not given:
        click.echo(made)


@endpoints.command()
@click.argument("tenant")
@click.argument("name")
@click.option("--overlap", metavar="TIME", default="24h", help="How long the old one signs too.")
def rotate(tenant: str, name: str, overlap: str) -> None:
    """Give an endpoint a fresh secret, and print it."""
    from hookgate.endpoints import rotate

    click.echo(rotate(tenant, name, overlap=overlap))


@endpoints.command("list")
@click.argument("tenant", required=False)
@as_json
def list_endpoints(tenant: str | None, as_json: bool) -> None:
    """List endpoints. Only a URL's host is shown, since the rest may hold a token."""
    from hookgate.senders.names import checked_tenant
    from hookgate.store.registry.endpoints import Endpoints

    config, store = open_store()
    registry, rows = Endpoints(config, store.redis), []
    for owner in registry.groups() if tenant is None else [checked_tenant(tenant)]:
        for name, each in registry.items(owner):
            host = urlsplit(each.url).netloc.rpartition("@")[2]
            state = "disabled" if each.disabled else "failing" if each.failing_since else "enabled"
            rows.append((owner, name, host, " ".join(each.events), state, each.disabled))
            if as_json:
                facts = {"events": each.events, "state": state, "reason": each.disabled or None}
                say_json({"tenant": owner, "name": name, "host": host, **facts})
    if not as_json:
        say_table(("TENANT", "NAME", "HOST", "EVENTS", "STATE", ""), rows)
    if not rows:
        say("No endpoints.", aside=True)


@endpoints.command("remove")
@click.argument("tenant")
@click.argument("name")
def remove_endpoint(tenant: str, name: str) -> None:
    """Remove an endpoint. Events that still wait for it are not sent."""
    from hookgate.endpoints import remove

    if not remove(tenant, name):
        raise HookgateError(f"{tenant} has no endpoint {name!r}")
    say(f"Removed {name} of {tenant}.")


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

"""`hookgate send`."""

import re
import sys
import time
from pathlib import Path
from urllib.parse import urlsplit

import click
lazy import httpx

from hookgate.cli.serve import default_port
from hookgate.config.loading import load_config
from hookgate.config.schema import Config
from hookgate.errors import BodyError, HookgateError, Refused
from hookgate.senders.hosts import LOOPBACK
from hookgate.senders.payloads import parse_json
from hookgate.senders.urls import tenant_url
from hookgate.telemetry.logs import printable
lazy from hookgate import senders
lazy from hookgate.config import sources
lazy from hookgate.store.registry.tenants import Tenants
lazy from hookgate.store.store import Store


@click.command()
@click.argument("source")
@click.argument("type")
@click.option("--data", help="JSON, @FILE, or - for standard input.  [default: a small sample]")
@click.option("--raw", is_flag=True, help="Send the data's bytes as they are, JSON or not.")
@click.option("--id", help="The delivery's ID.  [default: the one in the data, or a fresh one]")
@click.option("--url", help="The ingress, or the source's whole URL.  [default: the local one]")
@click.option("--tenant", metavar="NAME", help="Whose it is, where the source has tenants.")
@click.option(
    "--header",
    "-H",
    "headers",
    metavar="'NAME: VALUE'",
    multiple=True,
    help="A header to add or replace. It is signed if the sender signs it.",
)
def send(
    source: str,
    type: str,
    data: str | None,
    raw: bool,
    id: str | None,
    url: str | None,
    tenant: str | None,
    headers: tuple[str, ...],
) -> None:
    """Sign and post a delivery of this TYPE, as the SOURCE's sender would."""
    content: object = None if data is None else _read(data)
    if isinstance(content, bytes) and not raw:
        try:
            content = parse_json(content)
        except BodyError as error:
            cause = str(error).partition(";")[0].removeprefix("the body ")
            raise HookgateError(f"--data {cause}; for a file write @FILE, or add --raw") from None
    extra_headers = dict(map(_header, headers))
    try:
        click.echo(post(load_config(), source, type, content, id, url, tenant, extra_headers))
    except RecursionError:
        raise HookgateError("--data is nested too deeply to write an ID into: add --raw") from None


def post(
    config: Config,
    source: str,
    type: str,
    data: object = None,
    id: str | None = None,
    url: str | None = None,
    tenant: str | None = None,
    extra_headers: dict[str, str] | None = None,
) -> str:
    """What was sent, and the reply. Raises unless that was a 2xx."""
    receiver, field = sources.receiver_of(config, source), sources.tenant_field_of(config, source)
    public_url, own_path = config.source_url(source), f"/hooks/{source}"
    if config.source(source).has_tenant_urls:
        if tenant is None:
            raise HookgateError(f"each tenant of {source} has its own secret: give --tenant")
        found = Tenants(config, Store(config).redis).require(source, tenant)
        secrets, token, own_path = found.secrets, found.verify_token, f"{own_path}/{tenant}"
        receiver = receiver.for_tenant(tenant, secrets, token, found.account.split())
        public_url = public_url and tenant_url(public_url, tenant)
    elif tenant is not None and not field:
        raise HookgateError(f"the source {source} has no tenants, so leave --tenant out")
    else:
        secrets = sources.usable_secrets(config, source, receiver.sender)
        token = sources.verify_token_of(config, source)
    named = (field, tenant) if field and tenant else None
    request = senders.sign(
        receiver.sender,
        secrets[0] if secrets else "",
        type,
        data,
        id=id,
        url=public_url,
        tenant=named,
        verify_token=token,
        headers=extra_headers,
    )
    try:
        deliveries, _ = receiver.receive(request, time.time())
    except Refused:  # as a header that was given can cause; the ingress will say why
        deliveries = []
    if named and any(delivery.tenant != tenant for delivery in deliveries):
        raise HookgateError("--tenant cannot be written into this data: name the tenant in it")
    headers = {name.encode(): value.encode("latin-1") for name, value in request.headers.items()}
    try:
        parts = urlsplit(url or _local_url(config))
        path = parts.path if parts.path.strip("/") else own_path
        target = parts._replace(path=path, query=request.query or parts.query).geturl()
        remote = parts.hostname not in LOOPBACK  # only then through a proxy
        reply = httpx.request(
            request.method,
            target,
            content=request.body,
            headers=headers,
            timeout=35,
            trust_env=remote,
            verify=remote or parts.scheme != "http",  # loading the roots is most of a send's time
        )
    except (httpx.HTTPError, httpx.InvalidURL, ValueError) as error:
        hint = "check --url" if url else "start `hookgate dev` or `hookgate serve`, or give --url"
        raise HookgateError(f"cannot reach the ingress: {error}; {hint}") from None
    # An ID that the ingress makes up is not the one that was made up here.
    sent = ", ".join(f"{source} {d.type} {d.id * d.has_id}".rstrip() for d in deliveries[:3])
    summary = f"{reply.status_code} {reply.text[:500].strip() or reply.reason_phrase}"
    summary += f": {sent}" if sent else ""
    if not reply.is_success:
        raise HookgateError(printable(summary))
    if deliveries and deliveries[0].type == "unknown" != type:
        summary += f"; to get a type, set sources.{source}.type to where it is"
    return printable(summary)


def _header(line: str) -> tuple[str, str]:
    found = re.fullmatch(r"([!#$%&'*+.^`|~\w-]+):[ \t]*(.*?)[ \t]*", line, re.ASCII)
    if not (found and found[2].isprintable()):
        raise HookgateError("--header must be like 'X-Name: value', on one line")
    if found[1].lower() in ("content-length", "transfer-encoding"):
        raise HookgateError(f"--header cannot set {found[1]}, which follows from the data")
    return found[1], found[2]


def _local_url(config: Config) -> str:
    if config.dev_ingress_file.exists():
        return config.dev_ingress_file.read_text()
    return f"http://127.0.0.1:{default_port()}"


def _read(data: str) -> bytes:
    if data in ("-", "@-"):
        return sys.stdin.buffer.read()
    if not data.startswith("@"):
        return data.encode(errors="surrogateescape")
    try:
        return Path(data[1:]).expanduser().read_bytes()
    except OSError as error:
        raise HookgateError(f"cannot read {data[1:]}: {error.strerror}") from None

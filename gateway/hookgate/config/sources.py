"""From a source's configuration to its sender and receiver."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from secrets import token_hex

from hookgate.config.schema import Config, Source
from hookgate.config.secrets import listed, read_secrets
from hookgate.errors import ConfigError
from hookgate.senders import Field, Receiver, Sender, sender_for
from hookgate.senders.places import tenant_field
from hookgate.senders.recipes import given


def sender_of(config: Config, name: str) -> Sender:
    """Sources that describe their sender alike share one, as thousands of them may."""
    source = config.source(name)
    made: dict[str, Sender] = config.__dict__.setdefault("senders", {})
    if (description := repr(given(source))) not in made:
        config.allow_imports()
        with naming(f"sources.{name}"):
            made[description] = sender_for(source)
    return made[description]


def secrets_of(config: Config, name: str) -> list[str]:
    source = config.source(name)
    return read_secrets(config, f"sources.{name}", source.secret_env, source.secret_file)


def usable_secrets(config: Config, name: str, sender: Sender) -> list[str]:
    """None, if the source names none and its sender can do without."""
    source = config.source(name)
    is_named = source.secret_env or source.secret_file
    return secrets_of(config, name) if is_named or sender.needs_secret else []


def verify_token_of(config: Config, name: str) -> str:
    variable = config.source(name).verify_token_env
    return read_secrets(config, f"sources.{name}", variable, None)[0] if variable else ""


def awaited_secret(config: Config, name: str) -> Path | None:
    """The file for the secret that a handshake is to bring, while the source has none."""
    source = config.source(name)
    if not source.setup:
        return None
    if source.secret_env or len(files := listed(source.secret_file)) != 1:
        raise ConfigError(
            f"sources.{name}: setup needs one secret_file to write, and no secret_env"
        )
    path = config.directory / files[0]
    return None if path.exists() else path


def tenant_field_of(config: Config, name: str) -> Field | None:
    """Where the source's deliveries name their tenant, if they do."""
    source = config.source(name)
    with naming(f"sources.{name}"):
        return tenant_field(source.tenant) if source.tenant and not source.has_tenant_urls else None


def receiver_of(config: Config, name: str) -> Receiver:
    source, sender, tenant = (
        config.source(name),
        sender_of(config, name),
        tenant_field_of(config, name),
    )
    secrets = None
    if source.has_tenant_urls:
        with naming(f"sources.{name}"):
            _require_tenants_apart(source, sender)
    elif awaited_secret(config, name):
        secrets = [token_hex(32)]  # which nothing is signed with
    else:
        secrets = usable_secrets(config, name, sender)
    token = verify_token_of(config, name)
    with naming(f"sources.{name}"):
        return Receiver(
            sender, secrets, url=config.source_url(name), verify_token=token, tenant=tenant
        )


def _require_tenants_apart(source: Source, sender: Sender) -> None:
    for key in ("secret_env", "secret_file", "account", "setup"):
        if getattr(source, key):
            raise ConfigError(
                f'with tenant = "url" each tenant has its own secrets and account, so remove {key}'
            )
    if sender.scheme.key_source and not (
        sender.needs_account or sender.url_token or sender.scheme.needs_url
    ):
        raise ConfigError(
            "tenants would share the sender's keys, so one could pass for another: "
            "use {account} or {url} in what is signed, or set url_token"
        )


@contextmanager
def naming(table: str) -> Iterator[None]:
    """Says which table of the configuration an error is about."""
    try:
        yield
    except ConfigError as error:
        raise ConfigError(f"{table}: {error}") from None

"""Reading secrets, and keeping them out of text that is logged or stored."""

import os
import re
from contextlib import suppress
from urllib.parse import unquote

from hookgate.config import Config, Destination, Names, Source, read_text
from hookgate.errors import ConfigError

_SHORTEST_REDACTED = 6  # hiding a shorter value would garble ordinary words

_known: set[str] = set()


def read_secrets(config: Config, owner: str, env: Names | None, file: Names | None) -> list[str]:
    """The values of these variables and files, none of them blank. `owner` is for messages."""
    found = [(f"the variable {name}", os.environ.get(name)) for name in listed(env)]
    try:
        found += [(f"the file {n}", read_text(config.directory / n)) for n in listed(file)]
    except ConfigError as error:
        raise ConfigError(f"{owner}: {error}") from None
    if not found:
        raise ConfigError(f"{owner} has no secret: name its variable or its file")
    values = []
    for place, value in found:
        if value is None:
            if not re.fullmatch(r"the variable [A-Za-z_]\w*", place) or "whsec_" in place:
                place = "its variable (give the variable's name, not the secret)"
            raise ConfigError(f"{owner}: {place} is not set; set it in the environment or .env")
        if not value.strip():
            raise ConfigError(f"{owner}: {place} is blank; put the secret in it")
        values.append(conceal(value.strip()))
    return values


def conceal(secret: str) -> str:
    """Have `redact` hide this value from now on."""
    if len(secret) >= _SHORTEST_REDACTED:
        _known.add(secret)
    return secret


def forget(secret: str) -> None:
    """For a token that has expired, so that `redact` does not slow down as tokens pile up."""
    _known.discard(secret)


def conceal_configured(config: Config) -> None:
    """Hide every configured secret that this process can see, whether or not it uses it."""
    tables: list[Source | Destination] = [*config.sources.values(), *config.destinations.values()]
    for table in tables:
        with suppress(ConfigError):
            read_secrets(config, "", table.secret_env, table.secret_file)
    for source in config.sources.values():
        if source.api:
            with suppress(ConfigError):
                read_secrets(config, "", source.api.token_env, source.api.token_file)
    if password := re.search(r"://[^:/]*:(.+)@", config.redis_url):
        conceal(password[1])
        conceal(unquote(password[1]))


def redact(text: str) -> str:
    for secret in sorted(_known, key=len, reverse=True):
        text = text.replace(secret, "[secret]")
    return text


def listed(names: Names | None) -> list[str]:
    return [names] if isinstance(names, str) else names or []

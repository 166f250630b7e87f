"""Which headers a forward carries: the sender's, then the destination's configured ones."""

import re
from collections.abc import Mapping
from functools import lru_cache
from urllib.parse import quote

from hookgate.config.schema import Config, Destination
from hookgate.config.secrets import read_secrets
from hookgate.errors import ConfigError
from hookgate.telemetry.redaction import conceal

_NAME = re.compile(r"[!#$%&'*+.^_`|~0-9A-Za-z-]+")
_UNSENDABLE = re.compile(r"[\x00-\x08\x0a-\x1f\x7f\ud800-\udfff]")

# About one connection, or written by us. Svix's libraries take svix-* for webhook-*.
_OURS = re.compile(
    r"connection|keep-alive|proxy-.*|te|trailer|transfer-encoding|upgrade|expect|content-length"
    r"|(webhook|svix|x-webhook)-(id|timestamp|signature)|x-webhook-event|x-hookgate-.*"
)
_NOT_PASSED_ON = re.compile(
    r"host|user-agent|accept-encoding|http2-settings"
    # A destination would take these for its own proxy's word.
    r"|forwarded|x-forwarded-.*|x-real-ip|true-client-ip|cf-.*|cdn-loop|via"
    # These would let a sender choose the method or path, under our signature.
    r"|x-(http-)?method(-override)?|x-(original|rewrite)-ur[il]"
    # Of a whole batch, where an event is one item.
    r"|content-md5|(content-|repr-)?digest"
)


def configured_headers(config: Config, table: str, destination: Destination) -> dict[str, str]:
    secret = {}
    for name, variable in destination.headers_env.items():
        [secret[name]] = read_secrets(config, f"{table}.headers_env", variable, None)
        conceal(secret[name].split()[-1])  # a reply may quote the token without its "Bearer"
    headers: dict[str, str] = {}
    for name, value in (*destination.headers.items(), *secret.items()):
        if not _NAME.fullmatch(name):  # not shown: it may be "Name: secret"
            raise ConfigError(f"{table}: a header's name has a space, a colon or the like in it")
        if _OURS.fullmatch(_as_read(name)):
            raise ConfigError(f"{table}: the header {name} is hookgate's to write; remove it")
        if name.lower() in headers:
            raise ConfigError(f"{table}: the header {name} is given twice")
        if _UNSENDABLE.search(value):
            raise ConfigError(f"{table}: the header {name} must be one line of UTF-8 text")
        headers[name.lower()] = value
    return headers


def headers_for(stored: Mapping[str, str], configured: dict[str, str]) -> dict[str, str]:
    taken = frozenset(map(_as_read, configured))
    return {
        name: value if value.isprintable() else _UNSENDABLE.sub(_escaped, value)
        for name, value in stored.items()
        if _is_passed_on(name, taken)
    } | configured


@lru_cache(2048)
def _is_passed_on(name: str, taken: frozenset[str]) -> bool:
    read = _as_read(name)
    stays_behind = read in taken or _OURS.fullmatch(read) or _NOT_PASSED_ON.fullmatch(read)
    return bool(_NAME.fullmatch(name) and not stays_behind)


def _as_read(name: str) -> str:
    """WSGI, Rack and PHP do not tell `_` from `-`."""
    return name.lower().replace("_", "-")


def _escaped(character: re.Match[str]) -> str:
    return quote(character[0], errors="surrogatepass")

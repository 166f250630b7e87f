"""Connecting to Redis, and turning its errors into ours."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from urllib.parse import quote, urlencode, urlsplit

from redis import Redis, exceptions
from redis.backoff import NoBackoff
from redis.connection import Connection, SSLConnection, parse_url
from redis.retry import Retry
from redis.sentinel import Sentinel

from hookgate.errors import ConfigError, StoreError
from hookgate.secrets import redact

# redis-py's own retries would outlast a sender's time limit, so callers retry instead.
_OPTIONS: dict[str, Any] = {
    "protocol": 2,
    "socket_timeout": 4,
    "socket_connect_timeout": 2,
    "retry": Retry(NoBackoff(), 0),
}
_SENTINEL = re.compile(r"(rediss?)\+sentinel://(.*@)?([^/@]+)/([^/?]+)(/\d+)?(\?.*)?")


def connect(url: str) -> Redis:
    """A client for `url`. Nothing is sent until it is used."""
    try:
        if "+sentinel://" in url:
            return _through_sentinel(url)
        return Redis.from_url(url, **_OPTIONS)
    except (ValueError, TypeError):
        raise ConfigError(
            "REDIS_URL must look like redis://[user:password@]host:port[/db], rediss://..., "
            "unix:///path, or redis+sentinel://[:password@]host:port,host:port/service[/db]"
        ) from None


def url_of(redis: Redis) -> str | None:
    """Where someone else's client leads, if a URL can say it."""
    pool = redis.connection_pool
    given = {name: value for name, value in pool.connection_kwargs.items() if value is not None}
    login = f"{quote(given.get('username', ''), '')}:{quote(given.get('password', ''), '')}@"
    query = urlencode({k: v for k, v in given.items() if k == "db" or k.startswith("ssl_")})
    if "path" in given:
        return f"unix://{login}{quote(given['path'])}?{query}"
    if "host" not in given:
        return None
    scheme = "rediss" if issubclass(pool.connection_class, SSLConnection) else "redis"
    host = f"[{given['host']}]" if ":" in given["host"] else given["host"]
    return f"{scheme}://{login}{host}:{given.get('port', 6379)}?{query}"


def _through_sentinel(url: str) -> Redis:
    parts = _SENTINEL.fullmatch(url)
    if not parts:
        raise ValueError(url)
    scheme, login, hosts, service, db, query = parts.groups("")
    options = _OPTIONS | parse_url(f"{scheme}://{login}{db}{query}")  # type: ignore[no-untyped-call]
    if options.pop("connection_class", None):
        options["ssl"] = True
    for_sentinels = {k: v for k, v in options.items() if k not in ("db", "username", "password")}
    for_sentinels |= {"password": options.pop("sentinel_password", None), "socket_timeout": 1}
    for_sentinels.pop("sentinel_password", None)
    addresses = [urlsplit(f"//{host}") for host in hosts.split(",")]
    sentinel = Sentinel(
        [(a.hostname or "", a.port or 26379) for a in addresses],
        sentinel_kwargs=for_sentinels,
        **options,
    )
    primary: Redis = sentinel.master_for(service)
    return primary


@contextmanager
def redis_errors(redis: Redis) -> Iterator[None]:
    try:
        yield
    except exceptions.AuthenticationError:
        raise ConfigError("Redis refused the login: check REDIS_URL's user and password") from None
    except exceptions.NoPermissionError as error:
        raise ConfigError(f"Redis's ACL forbids what hookgate needs: {error}") from None
    except exceptions.OutOfMemoryError:
        raise StoreError("Redis is full: raise its maxmemory, or let the workers drain") from None
    except (exceptions.RedisError, OSError) as error:
        # The idle connections lead to the same server, which may no longer be the primary.
        redis.connection_pool.disconnect(inuse_connections=False)
        raise StoreError(f"Redis is not available: {redact(str(error))}") from None


@contextmanager
def one_connection(redis: Redis) -> Iterator[Connection]:
    """For commands that must share a connection, such as a write and its WAIT."""
    with redis_errors(redis):
        connection = redis.connection_pool.get_connection()
        try:
            yield connection
        except BaseException:
            connection.disconnect()  # type: ignore[no-untyped-call]
            raise
        finally:
            redis.connection_pool.release(connection)


def ask(connection: Connection, *command: object) -> Any:
    connection.send_command(*command)  # type: ignore[no-untyped-call]
    return connection.read_response()

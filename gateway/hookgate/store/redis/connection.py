"""Connecting to Redis, and turning its errors into ours."""

import re
import ssl
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from urllib.parse import quote, urlencode, urlsplit

from redis import ConnectionPool, Redis, exceptions
from redis.backoff import NoBackoff
from redis.connection import Connection, SSLConnection, parse_url
from redis.retry import Retry

from hookgate.errors import ConfigError, StoreError
from hookgate.store.redis import sentinel
from hookgate.telemetry.redaction import conceal, redact

_TIMEOUTS = {"socket_timeout": 4, "socket_connect_timeout": 2}
# A URL that is shared with other programs must not change these. redis-py's own retries would
# outlast a sender's time limit, so callers retry instead.
_FIXED = {"protocol": 2, "decode_responses": False, "retry": Retry(NoBackoff(), 0)}
_FORMS = (
    "REDIS_URL must look like redis://[user:password@]host:port[/db], rediss://..., unix:///path, "
    "or redis+sentinel://[:password@]host:port,host:port/service[/db]. "
    "In a password, percent-encode any of / ? # @ %"
)
_TRUST = (
    "Use the host name on it, and for a private CA add ?ssl_ca_certs=/path/ca.pem to REDIS_URL. "
    "If your host offers no CA file, ?ssl_cert_reqs=none encrypts without verifying"
)
_LOOSEN = (
    "Issue it and its CA's again as RFC 5280 asks, or add "
    "ssl_exclude_verify_flags=VERIFY_X509_STRICT to REDIS_URL's query"
)
_ONLY_WHEN_STRICT = range(80, 95)  # OpenSSL's X509_V_ERR_ codes for a certificate's form


def connect(url: str) -> Redis:
    """A client for `url`. Nothing is sent until it is used."""
    try:
        if "+sentinel://" in url:
            url, sentinels, service = sentinel.split_url(url)
            client = sentinel.primary(sentinels, service, _options(url))
        else:
            client = Redis.from_pool(ConnectionPool(**_options(url)))
        pool = client.connection_pool
        pool.connection_class(**pool.connection_kwargs)  # opens nothing, but reads each option
    except ValueError:
        raise ConfigError(_FORMS) from None
    except (TypeError, exceptions.RedisError) as error:
        cause = redact(str(error).rpartition("keyword argument ")[2])
        raise ConfigError(f"REDIS_URL has an option that does not fit it: {cause}") from None
    return client


def _options(url: str) -> dict[str, Any]:
    options: dict[str, Any] = parse_url(url)  # type: ignore[no-untyped-call]
    parts = urlsplit(url)
    # redis-py would read the start of a password with one of / ? # as the address.
    misread = parts.fragment or ("@" in parts.query and "=" not in parts.query.partition("@")[0])
    if misread or not re.fullmatch(r"/.+" if parts.scheme == "unix" else r"/?\d*/?", parts.path):
        raise ValueError
    for name, value in options.items():
        if name.endswith("password"):
            conceal(value)
        elif name in ("ssl_ca_certs", "ssl_certfile", "ssl_keyfile") and not Path(value).is_file():
            raise ConfigError(f"REDIS_URL's {name} names no file: {value}")
    # Never shorter: workers block for up to 2 s, and a write waits up to 3 s to be confirmed.
    patience = max(options.get("socket_timeout", 0), _TIMEOUTS["socket_timeout"])
    return _TIMEOUTS | options | _FIXED | {"socket_timeout": patience}


def url_of(redis: Redis) -> str | None:
    """Where someone else's client leads, if a URL can say it."""
    pool = redis.connection_pool
    given = {name: value for name, value in pool.connection_kwargs.items() if value is not None}
    login = f"{quote(given.get('username', ''), '')}:{quote(given.get('password', ''), '')}@"
    for name in given.keys() & {"ssl_include_verify_flags", "ssl_exclude_verify_flags"}:
        given[name] = ",".join(flag.name for flag in given[name])
    query = urlencode({k: v for k, v in given.items() if k == "db" or k.startswith("ssl_")})
    if "path" in given:
        return f"unix://{login}{quote(given['path'])}?{query}"
    if "host" not in given:
        return None
    scheme = "rediss" if issubclass(pool.connection_class, SSLConnection) else "redis"
    host = f"[{given['host']}]" if ":" in given["host"] else given["host"]
    return f"{scheme}://{login}{host}:{given.get('port', 6379)}?{query}"


def promotable_replicas(redis: Redis) -> int | None:
    """None without Sentinel."""
    pool = redis.connection_pool
    return pool.promotable if isinstance(pool, sentinel.PrimaryPool) else None


@contextmanager
def redis_errors(redis: Redis) -> Iterator[None]:
    try:
        yield
    except exceptions.AuthenticationError:
        both = isinstance(redis.connection_pool, sentinel.PrimaryPool)
        logins = "user, password and sentinel_password" if both else "user and password"
        raise ConfigError(f"Redis refused the login: check REDIS_URL's {logins}") from None
    except exceptions.NoPermissionError as error:
        raise ConfigError(f"Redis's ACL forbids what hookgate needs: {error}") from None
    except exceptions.OutOfMemoryError:
        raise StoreError("Redis is full: raise its maxmemory, or let the workers drain") from None
    except (exceptions.RedisError, OSError) as error:
        if isinstance(refusal := error.__cause__, ssl.SSLCertVerificationError):
            remedy = _LOOSEN if refusal.verify_code in _ONLY_WHEN_STRICT else _TRUST
            raise ConfigError(
                f"Redis's certificate is not trusted ({refusal.verify_message}). {remedy}"
            ) from None
        # The idle connections lead to the same server, which may no longer be the primary.
        redis.connection_pool.disconnect(inuse_connections=False)
        raise StoreError(f"Redis is not available: {redact(str(error))}") from None


@contextmanager
def one_connection(redis: Redis, *, keep: bool = False) -> Iterator[Connection]:
    """For commands that must share a connection, such as a write and its WAIT.

    With `keep`, and no error, it is the caller's to release.
    """
    with redis_errors(redis):
        connection = redis.connection_pool.get_connection()
        try:
            yield connection
        except BaseException:
            keep = False
            connection.disconnect()  # type: ignore[no-untyped-call]
            raise
        finally:
            if not keep:
                redis.connection_pool.release(connection)


def ask(connection: Connection, *command: object) -> Any:
    connection.send_command(*command)  # type: ignore[no-untyped-call]
    return connection.read_response()

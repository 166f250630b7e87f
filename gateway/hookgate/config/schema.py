"""`hookgate.toml`: its shape and its defaults."""

import os
import re
import sys
from collections.abc import Collection
from ipaddress import IPv4Network, IPv6Network, ip_network
from itertools import islice
from pathlib import Path
from typing import Annotated, Literal, get_args
from urllib.parse import urlsplit

import msgspec

from hookgate.config.console import ConsoleSettings
from hookgate.errors import ConfigError
from hookgate.senders.options import Seconds, SenderOptions, Table

APP = "app"  # the built-in source of published events
DAY = 86_400
ENCRYPTION_KEY = "HOOKGATE_ENCRYPTION_KEY"
REDIS_URLS = ("HOOKGATE_REDIS_URL", "REDIS_URL")  # an application's own may be its cache
LOCAL_FORWARDS = "HOOKGATE_LOCAL_FORWARDS"  # set by `hookgate dev --from` for its worker

_SOURCES_NAMED = 50

Durability = Literal["auto", "disk", "replica", "memory"]
Count = Annotated[int, msgspec.Meta(ge=1)]
Patterns = Annotated[list[str], msgspec.Meta(min_length=1)]
Names = str | list[str]


class RedisSettings(Table, frozen=True):
    durability: Durability | None = None


class RetryPolicy(Table, frozen=True):
    attempts: Count = 15
    first_delay: Seconds = 1
    max_delay: Seconds = 3600
    max_postponement: Seconds = DAY

    def __post_init__(self) -> None:
        if self.first_delay > self.max_delay:
            raise ValueError("first_delay must not be more than max_delay")


class Retention(Table, frozen=True):
    """None: as the table above it says, or else the default."""

    done: Seconds | None = None
    unhandled: Seconds | None = None


class IngressLimits(Table, frozen=True):
    body_deadline: Seconds = 30  # the longest that any known sender waits for its reply
    max_buffered: Count = 256 * 2**20


class WorkerSettings(Table, frozen=True):
    lease: Seconds = 15  # long enough to ride out a slow Redis, short enough to recover within 30
    stop_within: Seconds = 25  # most hosts send SIGKILL 30 s after SIGTERM

    def __post_init__(self) -> None:
        if self.lease < 2:
            raise ValueError("lease must be at least 2 seconds")


class Alerts(Table, frozen=True):
    url_env: str | None = None
    backlog_age: Seconds = 300
    rejections: Count = 10
    quiet: Seconds = 900


class ApiSettings(Table, frozen=True):
    provider: str | None = None
    token_env: str | None = None
    token_file: str | None = None
    app_id: int | str | None = None
    private_key_env: str | None = None
    private_key_file: str | None = None
    base_url: str | None = None
    lag: Seconds = 30
    fields: dict[str, str] = {}  # Shopify's GraphQL gives only the fields that are asked for


class CatchUpSettings(Table, frozen=True):
    hook: str | None = None
    every: Seconds = 300
    pace: Seconds = 1  # between redeliveries, as GitHub asks
    accounts: list[str] = []  # Stripe lists each connected account's events apart


class Source(SenderOptions, frozen=True, kw_only=True):
    secret_env: Names = []
    secret_file: Names = []
    verify_token_env: str | None = None
    url: str | None = None
    path: Names = []
    events: Patterns | None = None
    repeats: Literal["run", "review"] = "run"
    refs: list[str] = []
    retention: Retention = Retention()
    api: ApiSettings | None = None
    catch_up: CatchUpSettings | None = None
    tenant: Annotated[str, msgspec.Meta(min_length=1)] | None = None

    @property
    def paths(self) -> list[str]:
        return [self.path] if isinstance(self.path, str) else self.path

    @property
    def has_tenant_urls(self) -> bool:
        """Each tenant then has its own secrets and IDs too."""
        return self.tenant == "url"

    @property
    def provider(self) -> str:
        return (self.api and self.api.provider) or self.sender


class EndpointSettings(Table, frozen=True):
    allow: list[str] = []
    timeout: Seconds = 15
    concurrency: Count = 8
    rate: tuple[Count, Seconds] | None = None
    retry_for: Seconds = 3 * DAY

    def __post_init__(self) -> None:
        try:
            _ = self.networks
        except ValueError as error:
            raise ValueError(f'allow takes networks such as "10.2.0.0/16": {error}') from None

    @property
    def networks(self) -> list[IPv4Network | IPv6Network]:
        return [ip_network(network) for network in self.allow]


class Destination(Table, frozen=True):
    url: str
    events: Annotated[dict[str, Patterns], msgspec.Meta(min_length=1)]
    secret_env: Names = []
    secret_file: Names = []
    signature: Literal["standard", "timestamped"] = "standard"
    timeout: Seconds = 15
    attempts: Count | None = None
    concurrency: Count = 16
    rate: tuple[Count, Seconds] | None = None
    headers: dict[str, str] = {}
    headers_env: dict[str, str] = {}

    def __post_init__(self) -> None:
        _require_http("url", self.url)


class Config(Table, frozen=True, dict=True):
    handlers: str | None = None
    project: Annotated[str, msgspec.Meta(min_length=1)] | None = None
    public_url: str | None = None
    redis: RedisSettings = RedisSettings()
    retry: RetryPolicy = RetryPolicy()
    retention: Retention = Retention()
    ingress: IngressLimits = IngressLimits()
    workers: WorkerSettings = WorkerSettings()
    alerts: Alerts = Alerts()
    console: ConsoleSettings = ConsoleSettings()
    endpoints: EndpointSettings = EndpointSettings()
    sources: dict[str, Source] = {}
    destinations: dict[str, Destination] = {}

    def __post_init__(self) -> None:
        if self.public_url:
            _require_http("public_url", self.public_url)
        if APP in self.sources:
            raise ValueError(f"the source name {APP!r} is reserved for publish()")
        for name in (*self.sources, *self.destinations):
            if not re.fullmatch(r"[A-Za-z0-9_-]{1,64}", name):
                raise ValueError(f"the name {name!r} must be 1 to 64 letters, digits, _ or -")
        _check_paths(self.sources)
        for name, destination in self.destinations.items():
            for source in (s for s in destination.events if s not in self.sources and s != APP):
                raise ValueError(f"destinations.{name}.events names no known source: {source!r}")

    @property
    def directory(self) -> Path:
        """Where the file is: relative paths and the handlers' import start here."""
        directory: Path = self.__dict__.get("directory", Path.cwd())
        return directory

    @property
    def source_names(self) -> list[str]:
        return [*self.sources, APP]

    @property
    def dev_directory(self) -> Path:
        return self.directory / ".hookgate"

    @property
    def dev_url_file(self) -> Path:
        return self.dev_directory / "redis-url"

    @property
    def dev_ingress_file(self) -> Path:
        return self.dev_directory / "ingress-url"

    @property
    def redis_url(self) -> str:
        for name in REDIS_URLS:
            if url := os.environ.get(name, "").strip():
                return url
        if self.dev_url_file.exists():
            return self.dev_url_file.read_text()
        return "redis://127.0.0.1:6379"

    @property
    def durability(self) -> str:
        chosen = os.environ.get("HOOKGATE_DURABILITY", "").strip() or self.redis.durability
        if chosen and chosen not in get_args(Durability):
            raise ConfigError("HOOKGATE_DURABILITY must be auto, disk, replica or memory")
        return chosen or "auto"

    @property
    def has_encryption_key(self) -> bool:
        return bool(os.environ.get(ENCRYPTION_KEY, "").strip())

    @property
    def archive_url(self) -> str | None:
        """The private Redis of `hookgate dev` has one of its own, whatever the variable says."""
        if self.dev_archive_file.exists() and self.dev_archive_file.read_text() == self.redis_url:
            return "sqlite:///.hookgate/archive.db"
        return os.environ.get("HOOKGATE_ARCHIVE_URL", "").strip() or None

    @property
    def dev_archive_file(self) -> Path:
        """Holds the URL of the Redis that the archive of `hookgate dev` is for."""
        return self.dev_directory / "archive-for"

    def retention_of(self, source: str = "") -> dict[str, float]:
        """Seconds for which the source's ended events can be found, by status."""
        own = self.sources[source].retention if source in self.sources else Retention()
        return {
            "done": own.done or self.retention.done or (90 if self.archive_url else 3) * DAY,
            "unhandled": own.unhandled or self.retention.unhandled or 30 * DAY,
        }

    def source(self, name: str) -> Source:
        if name not in self.sources:
            known = some_of(self.sources)
            raise ConfigError(f"no source named {name!r}; the configuration has: {known}")
        return self.sources[name]

    def source_url(self, name: str) -> str | None:
        """The address that the sender was given."""
        source = self.sources[name]
        path = next(iter(source.paths), f"/hooks/{name}")
        return source.url or (self.public_url and self.public_url.rstrip("/") + path)

    def allow_imports(self) -> None:
        """Let import paths in the file start from its directory."""
        if str(self.directory) not in sys.path:
            sys.path.insert(0, str(self.directory))


def some_of(sources: Collection[str]) -> str:
    """For a message, which thousands of names would bury."""
    more = ["..."] * (len(sources) > _SOURCES_NAMED)
    return ", ".join([*islice(sources, _SOURCES_NAMED), *more]) or "none"


def _check_paths(sources: dict[str, Source]) -> None:
    taken = {"/healthz": "the ingress itself", "/readyz": "the ingress itself"}
    taken |= {f"/hooks/{name}": name for name in sources}
    for name, source in sources.items():
        for path in source.paths:
            if not re.fullmatch(r"/[^\s?#{}%]*", path):
                raise ValueError(
                    f'sources.{name}.path must be like "/stripe/webhook", with no host, query, '
                    "space, brace or % escape"
                )
            if (owner := taken.setdefault(path.rstrip("/"), name)) != name:
                raise ValueError(f"sources.{name}.path: {path} belongs to {owner}")


def _require_http(key: str, url: str) -> None:
    parts = urlsplit(url)
    if parts.scheme not in ("http", "https") or not parts.hostname:
        raise ValueError(f"{key} must start with https:// or http:// and name a host")

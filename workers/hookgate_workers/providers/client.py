"""HTTP to one API. Credentials stay on its origin, and all workers obey its rate limits."""

import time
from abc import ABC, abstractmethod
from copy import copy
from http.cookiejar import CookieJar, DefaultCookiePolicy
from typing import Any, Self

import httpx

from hookgate.config.schema import ApiSettings, Config
from hookgate.config.secrets import read_secrets
from hookgate.errors import AttemptFailed, BodyError, ConfigError, RetryLater
from hookgate.senders.payloads import parse_json
from hookgate.store.registry import note_names
from hookgate.store.store import Store
from hookgate.telemetry.redaction import redact
from hookgate_workers.providers.fields import dig

TIMEOUT = 15  # GitHub itself gives up on a request after 10 s
MOST_REDIRECTS = 5
LONGEST_PAUSE = 3600  # no limit of either API spans more than an hour


class ErrorReply(AttemptFailed):
    """The API answered, and not with success."""

    def __init__(self, message: str, status: int) -> None:
        super().__init__(message)
        self.status = status


class Client(ABC):
    """Thread-safe, with pooled connections."""

    name: str
    default_url: str
    credentials_hint: str
    first_pause: float
    """The wait after a rate limit that names none."""

    def __init__(self, config: Config, source_name: str, store: Store) -> None:
        self.table = f"sources.{source_name}.api"
        self.tenant = ""
        source = config.source(source_name)
        self.settings = settings = source.api or ApiSettings()
        is_given = bool(settings.token_env or settings.token_file or settings.app_id)
        if is_given and source.has_tenant_urls:
            # A tenant can sign any body, so it could have us fetch whatever these may read.
            raise ConfigError(
                f'[{self.table}]: with tenant = "url" each tenant has its own api_token, '
                "so remove the credentials here"
            )
        self.has_credentials = is_given or not source.tenant
        self.base_url = (self.settings.base_url or self.default_url).rstrip("/")
        self._origin = _origin(self.base_url)
        if not self._origin or self._origin[0] not in ("http", "https"):
            raise ConfigError(
                f"{self.table}.base_url must be like {self.default_url}, with no user or password"
            )
        self._config = config
        self._notes = store.notes
        no_cookies = CookieJar(DefaultCookiePolicy(allowed_domains=[]))  # tenants share the client
        self._http = httpx.Client(
            timeout=TIMEOUT, headers={"user-agent": "hookgate"}, cookies=no_cookies
        )

    def for_tenant(self, tenant: str, token: str) -> Self:
        """One that shares this one's connections, with a tenant's token and so its own limits."""
        own = copy(self)
        own.tenant, own.table = tenant, f"tenant {tenant}"
        own._use_token(token)
        return own

    @abstractmethod
    def _use_token(self, token: str) -> None: ...

    def close(self) -> None:
        self._http.close()

    def url(self, path: str) -> str:
        return self.base_url + path

    def follow(self, reply: httpx.Response, link: str) -> str:
        """The URL that a link in a reply names, if we may send credentials there."""
        try:
            return self._own(str(reply.url.join(link)))
        except (httpx.InvalidURL, ValueError):
            raise AttemptFailed(f"{self.name} gave a link that is not a URL") from None

    def data(self, reply: httpx.Response) -> Any:
        """The JSON of a successful reply."""
        if not reply.is_success:
            raise self.failure(reply)
        try:
            return parse_json(reply.content)
        except BodyError:
            raise self._not_the_api(reply) from None

    def record(self, reply: httpx.Response) -> dict[str, Any]:
        """As `data`, for one object: a stray `null` must not pass for a deleted entity."""
        if not isinstance(data := self.data(reply), dict):
            raise self._not_the_api(reply)
        return data

    def failure(self, reply: httpx.Response, advice: str = "") -> ErrorReply:
        if not advice and reply.status_code in (401, 403, 404):
            whose = f"of the tenant {self.tenant}" if self.tenant else f"in [{self.table}]"
            advice = f"check the credentials {whose}, and what they may access"
        said = error_field(reply, "message") or error_field(reply, "error.message")
        message = f"{self.name} answered {reply.status_code} to {_summary(reply)}"
        message += f" ({redact(said)[:300]})" if said else ""
        return ErrorReply(f"{message}; {advice}" if advice else message, reply.status_code)

    def _secret(self, env: str | None, file: str | None) -> str:
        if bool(env) == bool(file):
            raise ConfigError(f"[{self.table}] needs {self.credentials_hint}")
        return read_secrets(self._config, self.table, env, file)[0]

    def _token(self) -> str:
        token = self._secret(self.settings.token_env, self.settings.token_file)
        if not (token.isascii() and token.isprintable()) or " " in token:
            raise ConfigError(f"{self.table}: the token has spaces or odd characters; copy it anew")
        return token

    @abstractmethod
    def _pause(self, reply: httpx.Response) -> float | None:
        """Seconds to wait if this reply tells of a rate limit; 0 if it names no time."""

    def _send(self, method: str, url: str, headers: dict[str, str], quota: str) -> httpx.Response:
        """One request and its redirects. `quota` names whoever the API counts requests for."""
        note = note_names.rate_limit(self.base_url, quota)
        limit = self._notes.get(note) or {"until": 0, "pause": 0}
        if (left := limit["until"] - time.time()) > 0:
            raise RetryLater(left, f"{self.name}'s rate limit")
        reply = self._request(method, url, headers)
        if (pause := self._pause(reply)) is not None:
            backed_off = min(max(2 * limit["pause"], self.first_pause), 16 * self.first_pause)
            pause = min(pause or backed_off, LONGEST_PAUSE)
            # The note outlasts the pause, so that a limit that comes straight back doubles it.
            self._notes.set(note, {"until": time.time() + pause, "pause": pause}, ttl=2 * pause)
            if reply.is_error:
                raise RetryLater(pause, f"{self.name}'s rate limit")
        return reply

    def _request(self, method: str, url: str, headers: dict[str, str]) -> httpx.Response:
        for _ in range(MOST_REDIRECTS + 1):
            try:
                reply = self._http.request(method, self._own(url), headers=headers)
            except (httpx.HTTPError, httpx.InvalidURL) as error:
                cause = redact(f"{type(error).__name__}: {error}")
                raise AttemptFailed(f"no answer from {self.base_url} ({cause})") from None
            if not reply.has_redirect_location:
                return reply
            url = self.follow(reply, reply.headers["location"])
        raise AttemptFailed(f"{self.name} keeps redirecting {_summary(reply)}")

    def _own(self, url: str) -> str:
        if _origin(url) != self._origin:
            raise AttemptFailed(
                f"{self.name} pointed to {url[:200]!r}, but credentials go only to "
                f"{self.base_url}; check {self.table}.base_url"
            )
        return url

    def _not_the_api(self, reply: httpx.Response) -> ErrorReply:
        return self.failure(reply, f"that is not the API's JSON, so check {self.table}.base_url")


def error_field(reply: httpx.Response, path: str) -> str:
    try:
        return str(dig(parse_json(reply.content), path) or "")
    except BodyError:
        return ""


def header_seconds(reply: httpx.Response, name: str) -> int:
    """A header's whole number, or 0."""
    text = reply.headers.get(name, "")
    return int(text) if text.isdecimal() and len(text) < 15 else 0


def _summary(reply: httpx.Response) -> str:
    return f"{reply.request.method} {reply.url.path}"


def _origin(url: str) -> tuple[str, str, int | None] | None:
    try:
        parts = httpx.URL(url)
    except httpx.InvalidURL:
        return None
    return (parts.scheme, parts.host, parts.port) if parts.host and not parts.userinfo else None

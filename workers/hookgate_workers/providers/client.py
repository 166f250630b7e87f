"""HTTP to one API. Credentials stay on its origin, and all workers obey its rate limits."""

import time
from contextlib import suppress
from copy import copy
from functools import cache
from http.cookiejar import CookieJar, DefaultCookiePolicy
from typing import Any, Self

import httpx

from hookgate.config.schema import ApiSettings, Config
from hookgate.config.secrets import read_secrets
from hookgate.errors import AttemptFailed, BodyError, ConfigError, RetryLater, StoreError
from hookgate.event import Event
from hookgate.handling.api import (
    LONGEST_PAUSE,
    READS,
    TIMEOUT,
    ErrorReply,
    NoAnswer,
    origin_of,
    retry_after,
)
from hookgate.senders.payloads import parse_json
from hookgate.store.registry import note_names
from hookgate.store.store import Store
from hookgate.telemetry import tracing
from hookgate.telemetry.redaction import redact
from hookgate_workers.providers.fields import dig

MOST_REDIRECTS = 5
_EXPLANATIONS = ("message", "error.message", "error.detail", "detail", "errors", "error")
_tls = cache(httpx.create_ssl_context)  # reading the certificates takes 20 ms


class Client:
    """Thread-safe, with pooled connections. As it stands, for an API that takes a bearer token."""

    name: str
    default_url: str
    credentials_hint = "token_env (or token_file)"
    headers: dict[str, str] = {}
    """For each request that has no header of that name."""
    first_pause: float = 5
    """The wait after a rate limit that names none."""

    def __init__(self, config: Config, source_name: str, store: Store) -> None:
        self.table = f"sources.{source_name}.api"
        self.tenant = self._token = ""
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
        self.base_url = (settings.base_url or self.default_url).rstrip("/")
        if (origin_of(self.base_url) or [""])[0] not in ("http", "https"):
            like = self.default_url or "https://api.example.com"
            raise ConfigError(
                f"{self.table}.base_url must be like {like}, with no user or password"
            )
        self._config = config
        self._notes = store.notes
        self._read_credentials()
        no_cookies = CookieJar(DefaultCookiePolicy(allowed_domains=[]))  # tenants share the client
        self._http = httpx.Client(
            headers={"user-agent": "hookgate"},
            cookies=no_cookies,
            verify=_tls(),
            # Handlers' slots bound the requests. A cap would let a slow tenant's hold up the rest.
            limits=httpx.Limits(max_connections=None, max_keepalive_connections=20),
        )

    def for_tenant(self, tenant: str, token: str) -> Self:
        """One that shares this one's connections, with a tenant's token and so its own limits."""
        own = copy(self)
        own.tenant, own.table = tenant, f"tenant {tenant}"
        own._use_token(token)
        return own

    def for_event(self, event: Event) -> Self:
        """One whose `base_url` is right for this event. Does no I/O."""
        return self

    def close(self) -> None:
        self._http.close()

    def url(self, path: str) -> str:
        return self.base_url + path

    def send(self, request: httpx.Request, event: Event | None = None) -> httpx.Response:
        """With the credentials, as whichever of their accounts the event is from."""
        return self._send(request, self._credentials(), self._token)

    def ask(self, method: str, url: str, json: object = None) -> httpx.Response:
        return self.send(request_for(method, url, json=json))

    def follow(self, reply: httpx.Response, link: str) -> str:
        """The URL that a link in a reply names, if we may send credentials there."""
        return str(self._own(self._join(reply, link)))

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
        if not advice and reply.has_redirect_location:
            advice = self._only_here(reply.headers["location"])
        said = next(filter(None, (error_field(reply, path) for path in _EXPLANATIONS)), "")
        message = f"{self.name} answered {reply.status_code} to {_summary(reply)}"
        message += f" ({redact(said, self.tenant)[:300]})" if said else ""
        return ErrorReply(f"{message}; {advice}" if advice else message, reply)

    def _read_credentials(self) -> None:
        if self.has_credentials:
            token = self._secret(self.settings.token_env, self.settings.token_file)
            if not (token.isascii() and token.isprintable()) or " " in token:
                raise ConfigError(
                    f"{self.table}: the token has spaces or odd characters; copy it anew"
                )
            self._use_token(token)

    def _use_token(self, token: str) -> None:
        self._token = token

    def _credentials(self) -> dict[str, str]:
        return {"authorization": f"Bearer {self._token}"}

    def _secret(self, env: str | None, file: str | None) -> str:
        if bool(env) == bool(file):
            raise ConfigError(f"[{self.table}] needs {self.credentials_hint}")
        return read_secrets(self._config, self.table, env, file)[0]

    def _pause(self, reply: httpx.Response) -> float | None:
        """Seconds to wait if this reply tells of a rate limit; 0 if it names no time."""
        return retry_after(reply) if reply.status_code == 429 else None

    def _is_turned_away(self, reply: httpx.Response) -> bool:
        """Of a reply that tells of a rate limit: False if this request was still served."""
        return True

    def _send(
        self, request: httpx.Request, credentials: dict[str, str], quota: str
    ) -> httpx.Response:
        """One request and its redirects. `quota` names whoever the API counts requests for."""
        self._own(request.url)
        note = note_names.rate_limit(self.base_url, quota)
        limit: dict[str, float] = {"until": 0, "pause": 0}
        with suppress(StoreError):  # the note only saves requests, so a call can do without it
            limit = self._notes.get(note) or limit
        if (left := limit["until"] - time.time()) > 0:
            raise RetryLater(left, f"{self.name}'s rate limit")
        reply = self._request(request, credentials)
        if (pause := self._pause(reply)) is not None:
            backed_off = min(max(2 * limit["pause"], self.first_pause), 16 * self.first_pause)
            pause = min(pause or backed_off, LONGEST_PAUSE)
            # The note outlasts the pause, so that a limit that comes straight back doubles it.
            with suppress(StoreError):
                self._notes.set(note, {"until": time.time() + pause, "pause": pause}, ttl=2 * pause)
            if self._is_turned_away(reply):
                raise RetryLater(pause, f"{self.name}'s rate limit")
        return reply

    def _request(self, request: httpx.Request, credentials: dict[str, str]) -> httpx.Response:
        """Sends a write again only after a 307 or 308, which say that it was not carried out."""
        method, url, body = request.method, request.url, request.content
        headers = httpx.Headers(self.headers)
        headers.update(request.headers)
        headers.update(credentials)
        for name in ("host", "content-length", "transfer-encoding"):
            headers.pop(name, None)
        timeout = httpx.Timeout(TIMEOUT, **request.extensions.get("timeout", {}))
        for _ in range(MOST_REDIRECTS + 1):
            try:
                with tracing.call(method, url) as note_status:
                    reply = self._http.request(
                        method, url, headers=headers, content=body, timeout=timeout
                    )
                    note_status(reply.status_code)
            except (httpx.HTTPError, httpx.InvalidURL) as error:
                cause = redact(f"{type(error).__name__}: {error}", self.tenant)
                doubt = "" if method in READS else f"; it may have carried out {method} {url.path}"
                raise NoAnswer(f"no answer from {self.base_url} ({cause}){doubt}") from None
            if not reply.has_redirect_location:
                return reply
            url = self._join(reply, reply.headers["location"])
            if method not in READS and reply.status_code == 303:
                return reply  # it is done, and a failure further on must not make it look undone
            if method in READS and origin_of(url) != origin_of(self.base_url):
                return reply  # such as a download, which needs no credentials
            self._own(url)
            if method not in READS and reply.status_code in (301, 302):
                moved = f"{_summary(reply)} to {url.path}, and may not have carried it out"
                raise AttemptFailed(f"{self.name} redirected {moved}")
        raise AttemptFailed(f"{self.name} keeps redirecting {_summary(reply)}")

    def _join(self, reply: httpx.Response, link: str) -> httpx.URL:
        try:
            return reply.url.join(link)
        except httpx.InvalidURL, ValueError:
            raise AttemptFailed(f"{self.name} gave a link that is not a URL") from None

    def _own(self, url: httpx.URL) -> httpx.URL:
        if origin_of(url) != origin_of(self.base_url):
            raise AttemptFailed(self._only_here(str(url)))
        return url

    def _only_here(self, url: str) -> str:
        place = url.partition("?")[0][:200]  # a download's query is a credential
        return f"{self.name}'s credentials go only to {self.base_url}, and not to {place!r}"

    def _not_the_api(self, reply: httpx.Response) -> ErrorReply:
        return self.failure(reply, f"that is not the API's JSON, so check {self.table}.base_url")


def request_for(
    method: str, url: str, headers: dict[str, str] | None = None, json: object = None
) -> httpx.Request:
    try:
        return httpx.Request(method, url, headers=headers, json=json)
    except httpx.InvalidURL as error:
        raise AttemptFailed(f"cannot ask for {url[:200]!r}: {error}") from None


def json_of(reply: httpx.Response) -> Any:
    """None if it is not JSON."""
    try:
        return parse_json(reply.content)
    except BodyError:
        return None


def error_field(reply: httpx.Response, path: str) -> str:
    return str(dig(json_of(reply), path) or "")


def _summary(reply: httpx.Response) -> str:
    return f"{reply.request.method} {reply.url.path}"

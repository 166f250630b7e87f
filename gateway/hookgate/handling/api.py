"""The httpx clients behind `event.api`. Workers and the test kit differ only in how they send."""

import asyncio
import re
import time
from collections.abc import Callable

import httpx

from hookgate.errors import AttemptFailed, RetryLater
from hookgate.telemetry.logs import log

TIMEOUT = 15  # GitHub itself gives up on a request after 10 s
LONGEST_PAUSE = 3600  # no known API's limit spans more than an hour
READS = ("GET", "HEAD", "OPTIONS")

Send = Callable[[httpx.Request], httpx.Response]


class ErrorReply(AttemptFailed, httpx.HTTPStatusError):
    """The API answered, and not with success."""

    def __init__(self, message: str, reply: httpx.Response) -> None:
        httpx.HTTPStatusError.__init__(self, message, request=reply.request, response=reply)
        self.retry_after, self.status = retry_after(reply), reply.status_code


class NoAnswer(AttemptFailed, httpx.TransportError):
    """The connection failed or timed out, so the API may or may not have acted."""


class Connection(httpx.BaseTransport, httpx.AsyncBaseTransport):
    """One attempt's use of an API.

    `send` blocks, and adds the credentials to a request of its own, so the handler never holds
    them. `patience` is how many seconds of rate limits may be sat out after a write.
    """

    def __init__(
        self,
        base_url: str,
        send: Send,
        failure: Callable[[httpx.Response], ErrorReply],
        patience: float = 0,
    ) -> None:
        self._base_url, self._send, self._failure = base_url, send, failure
        self._patience = patience
        self._last_write = ""
        self._client: httpx.Client | None = None
        self._async_client: httpx.AsyncClient | None = None

    @property
    def client(self) -> httpx.Client:
        if not self._client or self._client.is_closed:
            self._client = httpx.Client(base_url=self._base_url, transport=self, timeout=TIMEOUT)
            self._client.headers.clear()  # or they would pass for the handler's own choices
        return self._client

    @property
    def async_client(self) -> httpx.AsyncClient:
        if not self._async_client or self._async_client.is_closed:
            client = httpx.AsyncClient(base_url=self._base_url, transport=self, timeout=TIMEOUT)
            client.headers.clear()
            self._async_client = client
        return self._async_client

    def handle_request(self, request: httpx.Request) -> httpx.Response:
        request.read()
        reply = self._patiently(request)
        # These say nothing about what was asked for, so a handler must not end as if answered.
        if reply.is_server_error or reply.status_code in (401, 403):
            raise self._failure(_copy(reply, request, is_read=True))
        if request.method not in READS:
            if reply.is_error:
                log.warning("the API refused a call", error=str(self._failure(reply)))
            else:
                self._last_write = f"{request.method} {request.url.path}"
        return _copy(reply, request)

    async def handle_async_request(self, request: httpx.Request) -> httpx.Response:
        await request.aread()
        return await asyncio.to_thread(self.handle_request, request)

    def _patiently(self, request: httpx.Request) -> httpx.Response:
        """A postponed handler starts again from its top, so after a write it is better to wait."""
        while True:
            try:
                reply = self._send(request)
                if reply.status_code == 429:
                    raise RetryLater(retry_after(reply) or 1, str(self._failure(reply)))
                return reply
            except RetryLater as limit:
                if not self._last_write:
                    raise
                if (seconds := max(limit.seconds, 0.05)) > self._patience:
                    again = f"the handler will start again, though it has sent {self._last_write}"
                    raise RetryLater(limit.seconds, f"{limit}; {again}") from None
                self._patience -= seconds
                time.sleep(seconds)


def retry_after(reply: httpx.Response) -> float:
    """The seconds that a reply asks us to wait, or 0."""
    text = reply.headers.get("retry-after", "")
    return min(float(text), LONGEST_PAUSE) if re.fullmatch(r"\d+(\.\d+)?", text) else 0


def origin_of(url: httpx.URL | str) -> tuple[str, str, int | None] | None:
    try:
        parts = httpx.URL(url)
    except httpx.InvalidURL:
        return None
    return (parts.scheme, parts.host, parts.port) if parts.host and not parts.userinfo else None


def _copy(reply: httpx.Response, request: httpx.Request, is_read: bool = False) -> httpx.Response:
    """The reply as if to the handler's own request. Its body is decompressed already."""
    headers = reply.headers.copy()
    if headers.pop("content-encoding", None):
        headers.pop("content-length", None)
    stream = httpx.ByteStream(reply.content)
    copy = httpx.Response(reply.status_code, headers=headers, stream=stream, request=request)
    if is_read:
        copy.read()
    return copy

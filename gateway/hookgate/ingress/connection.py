"""One HTTP connection: uvicorn's, with the limits that it leaves to a proxy.

This is the only file that relies on the insides of uvicorn's protocol.
"""

import asyncio
import heapq
import math
from collections.abc import Callable
from functools import cache
from typing import Any

import httptools
from uvicorn.protocols.http.httptools_impl import (
    STATUS_LINE,
    HttpToolsProtocol,
    RequestResponseCycle,
)

from hookgate.errors import Refused
from hookgate.process.startup import allow_open_files

MAX_HEAD = 64 * 1024  # bytes of a request's line and headers: twice what nginx lets through
MAX_HEADERS = 200
HEAD_SECONDS = 10
IDLE_SECONDS = 75  # longer than proxies keep their connections, or a request meets a close
MAX_CONNECTIONS = 4096

_MAX_PIPELINED = 16
_SPARE_FILES = 256  # for the listeners, and for Redis
_LINGER_BYTES = 2**20


class Connection(HttpToolsProtocol):
    _unparsed = 0  # bytes since the parser last gave a whole head or a piece of a body
    _is_refused = False
    _head_due = _idle_until = math.inf  # on the loop's clock
    _earlier: tuple[RequestResponseCycle, ...] = ()  # still unanswered when a later request came

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._since = self.loop.time()
        self._expect_head()
        self._check_times()
        if len(self.connections) > _most_connections():
            self._make_room()

    def connection_lost(self, exc: Exception | None) -> None:
        self._timer.cancel()
        self._abandon_requests()
        super().connection_lost(exc)

    def data_received(self, data: bytes | memoryview) -> None:
        self._idle_until = math.inf
        self._unparsed += len(data)
        if self._is_refused:
            if self._unparsed > _LINGER_BYTES:
                self._drop()
            return
        try:
            self._feed(data)
            if self._unparsed:
                self._check_head(self._unparsed)
        except Refused as refusal:
            self._refuse(refusal)
            return
        cycle = self.cycle
        if cycle is None or cycle.response_complete or cycle.scope is not self.scope:
            self._expect_head()

    def on_headers_complete(self) -> None:
        if self._unparsed > MAX_HEAD or len(self.headers) > MAX_HEADERS:
            # What came may have been mostly body, so it is worth counting now.
            self._check_head(len(self.url) + sum(len(n) + len(v) + 4 for n, v in self.headers))
        if self.cycle and not self.cycle.response_complete:
            self._earlier = (*(c for c in self._earlier if not c.response_complete), self.cycle)
            if len(self._earlier) > _MAX_PIPELINED:
                raise Refused("malformed_request", "too many requests before a reply", 400)
        try:
            super().on_headers_complete()
        except httptools.HttpParserError as error:
            cause = "URL" if isinstance(error, httptools.HttpParserInvalidURLError) else "Host"
            raise Refused(
                "malformed_request", f"the request needs one valid {cause}", 400
            ) from None
        self.headers = []  # for trailers, which must not pass for headers
        self._unparsed, self._since, self._head_due = 0, self.loop.time(), math.inf

    def on_body(self, body: bytes) -> None:
        self._unparsed = 0
        super().on_body(body)

    def on_response_complete(self) -> None:
        if self.pipeline:
            super().on_response_complete()
        elif not self.transport.is_closing():
            self.flow.resume_reading()
            self._idle_until = self.loop.time() + IDLE_SECONDS

    def _should_upgrade(self) -> bool:
        return True  # so that uvicorn starts no request for an offer: `_feed` reads it again

    def _feed(self, data: bytes | memoryview) -> None:
        try:
            self.parser.feed_data(data)
        except httptools.HttpParserUpgrade as offer:
            # The parser takes what follows an offer, such as Java's `Upgrade: h2c`, for another
            # protocol. We decline, as RFC 9110 allows, by reading the request without it.
            head = self._head_without_offer()
            self.parser = httptools.HttpRequestParser(self)
            self.parser.set_dangerous_leniencies(lenient_data_after_close=True)  # as uvicorn's
            self._feed(head + data[offer.args[0] :])
        except httptools.HttpParserError as error:
            if isinstance(error.__context__, Refused):  # from one of the callbacks above
                raise error.__context__ from None
            raise Refused("malformed_request", "the request is not valid HTTP/1.1", 400) from None

    def _head_without_offer(self) -> bytes:
        method, version = self.parser.get_method(), self.parser.get_http_version().encode()
        if method == b"CONNECT":
            raise Refused("malformed_request", "this is not a proxy", 400)
        headers = [b"%s: %s" % pair for pair in self.scope["headers"] if pair[0] != b"upgrade"]
        return b"\r\n".join([b"%s %s HTTP/%s" % (method, self.url, version), *headers, b"\r\n"])

    def _check_head(self, size: int) -> None:
        if size > MAX_HEAD or len(self.headers or ()) > MAX_HEADERS:
            limit = f"the limit of {MAX_HEAD} bytes or {MAX_HEADERS} lines"
            raise Refused("headers_too_large", f"the headers are over {limit}", 431)

    def _expect_head(self) -> None:
        self._head_due = min(self._head_due, self.loop.time() + HEAD_SECONDS)

    def _check_times(self) -> None:
        """One timer for the whole connection costs less than uvicorn's for each request."""
        now = self.loop.time()
        wait = min(self._head_due - now, self._idle_until - now, HEAD_SECONDS)
        self._timer = self.loop.call_later(wait if wait > 0 else HEAD_SECONDS, self._check_times)
        if now >= self._head_due:
            self._time_out()
        elif now >= self._idle_until:
            self.transport.close()

    def _time_out(self) -> None:
        is_half_sent = self.scope is not (self.cycle and self.cycle.scope)
        if is_half_sent and not (self._is_refused or self.transport.is_closing()):
            self._refuse(Refused("stalled", "the headers stalled before their end", 408))
        self._drop()

    def _refuse(self, refusal: Refused) -> None:
        """Replies, and discards a little more: closing on unread bytes could lose the reply."""
        note: Callable[[Refused], None] = self.app_state["note_refusal"]
        note(refusal)
        self._is_refused, self._unparsed = True, 0
        self.parser = self.scope = self.headers = None  # type: ignore[assignment]
        self.url = b""
        if self.cycle and not self.cycle.response_complete:
            self._drop()  # a reply now would be taken for the earlier request's
            return
        text = f"{refusal}\n".encode()
        headers = b"content-type: text/plain\r\ncontent-length: %d\r\nconnection: close" % len(text)
        self.transport.write(STATUS_LINE[refusal.status] + headers + b"\r\n\r\n" + text)
        self.transport.write_eof()
        self._expect_head()

    def _drop(self) -> None:
        self._abandon_requests()
        self.transport.abort()

    def _abandon_requests(self) -> None:
        """uvicorn tells only the latest, and only later; one that then replied would raise."""
        for cycle in filter(None, (*self._earlier, self.cycle)):
            cycle.disconnected = True
            cycle.message_event.set()

    def _make_room(self) -> None:
        """Drops those that have kept us waiting longest, so that a new sender always gets in."""
        every: set[Any] = self.connections
        waiting = (other for other in every if not other._awaits_reply())
        for other in heapq.nsmallest(len(every) // 16, waiting, key=lambda other: other._since):
            every.discard(other)
            other._drop()

    def _awaits_reply(self) -> bool:
        cycle = self.cycle
        is_whole = cycle is not None and not cycle.more_body
        return is_whole and not cycle.response_complete and not self.flow.write_paused


@cache
def _most_connections() -> int:
    files = allow_open_files(2 * MAX_CONNECTIONS)  # those that await a reply are never dropped
    return min(MAX_CONNECTIONS, max(files - _SPARE_FILES, files // 4))

"""The test kit's stand-in for a sender's API."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from typing import Any

import httpx

from hookgate.errors import AttemptFailed
from hookgate.handling.api import Connection, ErrorReply, origin_of
from hookgate.senders.payloads import parse_body


@dataclass(frozen=True)
class ApiCall:
    method: str
    path: str
    params: dict[str, str]
    body: bytes
    headers: Mapping[str, str] = field(repr=False)
    """Only the handler's own, and those that describe the body."""

    @property
    def json(self) -> Any:
        """The body as data. A form gives its fields."""
        return parse_body(self.body, self.headers.get("content-type", ""))


class FakeApi:
    """Answers `event.api` and `event.async_api` from a table, and keeps the `calls`.

    A key is a method and a path, in which `*` fits anything; the first that fits is used. A value
    is JSON for a 200, a status, an `httpx.Response`, or a function from the `ApiCall` to one of
    those. With `base_url`, calls to another origin fail, as they do in a worker.
    """

    def __init__(self, replies: Mapping[str, object] | None = None, *, base_url: str = "") -> None:
        self.replies = dict(replies or {})
        self.calls: list[ApiCall] = []
        self._base_url = base_url

    def connect(self) -> Connection:
        return Connection(self._base_url or "https://api.example", self._answer, _failure)

    def _answer(self, request: httpx.Request) -> httpx.Response:
        if self._base_url and origin_of(request.url) != origin_of(self._base_url):
            raise AttemptFailed(f"credentials go only to {self._base_url}, not to {request.url}")
        path = request.url.raw_path.decode().partition("?")[0]
        path = path.removeprefix(httpx.URL(self._base_url).path.rstrip("/"))
        params = dict(request.url.params)
        self.calls.append(
            call := ApiCall(request.method, path, params, request.content, request.headers)
        )
        asked = f"{call.method} {call.path}"
        key = next((key for key in self.replies if fnmatchcase(asked, key)), None)
        if key is None:
            raise AttemptFailed(f'the test has no reply: give api=FakeApi({{"{asked}": ...}})')
        answer: Any = self.replies[key]
        answer = answer(call) if callable(answer) else answer
        if isinstance(answer, httpx.Response):
            answer.request = request
            return answer
        status, data = (answer, None) if type(answer) is int else (200, answer)
        return httpx.Response(status, json=data, request=request)


def _failure(reply: httpx.Response) -> ErrorReply:
    asked = f"{reply.request.method} {reply.url.path}"
    return ErrorReply(f"the API answered {reply.status_code} to {asked}", reply)

"""The event that a handler receives."""

from collections.abc import Callable, Iterator, Mapping
from datetime import datetime
from functools import cached_property
from typing import TYPE_CHECKING, Any, Protocol

import msgspec

from hookgate.errors import ConfigError
from hookgate.senders.forms import MULTIPART, Fields, File, parse_form, parse_multipart
from hookgate.senders.payloads import parse_body

if TYPE_CHECKING:
    import httpx


class ApiConnection(Protocol):
    @property
    def client(self) -> httpx.Client: ...

    @property
    def async_client(self) -> httpx.AsyncClient: ...


class Headers(Mapping[str, str]):
    """A request's headers, read-only, with names in any case."""

    __slots__ = ("_values",)

    def __init__(self, lower_cased: dict[str, str]) -> None:
        self._values = lower_cased

    def __getitem__(self, name: str) -> str:
        return self._values[name.lower()]

    def get(self, key: str, default: Any = None) -> Any:
        return self._values.get(key.lower(), default)  # Mapping's raises and catches on a miss

    def __iter__(self) -> Iterator[str]:
        return iter(self._values)

    def __len__(self) -> int:
        return len(self._values)

    def __repr__(self) -> str:
        return f"Headers({self._values!r})"


class Event(msgspec.Struct, frozen=True, dict=True, kw_only=True):
    """One verified delivery."""

    id: str
    source: str
    type: str
    body: bytes
    headers: Mapping[str, str]
    received_at: datetime
    attempt: int = 1
    query_string: str = ""
    """As it was sent, with no `?`, less any field that holds a credential."""
    tenant: str | None = None
    unique_id: str = ""
    """Differs between events whose `id` is the same, as those of two sources or types may be."""
    repeat: bool = False
    """The same signed bytes came before under another ID."""
    fetched: bool = False
    """Catch-up took it from the sender's API, so it carried no signature."""

    @cached_property
    def json(self) -> Any:
        """The body as data, parsed on first use. A form gives its fields, or its `payload`."""
        return parse_body(self.body, self.headers.get("content-type", ""))

    @property
    def query(self) -> Fields:
        """The query string's fields. One that came more than once is a list."""
        return parse_form(self.query_string.encode())

    @cached_property
    def files(self) -> list[File]:
        """The files in a multipart body, parsed on first use."""
        content_type = self.headers.get("content-type", "")
        is_multipart = content_type.lower().startswith(MULTIPART)
        return parse_multipart(self.body, content_type)[1] if is_multipart else []

    @property
    def api(self) -> httpx.Client:
        """A client for the sender's API, as this event's installation, account or tenant.

        A rate limit postpones the event. A 401, 403 or 5xx raises; other replies are returned.
        """
        return self._connection().client

    @property
    def async_api(self) -> httpx.AsyncClient:
        """`api`, for an async handler."""
        return self._connection().async_client

    def _connection(self) -> ApiConnection:
        cache = self.__dict__
        if "api" not in cache:
            if not _connect:
                raise ConfigError("event.api works in a worker, or with hookgate.testing")
            cache.setdefault("api", _connect(self))
        connection: ApiConnection = cache["api"]
        return connection

    def __repr__(self) -> str:
        return f"Event(source={self.source!r}, type={self.type!r}, id={self.id!r})"


# One for the process, so that an event that never uses its API pays nothing for having one.
_connect: Callable[[Event], ApiConnection] | None = None


def connect_apis_with(connect: Callable[[Event], ApiConnection]) -> None:
    global _connect
    _connect = connect


def with_api(event: Event, connection: ApiConnection) -> Event:
    """A copy of the event, whose API is this one."""
    copy = msgspec.structs.replace(event)
    copy.__dict__["api"] = connection
    return copy

"""Where a delivery's ID and type are. Each field can find its value, and put one there."""

import json
import re
from abc import ABC, abstractmethod
from typing import Any
from urllib.parse import quote

from hookgate.senders.bodies import Path, join_members, lookup, members, place, raw_at, read_any
from hookgate.senders.forms import as_received, as_sent
from hookgate.senders.keys import hash_of

Headers = dict[str, str]


class Field(ABC):
    paths: tuple[Path, ...] = ()
    """What it reads of the body's data."""
    header_names: tuple[str, ...] = ()
    may_be_hashed = True
    """Whether, where it finds no ID, a hash of bytes that are signed with a time stands in."""

    @abstractmethod
    def find(self, headers: Headers, data: Any, body: bytes) -> str | None:
        """None if it is missing; empty if this kind of delivery never has one."""

    def is_implied(self, data: Any) -> bool:
        """Whether, with no ID, the signed bytes of this kind of delivery belong to one event."""
        return False

    @abstractmethod
    def put(self, headers: Headers, data: Any, value: str) -> None: ...


class Header(Field):
    def __init__(self, name: str) -> None:
        self.name = name.lower()
        self.header_names = (self.name,)

    def find(self, headers: Headers, data: Any, body: bytes) -> str | None:
        value = headers.get(self.name)
        return (value if value.isascii() else as_sent(value)) if value else None

    def put(self, headers: Headers, data: Any, value: str) -> None:
        fits = value.isprintable() and value == value.strip()
        headers[self.name] = as_received(value) if fits else quote(value, errors="backslashreplace")


class Body(Field):
    """Text or a number at a dotted path, in which a number picks an array's item."""

    def __init__(self, path: str, *, prefix: str = "", numeric: bool = False) -> None:
        self.path = tuple(path.split("."))
        self.paths = (self.path,)
        self.prefix = prefix
        self.numeric = numeric

    def find(self, headers: Headers, data: Any, body: bytes = b"") -> str | None:
        value = lookup(data, self.path)
        if (type(value) is str and value) or type(value) is int:
            return f"{self.prefix}{value}"
        return None

    def put(self, headers: Headers, data: Any, value: str) -> None:
        if value.startswith(self.prefix):
            value = value[len(self.prefix) :]
            is_number = self.numeric and re.fullmatch(r"0|[1-9][0-9]{0,99}", value)
            place(data, self.path, int(value) if is_number else value)


class Embedded(Field):
    """A field of the JSON that is held, as text, at a path."""

    def __init__(self, path: str, inner: Field) -> None:
        self.outer, self.inner = Body(path), inner
        self.paths = self.outer.paths

    def opened(self, data: Any) -> Any:
        text = lookup(data, self.outer.path)
        return read_any(text.encode(errors="surrogatepass")) if type(text) is str else None

    def find(self, headers: Headers, data: Any, body: bytes) -> str | None:
        return self.inner.find(headers, self.opened(data), body)

    def put(self, headers: Headers, data: Any, value: str) -> None:
        text = lookup(data, self.outer.path)
        try:
            inside = json.loads(text) if type(text) is str else text or {}
        except ValueError:
            return
        self.inner.put(headers, inside, value)
        place(data, self.outer.path, json.dumps(inside, separators=(",", ":")))


class Fixed(Field):
    """The same for every delivery. None says that its place is not known."""

    def __init__(self, value: str | None) -> None:
        self.value = value

    def find(self, headers: Headers, data: Any, body: bytes) -> str | None:
        return self.value

    def put(self, headers: Headers, data: Any, value: str) -> None:
        pass


class _Several(Field):
    def __init__(self, *fields: Field) -> None:
        self.fields = fields
        self.paths = tuple(path for field in fields for path in field.paths)
        self.header_names = tuple(name for field in fields for name in field.header_names)


class First(_Several):
    """The first of these that is there."""

    def find(self, headers: Headers, data: Any, body: bytes) -> str | None:
        for field in self.fields:
            if (value := field.find(headers, data, body)) is not None:
                return value
        return None

    def put(self, headers: Headers, data: Any, value: str) -> None:
        for field in self.fields:
            field.put(headers, data, value)
            if self.find(headers, data, b"") == value:
                return


class Joined(_Several):
    """These in a row. Only the first has to be there, unless `complete`."""

    def __init__(self, *fields: Field, by: str = ".", complete: bool = False) -> None:
        super().__init__(*fields)
        self.by = by
        self.complete = complete

    def find(self, headers: Headers, data: Any, body: bytes) -> str | None:
        joined = None
        for field in self.fields:
            if value := field.find(headers, data, body):
                joined = f"{joined}{self.by}{value}" if joined else value
            elif self.complete or not joined:
                return None
        return joined

    def put(self, headers: Headers, data: Any, value: str) -> None:
        values = value.split(self.by, len(self.fields) - 1)
        for position, field in enumerate(self.fields):
            if position < len(values):
                field.put(headers, data, values[position])
            elif self.complete and not field.find(headers, data, b""):
                field.put(headers, data, values[-1])


class NoId(Field):
    """The sender gives none. If it signs a time, a hash of the signed bytes stands in.

    To sign, the ID asked for goes at the path `nonce`, which makes those bytes its own.
    """

    def __init__(self, nonce: str = "nonce") -> None:
        self.nonce = Body(nonce)

    def find(self, headers: Headers, data: Any, body: bytes) -> str | None:
        return ""

    def put(self, headers: Headers, data: Any, value: str) -> None:
        self.nonce.put(headers, data, value)


class RandomId(NoId):
    """Nothing is known to tell a retry from a second event, so each delivery is its own."""

    may_be_hashed = False


class BodyHash(NoId):
    """A hash of the body, or of its part `at` a path, `without` a member that a retry changes.

    Only for bodies that hold the event's own time: otherwise two events could look alike.
    """

    def __init__(self, nonce: str = "nonce", *, without: str = "", at: str = "") -> None:
        super().__init__(f"{at}.{nonce}" if at else nonce)
        self.at = tuple(at.split(".")) if at else ()
        self.without = without

    def find(self, headers: Headers, data: Any, body: bytes) -> str | None:
        if self.at and not (body := raw_at(body, self.at) or b""):
            return None
        if self.without and (values := members(body)):
            values.pop(self.without, None)
            body = join_members(dict(sorted(values.items())))
        return hash_of(body)

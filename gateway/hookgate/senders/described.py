"""Signatures and tokens that may be anywhere in a request, over any of its parts."""

import re
import uuid
from dataclasses import dataclass, field
from functools import cached_property
from typing import ClassVar

from hookgate.errors import Refused
from hookgate.senders.bodies import Reader
from hookgate.senders.forms import as_sent
from hookgate.senders.keys import SECRET, Key, Parts, digest_of
from hookgate.senders.messages import Request
from hookgate.senders.schemes import Claim, Signature, format_time, parse_time, wire_bytes
from hookgate.senders.templates import Template, View, label, query_values, reader_for, write

_MAX_ITEMS = 64  # a field of the body could hold millions
OWN_NAMES = ("timestamp", "id", "account", "secret", "item:")
"""What `signed` may hold beside the parts of a request."""


@dataclass(frozen=True, kw_only=True)
class Described(Signature):
    """`Signature` is the quicker for what it can say."""

    is_plain: ClassVar[bool] = False

    header: str = ""
    at: tuple[str, ...] = field()
    """The places that may hold the proof. One right proof is enough."""
    separators: tuple[str, ...] = ()
    timestamp: str = ""
    """Its place; or "item:t" for `t=` among the proof's items; or "item:0" for the first."""
    prehash: bool = False
    """What is signed is the SHA-256 of the text."""

    def __post_init__(self) -> None:
        kind, _, name = self.at[0].partition(":")
        object.__setattr__(self, "header", name if kind == "header" else "")

    def claim(self, request: Request, url: str) -> Claim:
        view = View(request, self._reader, url)
        items = self._items(view)
        signatures = self._decoded(items, self.at[0].partition(":")[2])
        signed_at = self._read_extras(view, items)
        return signatures, self._signed(view), signed_at

    def seal(self, request: Request, key: Key, now: float, url: str) -> None:
        items = self._write_extras(request, now)
        if self.at[0].startswith("body:"):  # now, since writing there may change the other bytes
            write(request, self.at[0], "-")
        view = View(request, self._reader, url)
        self._read_extras(view, items)
        proof = as_sent(self._encoded(key.sign(self._signed(view))))
        write(request, self.at[0], "".join(self.separators[:1]).join([*items, proof]))

    @property
    def places(self) -> tuple[str, ...]:
        return self.at

    @property
    def needs_url(self) -> bool:
        return self._template.needs_url

    @property
    def parses_body(self) -> bool:
        return any(name.startswith(("body:", "json:", "form")) for name in (*self.at, *self._names))

    def _signed(self, view: View) -> Parts:
        parts = self._template.parts(view)
        return (digest_of(parts),) if self.prehash else parts

    def _items(self, view: View) -> list[str]:
        values = []
        for place in self.at:
            if place.startswith("query:"):
                found = query_values(view.request.query, place[6:])
                values += [value.decode("latin-1") for value in dict.fromkeys(found)]
            elif (value := view.text(place)) is not None:
                values.append(self._with_our_prefix(place, value))
        if not values:
            raise Refused("missing_header", f"missing {' or '.join(map(label, self.at[:2]))}")
        if not self.separators:
            return values
        return [
            item.strip() for value in values for item in self._separator.split(value, _MAX_ITEMS)
        ]

    def _with_our_prefix(self, place: str, value: str) -> str:
        """The name of an authentication scheme, such as Bearer, may come in any case."""
        size = len(self.prefix)
        is_named = place.lower() == "header:authorization" and self.prefix.endswith(" ")
        if is_named and value[:size].lower() == self.prefix.lower():
            return self.prefix + value[size:].lstrip(" ")
        return value

    def _read_extras(self, view: View, items: list[str]) -> float | None:
        """Give the view all that `signed` names. Returns the time that was signed."""
        for name in self._names:
            if name == "item:0":
                view.given[name] = wire_bytes(items[0])
            elif name.startswith("item:"):
                start = f"{name[5:]}="
                found = next((item for item in items if item.startswith(start)), None)
                if found is None:
                    raise Refused("malformed_header", f"no {start} in {label(self.at[0])}")
                view.given[name] = wire_bytes(found[len(start) :])
            elif name.startswith("header:"):
                view.require(name)
        view.given |= {"secret": SECRET, "account": "".join(self.accounts[:1]).encode()}
        if self.id_header:
            view.given["id"] = wire_bytes(view.require(f"header:{self.id_header}"))
        if not self.timestamp or self.timestamp.startswith("claim:"):
            return None
        stamp = view.require(self.timestamp)
        view.given["timestamp"] = wire_bytes(stamp)
        if (signed_at := parse_time(stamp, self.timestamp_format)) is None:
            place = self.at[0] if self.timestamp.startswith("item:") else self.timestamp
            raise Refused("malformed_header", f"malformed timestamp in {label(place)}")
        return signed_at

    def _write_extras(self, request: Request, now: float) -> list[str]:
        """Add the time, and what else is signed and not yet there. Returns the proof's items."""
        items = []
        for name in self._names:
            is_time = name == self.timestamp
            value = format_time(now, self.timestamp_format) if is_time else uuid.uuid4().hex
            if name.startswith("item:"):
                items.append(value if name == "item:0" else f"{name[5:]}={value}")
            elif (name.startswith("header:") and name[7:].lower() not in request.headers) or (
                is_time and not name.startswith("claim:")
            ):
                write(request, name, value)
        return items

    @cached_property
    def _template(self) -> Template:
        return Template(self.signed)

    @cached_property
    def _names(self) -> list[str]:
        return list(dict.fromkeys(filter(None, (self.timestamp, *self._template.names))))

    @cached_property
    def _reader(self) -> Reader:
        return reader_for([*self.at, *self._names])

    @cached_property
    def _separator(self) -> re.Pattern[str]:
        return re.compile("|".join(map(re.escape, self.separators)))

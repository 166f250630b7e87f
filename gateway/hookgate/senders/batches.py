"""Bodies that hold several events."""

import copy
import json
from collections.abc import Iterable
from typing import Any

from hookgate.senders.bodies import elements, join_members, lookup, members, place
from hookgate.senders.forms import unescaped
from hookgate.senders.messages import Delivery


class Batch:
    """A JSON array, each item of which becomes an event's body."""

    may_come_alone = True
    """A body that is not a batch is read as one event."""
    is_usual = True
    """False if only some of the sender's products send batches."""

    unless_header = ""
    """A request with this header is one event, whatever its body."""
    is_in_form = False
    """The items are JSON, though the request says that it is a form."""

    def split(self, body: bytes) -> Iterable[bytes] | None:
        """None if the body is not a batch."""
        return elements(body)

    def tell_apart(self, deliveries: list[Delivery]) -> None:
        """Change the IDs of a batch's items that share one and yet are different events."""

    def wrap(self, item: Any) -> Any:
        """To sign: an item's data as its handler will see it."""
        return item

    def join(self, wrapped: list[Any]) -> Any:
        return wrapped


class Lines(Batch):
    """A JSON array, or a JSON object on each line."""

    def split(self, body: bytes) -> Iterable[bytes] | None:
        if (items := elements(body)) is not None:
            return items
        lines = [line.strip() for line in body.split(b"\n") if line.strip()]
        return lines if lines and all(members(line) is not None for line in lines) else None


class FormArray(Batch):
    """A form whose only field is a JSON array."""

    is_in_form = True

    def __init__(self, name: str) -> None:
        self.name = name

    def split(self, body: bytes) -> Iterable[bytes] | None:
        name, _, value = body.partition(b"=")
        is_only = name == self.name.encode() and b"&" not in value
        return elements(unescaped(value) or b"") if is_only else None

    def join(self, wrapped: list[Any]) -> Any:
        return {self.name: json.dumps(wrapped)}


class Envelope(Batch):
    """An object with an array at the dotted path `key`. An event's body is it with one item."""

    may_come_alone = False  # unsplit, its first item's ID would stand for them all

    def __init__(self, key: str, **defaults: object) -> None:
        self.key = key
        self.path = tuple(key.split("."))
        self.defaults = defaults

    def split(self, body: bytes) -> Iterable[bytes] | None:
        levels, inner = [], body
        for step in self.path:
            levels.append((members(inner) or {}, step))
            inner = levels[-1][0].get(step, b"")
        items = elements(inner)
        if items is None:
            return None
        return [body] if len(items) == 1 else (_enclosed(levels, item) for item in items)

    def wrap(self, item: Any) -> Any:
        is_whole = isinstance(lookup(item, self.path), list)
        return item if is_whole else self._holding(self.defaults, [item])

    def join(self, wrapped: list[Any]) -> Any:
        items = [item for envelope in wrapped for item in lookup(envelope, self.path)]
        return self._holding(wrapped[0] if wrapped else self.defaults, items)

    def _holding(self, envelope: Any, items: list[Any]) -> Any:
        envelope = copy.deepcopy(envelope)
        place(envelope, self.path, items)
        return envelope


def _enclosed(levels: list[tuple[dict[str, bytes], str]], item: bytes) -> bytes:
    inner = b"[" + item + b"]"
    for values, step in reversed(levels):
        inner = join_members({**values, step: inner})
    return inner


def with_only(envelope: dict[str, bytes], key: str, item: bytes) -> bytes:
    return join_members({**envelope, key: b"[" + item + b"]"})


def split_within_bounds(batch: Batch, body: bytes) -> list[bytes] | None:
    """None also if copying a huge envelope for each item would take far more than the body."""
    pieces = batch.split(body)
    if pieces is None:
        return None
    items, allowance = [], 4 * len(body)
    for item in pieces:
        allowance += 2048 - len(item)
        if allowance < 0:
            return None
        items.append(item)
    return items

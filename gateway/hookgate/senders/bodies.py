"""Reading as little of a body as will do. Nothing here raises: what cannot be read is None."""

import json
import re
from collections.abc import Iterable, Iterator
from functools import lru_cache
from typing import Any, TypedDict

import msgspec

from hookgate.errors import BodyError
from hookgate.senders.forms import FORM_START, is_form
from hookgate.senders.payloads import as_declared

Path = tuple[str, ...]

_UNREADABLE = (ValueError, RecursionError)
_PUNCTUATION = re.compile(r"[\s,:]*")

# Fractions, and integers too long for int(), stay the text they were.
_lenient = json.JSONDecoder(
    parse_float=str, parse_int=lambda digits: int(digits) if len(digits) < 600 else digits
)
_split_array = msgspec.json.Decoder(list[msgspec.Raw]).decode
_split_object = msgspec.json.Decoder(dict[str, msgspec.Raw]).decode


class Reader:
    """Gives a body's data with at least these paths in it, skipping the rest where it can."""

    def __init__(self, paths: Iterable[Path]) -> None:
        self._decode = _decoder(tuple(paths)).decode

    def read(self, body: bytes, headers: dict[str, str]) -> Any:
        """The same kinds of body as `Event.json` reads."""
        if (data := self.read_json(body)) is not None:
            return data
        return self.read_declared(body, headers)

    def read_declared(self, body: bytes, headers: dict[str, str]) -> Any:
        """A body that is not JSON as it stands, by its content type."""
        if is_form(headers) and not FORM_START.match(body):
            return None
        try:
            content = as_declared(body, headers.get("content-type", ""))
        except BodyError:
            return None
        if isinstance(content, str):
            return self.read_json(content.encode(errors="surrogatepass"))
        return content

    def read_json(self, body: bytes) -> Any:
        try:
            data = self._decode(body)
            if not body.isascii():
                body.decode()  # msgspec does not check the strings that it skips
        except _UNREADABLE:
            return _read_leniently(body)
        return data


@lru_cache(1024)  # one takes 0.1 ms to make, and thousands of sources may read the same paths
def _decoder(paths: tuple[Path, ...]) -> msgspec.json.Decoder[Any]:
    return msgspec.json.Decoder(_shape(list(paths)), float_hook=str)


def _shape(paths: list[Path]) -> Any:
    if any(not path or path[0].isdecimal() for path in paths):
        return Any
    inner = {path[0]: _shape([p[1:] for p in paths if p[0] == path[0]]) for path in paths}
    return TypedDict("Shape", inner, total=False) | None  # type: ignore[operator]


read_any = Reader([()]).read_json
"""All of a JSON body's data."""


def _text_of(body: bytes) -> str:
    return body.decode(json.detect_encoding(body), "surrogatepass")


def _read_leniently(body: bytes) -> Any:
    """For a BOM, a lone surrogate or an unexpected shape, which msgspec refuses."""
    try:
        return _lenient.decode(_text_of(body))
    except _UNREADABLE:
        return None


def elements(body: bytes) -> list[bytes] | None:
    """A JSON array's items, each with the bytes it came in."""
    try:
        return [bytes(item) for item in _split_array(body)]
    except _UNREADABLE:
        slices = _slices(body, list)
        return None if slices is None else [raw for _, raw in slices]


def members(body: bytes) -> dict[str, bytes] | None:
    """A JSON object's values, each with the bytes it came in."""
    try:
        return {name: bytes(value) for name, value in _split_object(body).items()}
    except _UNREADABLE:
        slices = _slices(body, dict)
        if slices is None:
            return None
        return {name: raw for (name, _), (_, raw) in zip(slices[::2], slices[1::2], strict=True)}


def join_members(values: dict[str, bytes]) -> bytes:
    pairs = (json.dumps(name).encode() + b":" + value for name, value in values.items())
    return b"{" + b",".join(pairs) + b"}"


def _slices(body: bytes, kind: type) -> list[tuple[Any, bytes]] | None:
    try:
        return list(_scan(_text_of(body).strip())) if type(_read_leniently(body)) is kind else None
    except _UNREADABLE:
        return None


def _scan(text: str) -> Iterator[tuple[Any, bytes]]:
    end = 1
    while (gap := _PUNCTUATION.match(text, end)) and gap.end() < len(text) - 1:
        value, end = _lenient.raw_decode(text, gap.end())
        yield value, text[gap.end() : end].encode(errors="surrogatepass")


def raw_at(body: bytes, path: Path) -> bytes | None:
    """The bytes of the JSON value at a path."""
    if not path:
        return body
    inner = lookup(members(body) or elements(body), path[:1])
    return None if inner is None else raw_at(inner, path[1:])


def replaced(body: bytes, path: Path, raw: bytes) -> bytes:
    """With this JSON at the path, in which `*` is each item. Other values keep their bytes."""
    if not path:
        return raw
    step, rest = path[0], path[1:]
    if (values := members(body)) is not None:
        step = "0" if step == "*" else step  # as `lookup` takes it for an array's first item
        if step not in values or (inner := replaced(values[step], rest, raw)) == values[step]:
            return body
        return join_members(values | {step: inner})
    items = elements(body) or []
    new = [replaced(i, rest, raw) if step in ("*", str(n)) else i for n, i in enumerate(items)]
    return body if new == items else b"[" + b",".join(new) + b"]"


def lookup(data: Any, path: Path) -> Any:
    for step in path:
        if type(data) is dict:
            data = data.get(step)
        elif type(data) is list and step.isdecimal() and int(step) < len(data):
            data = data[int(step)]
        else:
            return None
    return data


def place(data: Any, path: Path, value: object) -> None:
    """Set what `lookup` would find, making objects and arrays on the way."""
    step, rest = path[0], path[1:]
    if rest:
        inner = lookup(data, (step,))
        if not (type(inner) is dict or (type(inner) is list and rest[0].isdecimal())):
            inner = [] if rest[0].isdecimal() else {}
        place(inner, rest, value)
        value = inner
    if type(data) is dict:
        data[step] = value
    elif type(data) is list and step.isdecimal():
        data.extend([None] * (int(step) + 1 - len(data)))
        data[int(step)] = value

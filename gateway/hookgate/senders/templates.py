"""Text with parts of a request in it, such as "{timestamp}.{body}", and reading those parts."""

import json
import re
import zlib
from collections.abc import Callable, Collection, Iterable
from functools import cached_property
from typing import Any
from urllib.parse import quote, unquote_to_bytes, urlsplit

from hookgate.errors import BodyError, ConfigError, Refused
from hookgate.senders.bodies import Reader, lookup, raw_at, read_any
from hookgate.senders.fields import Header
from hookgate.senders.forms import is_form, require_few_fields, run_together, to_text
from hookgate.senders.keys import digest_of, to_base64, to_base64url
from hookgate.senders.messages import Request
from hookgate.senders.payloads import parse_body
from hookgate.senders.places import HEADER_NAME, PATH, field_at
from hookgate.senders.schemes import wire_bytes
from hookgate.senders.sender import as_form, as_json

_PLACEHOLDER = re.compile(r"\{(\w*(?::[^{}]*)?)\}")
_PLACE = re.compile(rf"header:{HEADER_NAME}|query:[^\s&=]+|body:{PATH}")
_OTHER_PLACE = re.compile(rf"json:{PATH}")


def _form(request: Request, url: str) -> bytes:
    if not is_form(request.headers):
        raise Refused("bad_signature", "the body is not a form")
    return run_together(request.body)


def _path_and_query(request: Request, url: str) -> bytes:
    parts = urlsplit(url)  # not geturl(), which doubles a path's leading `//`
    return wire_bytes(f"{parts.path}?{parts.query}" if parts.query else parts.path)


def _body_as_json(request: Request, url: str) -> bytes:
    try:
        return json.dumps(request.body.decode(), ensure_ascii=False).encode()
    except UnicodeDecodeError:
        raise Refused("bad_signature", "the body is not UTF-8") from None


_COMPUTED: dict[str, Callable[[Request, str], bytes]] = {
    "body": lambda request, _: request.body,
    "body_sha256": lambda request, _: digest_of([request.body]).hex().encode(),
    "body_sha256_base64": lambda request, _: to_base64(digest_of([request.body])).encode(),
    "body_sha256_base64url": lambda request, _: to_base64url(digest_of([request.body])).encode(),
    "body_base64url": lambda request, _: to_base64url(request.body).encode(),
    "body_crc32": lambda request, _: b"%d" % zlib.crc32(request.body),
    "body_as_json": _body_as_json,
    "form": _form,
    "method": lambda request, _: request.method.encode(),
    "url": lambda _, url: wire_bytes(url),
    "url_sha256": lambda _, url: digest_of([wire_bytes(url)]).hex().encode(),
    "path": lambda _, url: wire_bytes(urlsplit(url).path),
    "path_and_query": _path_and_query,
}


class Template:
    def __init__(self, text: str) -> None:
        self.text = text
        self._pieces = _PLACEHOLDER.split(text)
        self.names = self._pieces[1::2]

    def check(self, key: str, *own: str) -> Template:
        """`own` is the further names that this key may hold; one that ends in `:` is a kind."""
        for name in self.names:
            is_own = name in own or f"{name.partition(':')[0]}:" in own
            is_place = _PLACE.fullmatch(name) or _OTHER_PLACE.fullmatch(name)
            if not (is_own or is_place or name in _COMPUTED):
                more = "".join(f"{{{n}}}, " for n in own if ":" not in n)
                raise ConfigError(
                    f"{key} must hold only known parts, such as {more}{{body}}, {{body:a.b}} or "
                    f"{{header:X-Name}}, not {{{name}}}"
                )
        return self

    @property
    def needs_url(self) -> bool:
        return any(name.startswith(("url", "path")) for name in self.names)

    def parts(self, view: View) -> list[bytes]:
        """What is missing is empty."""
        return [
            view.get(piece) or b"" if position % 2 else piece.encode()
            for position, piece in enumerate(self._pieces)
        ]

    def fill(self, view: View) -> str:
        return to_text(b"".join(self.parts(view)))


class View:
    """A request's parts by name. Its body is read once, and only for the paths of `reader`."""

    def __init__(self, request: Request, reader: Reader, url: str = "") -> None:
        self.request, self.url, self._reader = request, url, reader
        self.given: dict[str, bytes] = {}

    def get(self, name: str) -> bytes | None:
        if name in self.given:
            return self.given[name]
        kind, _, rest = name.partition(":")
        if not rest:
            return _COMPUTED[name](self.request, self.url) if name in _COMPUTED else None
        if kind == "header":
            value = self.request.headers.get(rest.lower())
            return None if value is None else wire_bytes(value)
        if kind == "query":
            found = query_values(self.request.query, rest)
            return found[0] if found else None
        if kind == "json":
            return raw_at(self.request.body, tuple(rest.split(".")))
        if kind != "body" or (scalar := self.value(rest)) is None:
            return None
        if isinstance(scalar, dict | list):
            # Taken as empty, it would let anything stand where the sender signed nothing.
            raise Refused("malformed_header", f"malformed {rest} in the body")
        text = scalar if isinstance(scalar, str) else json.dumps(scalar)
        return text.encode(errors="surrogatepass")

    def text(self, name: str) -> str | None:
        """As a header's value is: its bytes, read as Latin-1."""
        value = self.get(name)
        return None if value is None else value.decode("latin-1")

    def require(self, name: str) -> str:
        if (value := self.text(name)) is None:
            raise Refused("missing_header", f"missing {label(name)}")
        return value

    def value(self, path: str) -> Any:
        outer, _, inner = path.partition(">")
        value = lookup(self._data, tuple(outer.split(".")))
        if not inner:
            return value
        inside = read_any(value.encode(errors="surrogatepass")) if type(value) is str else None
        return lookup(inside, tuple(inner.split(".")))

    @cached_property
    def _data(self) -> Any:
        body, headers = self.request.body, self.request.headers
        if (data := self._reader.read_json(body)) is not None:
            return data
        require_few_fields(body, headers.get("content-type", ""))
        return self._reader.read_declared(body, headers)


def reader_for(names: Iterable[str]) -> Reader:
    paths = (name[5:].partition(">")[0] for name in names if name.startswith("body:"))
    return Reader(tuple(path.split(".")) for path in paths)


def checked_place(key: str, place: str, also: Collection[str] = ()) -> str:
    if not (_PLACE.fullmatch(place) or place in also):
        raise ConfigError(f'{key} must be like "header:X-Name", "query:name" or "body:a.b"')
    return place


def label(place: str) -> str:
    kind, _, name = place.partition(":")
    return f"{name} header" if kind == "header" else f"{name} in the {kind}"


def query_values(query: str, name: str) -> list[bytes]:
    """Of the first field of that name: as a form is read, and then with each `+` kept."""
    for field in query.split("&"):
        key, _, value = field.partition("=")
        if len(key) >= len(name) and unquote_to_bytes(wire_bytes(key)) == name.encode():
            raw = wire_bytes(value)
            return [unquote_to_bytes(raw.replace(b"+", b" ")), unquote_to_bytes(raw)]
    return []


def write(request: Request, place: str, value: str) -> None:
    """To sign: put a value where `View` would find it."""
    kind, _, name = place.partition(":")
    if kind == "header":
        Header(name).put(request.headers, None, value)
    elif kind == "query":
        request.query = f"{request.query}&{quote(name)}={quote(value, safe='')}".lstrip("&")
    else:
        data = data_of(request, name)
        field_at(name, place).put({}, data, value)
        request.body = (as_form if is_form(request.headers) else as_json)(data)


def data_of(request: Request, name: str) -> Any:
    try:
        data = parse_body(request.body, request.headers.get("content-type", ""))
    except BodyError:
        data = None
    if not isinstance(data, dict):
        raise ConfigError(f"{name} goes in the body: give a JSON object or a form")
    return data

"""The fields and files of forms, URL-encoded or multipart, and the charsets that they declare."""

import binascii
import encodings.aliases
import pkgutil
import re
from collections.abc import Iterable, Iterator
from functools import cache
from io import BytesIO

import msgspec
from multipart import (
    MultipartError,
    MultipartSegment,
    PushMultipartParser,
    parse_options_header,
)

from hookgate.errors import BodyError, Refused

FORM = "application/x-www-form-urlencoded"
MULTIPART = "multipart/form-data"
FORM_START = re.compile(rb"[\w%.+\[\]-]{1,200}=")

_MAX_FIELDS = 5000  # of a form that is not yet trusted
# Python decodes these too, and the first two in quadratic time.
_NOT_CHARSETS = {"punycode", "idna", "unicode_escape", "raw_unicode_escape"}
_STRAY_PERCENT = re.compile(rb"%(?![0-9A-Fa-f]{2})")
_TO_QUOTED_PRINTABLE = bytes.maketrans(b"%+", b"= ")

Fields = dict[str, str | list[str]]
"""A name that came more than once has a list of its values, in order."""


class File(msgspec.Struct, frozen=True):
    """A file in a multipart body. Its sender chose `filename`, so do not use that as a path."""

    field: str
    filename: str
    content_type: str
    body: bytes


def to_text(raw: bytes, charset: str = "utf-8", errors: str = "backslashreplace") -> str:
    """A byte that the charset lacks is written out, like `\\xe9`, so that none is lost."""
    try:
        return raw.decode(charset if charset == "utf-8" else _codec(charset), errors)
    except LookupError, ValueError:
        raise BodyError(f"the body is not {charset[:40]!r} text; read event.body") from None


def _codec(charset: str) -> str:
    """Only a known name may reach Python's own look-up, which remembers every miss for ever."""
    return _codecs()[re.sub(r"[^a-z0-9]+", "_", charset[:40].lower()).strip("_")]


@cache
def _codecs() -> dict[str, str]:
    names = {module.name for module in pkgutil.iter_modules(encodings.__path__)} - _NOT_CHARSETS
    aliases = encodings.aliases.aliases.items()
    return {name: name for name in names} | {a.replace(".", "_"): name for a, name in aliases}


def as_sent(latin_1: str, charset: str = "utf-8") -> str:
    """The text of bytes that were carried as Latin-1, as a request's headers and query are."""
    return to_text(latin_1.encode("latin-1"), charset)


def as_received(text: str) -> str:
    """Text as it would arrive in a request: its UTF-8, read as Latin-1."""
    return text.encode().decode("latin-1")


def charset_of(content_type: str) -> str:
    return _parameter(content_type, "charset") or "utf-8"


def is_form(headers: dict[str, str]) -> bool:
    return headers.get("content-type", "").lower().startswith(FORM)


def form_payload(body: bytes) -> bytes | None:
    """The value of a form's only field, `payload`."""
    return unescaped(body[8:]) if body.startswith(b"payload=") and b"&" not in body else None


def unescaped(value: bytes) -> bytes | None:
    """A form's name or value, if it is well formed."""
    return None if _STRAY_PERCENT.search(value) else _decoded(value)


def _decoded(value: bytes) -> bytes:
    # Quoted-printable is percent-encoding with another escape. Its decoder is in C, where
    # urllib's would take seconds and hundreds of megabytes for a 25 MB body.
    return binascii.a2b_qp(value.replace(b"=", b"%3D").translate(_TO_QUOTED_PRINTABLE))


def require_few_fields(body: bytes, content_type: str = FORM) -> None:
    """For a form that must be read before it can be verified."""
    kind = content_type.lower()
    if kind.startswith(FORM):
        between = b"&"
    elif kind.startswith(MULTIPART):
        between = b"\n--" + _parameter(content_type, "boundary").encode("latin-1", "replace")
    else:
        return
    if body.count(between) >= _MAX_FIELDS:
        raise Refused("bad_signature", f"the form has more than {_MAX_FIELDS} fields")


def run_together(body: bytes) -> bytes:
    """A form's names and values, sorted, with nothing between: what Twilio and others sign."""
    require_few_fields(body)
    pairs = (field.partition(b"=")[::2] for field in body.split(b"&"))
    fields = {tuple(unescaped(text) or text for text in pair) for pair in pairs}
    return b"".join(name + value for name, value in sorted(fields))


def parse_form(body: bytes, charset: str = "utf-8") -> Fields:
    # Split before it is decoded: the charset is not signed, so it must not be able to add a field.
    fields = _STRAY_PERCENT.sub(b"%25", body).split(b"&")
    pairs = (field.partition(b"=")[::2] for field in fields if field)
    return _gathered(
        (to_text(_decoded(n), charset), to_text(_decoded(v), charset)) for n, v in pairs
    )


def parse_multipart(body: bytes, content_type: str) -> tuple[Fields, list[File]]:
    found = list(parts(body, content_type))
    # RFC 7578, section 4.6: a field named _charset_ declares the charset of the others.
    declared = (to_text(content) for part, content in found if part.name == "_charset_")
    charset = next(declared, "") or charset_of(content_type)
    pairs, files = [], []
    for part, content in found:
        name = as_sent(part.name or "", charset)
        if part.filename is None:
            pairs.append((name, to_text(content, part.charset or charset)))
        else:
            kind = part.header("content-type", "application/octet-stream")
            files.append(File(name, as_sent(part.filename, charset), kind, content))
    return _gathered(pairs), files


def parts(
    body: bytes, content_type: str, *, strict: bool = False
) -> Iterator[tuple[MultipartSegment, bytes]]:
    """Each part's headers, as Latin-1, and its content. `strict` bounds the work for each part."""
    boundary = _parameter(content_type, "boundary")
    try:
        parser = PushMultipartParser(boundary, header_charset="latin-1", strict=strict)
        for found in parser.parse_blocking(BytesIO(body).read):
            if isinstance(found, MultipartSegment):
                part, content = found, BytesIO()
            elif found is None:
                yield part, content.getvalue()
            else:
                content.write(found)
    except MultipartError as error:
        raise BodyError(f"the multipart body is malformed ({error}); read event.body") from None


def _parameter(content_type: str, name: str) -> str:
    parameters: dict[str, str] = parse_options_header(content_type)[1]  # type: ignore[no-untyped-call]
    return parameters.get(name, "")


def _gathered(pairs: Iterable[tuple[str, str]]) -> Fields:
    values: dict[str, list[str]] = {}
    for name, value in pairs:
        values.setdefault(name, []).append(value)
    return {name: found[0] if len(found) == 1 else found for name, found in values.items()}

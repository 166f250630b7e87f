"""Reading a body as data, the same way at the ingress and in a handler."""

import json
from typing import Any

import msgspec

from hookgate.errors import BodyError
from hookgate.senders.forms import (
    FORM,
    MULTIPART,
    Fields,
    charset_of,
    form_payload,
    parse_form,
    parse_multipart,
    to_text,
)

_decode = msgspec.json.Decoder().decode


def parse_json(text: bytes | str) -> Any:
    try:
        return _decode(text)
    except ValueError, RecursionError:
        pass
    try:
        # Real senders produce BOMs and lone surrogates, which only the slower parser reads.
        return json.loads(text)
    except (ValueError, RecursionError) as error:
        raise BodyError(f"the body is not JSON ({error}); its bytes are in event.body") from None


def parse_body(body: bytes, content_type: str) -> Any:
    """JSON; or a form's fields; or the JSON in a form's only field, `payload`."""
    try:
        # Whatever the content type says: it is not signed, so it must not reinterpret signed JSON.
        return parse_json(body)
    except BodyError:
        content = as_declared(body, content_type)
    return parse_json(content) if isinstance(content, str) else content


def as_declared(body: bytes, content_type: str) -> Fields | str:
    """A form's fields; or the text of its only field, `payload`; or the text of any other body."""
    kind, charset = content_type.lower(), charset_of(content_type)
    if kind.startswith(FORM):
        if (only := form_payload(body)) is not None:
            return to_text(only, charset, "strict")
        fields = parse_form(body, charset)
    elif kind.startswith(MULTIPART):
        fields = parse_multipart(body, content_type)[0]
    else:
        return to_text(body, charset, "strict")
    payload = fields.get("payload")
    return payload if len(fields) == 1 and isinstance(payload, str) else fields


def to_body(data: object) -> bytes:
    """Bytes as they are; anything else as JSON."""
    return data if isinstance(data, bytes) else msgspec.json.encode(data)

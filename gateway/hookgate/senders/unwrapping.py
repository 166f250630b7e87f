"""The two changes that are made to a body before it is stored: inflating, and hiding a secret."""

import gzip
import re
import zlib
from collections.abc import Iterable
from io import BytesIO
from urllib.parse import quote, quote_plus

from hookgate.errors import Refused
from hookgate.senders.bodies import read_any, replaced
from hookgate.senders.forms import unescaped

_GZIP = b"\x1f\x8b"
_HIDDEN = b"[secret]"


def inflated(body: bytes, limit: int) -> bytes:
    """By its first bytes, since Content-Encoding is not signed. A damaged body stays as it is."""
    if not body.startswith(_GZIP):
        return body
    try:
        with gzip.GzipFile(fileobj=BytesIO(body)) as file:
            plain = file.read(limit + 1)
    except (OSError, EOFError, zlib.error):
        return body
    if len(plain) > limit:
        raise Refused("inflates_too_large", f"the body inflates to over {limit} bytes", 413)
    return plain


def redacted(body: bytes, paths: Iterable[str], secrets: Iterable[str]) -> bytes:
    """With "[secret]" at these paths of JSON or a form; or else wherever one of the secrets is."""
    if read_any(body) is not None:
        for path in paths:
            body = replaced(body, tuple(path.split(".")), b'"%s"' % _HIDDEN)
        return body
    names = {path.encode() for path in paths}

    def hide(field: re.Match[bytes]) -> bytes:
        return (
            field[1] + b"=" + quote(_HIDDEN).encode() if unescaped(field[1]) in names else field[0]
        )

    body = re.sub(rb"(?:^|(?<=&))([^&=]{1,200})=[^&]*", hide, body)
    for raw in (secret.encode(errors="surrogateescape") for secret in secrets):
        for spelling in {raw, quote(raw, "").encode(), quote_plus(raw).encode()}:
            body = body.replace(spelling, _HIDDEN)
    return body

"""The two changes that are made to a body before it is stored: inflating, and hiding a secret."""

import re
import zlib
from collections.abc import Iterable
from urllib.parse import quote

from hookgate.errors import Refused
from hookgate.senders.bodies import read_any, replaced
from hookgate.senders.forms import unescaped

_GZIP = b"\x1f\x8b"
_MAX_MEMBERS = 16  # gzip streams in a row; a sender makes one
_HIDDEN = b"[secret]"


def inflated(body: bytes, limit: int) -> bytes:
    """By its first bytes, since Content-Encoding is not signed. A damaged body stays as it is."""
    plain, rest = b"", body
    # Not with the gzip module, which reads headers and padding a byte at a time.
    for _ in range(_MAX_MEMBERS):
        if not rest.startswith(_GZIP):
            break
        stream = zlib.decompressobj(16 + zlib.MAX_WBITS)
        try:
            plain += stream.decompress(rest, limit + 1 - len(plain))
        except zlib.error:
            break
        if len(plain) > limit:
            raise Refused("inflates_too_large", f"the body inflates to over {limit} bytes", 413)
        if not stream.eof:
            break
        if not (rest := stream.unused_data.lstrip(b"\0")):
            return plain
    return body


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
    for secret in secrets:
        body = re.sub(b"".join(map(_spellings, secret)), _HIDDEN, body)
    return body


def _spellings(character: str) -> bytes:
    """A pattern for it in text or in JSON, either of which may be in a form."""
    units = character.encode("utf-16-be", "surrogatepass").hex(" ", 2).split()
    as_text = character.encode(errors="surrogateescape")
    as_code = b"".join(rb"(?:\\|%%5[cC])u(?i:%s)" % unit.encode() for unit in units)
    as_bytes = b"".join(b"(?:%s|%%(?i:%02x))" % (re.escape(bytes([b])), b) for b in as_text)
    escape = rb"(?:\\|%5[cC])?" if character in '"\\/' else b""
    return b"(?:%s%s|%s%s)" % (escape, as_bytes, as_code, rb"|\+" if character == " " else b"")

"""Senders' text as markup, for the blocks in which it is read closely."""

import re

from markupsafe import Markup, escape

from hookgate.operating.reading import Body
from hookgate.telemetry.logs import UNPRINTABLE
from hookgate.telemetry.redaction import redact

_MOST_MARKED = 2000  # a binary body is little else


def marked(text: str) -> Markup:
    return _with_marks(escape(redact(text)))


def highlighted(body: Body) -> Markup:
    spans = (
        f'<span class="{k}">{escape(text)}</span>' if k else escape(text) for k, text in body.pieces
    )
    return _with_marks("".join(spans))


def _with_marks(html: str) -> Markup:
    """A mark tells a control from the text `\\x1b`, which a body can hold too."""
    marks = 0

    def mark(found: re.Match[str]) -> str:
        nonlocal marks
        if found[0] in "\n\t":
            return found[0]
        marks, name = marks + 1, ascii(found[0])[1:-1]
        return f"<mark>{name}</mark>" if marks <= _MOST_MARKED else name

    return Markup(UNPRINTABLE.sub(mark, str(html).replace("\r\n", "\n")))

"""An event laid out for a person: its body, its headers and its story."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime

import msgspec

from hookgate.errors import BodyError
from hookgate.operating.words import counted, size
from hookgate.senders.bodies import Reader
from hookgate.senders.forms import FORM, FORM_START, MULTIPART, parse_multipart, to_text
from hookgate.senders.payloads import as_declared
from hookgate.store.history.records import AttemptRecord, EventRecord, HandlerRecord
from hookgate.telemetry.redaction import redact

SHOWN = 100_000  # characters of a body; the rest is for the download

_TOKEN = re.compile(
    r'(?P<key>"(?:[^"\\]|\\.)*+"(?=\s*:))|(?P<string>"(?:[^"\\]|\\.)*+"?)|(?P<empty>\{\s*\}|\[\s*\])'
    r"|(?P<open>[{\[])|(?P<close>[}\]])|(?P<comma>,)|(?P<colon>:)|(?P<value>[^\s,:{}\[\]\"]+)"
)
_NOTHING = Reader([])  # checks a body's JSON without keeping any of it
_FAILURES = ("failed", "rejected", "postponed", "crashed", "held")
_TITLES = {
    "returned": "Handed back to the queue",
    "crashed": "Its worker died",
    "collapsed": "Covered by the run for another event",
    "replaced": "Taken over by another handler",
    "held": "Held for review",
    "redelivered": "Revived by a redelivery",
    "requeued": "Requeued by RQ",
}

Piece = tuple[str, str]
"""A kind (key, string, value, or empty for plain) and its text."""


class Body(msgspec.Struct, frozen=True):
    pieces: list[Piece]
    is_cut: bool

    @property
    def text(self) -> str:
        return "".join(text for _, text in self.pieces)


class Step(msgspec.Struct, frozen=True):
    at: datetime
    outcome: str
    title: str
    handler: str = ""
    seconds: float | None = None
    detail: str = ""


def format_body(body: bytes, content_type: str) -> Body:
    """JSON is indented without being parsed, so each number and string stays as it was sent."""
    text, is_json = _body_text(body, content_type)
    text, is_cut = redact(text[: 4 * SHOWN]), len(text) > 4 * SHOWN
    pieces, length = [], 0
    for kind, piece in _indented(text) if is_json else [("", text)]:
        pieces.append((kind, piece[: SHOWN - length]))
        length += len(piece)
        if length > SHOWN:
            return Body(pieces, True)
    return Body(pieces, is_cut)


def timeline(event: EventRecord) -> list[Step]:
    title = "Fetched by catch-up" if event.fetched else "Received"
    detail = "The same signed body came before under another ID." if event.repeat else ""
    steps = [_step(handler, attempt) for handler in event.handlers for attempt in handler.attempts]
    if event.last_duplicate_at:
        again = f"Delivered again ({counted(event.duplicates, 'duplicate')} in all)"
        steps.insert(0, Step(event.last_duplicate_at, "duplicate", again))
    steps.sort(key=lambda step: step.at)
    return [Step(event.received_at, "received", title, detail=detail), *steps]


def last_error(event: EventRecord) -> str:
    """One line on why the event has not succeeded, if it has failed."""
    for handler in sorted(event.handlers, key=lambda handler: handler.status != "dead"):
        for attempt in reversed(handler.attempts if handler.status != "done" else []):
            if attempt.outcome in _FAILURES and attempt.detail:
                return error_line(attempt.detail)
    return ""


def error_line(detail: str) -> str:
    """A traceback's exception, or any other text's first line."""
    lines = detail.rpartition("Traceback (most recent call last):\n")[2].split("\n")
    found = next((line for line in lines if line[:1].strip()), lines[0])
    return found.removeprefix("hookgate.errors.")[:300]


def _step(handler: HandlerRecord, attempt: AttemptRecord) -> Step:
    title = _TITLES.get(attempt.outcome, attempt.outcome.capitalize())
    if attempt.number and attempt.outcome not in _TITLES:
        title = f"Attempt {attempt.number} {attempt.outcome.replace('done', 'succeeded')}"
    if attempt.outcome == "replayed" and attempt.detail:
        return Step(attempt.at, attempt.outcome, f"{title} by {attempt.detail}", handler.handler)
    seconds = attempt.seconds if attempt.number else None
    return Step(attempt.at, attempt.outcome, title, handler.handler, seconds, attempt.detail)


def _body_text(body: bytes, content_type: str) -> tuple[str, bool]:
    """What to show, and whether it is JSON. A form is shown as `Event.json` gives it."""
    kind = content_type.lower()
    if _is_json(body):
        return to_text(body, json.detect_encoding(body)), True
    with suppress(BodyError):
        if FORM_START.match(body) or not kind.startswith(FORM):
            content = as_declared(body, content_type)
            if isinstance(content, str):
                return content, _is_json(content.encode(errors="surrogatepass"))
            shown: dict[str, object] = dict(content)
            if kind.startswith(MULTIPART) and (files := parse_multipart(body, content_type)[1]):
                shown["(files)"] = [f"{f.field}: {f.filename}, {size(len(f.body))}" for f in files]
            return json.dumps(shown, ensure_ascii=False), True
    return to_text(body[: 4 * SHOWN + 1]), False


def _is_json(body: bytes) -> bool:
    return _NOTHING.read_json(body) is not None


def _indented(text: str) -> Iterator[Piece]:
    depth = 0
    for token in _TOKEN.finditer(text):
        kind, piece = token.lastgroup or "", token[0]
        if kind in ("open", "comma"):
            depth += kind == "open"
            yield "", f"{piece}\n{'  ' * depth}"
        elif kind == "close":
            depth -= 1
            yield "", f"\n{'  ' * depth}{piece}"
        elif kind == "colon":
            yield "", ": "
        elif kind == "empty":
            yield "", piece[0] + piece[-1]
        else:
            yield kind, piece

"""Log lines: JSON for a collector, readable on a terminal."""

import json
import logging
import os
import re
import stat
from contextvars import ContextVar
from datetime import UTC, datetime
from typing import Any

import msgspec
import structlog

from hookgate.telemetry import bridges, relay
from hookgate.telemetry.redaction import redact
from hookgate.telemetry.streams import is_terminal, log_format, protect_streams

about: ContextVar[dict[str, Any] | None] = ContextVar("about", default=None)
"""Fields for every line logged in this thread or task: which event a handler is running for."""

UNPRINTABLE = re.compile("[\0-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
"""Controls, line separators, direction overrides, and halves of a character.

Python's own test also refuses wide spaces, emoji's joiners, and characters newer than itself.
"""

_encode_lines = msgspec.json.Encoder(enc_hook=repr).encode_lines


def printable(text: str, keep: str = "") -> str:
    """Text that a terminal shows rather than obeys. Characters in `keep` stay as they are."""
    if text.isprintable():
        return text
    return UNPRINTABLE.sub(lambda c: c[0] if c[0] in keep else ascii(c[0])[1:-1], text)


def safe(text: str, keep: str = "") -> str:
    """Fit to show: `printable`, and with no secrets."""
    return printable(redact(text), keep)


class _Output:
    def __init__(self) -> None:
        self._console = None
        if log_format() == "text":
            self._console = structlog.dev.ConsoleRenderer(
                colors=is_terminal(), sort_keys=False, pad_event_to=12, pad_level=False
            )
        self._shared_pipe = stat.S_ISFIFO(os.fstat(1).st_mode)
        self._dropped = 0

    def write(self, lines: list[dict[str, Any]]) -> None:
        """A full disk or a closed pipe must not stop deliveries."""
        if self._dropped:
            notice = {"event": relay.DROPPED, "level": "warning", "lines": self._dropped}
            if relay.write(1, b"\n" + self._render([notice]), shared=False):  # after half a line
                self._dropped += len(lines)
                return
            self._dropped = 0
        if refused := relay.write(1, self._render(lines), shared=self._shared_pipe):
            self._dropped += refused.count(b"\n")

    def _render(self, lines: list[dict[str, Any]]) -> bytes:
        now = datetime.now(UTC)
        if self._console:
            stamp = now.astimezone().strftime("%H:%M:%S")
            return "".join(self._readable(line, stamp) for line in lines).encode()
        stamp = now.isoformat(timespec="milliseconds")
        for line in lines:
            line["timestamp"] = stamp
        try:
            data = _encode_lines(lines)
        except UnicodeEncodeError:
            data = b"\x7f"
        if not data.isascii() or b"\x7f" in data:  # msgspec leaves C1 controls unescaped
            data = "".join(json.dumps(line, default=repr) + "\n" for line in lines).encode()
        return data

    def _readable(self, line: dict[str, Any], stamp: str) -> str:
        assert self._console
        details = [str(line.pop(key, "")) for key in ("traceback", "exception")]
        safe = {k: printable(v) if isinstance(v, str) else v for k, v in line.items() if v != ""}
        text = self._console(None, "", {**safe, "timestamp": stamp})
        return "\n".join([text, *(printable(d, "\n").rstrip() for d in details if d)]) + "\n"


def _to_host(lines: list[dict[str, Any]]) -> None:
    """In a process that is not ours, its own `logging` decides what becomes of our lines."""
    for line in lines:
        if _host.isEnabledFor(level := _LEVELS[line["level"]]):
            fields = {name: value for name, value in line.items() if name not in ("event", "level")}
            text = " ".join(f"{name}={value!r}" for name, value in fields.items() if value != "")
            _host.log(level, "%s %s", line["event"], text, extra={"hookgate": fields})


_host, _LEVELS = (
    logging.getLogger("hookgate"),
    {name.lower(): level for name, level in logging.getLevelNamesMapping().items()},
)
_write = _to_host


def write_lines(lines: list[dict[str, Any]]) -> None:
    """Write many lines, each with its `event` and `level`, at once: the hot paths' way to log."""
    _write(lines)


def _emit(level: str, message: object, fields: dict[str, Any]) -> None:
    """One line. A field whose name is one of ours, such as `id`, becomes `extra_id`."""
    line = {**(about.get() or {}), "event": message, "level": level}
    for name, value in fields.items():
        if line.setdefault(name, value) is not value and repr(line[name]) != repr(value):
            line[f"extra_{name}"] = value
    tenant = str(line.get("tenant", ""))
    write_lines([{name: _fit_to_log(value, tenant) for name, value in line.items()}])


def _fit_to_log(value: object, tenant: str) -> object:
    if isinstance(value, str):
        return redact(value, tenant)
    text = repr(value)
    if (redacted := redact(text, tenant)) != text:
        return redacted
    try:
        plain = msgspec.to_builtins(value, str_keys=True, enc_hook=repr)
    except TypeError, ValueError, RecursionError:  # JSON has no form for it
        return text
    return plain if plain is value or redact(shown := repr(plain), tenant) == shown else text


# Apart from structlog's global configuration, which is the project's.
log: structlog.typing.FilteringBoundLogger = structlog.wrap_logger(
    structlog.ReturnLogger(),
    processors=[structlog.contextvars.merge_contextvars, bridges.Renderer(_emit)],
    wrapper_class=structlog.make_filtering_bound_logger(logging.INFO),
    context_class=dict,
).bind()


def configure_logging() -> None:
    """Take over this process's output and logging. Only for processes that are ours."""
    global _write
    protect_streams()
    _write = _Output().write
    structlog.configure(
        processors=[structlog.contextvars.merge_contextvars, bridges.Renderer(_emit)],
        wrapper_class=structlog.make_filtering_bound_logger(logging.INFO),
    )
    logging.basicConfig(handlers=[bridges.Handler(_emit)], level=logging.INFO, force=True)
    for chatty in ("uvicorn", "httpx", "rq", "rq.worker", "watchfiles"):
        logging.getLogger(chatty).setLevel(logging.WARNING)


def keep_one_format() -> None:
    """After a project's code has run, which may have set logging up in its own way."""
    bridges.take_over_console(_emit)

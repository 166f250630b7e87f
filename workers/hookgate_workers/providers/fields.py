"""Taking values from a payload, which may lack anything, and putting them in URLs."""

from datetime import UTC, datetime
from typing import Any
from urllib.parse import quote

from hookgate.errors import BodyError, Reject
from hookgate.event import Event


def payload_of(event: Event) -> Any:
    try:
        return event.json
    except BodyError:
        raise no_entity(event, "its body is not JSON") from None


def data_of(event: Event) -> Any:
    """As `payload_of`, but None for a body that is not data."""
    try:
        return event.json
    except BodyError:
        return None


def no_entity(event: Event, why: str) -> Reject:
    return Reject(
        f"{event.type} names nothing to fetch: {why}; handle it with @router.on, "
        "narrow the handler's patterns, or give it your own key= and fetch="
    )


def dig(data: Any, path: str) -> Any:
    """The value at a dotted path, or None."""
    for name in path.split("."):
        data = data.get(name) if isinstance(data, dict) else None
    return data


def segment(event: Event, value: object, name: str) -> str:
    """A payload's value as exactly one segment of a path. `name` is for the message."""
    text = str(value) if type(value) in (str, int) else ""
    if text in ("", ".", ".."):
        raise no_entity(event, f"it has no usable {name}")
    return quote(text, safe="", errors="surrogatepass")


def segments(event: Event, value: object, name: str) -> str:
    """As `segment`, for a value whose slashes belong to the path."""
    parts = value.split("/") if isinstance(value, str) else [None]
    return "/".join(segment(event, part, name) for part in parts)


def epoch(value: object) -> float | None:
    """An RFC 3339 time in seconds, or None if it is not one."""
    try:
        moment = datetime.fromisoformat(str(value))
    except ValueError:
        return None
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()


def rfc3339(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")

"""From the configuration's words for a place in a delivery, such as "body:a.b", to its field."""

import re

from hookgate.errors import ConfigError
from hookgate.senders.fields import (
    Body,
    BodyHash,
    Embedded,
    Field,
    First,
    Fixed,
    Header,
    Joined,
    RandomId,
)

HEADER_NAME = r"[A-Za-z0-9!#$%&'*+.^_`|~-]+"
_PATH = r"[^.\s>][^.>]*(?:\.[^.>]+)*"
PATH = rf"{_PATH}(?:>{_PATH})?"
"""Steps with dots between. A `>` goes on inside JSON that is held as text."""


def field_at(key: str, place: str) -> Field:
    """`key` is for the message."""
    if " | " in place:
        return First(*(field_at(key, one) for one in place.split(" | ")))
    if found := re.fullmatch(rf"header:({HEADER_NAME})", place):
        return Header(found[1])
    if found := re.fullmatch(rf"body:({PATH})", place):
        outer, _, inner = found[1].partition(">")
        return Embedded(outer, Body(inner)) if inner else Body(outer)
    raise _unlike(key)


def id_field(places: str | list[str], ignores: str = "") -> Field:
    if isinstance(places, str) and (found := re.fullmatch(rf"body|hash:({_PATH})", places)):
        return BodyHash(without=ignores, at=found[1] or "")
    if ignores:
        raise ConfigError('id_ignores needs id = "body"')
    return RandomId() if places == "none" else _joined("id", places, ":")


def type_field(places: str | list[str]) -> Field:
    if places == "unknown":
        return Fixed(None)
    if isinstance(places, str) and re.fullmatch(r"text:\S+", places):
        return Fixed(places.removeprefix("text:"))
    return _joined("type", places, ".")


def tenant_field(place: str) -> Field:
    """Where deliveries name their tenant."""
    try:
        field = field_at("tenant", place)
    except ConfigError:
        raise ConfigError('tenant must be "url", or like "header:X-Name" or "body:a.b"') from None
    if isinstance(field, Body):
        field.numeric = True
    return field


def _joined(key: str, places: str | list[str], by: str) -> Field:
    if isinstance(places, str):
        return field_at(key, places)
    if not places:
        raise _unlike(key)
    return Joined(*(field_at(key, place) for place in places), by=by, complete=key == "id")


def _unlike(key: str) -> ConfigError:
    return ConfigError(f'{key} must be like "header:X-Name" or "body:a.b"')

"""Lengths of time that are written with a unit, such as "15m"."""

import re
from functools import cache
from typing import Any

from msgspec import inspect

_UNITS = {"s": 1, "m": 60, "h": 3600, "d": 86_400, "w": 604_800}
_DURATION = re.compile(r"([0-9]{1,15}(?:\.[0-9]{1,15})?) ?([smhdw])")


def parse_duration(text: str) -> float | None:
    """In seconds, or None if the text is not a number and a unit."""
    found = _DURATION.fullmatch(text)
    return float(found[1]) * _UNITS[found[2]] if found else None


def in_seconds(table: Any, shape: type) -> Any:
    """The table with its durations as numbers. Every float in the shape stands for seconds."""
    # Describing a shape takes milliseconds of every start.
    return _converted(table, _type_of(shape)) if _has_duration(table) else table


def _has_duration(value: Any) -> bool:
    if isinstance(value, dict | list):
        return any(map(_has_duration, value.values() if isinstance(value, dict) else value))
    return isinstance(value, str) and parse_duration(value) is not None


@cache
def _type_of(shape: type) -> inspect.Type:
    return inspect.type_info(shape)


def _converted(value: Any, kind: inspect.Type | None) -> Any:
    match value, kind:
        case str(), inspect.FloatType():
            seconds = parse_duration(value)
            return value if seconds is None else seconds
        case _, inspect.UnionType(types=choices):
            for choice in choices:
                value = _converted(value, choice)
        case list(), inspect.TupleType(item_types=kinds) if len(value) == len(kinds):
            return list(map(_converted, value, kinds, strict=True))
        case dict(), inspect.DictType(value_type=inner):
            return {key: _converted(item, inner) for key, item in value.items()}
        case dict(), inspect.StructType(fields=fields):
            by_name = {field.encode_name: field.type for field in fields}
            return {key: _converted(item, by_name.get(key)) for key, item in value.items()}
    return value

"""Declaring a call once: its view's types check the request, and describe it in OpenAPI.

A view's `query` and `body` parameters take the query string and the JSON; others are in the path.
"""

import json
from collections.abc import Callable
from functools import wraps
from typing import Annotated, Any, NamedTuple, get_origin, get_type_hints

import msgspec
from flask import Blueprint, Response, request

from hookgate.console.guard import open_to
from hookgate.errors import HookgateError
from hookgate.telemetry.redaction import redact

# Never empty: a script's unset variable must not widen a discard to everything.
Text = Annotated[str, msgspec.Meta(min_length=1, max_length=1000)]
Cursor = Annotated[
    str, msgspec.Meta(pattern="^[0-9]{1,18}$", description="The `next` of the previous page.")
]
Limit = Annotated[int, msgspec.Meta(ge=1, le=500)]
Time = Annotated[
    Text, msgspec.Meta(description="A time ago, or a date and time.", examples=["2h", "2027-01-31"])
]

LARGEST_FILE = 64 * 2**20


class Given(msgspec.Struct, kw_only=True, forbid_unknown_fields=True):
    pass


class Call(NamedTuple):
    method: str
    rule: str
    view: Callable[..., object]
    types: dict[str, Any]
    status: int
    for_tenants: bool


blueprint = Blueprint("api", __name__, url_prefix="/api/v1")
CALLS: list[Call] = []


def call[View: Callable[..., object]](
    method: str, rule: str, *, status: int = 200, for_tenants: bool = False, verbatim: bool = False
) -> Callable[[View], View]:
    """Secrets are hidden in the reply unless it is `verbatim`, as a body or a new secret is."""

    def declare(view: View) -> View:
        types = get_type_hints(view, include_extras=True)

        @wraps(view)
        def respond(**path: str) -> Response:
            result = view(**path, **_read(types))
            if isinstance(result, Response):
                return result
            if result is None:
                return Response(status=status)
            plain = msgspec.to_builtins(result, enc_hook=dict)
            text = json.dumps(plain if verbatim else _redacted(plain), separators=(",", ":"))
            return Response(text + "\n", status, mimetype="application/json")

        guarded = open_to("tenants")(respond) if for_tenants else respond
        blueprint.add_url_rule(rule, view_func=guarded, methods=[method])
        CALLS.append(Call(method, rule, view, types, status, for_tenants))
        return view

    return declare


def cursor_of(position: int | None) -> str | None:
    return None if position is None else str(position)


def position_of(cursor: str) -> int | None:
    return int(cursor) if cursor else None


def _read(types: dict[str, Any]) -> dict[str, object]:
    """What a call does not take is refused: ignoring a misplaced filter would widen it."""
    shape, body = types.get("query", Given), types.get("body", Given)
    lists = {f.name for f in msgspec.structs.fields(shape) if _is_list(f.type)}
    fields = {n: v if n in lists or len(v) > 1 else v[0] for n, v in request.args.lists()}
    try:
        given = {"query": msgspec.convert(fields, shape, strict=False)}
    except msgspec.ValidationError as error:
        raise HookgateError(f"in the query string: {error}") from None
    if body is bytes:
        request.max_content_length = LARGEST_FILE
    data = request.get_data()
    try:
        given["body"] = data if body is bytes else msgspec.json.decode(data or b"{}", type=body)
    except (ValueError, RecursionError) as error:
        raise HookgateError(f"in the body: {error}") from None
    return {name: value for name, value in given.items() if name in types}


def _is_list(kind: Any) -> bool:
    return get_origin(kind.__origin__ if get_origin(kind) is Annotated else kind) is list


def _redacted(value: Any) -> Any:
    if isinstance(value, dict):
        return {name: _redacted(item) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return [*map(_redacted, value)]
    return redact(value) if isinstance(value, str) else value

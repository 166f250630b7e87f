"""The API's description, made from its views' types and docstrings."""

import inspect
import json
import re
from functools import cache
from importlib.metadata import version
from typing import Any, get_args

import msgspec
from flask import Response, request

from hookgate.console.api.routing import CALLS, Call, call
from hookgate.console.errors import CODES, Failure

_REFERENCE = "#/components/schemas/{name}"
_IN_PATH = re.compile(r"<(?:\w+:)?(\w+)>")
_BYTES = {"type": "string", "format": "binary"}


@call("GET", "/openapi.json", for_tenants=True, verbatim=True)
def get_description() -> dict[str, Any]:
    """Describe this API in OpenAPI 3.1."""
    return _description() | {"servers": [{"url": f"{request.script_root}/api/v1"}]}


@cache
def _description() -> dict[str, Any]:
    used = [Failure, *(kind for each in CALLS for kind in each.types.values())]
    kinds = [kind for kind in dict.fromkeys(used) if kind not in (Response, bytes)]
    found, named = msgspec.json.schema_components(
        kinds, schema_hook=_counter, ref_template=_REFERENCE
    )
    schemas, named = dict(zip(kinds, found, strict=True)), _tidied(named)
    paths: dict[str, dict[str, Any]] = {}
    for each in CALLS:
        path = paths.setdefault(_IN_PATH.sub(r"{\1}", each.rule), {})
        path[each.method.lower()] = _operation(each, schemas, named)
    failure = {"application/json": {"schema": schemas[Failure]}}
    referred = json.dumps([paths, named, failure])
    return {
        "openapi": "3.1.0",
        "info": {"title": "hookgate", "version": version("hookgate")},
        "security": [{"token": []}, {"password": []}],
        "paths": paths,
        "components": {
            "schemas": {name: s for name, s in named.items() if f'/schemas/{name}"' in referred},
            "responses": {
                code: {"description": code, "content": failure} for code in CODES.values()
            },
            "securitySchemes": {
                "token": {"type": "http", "scheme": "bearer"},
                "password": {"type": "http", "scheme": "basic"},
            },
        },
    }


def _operation(each: Call, schemas: dict[Any, Any], named: dict[str, Any]) -> dict[str, Any]:
    summary, _, description = inspect.cleandoc(each.view.__doc__ or "").partition("\n\n")
    if each.for_tenants:
        description += "\n\nA tenant's token may call this."
    parameters = [
        {"name": name, "in": "path", "required": True, "schema": {"type": "string", "minLength": 1}}
        for name in _IN_PATH.findall(each.rule)
    ]
    if query := each.types.get("query"):
        fields = named[query.__name__]["properties"].items()
        parameters += [{"name": name, "in": "query", "schema": schema} for name, schema in fields]
    reply: dict[str, Any] = {"description": "It succeeded."}
    if (result := each.types["return"]) is Response:
        reply["content"] = {"application/octet-stream": {"schema": _BYTES}}
    elif result is not type(None):
        reply["content"] = {"application/json": {"schema": schemas[result]}}
    errors = {str(n): {"$ref": f"#/components/responses/{c}"} for n, c in CODES.items() if n != 500}
    operation = {
        "operationId": each.view.__name__,
        "tags": [each.view.__module__.rpartition(".")[2]],
        "summary": summary,
        "description": description.strip(),
        "parameters": parameters,
        "responses": {str(each.status): reply, **errors},
    }
    if (body := each.types.get("body")) is bytes:
        operation["requestBody"] = {"content": {"application/octet-stream": {"schema": _BYTES}}}
    elif body:
        operation["requestBody"] = {
            "required": bool(named[body.__name__].get("required")),
            "content": {"application/json": {"schema": schemas[body]}},
        }
    return operation


def _counter(kind: Any) -> dict[str, Any]:
    """msgspec has no schema for a Counter."""
    if not issubclass(getattr(kind, "__origin__", kind), dict) or len(get_args(kind)) > 1:
        raise NotImplementedError
    return {"type": "object", "additionalProperties": {"type": "integer"}}


def _tidied(schema: Any) -> Any:
    """An empty default stands for none; and JavaScript's patterns have no `\\Z`."""
    if isinstance(schema, dict):
        return {
            key: value.replace("\\Z", "$") if key == "pattern" else _tidied(value)
            for key, value in schema.items()
            if not (key == "default" and value in ("", []))
        }
    return [*map(_tidied, schema)] if isinstance(schema, list) else schema

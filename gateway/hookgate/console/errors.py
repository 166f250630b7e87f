"""Answering with an error: a page for a person, and one shape of JSON for the API."""

import json
from typing import Literal

import msgspec
from flask import Response, g, render_template, request
from redis import RedisError
from werkzeug.exceptions import HTTPException

from hookgate.console import metrics
from hookgate.console.context import console
from hookgate.errors import ConfigError, HookgateError, StoreError
from hookgate.operating.access import Conflict, Forbidden
from hookgate.operating.finding import NotFound
from hookgate.store.redis.connection import redis_errors
from hookgate.telemetry.logs import log
from hookgate.telemetry.redaction import redact

Code = Literal[
    "invalid",
    "unauthorized",
    "forbidden",
    "not_found",
    "method_not_allowed",
    "conflict",
    "too_large",
    "too_many",
    "internal",
    "unavailable",
]
CODES: dict[int, Code] = {
    400: "invalid",
    401: "unauthorized",
    403: "forbidden",
    404: "not_found",
    405: "method_not_allowed",
    409: "conflict",
    413: "too_large",
    429: "too_many",
    500: "internal",
    503: "unavailable",
}
_KINDS: list[tuple[type[Exception], int, str]] = [
    (StoreError, 503, "Redis cannot be used"),
    (ConfigError, 503, "Redis cannot be used"),
    (NotFound, 404, "Not Found"),
    (Forbidden, 403, "Forbidden"),
    (Conflict, 409, "That did not work"),
    (Exception, 400, "That did not work"),
]


class Error(msgspec.Struct):
    code: Code
    message: str


class Failure(msgspec.Struct):
    error: Error


def explain(error: Exception) -> Response:
    if isinstance(error, RedisError):  # from the dashboard's own calls
        try:
            with redis_errors(console().store.redis):
                raise error
        except HookgateError as ours:
            error = ours
    headers = {}
    if isinstance(error, HTTPException):
        status, title, text = error.code or 500, error.name, error.description or ""
        headers = {name: value for name, value in error.get_headers() if name != "Content-Type"}
    else:
        status, title = next((s, t) for kind, s, t in _KINDS if isinstance(error, kind))
        text = str(error)
    actor = g.get("actor")
    if status == 503 and request.endpoint == "metrics":  # its token cannot be looked up
        return metrics.without_redis()
    if status == 503 and (not actor or actor.tenant):  # the cause may name hosts
        log.warning("a request failed", error=text)
        text = "The store is not available. Try again later."
    if request.path.startswith("/api/"):
        failure = Failure(Error(CODES.get(status, "invalid"), redact(text)))
        body = json.dumps(msgspec.to_builtins(failure)) + "\n"
        return Response(body, status, headers, "application/json")
    if not actor and console().config.console.oidc:
        page = render_template("signin.html", text="" if status == 401 else text)
    elif not actor or actor.tenant or actor.role == "metrics":
        return Response(f"{text}\n", status, headers, "text/plain")
    else:
        page = render_template("error.html", status=status, title=title, text=text)
    return Response(page, status, headers)

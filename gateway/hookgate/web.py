"""Receiving webhooks in your own Starlette, FastAPI, Django or Flask application.

Each of these verifies, stores and answers as `hookgate serve` does. Where a source has
`tenant = "url"`, give its route a parameter named `tenant`.
"""

import sys
from collections.abc import Awaitable, Callable
from functools import partial
from io import BytesIO
from pathlib import Path
from typing import Any

from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.types import ASGIApp, Message
lazy import flask

from hookgate.config.loading import config_path, read_config
from hookgate.ingress.embedding import on_this_loop, take_blocking
from hookgate.ingress.reporting import CLOSE
from hookgate.ingress.routes import Answer, Routes, headers_of
from hookgate.senders import Reply

__all__ = ["django_view", "flask_view", "ingress_app", "starlette_view"]


def ingress_app() -> ASGIApp:
    """To mount in Starlette or FastAPI: every source, at `hooks/SOURCE` under the mount."""
    path = config_path()
    return Routes(read_config(path), partial(on_this_loop, path), own_paths=False)


def starlette_view(source: str) -> Callable[[Request], Awaitable[Response]]:
    """One source's endpoint, for any route in Starlette or FastAPI."""
    config = _config_with(source)

    async def view(request: Request) -> Response:
        pieces = request.stream()  # which has the body even if a dependency has read it

        async def receive() -> Message:
            try:
                piece = await anext(pieces, b"")
            except ClientDisconnect:
                return {"type": "http.disconnect"}
            except RuntimeError:  # something has streamed the body, and kept none of it
                piece = b""
            return {"type": "http.request", "body": piece, "more_body": bool(piece)}

        scope, tenant = request.scope, str(request.path_params.get("tenant", ""))
        headers, query = headers_of(scope["headers"]), scope["query_string"].decode("latin-1")
        take = on_this_loop(config).take
        return Answer(await take(source, tenant, request.method, headers, query, receive))

    return _named(view, source)


def django_view(source: str) -> Callable[..., Any]:
    """One source's view, under WSGI or ASGI. It needs no CSRF token, login or transaction."""
    from django.conf import settings
    from django.db import transaction
    from django.http import HttpRequest, HttpResponse
    from django.views.decorators.csrf import csrf_exempt

    config = _config_with(source)

    def view(request: HttpRequest, *_: object, tenant: object = "", **__: object) -> HttpResponse:
        environ = request.META
        # Django finds no body in a chunked request. `request.body` would apply its size limit.
        is_chunked = environ.get("wsgi.input_terminated") and not environ.get("CONTENT_LENGTH")
        read = environ["wsgi.input"].read if is_chunked else request.read
        reply = take_blocking(config, source, str(tenant), environ, read)
        return HttpResponse(reply.body, status=reply.status, headers=_wsgi_headers(reply))

    view.login_required = False  # type: ignore[attr-defined]
    for alias in settings.DATABASES if settings.configured else ["default"]:
        transaction.non_atomic_requests(alias)(view)
    exempt: Callable[..., Any] = csrf_exempt(_named(view, source))
    return exempt


def flask_view(source: str) -> Callable[..., Any]:
    """One source's view, for `add_url_rule`."""
    config = _config_with(source)

    def view(tenant: object = "", **_: object) -> flask.Response:
        request = flask.request
        request.max_content_length = sys.maxsize  # the source's own limit applies
        # If a hook has touched the stream, only what Flask kept of it is whole.
        stream = BytesIO(request.get_data()) if "stream" in vars(request) else request.stream
        reply = take_blocking(config, source, str(tenant), request.environ, stream.read)
        return flask.Response(reply.body, reply.status, _wsgi_headers(reply))

    view.methods = ["POST", "PUT", "GET", "HEAD", "OPTIONS"]  # type: ignore[attr-defined]
    return _named(view, source)


def _config_with(source: str) -> Path:
    """Secrets are not read yet: a build or a migration imports the routes too, and has none."""
    read_config(path := config_path()).source(source)
    return path


def _named(view: Callable[..., Any], source: str) -> Callable[..., Any]:
    view.__name__ = view.__qualname__ = f"hookgate_{source}"  # frameworks name a route after it
    return view


def _wsgi_headers(reply: Reply) -> dict[str, str]:
    """WSGI leaves the connection to the server, and both frameworks would call any reply HTML."""
    return {"content-type": "text/plain"} | dict(pair for pair in reply.headers if pair != CLOSE)

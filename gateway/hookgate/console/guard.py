"""What every request passes first: the sign-in, the role, the origin check, and a proxy's prefix.

A route is closed unless it says otherwise: reading takes a viewer, any other method an operator,
and a token that is limited to a tenant or to the metrics is refused.
"""

import hmac
import re
import secrets
from collections.abc import Callable, Iterable
from functools import partial
from typing import Literal
from urllib.parse import urlsplit
from wsgiref.types import StartResponse, WSGIApplication, WSGIEnvironment

from flask import Flask, Response, abort, g, request, session
from werkzeug.datastructures import WWWAuthenticate
from werkzeug.exceptions import TooManyRequests, Unauthorized

from hookgate.console import sessions
from hookgate.console.context import console
from hookgate.console.throttle import Throttle
from hookgate.operating.access import Actor
from hookgate.telemetry.logs import log

USER = "admin"

Audience = Literal["anyone", "viewers", "tenants", "metrics"]

_POLICY = (
    "default-src 'none'; img-src 'self' data:; connect-src 'self'; form-action 'self'; "
    "base-uri 'none'; frame-ancestors 'none'; "
)
_OURS = "script-src 'self'; style-src 'self'"
# The dashboard compiles its templates in the browser, and has styles in its markup.
_DASHBOARDS = "script-src 'self' 'nonce-{}' 'unsafe-eval'; style-src 'self' 'unsafe-inline'"


def open_to[View: Callable[..., object]](audience: Audience) -> Callable[[View], View]:
    """Opens a route to more than the default. One for `tenants` must keep each to its own."""

    def mark(view: View) -> View:
        view.__dict__["audience"] = audience
        return view

    return mark


def protect(app: Flask, password: str) -> None:
    """An empty password opens nothing."""
    throttle = Throttle()

    @app.before_request
    def admit() -> None:
        audience = getattr(app.view_functions.get(request.endpoint or ""), "audience", None)
        sso = console().config.console.oidc
        if audience == "anyone" or (sso and request.endpoint == "static"):  # for its first page
            return
        _identify(password, throttle)
        _authorize(g.actor, audience)
        g.nonce = secrets.token_urlsafe(16)

    @app.after_request
    def restrict(response: Response) -> Response:
        in_dashboard = request.blueprint == "rq_dashboard" and "nonce" in g
        scripts = _DASHBOARDS.format(g.nonce) if in_dashboard else _OURS
        response.headers["Content-Security-Policy"] = _POLICY + scripts
        response.headers["X-Content-Type-Options"] = "nosniff"
        response.headers["Referrer-Policy"] = "same-origin"  # with none, Origin would be "null"
        is_asset = (request.endpoint or "").endswith("static")
        response.headers["Cache-Control"] = "private, no-cache" if is_asset else "no-store"
        response.headers.remove("Date")  # uvicorn writes it
        return response

    app.wsgi_app = _under_prefix(app.wsgi_app)  # type: ignore[assignment, method-assign]


def _identify(password: str, throttle: Throttle) -> None:
    """Sets `g.actor`. Only a token needs Redis for that, so a person can see why it is down."""
    login, sso = request.authorization, console().config.console.oidc
    if login and login.type == "bearer":
        if not (token := console().store.tokens.find(login.token or "")):
            log.warning("a token was refused", address=request.remote_addr)
            text = "That token is unknown, revoked or expired."
            raise Unauthorized(text, www_authenticate=WWWAuthenticate("bearer"))
        g.actor = Actor(f"token:{token.name}", token.role, "token", token.tenant, token.source)
    elif login and login.type == "basic" and password:
        expected = f"{USER}:{password}".encode(errors="surrogateescape")
        given = f"{login.username}:{login.password}".encode()
        is_right = partial(hmac.compare_digest, given, expected)
        if (verdict := throttle.attempt(request.remote_addr or "", is_right)) is None:
            text = "Too many wrong passwords are being tried. Try again in a few seconds."
            raise TooManyRequests(text, retry_after=3)
        if not verdict:
            log.warning("a sign-in failed", address=request.remote_addr)
            raise _asking_for_password()
        g.actor = Actor(USER, "operator", "password")
    elif sso:
        g.actor = sessions.signed_in(sso)
        if g.actor and console().store.tokens.is_signed_out(session["id"]):
            g.actor = None
        if not g.actor and password and request.endpoint == "signin.with_password":
            raise _asking_for_password()
        if not g.actor:
            text = "Sign in, or send a token as `Authorization: Bearer`."
            raise Unauthorized(text, www_authenticate=WWWAuthenticate("bearer"))
    else:
        raise _asking_for_password()


def _asking_for_password() -> Unauthorized:
    text = f"Sign in as {USER}, with the password in HOOKGATE_CONSOLE_PASSWORD, or send a token."
    challenge = WWWAuthenticate("basic", {"realm": "hookgate", "charset": "UTF-8"})
    return Unauthorized(text, www_authenticate=challenge)


def _authorize(actor: Actor, audience: Audience | None) -> None:
    is_change = request.method not in ("GET", "HEAD")
    if is_change and not _is_from_here():
        abort(403, "The request came from another site, so nothing was changed.")
    if request.routing_exception:  # no view will run
        return
    if actor.role == "metrics" and audience != "metrics":
        abort(403, "This token opens only /metrics.")
    if actor.tenant and audience != "tenants":
        abort(403, "This token opens only its tenant's events and endpoints, in the API.")
    if is_change and not actor.can_change and audience != "viewers":
        abort(403, "A viewer cannot change anything. That takes the role of an operator.")


def _is_from_here() -> bool:
    """A browser sends its credentials with any site's form. It also says whose form that was."""
    if site := request.headers.get("Sec-Fetch-Site"):
        return site in ("same-origin", "none")
    page = request.headers.get("Origin") or request.headers.get("Referer")
    try:
        return not page or urlsplit(page).netloc == request.headers.get("Host")
    except ValueError:
        return False


def _under_prefix(app: WSGIApplication) -> WSGIApplication:
    """Links and redirects are paths. Only single sign-on needs the proxy's host and scheme."""

    def call(environ: WSGIEnvironment, start: StartResponse) -> Iterable[bytes]:
        prefix = environ.get("HTTP_X_FORWARDED_PREFIX", "").rstrip("/")
        if re.fullmatch(r"(/[\w.~-]+)+", prefix, re.ASCII):
            environ["SCRIPT_NAME"] = prefix
        if environ.get("HTTP_X_FORWARDED_PROTO") == "https":
            environ["wsgi.url_scheme"] = "https"
        return app(environ, start)

    return call

"""The routes of single sign-on. They exist only where it is configured."""

import re
from typing import TYPE_CHECKING

from flask import Blueprint, Flask, abort, current_app, redirect, request, session, url_for
from werkzeug import Response

from hookgate.config.console import OidcSettings
from hookgate.config.schema import Config
from hookgate.config.secrets import read_secrets
from hookgate.console import sessions
from hookgate.console.context import actor, console
from hookgate.console.guard import open_to
from hookgate.errors import ConfigError
from hookgate.telemetry.logs import log

if TYPE_CHECKING:
    from hookgate.console.oidc import Provider

_SHORTEST_SECRET = 16

pages = Blueprint("signin", __name__)


def mount(app: Flask, config: Config, settings: OidcSettings) -> None:
    try:
        from hookgate.console.oidc import Provider
    except ImportError:
        raise ConfigError(
            "[console.oidc] needs Authlib: install hookgate with the extra `oidc`"
        ) from None
    [secret] = read_secrets(config, "[console.oidc]", settings.client_secret_env, None)
    if len(secret) < _SHORTEST_SECRET:
        raise ConfigError(
            "[console.oidc]: the client's secret also signs sessions, so it must have at least "
            f"{_SHORTEST_SECRET} characters"
        )
    sessions.keep_sessions(app, settings, secret)
    app.extensions["hookgate.oidc"] = Provider(app, settings, secret), settings
    app.register_blueprint(pages)


@pages.get("/signin")
@open_to("anyone")
def start() -> Response:
    provider, settings = _sso()
    session["next"] = _wanted_page()
    return provider.redirect(settings.redirect_url or url_for(".finish", _external=True))


@pages.get("/signin/callback")
@open_to("anyone")
def finish() -> Response:
    provider, settings = _sso()
    person = provider.identify()
    address = person.address if person.is_verified or not settings.require_verified_email else ""
    name, page = address or f"sso:{person.subject}", session["next"]
    if not (role := sessions.role_of(settings, address, person.groups)):
        session.clear()
        log.warning("a sign-in was refused", actor=name, groups=person.groups[:50])
        if sessions.role_of(settings, person.address, ()):
            abort(403, f"The provider does not say that {person.address} is a verified address.")
        abort(403, f"{person.address or name} has no role in this console. Ask whoever runs it.")
    sessions.begin(settings, name, address, person.groups)
    log.info("signed in", actor=name, role=role)
    return redirect(request.script_root + page, 303)


@pages.get("/password")  # at the top, since a browser then sends the password for every page
def with_password() -> Response:
    return redirect(request.script_root + _wanted_page(), 303)


@pages.post("/signout")
@open_to("viewers")
def sign_out() -> Response:
    id, seconds = session.get("id"), sessions.seconds_left()
    session.clear()
    if id:  # so that a copy of the cookie ends too
        console().store.tokens.sign_out(id, seconds)
        log.info("signed out", actor=actor().name)
    return redirect(url_for("overview.home"), 303)


def _wanted_page() -> str:
    """A path of this console, never another site."""
    page = request.args.get("next", "")
    return page if re.fullmatch(r"/(\w[!-~]{0,1000}|\?[!-~]{1,1000})", page, re.ASCII) else "/"


def _sso() -> tuple[Provider, OidcSettings]:
    found: tuple[Provider, OidcSettings] = current_app.extensions["hookgate.oidc"]
    return found

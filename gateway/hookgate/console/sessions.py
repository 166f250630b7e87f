"""Who has signed in through the provider, and the role that the configuration gives them.

A session is a signed cookie, so every console accepts it, and Redis need not be up to sign in.
"""

import hmac
import math
import secrets
import time
from collections.abc import Collection

from flask import Flask, request, session
from flask.sessions import SecureCookieSessionInterface

from hookgate.config.console import GROUP, OidcSettings
from hookgate.operating.access import Actor
from hookgate.store.registry.tokens import Role


class _Cookies(SecureCookieSessionInterface):
    def get_cookie_path(self, app: Flask) -> str:
        return request.script_root or "/"

    def get_cookie_secure(self, app: Flask) -> bool:
        return request.is_secure or bool(app.config["SESSION_COOKIE_SECURE"])


def keep_sessions(app: Flask, settings: OidcSettings, client_secret: str) -> None:
    # A session's address was accepted under one rule, so it must not outlast a change of that.
    terms = (settings.issuer, settings.client_id, str(settings.require_verified_email))
    purpose = "\0".join(["hookgate session 1", *terms])
    app.secret_key = hmac.digest(client_secret.encode(), purpose.encode(), "sha256")
    app.session_interface = _Cookies()
    app.config |= {
        "SESSION_COOKIE_NAME": "hookgate_session",
        "SESSION_COOKIE_SAMESITE": "Lax",
        "SESSION_COOKIE_SECURE": (settings.redirect_url or "").startswith("https"),
        "PERMANENT_SESSION_LIFETIME": int(settings.session) + 3600,  # signing in takes time too
        "SESSION_REFRESH_EACH_REQUEST": False,
    }


def role_of(settings: OidcSettings, address: str, groups: Collection[str]) -> Role | None:
    # Only ASCII is folded: other letters, such as the Kelvin sign, have an ASCII lower case.
    folded = address.encode().lower()
    domain = b"*@" + folded.rpartition(b"@")[2] if b"@" in folded else b""

    def is_one_of(members: list[str]) -> bool:
        return any(
            member.removeprefix(GROUP) in groups
            if member.startswith(GROUP)
            else member.encode().lower() in (folded, domain)
            for member in members
        )

    if is_one_of(settings.operators):
        return "operator"
    return "viewer" if is_one_of(settings.viewers) else None


def begin(settings: OidcSettings, name: str, address: str, groups: Collection[str]) -> None:
    named = {*settings.operators, *settings.viewers}
    session.clear()
    session.permanent = True
    session.update(
        id=secrets.token_hex(16),
        began=time.time(),
        lasts=settings.session,
        name=name,
        address=address,
        groups=[group for group in groups if GROUP + group in named],  # a cookie is small
    )


def seconds_left(at_most: float = math.inf) -> float:
    """A shorter setting cuts a session short. A longer one must not bring back one that ended."""
    return float(session.get("began", 0) + min(session.get("lasts", 0), at_most)) - time.time()


def signed_in(settings: OidcSettings) -> Actor | None:
    """The role is worked out each time, so a change of the configuration holds for everyone."""
    if "id" not in session or seconds_left(settings.session) <= 0:
        return None
    role = role_of(settings, session["address"], session["groups"])
    return Actor(session["name"], role, "sso") if role else None

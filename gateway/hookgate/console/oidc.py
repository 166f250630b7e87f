"""Single sign-on by OpenID Connect: the authorization code flow, with PKCE."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

from authlib.common.errors import AuthlibBaseError
from authlib.integrations.flask_client import OAuth
from flask import Flask, request, session
from joserfc.errors import JoseError
from requests import RequestException
from werkzeug import Response
from werkzeug.exceptions import BadGateway, BadRequest

from hookgate.config.console import GROUP, OidcSettings
from hookgate.telemetry.logs import log
from hookgate.telemetry.redaction import redact

_PATIENCE = 10  # seconds for each call to the provider


class Identity(NamedTuple):
    subject: str
    address: str
    is_verified: bool
    groups: list[str]


class Provider:
    """Nothing is asked of it until someone signs in, so the console starts while it is down."""

    def __init__(self, app: Flask, settings: OidcSettings, client_secret: str) -> None:
        self._settings = settings
        self._client: Any = OAuth(app).register(
            "provider",
            client_id=settings.client_id,
            client_secret=client_secret,
            server_metadata_url=f"{settings.issuer.rstrip('/')}/.well-known/openid-configuration",
            client_kwargs={
                "scope": " ".join(dict.fromkeys(["openid", "email", "profile", *settings.scopes])),
                "code_challenge_method": "S256",
                "default_timeout": _PATIENCE,
            },
        )

    def redirect(self, back_to: str) -> Response:
        with _explained():
            response: Response = self._client.authorize_redirect(back_to)
        return response

    def identify(self) -> Identity:
        """For the request with which the provider sends the browser back."""
        settings = self._settings
        # Authlib reads `error` before `state`, so any link could speak in the provider's name.
        if not self._client.framework.get_state_data(session, request.args.get("state")):
            raise BadRequest("That sign-in is out of date, or began in another browser.")
        with _explained():
            options = {"aud": {"essential": True, "values": [settings.client_id]}}
            token = self._client.authorize_access_token(claims_options=options)
            if not (claims := token.get("userinfo")):
                raise ValueError("it gave no ID token")
            more = {}
            if self._lacks_some(claims) and "userinfo_endpoint" in self._client.server_metadata:
                more = self._client.userinfo(token=token)
        address, groups = ({**more, **claims}.get(n) for n in ("email", settings.groups_claim))
        # Only a verdict that comes with this address is about it.
        verdicts = (c.get("email_verified") for c in (claims, more) if c.get("email") == address)
        return Identity(
            str(claims["sub"]),
            address if isinstance(address, str) and _is_address(address) else "",
            next((v for v in verdicts if v is not None), False) in (True, "true"),
            [g for g in (groups if isinstance(groups, list) else [groups]) if isinstance(g, str)],
        )

    def _lacks_some(self, claims: dict[str, Any]) -> bool:
        settings = self._settings
        has_groups = any(m.startswith(GROUP) for m in (*settings.operators, *settings.viewers))
        needed = ["email", *["email_verified"] * settings.require_verified_email]
        return any(name not in claims for name in needed + [settings.groups_claim] * has_groups)


def _is_address(text: str) -> bool:
    """It names a person in the audit trail, so it must not pass for `admin` or `token:NAME`."""
    return "@" in text and ":" not in text and text.isprintable()


@contextmanager
def _explained() -> Iterator[None]:
    try:
        yield
    except (AuthlibBaseError, JoseError) as error:
        cause = redact(str(error))[:300]
        log.warning("a sign-in failed", error=cause)
        raise BadRequest(f"The sign-in did not succeed: {cause}") from None
    except (RequestException, ValueError, RuntimeError) as error:
        cause = redact(str(error))[:300]
        log.error("the sign-in provider cannot be used", error=cause)
        raise BadGateway(f"The sign-in provider cannot be used: {cause}") from None

"""Single sign-on by OpenID Connect: the authorization code flow, with PKCE."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

from authlib.common.errors import AuthlibBaseError
from authlib.integrations.flask_client import OAuth
from flask import Flask
from joserfc.errors import JoseError
from requests import RequestException
from werkzeug import Response
from werkzeug.exceptions import BadGateway, BadRequest

from hookgate.config.console import OidcSettings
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
        with _explained():
            options = {"aud": {"essential": True, "values": [settings.client_id]}}
            token = self._client.authorize_access_token(claims_options=options)
            if not (claims := token.get("userinfo")):
                raise ValueError("it gave no ID token")
            lacks_some = not {"email", settings.groups_claim} <= claims.keys()
            if lacks_some and "userinfo_endpoint" in self._client.server_metadata:
                more = self._client.userinfo(token=token)
                if "email" in claims and more.get("email") != claims["email"]:
                    more.pop("email_verified", None)  # it is about another address
                claims = {**more, **claims}
        address, groups = claims.get("email"), claims.get(settings.groups_claim)
        return Identity(
            str(claims["sub"]),
            address if isinstance(address, str) and address.isprintable() else "",
            claims.get("email_verified") in (True, "true"),
            [g for g in (groups if isinstance(groups, list) else [groups]) if isinstance(g, str)],
        )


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

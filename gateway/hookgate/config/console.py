"""The `[console]` table."""

import re
from typing import Annotated

import msgspec

from hookgate.senders.hosts import is_https_or_local
from hookgate.senders.options import Seconds, Table

GROUP = "group:"

_Text = Annotated[str, msgspec.Meta(min_length=1)]
_MEMBER = re.compile(rf"{GROUP}.+|(\*|[^\s@*]+)@[^\s@*]+")


class OidcSettings(Table, frozen=True, kw_only=True):
    issuer: str
    client_id: _Text
    client_secret_env: _Text
    operators: list[str] = []
    viewers: list[str] = []
    groups_claim: _Text = "groups"
    scopes: list[str] = []
    require_verified_email: bool = True
    session: Seconds = 12 * 3600
    redirect_url: str | None = None

    def __post_init__(self) -> None:
        for key, url in (("issuer", self.issuer), ("redirect_url", self.redirect_url)):
            if url is not None and not is_https_or_local(url):
                raise ValueError(f"{key} must start with https://, unless it is on this machine")
        if not (self.operators or self.viewers):
            raise ValueError("nobody could sign in: give operators, viewers or both")
        for member in (*self.operators, *self.viewers):
            if not _MEMBER.fullmatch(member):
                raise ValueError(
                    f'{member!r} is not like "name@example.com", "*@example.com" or "group:oncall"'
                )


class ConsoleSettings(Table, frozen=True):
    oidc: OidcSettings | None = None

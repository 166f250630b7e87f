"""Who is calling, tenants' tokens, and the audit trail."""

from typing import Annotated, Literal

import msgspec

from hookgate.console.api.routing import (
    Cursor,
    Given,
    Limit,
    Text,
    Time,
    call,
    cursor_of,
    position_of,
)
from hookgate.console.api.tenants import Paging
from hookgate.console.context import SEARCH_SECONDS, actor, console
from hookgate.operating import tokens
from hookgate.operating.access import Actor, Forbidden
from hookgate.operating.auditing import AuditFilter, find_changes
from hookgate.operating.words import parse_span
from hookgate.store.registry.audit import Change
from hookgate.store.registry.tokens import Token


class Auditing(Given, kw_only=True):
    actor: Text = ""
    action: Text = ""
    source: Text = ""
    tenant: Text = ""
    subject: Text = ""
    since: Time = ""
    until: Time = ""
    limit: Limit = 50
    cursor: Cursor = ""


class ChangeList(msgspec.Struct):
    changes: list[Change]
    next: str | None


class TokenList(msgspec.Struct):
    tokens: list[Token]
    next: str | None


class NewToken(Given, kw_only=True):
    name: Annotated[str, msgspec.Meta(pattern=f"^{tokens.NAME}$")]
    role: Literal["viewer", "operator"]
    tenant: Text
    source: Text = ""
    expires_in: Annotated[Text, msgspec.Meta(examples=["90d"])] = ""


class CreatedToken(msgspec.Struct):
    """The secret is not shown again."""

    token: Token
    secret: str


@call("GET", "/me", for_tenants=True)
def get_me() -> Actor:
    """Show the caller's name, role and limits."""
    return actor()


@call("GET", "/audit")
def list_changes(query: Auditing) -> ChangeList:
    """List who changed what, newest first. Go on until `next` is null."""
    given = msgspec.structs.asdict(query)
    given["since"], given["until"] = parse_span(query.since, query.until)
    limit, after = given.pop("limit"), position_of(given.pop("cursor"))
    page = find_changes(console().store, AuditFilter(**given), limit, after, SEARCH_SECONDS)
    return ChangeList(page.changes, cursor_of(page.next))


@call("GET", "/tokens")
def list_tokens(query: Paging) -> TokenList:
    """List tokens, in no order and with no secrets. Go on until `next` is null."""
    found, after = console().store.tokens.page(position_of(query.cursor) or 0)
    return TokenList(found, cursor_of(after or None))


@call("POST", "/tokens", status=201, verbatim=True)
def create_token(body: NewToken) -> CreatedToken:
    """Create a token for one tenant.

    Only the command line creates others, so that nobody can prolong their own role.
    """
    made = tokens.create_token(
        console().config,
        console().store,
        actor(),
        body.name,
        body.role,
        tenant=body.tenant,
        source=body.source or None,
        expires_in=body.expires_in or None,
    )
    return CreatedToken(*made)


@call("DELETE", "/tokens/<name>", status=204)
def revoke_token(name: str) -> None:
    """Revoke a tenant's token."""
    token = tokens.get_token(console().store, name)
    if not token.tenant:
        raise Forbidden("only `hookgate tokens revoke` ends a token that is not a tenant's")
    tokens.revoke_token(console().store, actor(), token)

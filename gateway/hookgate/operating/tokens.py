"""Making and revoking the tokens with which programs use the console."""

import re
from datetime import UTC, datetime, timedelta

from hookgate.config.durations import parse_duration
from hookgate.config.schema import DAY, Config
from hookgate.errors import HookgateError
from hookgate.operating.access import Actor, Conflict
from hookgate.operating.auditing import audited
from hookgate.operating.finding import NotFound, require_source
from hookgate.senders.names import checked_tenant
from hookgate.store.registry.tokens import Role, Token
from hookgate.store.store import Store

NAME = "[A-Za-z0-9][A-Za-z0-9_.:@-]{0,127}"
_LONGEST_LIFE = 36_500 * DAY


def create_token(
    config: Config,
    store: Store,
    actor: Actor,
    name: str,
    role: Role,
    *,
    tenant: str | None = None,
    source: str | None = None,
    expires_in: str | None = None,
) -> tuple[Token, str]:
    """The token, and its secret, which nothing can show again."""
    if not re.fullmatch(NAME, name):
        raise HookgateError("a token's name must be 1 to 128 letters, digits or any of _ . : @ -")
    if tenant is not None and role == "metrics":
        raise HookgateError("metrics are of all tenants: a tenant's token is a viewer or operator")
    if source is not None:
        require_source(config, store, source)
        if tenant is None:
            raise HookgateError("only a tenant's token can be limited to a source")
    now, life = datetime.now(UTC), parse_duration(expires_in or "")
    if expires_in is not None and not (life and life <= _LONGEST_LIFE):
        raise HookgateError("a token's life must be like 15m, 12h or 90d, and at most 100 years")
    token = Token(
        name=name,
        role=role,
        tenant=None if tenant is None else checked_tenant(tenant),
        source=source,
        created_at=now,
        created_by=actor.name,
        expires_at=now + timedelta(seconds=life) if life else None,
    )
    facts = {"subject": name, "tenant": tenant, "source": source, "expires": token.expires_at}
    with audited(store, actor, "create-token", role=role, **facts) as entry:
        if not (secret := store.tokens.add(token)):
            raise Conflict(f"there is a token named {name!r} already: revoke it first")
        entry.change.count = 1
    return token, secret


def get_token(store: Store, name: str) -> Token:
    if token := re.fullmatch(NAME, name) and store.tokens.named(name):
        return token
    raise NotFound(f"there is no token named {name!r}")


def revoke_token(store: Store, actor: Actor, token: Token) -> None:
    with audited(store, actor, "revoke-token", subject=token.name, tenant=token.tenant) as entry:
        entry.change.count = int(store.tokens.remove(token.name))

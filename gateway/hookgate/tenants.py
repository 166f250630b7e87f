"""Adding and removing a source's tenants while hookgate runs. These calls block."""

from collections.abc import Sequence

from hookgate.ingress.publishing import opened
from hookgate.store.registry.tenants import Tenants

__all__ = ["put", "remove"]


def put(
    source: str,
    tenant: str,
    *,
    secret: str | Sequence[str] | None = None,
    api_token: str | None = None,
    verify_token: str | None = None,
    hook: str | None = None,
    account: str | None = None,
) -> None:
    """Add a tenant, or change it. What is left out stays as it was, and "" removes a token.

    With a list of secrets each is accepted, for rotation. `api_token` is for `event.api`, `latest`
    and catch-up, `verify_token` for a handshake or URL, and `hook` for catch-up.
    `account` is for senders that need one, such as PayPal; several have spaces between.
    """
    _registry().put(
        source,
        tenant,
        secret,
        api_token=api_token,
        verify_token=verify_token,
        hook=hook,
        account=account,
    )


def remove(source: str, tenant: str) -> bool:
    """Forget its secrets and token; its stored events stay. Returns whether it was there."""
    return _registry().remove(source, tenant)


def _registry() -> Tenants:
    config, store = opened()
    return Tenants(config, store.redis)

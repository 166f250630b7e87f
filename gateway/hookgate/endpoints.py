"""Tenants' endpoints, which get what is published for them. These calls block."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from hookgate.ingress.publishing import opened
from hookgate.senders.names import checked_tenant
from hookgate.store.registry.endpoints import Endpoints

__all__ = ["Endpoint", "of", "put", "remove", "rotate"]


@dataclass(frozen=True)
class Endpoint:
    name: str
    url: str = field(repr=False)  # it may hold a token
    events: list[str]
    disabled: str | None
    """Why, if it is."""


def put(
    tenant: str,
    name: str,
    *,
    url: str | None = None,
    events: Sequence[str] | None = None,
    secret: str | None = None,
) -> str:
    """Add an endpoint, or change and enable it. Returns the secret that signs its requests.

    What is left out stays as it was. A new endpoint takes all events, and gets a fresh secret.
    """
    return _registry().put(tenant, name, url, events, secret)


def rotate(tenant: str, name: str, *, overlap: float | str = "24h") -> str:
    """Returns a fresh secret. The earlier one signs beside it for `overlap`."""
    return _registry().rotate(tenant, name, overlap)


def remove(tenant: str, name: str) -> bool:
    """Events that still wait for it are not sent. Returns whether it was there."""
    return _registry().remove(tenant, name)


def of(tenant: str) -> list[Endpoint]:
    """A tenant's endpoints, by name."""
    found = _registry().items(checked_tenant(tenant))
    return [Endpoint(name, each.url, each.events, each.disabled or None) for name, each in found]


def _registry() -> Endpoints:
    config, store = opened()
    return Endpoints(config, store.redis)

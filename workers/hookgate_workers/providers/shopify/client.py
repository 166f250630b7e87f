"""Requests to a shop's Admin API: https://shopify.dev/docs/api/admin-graphql"""

import re
from copy import copy
from typing import Any, Self

import httpx

from hookgate.errors import AttemptFailed, ConfigError
from hookgate.event import Event
from hookgate_workers.providers.client import Client, json_of
from hookgate_workers.providers.fields import dig
from hookgate_workers.providers.shopify.entities import FIELDS

VERSION = "2026-04"  # once Shopify retires it, it answers in the oldest that it still has
_SHOP = re.compile(r"[a-z0-9][a-z0-9-]*\.myshopify\.com")
_ANY_SHOP = "SHOP.myshopify.com"


class ShopifyClient(Client):
    """Each shop has its own origin. In `base_url`, SHOP.myshopify.com stands for the event's."""

    name = "Shopify"
    default_url = f"https://{_ANY_SHOP}"
    credentials_hint = "token_env (or token_file), holding the shop's Admin API access token"
    first_pause = 1  # its buckets refill by the second

    def for_event(self, event: Event) -> Self:
        shop, own = shop_of(event), copy(self)
        if _ANY_SHOP in self.base_url:
            if not shop:
                raise AttemptFailed(
                    "neither the tenant's name nor X-Shopify-Shop-Domain is a shop's "
                    "myshopify.com domain, so there is no API to call"
                )
            own.base_url = self.base_url.replace(_ANY_SHOP, shop)
        elif shop and _SHOP.fullmatch(host := httpx.URL(self.base_url).host) and host != shop:
            raise AttemptFailed(f"this event is from {shop}, but {self.table}.base_url is {host}")
        return own

    def query(self, text: str, **variables: object) -> dict[str, Any]:
        """The data of a GraphQL query that met no error."""
        reply = self.ask("POST", self.url("/graphql.json"), {"query": text, "variables": variables})
        answer = self.record(reply)
        if answer.get("errors") or not isinstance(data := answer.get("data"), dict):
            raise self.failure(reply, "check the token's access scopes, and any api.fields")
        return data

    def _read_credentials(self) -> None:
        super()._read_credentials()
        if self._token and _ANY_SHOP in self.base_url:
            raise ConfigError(
                f"[{self.table}]: a token is for one shop, so name that, "
                'as base_url = "https://acme.myshopify.com"'
            )
        for kind in self.settings.fields.keys() - FIELDS.keys():
            raise ConfigError(f"{self.table}.fields has {kind!r}, and takes {', '.join(FIELDS)}")
        if "/admin/api/" not in self.base_url:
            self.base_url += f"/admin/api/{VERSION}"

    def _credentials(self) -> dict[str, str]:
        return {"x-shopify-access-token": self._token}

    def _pause(self, reply: httpx.Response) -> float | None:
        """GraphQL's limit comes as a 200, with the query's cost and how fast the bucket refills."""
        answer = json_of(reply) if b"THROTTLED" in reply.content else None
        errors = dig(answer, "errors")
        if dig(answer, "data") or not (
            isinstance(errors, list)
            and any(dig(e, "extensions.code") == "THROTTLED" for e in errors)
        ):
            return super()._pause(reply)
        cost, bucket = dig(answer, "extensions.cost"), dig(answer, "extensions.cost.throttleStatus")
        try:
            lacking = cost["requestedQueryCost"] - bucket["currentlyAvailable"]
            return max(float(lacking / bucket["restoreRate"]), 0)
        except TypeError, KeyError, ZeroDivisionError:
            return 0


def shop_of(event: Event) -> str:
    """Its myshopify.com domain, or "". The header is not signed, so a tenant's name comes first."""
    headers = event.headers
    names = event.tenant, headers.get("x-shopify-shop-domain"), headers.get("shopify-shop-domain")
    return next((name for name in names if name and _SHOP.fullmatch(name)), "")

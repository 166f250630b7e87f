"""Requests to Stripe."""

import re

import httpx

from hookgate.errors import AttemptFailed, ConfigError
from hookgate.event import Event
from hookgate.handling.api import retry_after
from hookgate_workers.providers.client import Client, error_field, request_for
from hookgate_workers.providers.stripe.entities import headers_of, livemode_of

V2_VERSION = "2026-12-16.endive"  # /v2 requires a version, and a thin event names none
_ACCOUNT = ("stripe-account", "stripe-context")


class StripeClient(Client):
    name = "Stripe"
    default_url = "https://api.stripe.com"
    credentials_hint = "token_env (or token_file), holding a secret or restricted API key"
    first_pause = 1  # Stripe counts by the second
    livemode: bool | None = None

    def _use_token(self, token: str) -> None:
        self._token = token
        if self._token.startswith(("whsec_", "pk_")):
            raise ConfigError(
                f"{self.table}: that is a signing secret or a publishable key; "
                "the API needs a key that starts with sk_ or rk_"
            )
        mode = re.search("_(live|test)_", self._token)
        self.livemode = mode[1] == "live" if mode else None

    def require_mode(self, livemode: bool | None) -> None:
        if {livemode, self.livemode} == {True, False}:
            modes = ("live", "test") if livemode else ("test", "live")
            raise AttemptFailed(
                f"this is a {modes[0]} event, but [{self.table}] has a {modes[1]} key; "
                "give each mode a source of its own"
            )

    def get(self, url: str, headers: dict[str, str]) -> httpx.Response:
        return self._send_as(request_for("GET", url), headers)

    def send(self, request: httpx.Request, event: Event | None = None) -> httpx.Response:
        self.require_mode(livemode_of(event) if event else None)
        return self._send_as(request, headers_of(event) if event else {})

    def _send_as(self, request: httpx.Request, headers: dict[str, str]) -> httpx.Response:
        """The request's own headers come first. An empty account is the key's own."""
        if str(request.url).startswith(self.url("/v2/")):
            headers = {**headers, "stripe-version": V2_VERSION}
        if any(name in request.headers for name in _ACCOUNT):
            headers = {name: value for name, value in headers.items() if name not in _ACCOUNT}
        merged = httpx.Headers(headers)
        merged.update(request.headers)
        for name in _ACCOUNT:
            if merged.get(name) == "":
                del merged[name]
        own = httpx.Request(
            request.method,
            request.url,
            headers=merged,
            content=request.content,
            extensions=request.extensions,
        )
        account = merged.get("stripe-account") or merged.get("stripe-context", "")
        return self._send(own, self._credentials(), f"{self._token} {account}")

    def _pause(self, reply: httpx.Response) -> float | None:
        # A lock timeout is about one busy object, and no reason to hold up the others.
        if reply.status_code == 429 and error_field(reply, "error.code") != "lock_timeout":
            return retry_after(reply)
        return None

"""Reading a deployed gateway, through its console's API."""

import os
from typing import Any

import httpx
import msgspec

from hookgate.errors import ConfigError, StoreError
from hookgate.senders.hosts import LOOPBACK
from hookgate.telemetry.redaction import conceal

TOKEN = "HOOKGATE_TOKEN"

_PASSING = (408, 429, 500, 502, 503, 504)


class _Problem(msgspec.Struct):
    message: str


class _Failure(msgspec.Struct):
    error: _Problem


class Remote:
    def __init__(self, url: str) -> None:
        """Call it once `.env` is read."""
        try:
            parts = httpx.URL(url)
        except httpx.InvalidURL:
            parts = httpx.URL()
        if parts.scheme not in ("http", "https") or not parts.host or parts.userinfo or parts.query:
            raise ConfigError("--from takes the console's URL, like https://console.example.com")
        token = conceal(os.environ.get(TOKEN, "").strip())
        if not (token.isascii() and token.isprintable() and token):
            raise ConfigError(
                f"set {TOKEN} to the output of `hookgate tokens create NAME --role viewer`, "
                "run where that gateway is"
            )
        self.url = url.rstrip("/").removesuffix("/api/v1")
        self._http = httpx.Client(
            base_url=f"{self.url}/api/v1/",
            headers={"authorization": f"Bearer {token}"},
            timeout=30,
            trust_env=parts.host not in LOOPBACK,  # only others are reached through a proxy
        )

    def get[T](self, path: str, shape: type[T], **parameters: Any) -> T:
        """Raises StoreError if another try may work, and otherwise ConfigError."""
        try:
            reply = self._http.get(path, params={k: v for k, v in parameters.items() if v})
        except httpx.HTTPError as error:
            cause = str(error) or type(error).__name__
            raise StoreError(f"cannot reach {self.url}: {cause}") from None
        try:
            if reply.is_success:
                return msgspec.json.decode(reply.content, type=shape)
            cause = msgspec.json.decode(reply.content, type=_Failure).error.message
        except msgspec.DecodeError:
            cause = "that is not the API's reply, so check that --from is the console's URL"
        kind = StoreError if reply.status_code in _PASSING else ConfigError
        raise kind(f"{self.url} answered {reply.status_code}: {cause}")

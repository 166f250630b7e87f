"""Requests to Paddle Billing: https://developer.paddle.com/api-reference/overview"""

import httpx

from hookgate.errors import ConfigError
from hookgate_workers.providers.client import Client, error_field

SANDBOX = "https://sandbox-api.paddle.com"


class PaddleClient(Client):
    name = "Paddle"
    default_url = "https://api.paddle.com"
    credentials_hint = "token_env (or token_file), holding an API key"
    headers = {"paddle-version": "1"}
    first_pause = 60  # Paddle counts by the minute

    def _read_credentials(self) -> None:
        super()._read_credentials()
        if self._token.startswith("pdl_sdbx_") and not self.settings.base_url:
            self.base_url = SANDBOX

    def _use_token(self, token: str) -> None:
        if token.startswith("pdl_ntfset_"):
            raise ConfigError(f"{self.table}: that is a webhook's secret; the API needs an API key")
        super()._use_token(token)

    def _pause(self, reply: httpx.Response) -> float | None:
        # Other limits are about one subscription, and no reason to hold up the rest.
        if reply.is_error and error_field(reply, "error.code") not in ("", "too_many_requests"):
            return None
        return super()._pause(reply)

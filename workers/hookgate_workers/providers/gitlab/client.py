"""Requests to GitLab: https://docs.gitlab.com/api/rest/"""

import httpx

from hookgate.event import Event
from hookgate.handling.api import retry_after
from hookgate_workers.providers.client import Client


class GitLabClient(Client):
    name = "GitLab"
    default_url = "https://gitlab.com/api/v4"
    credentials_hint = "token_env (or token_file), holding an access token with the api scope"
    first_pause = 60  # GitLab counts by the minute

    def send(self, request: httpx.Request, event: Event | None = None) -> httpx.Response:
        # Resending has a small limit of its own, which must not hold up handlers.
        quota = self._token + " resend" * _is_resend(request)
        return self._send(request, self._credentials(), quota)

    def _pause(self, reply: httpx.Response) -> float | None:
        if reply.status_code == 429 and _is_resend(reply.request):
            return retry_after(reply) or self.first_pause  # met every minute, so it never doubles
        return super()._pause(reply)


def _is_resend(request: httpx.Request) -> bool:
    return request.url.path.endswith("/resend")

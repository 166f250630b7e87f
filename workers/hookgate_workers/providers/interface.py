"""What a project writes to add an API."""

from collections.abc import Iterable
from datetime import datetime
from typing import Any

import httpx

from hookgate.event import Event
from hookgate.handling.api import retry_after
from hookgate.senders.messages import Delivery


class Provider:
    """Subclass it, and name the class in a source's `api.provider`. Override only what you need.

    It is made with no arguments, and called from many threads.
    """

    base_url = ""
    """A source's `api.base_url` overrides it."""
    retention: float = 7 * 86_400
    """How many seconds back `deliveries` can list."""

    def credentials(self, token: str) -> dict[str, str]:
        """The headers that carry the source's token, or the tenant's."""
        return {"Authorization": f"Bearer {token}"}

    def rate_limit(self, reply: httpx.Response) -> float | None:
        """If a rate limit turned the request away: the seconds to wait, or 0 for not known."""
        return retry_after(reply) if reply.status_code == 429 else None

    def key(self, event: Event) -> object:
        """For `latest`: the entity that the event is about, or None. It must do no I/O."""
        raise NotImplementedError

    def fetch(self, api: httpx.Client, event: Event) -> Any:
        """For `latest`: that entity's current state, or None if it is gone."""
        raise NotImplementedError

    def deliveries(
        self, api: httpx.Client, since: datetime, cursor: str | None
    ) -> tuple[Iterable[Delivery], str | None]:
        """For catch-up: one page of the events since then, and the next page's cursor or None.

        Each needs the ID and type that its webhook would have.
        """
        raise NotImplementedError

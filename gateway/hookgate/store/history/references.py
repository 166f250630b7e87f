"""References: the values by which people look events up, such as a customer's ID."""

import re
from collections.abc import Iterator
from itertools import islice
from typing import Any

from hookgate.config.schema import Config
from hookgate.errors import ConfigError
from hookgate.senders.bodies import Path, Reader, lookup
from hookgate.senders.names import storable
from hookgate.store.packing import Payload

# Paths in the body, by sender.
BUILT_IN = {
    "stripe": "data.object.id data.object.customer data.object.subscription "
    "data.object.payment_intent data.object.charge data.object.invoice "
    "data.object.parent.subscription_details.subscription",  # where newer invoices have it
    "github": "repository.full_name pull_request.html_url issue.html_url after",
    "gitea": "repository.full_name pull_request.html_url issue.html_url after",
    "gitlab": "project.path_with_namespace object_attributes.url after",
    "bitbucket": "repository.full_name pullrequest.links.html.href",
    "shopify": "id order_id customer.id",
    "paddle": "data.id data.customer_id data.subscription_id",
    "square": "data.id data.object.payment.order_id data.object.payment.customer_id",
    "slack": "event.channel event.user channel_id user_id",
    "twilio": "MessageSid CallSid From To",
    "sendgrid": "email sg_message_id",
    "mailgun": "event-data.recipient event-data.message.headers.message-id",
    "linear": "data.id data.identifier",
    "jira": "issue.key",
    "hubspot": "objectId",
    "pagerduty": "event.data.id",
    "zoom": "payload.object.id",
}
MOST_ITEMS = 1000  # at one path: indexing millions would outlast a transaction, at every try
_FORM = re.compile(r"body:[^.]+(\.[^.]+)*|header:[\w-]+")


class _Places:
    def __init__(self, refs: list[str]) -> None:
        parts = [ref.split(":", 1) for ref in refs]
        self.headers = [name.lower() for kind, name in parts if kind == "header"]
        self.paths = [tuple(path.split(".")) for kind, path in parts if kind == "body"]
        self.reader = Reader(
            path[: path.index("*")] if "*" in path else path for path in self.paths
        )


class References:
    def __init__(self, config: Config) -> None:
        self._refs: dict[str, list[str]] = {}
        self._places: dict[str, _Places] = {}
        for name, source in config.sources.items():
            for ref in source.refs:
                if not _FORM.fullmatch(ref):
                    raise ConfigError(
                        f'sources.{name}.refs: {ref!r} must look like "body:data.customer" or '
                        '"header:X-Customer"'
                    )
            built_in = [f"body:{path}" for path in BUILT_IN.get(source.sender, "").split()]
            self._refs[name] = built_in + source.refs

    def has_any(self, source: str) -> bool:
        return bool(self._refs.get(source))

    def of(self, source: str, payload: Payload | None) -> set[str]:
        if not (payload and self.has_any(source)):
            return set()
        if not (places := self._places.get(source)):
            places = self._places[source] = _Places(self._refs[source])
        data = places.reader.read(payload.body, payload.headers) if places.paths else None
        values = [v for path in places.paths for v in islice(_values_at(data, path), MOST_ITEMS)]
        values += map(payload.headers.get, places.headers)
        return {storable(str(value)) for value in values if type(value) in (str, int)} - {""}


def _values_at(data: Any, path: Path) -> Iterator[Any]:
    """A star stands for each item of an array; an array at the end gives each of its items."""
    if "*" in path:
        star = path.index("*")
        items = lookup(data, path[:star])
        for item in items if type(items) is list else ():
            yield from _values_at(item, path[star + 1 :])
    else:
        value = lookup(data, path)
        yield from value if type(value) is list else (value,)

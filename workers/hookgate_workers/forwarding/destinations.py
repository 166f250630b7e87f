"""Destinations: handlers that post the event onward, signed afresh for each attempt."""

import os
from collections.abc import Iterator
from functools import cached_property
from urllib.parse import urlsplit

import aiohttp

from hookgate.config.schema import LOCAL_FORWARDS, Config, Destination
from hookgate.config.secrets import read_secrets
from hookgate.config.sources import naming
from hookgate.errors import ConfigError
from hookgate.event import Event
from hookgate.handling.outcomes import Remark
from hookgate.handling.routing import Handler
from hookgate.senders import SENDERS, signature_headers
from hookgate.senders.hosts import LOOPBACK
from hookgate.store.redis.keys import DESTINATION
from hookgate_workers.forwarding.addresses import Address
from hookgate_workers.forwarding.headers import configured_headers
from hookgate_workers.forwarding.posting import new_session, post, signed_headers


def forwarders(config: Config) -> Iterator[Handler]:
    for name, destination in config.destinations.items():
        if os.environ.get(LOCAL_FORWARDS) and urlsplit(destination.url).hostname not in LOOPBACK:
            continue
        forwarder = _Forwarder(config, name, destination)
        for source, patterns in destination.events.items():
            yield Handler(
                name=DESTINATION + name,
                source=source,
                patterns=tuple(patterns),
                function=forwarder.forward,
                is_async=True,
                attempts=destination.attempts,
                timeout=destination.timeout + 5,  # the request's own deadline comes first
                concurrency=destination.concurrency,
                rate=destination.rate,
                is_destination=True,
            )


class _Forwarder:
    def __init__(self, config: Config, name: str, destination: Destination) -> None:
        table = f"destinations.{name}"
        self._destination = destination
        self._scheme = SENDERS[destination.signature]
        self._secrets = read_secrets(config, table, destination.secret_env, destination.secret_file)
        self._headers = configured_headers(config, table, destination)
        with naming(table):
            signature_headers(self._scheme, self._secrets, b"", id="check", now=0)
            self._address = Address(destination.url)
            if self._address.has_login and "authorization" in self._headers:
                raise ConfigError("give a login in url or an Authorization header, not both")

    @cached_property
    def _session(self) -> aiohttp.ClientSession:
        return new_session(self._destination.timeout)

    async def forward(self, event: Event) -> Remark:
        headers = signed_headers(self._scheme, self._secrets, event, self._headers)
        url = self._address.url_with(event.query_string)
        return await post(self._session, url, event, headers, proxy=self._address.proxy)

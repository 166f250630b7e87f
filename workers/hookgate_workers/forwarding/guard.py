"""Connections to URLs that customers chose. Each is judged by the address it really goes to."""

import asyncio
import errno
import socket
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

import aiohttp
from aiohttp.abc import AbstractResolver, ResolveResult

from hookgate.config.addresses import RULE, may_connect
from hookgate.config.schema import EndpointSettings
from hookgate.errors import DestinationDown
from hookgate.event import Event
from hookgate.handling.outcomes import Remark
from hookgate_workers.forwarding.addresses import Address
from hookgate_workers.forwarding.posting import new_session, post

_REFUSED = f"its address is refused: {RULE}"  # not which: that would map our network for them
_LOOKUPS = 256  # at once: the loop's own resolver has four threads, which four dead names hold


class _Resolver(AbstractResolver):
    def __init__(self) -> None:
        self._threads = ThreadPoolExecutor(_LOOKUPS, "resolver")

    async def resolve(
        self, host: str, port: int = 0, family: socket.AddressFamily = socket.AF_UNSPEC
    ) -> list[ResolveResult]:
        look_up = partial(socket.getaddrinfo, host, port, family, socket.SOCK_STREAM)
        found = await asyncio.get_running_loop().run_in_executor(self._threads, look_up)
        flags = socket.AI_NUMERICHOST | socket.AI_NUMERICSERV
        return [
            ResolveResult(
                hostname=host, host=str(to[0]), port=port, family=kind, proto=proto, flags=flags
            )
            for kind, _, proto, _, to in found
        ]

    async def close(self) -> None:
        self._threads.shutdown(wait=False)


class Guard:
    def __init__(self, settings: EndpointSettings) -> None:
        self._allowed = settings.networks
        self._timeout = settings.timeout
        self._resolver = _Resolver()
        self._sessions: dict[str, aiohttp.ClientSession] = {}

    async def post(self, address: Address, event: Event, headers: dict[str, str]) -> Remark:
        url = address.url
        if not address.proxy:
            return await post(self._session(url.scheme), url, event, headers)
        # A proxy would resolve the name again, perhaps to another answer. So it gets an address.
        try:
            async with asyncio.timeout(self._timeout):
                found = await self._resolver.resolve(url.raw_host or "")
        except OSError as error:
            raise DestinationDown(f"cannot resolve its host: {error or 'no answer'}") from None
        hosts = [each["host"] for each in sorted(found, key=lambda each: each["family"])]
        hosts = [host for host in hosts if may_connect(host, url.scheme, self._allowed)]
        if not hosts:
            raise DestinationDown(_REFUSED)
        return await post(
            self._session("proxy"),
            url.with_host(hosts[(event.attempt - 1) % len(hosts)]),
            event,
            headers | {"host": url.host_port_subcomponent or ""},
            proxy=address.proxy,
            server_hostname=url.raw_host if url.scheme == "https" else None,
        )

    async def close(self) -> None:
        for session in self._sessions.values():
            await session.close()
        await self._resolver.close()

    def _session(self, way: str) -> aiohttp.ClientSession:
        if way not in self._sessions:
            # A tunnel to an address must not be used again for another name at that address.
            options: dict[str, Any] = {"force_close": True, "keepalive_timeout": None}
            if way != "proxy":
                options = {"socket_factory": partial(self._socket, way), "resolver": self._resolver}
            self._sessions[way] = new_session(self._timeout, **options)
        return self._sessions[way]

    def _socket(self, scheme: str, found: aiohttp.AddrInfoType) -> socket.socket:
        family, kind, protocol, _, to = found
        if not may_connect(to[0], scheme, self._allowed):
            raise OSError(errno.EACCES, _REFUSED)
        return socket.socket(family, kind, protocol)

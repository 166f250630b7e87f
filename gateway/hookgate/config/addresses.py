"""Where a tenant's endpoint may be. A customer chooses its URL, so it is not trusted. No I/O."""

import socket
from collections.abc import Sequence
from contextlib import suppress
from ipaddress import IPv4Address, IPv4Network, IPv6Address, IPv6Network, ip_address, ip_network

from yarl import URL

from hookgate.errors import HookgateError

Networks = Sequence[IPv4Network | IPv6Network]

RULE = "an endpoint must be HTTPS at a public address, or else within `allow` under [endpoints]"

_LONGEST_URL = 2048
_NAT64 = IPv6Network("64:ff9b::/96")
_GLOBAL_UNICAST = IPv6Network("2000::/3")
# What `is_global` lets through.
_NOT_PUBLIC = [
    ip_network(network)
    for network in (
        *("192.0.0.0/24", "192.88.99.0/24", "224.0.0.0/4"),
        "168.63.129.16/32",  # Azure's host agent
        "2001::/23",  # protocol assignments, of which it takes a few for global
    )
]


def may_connect(host: str, scheme: str, allowed: Networks) -> bool:
    """`host` is an IP address."""
    address = ip_address(host)
    if isinstance(address, IPv6Address):
        address = address.ipv4_mapped or address
    if any(address in network for network in allowed):
        return True
    if address in _NAT64:
        address = IPv4Address(address.packed[-4:])
    is_unicast = address.version == 4 or address in _GLOBAL_UNICAST
    is_special = any(address in network for network in _NOT_PUBLIC)
    return scheme == "https" and address.is_global and is_unicast and not is_special


def check_url(url: str, allowed: Networks) -> None:
    """Refuses what can be seen to be wrong. A name is judged when it is called."""
    malformed = HookgateError("an endpoint's url must be like https://example.com/webhooks")
    if not (isinstance(url, str) and url.isprintable()) or " " in url or "\\" in url:
        raise malformed
    if len(url) > _LONGEST_URL:
        raise HookgateError(f"an endpoint's url may have at most {_LONGEST_URL} characters")
    try:
        parts = URL(url)
        host = (parts.raw_host or "").rstrip(".").encode("idna").decode()
    except ValueError:
        raise malformed from None
    if parts.scheme not in ("http", "https") or not host or parts.port == 0:
        raise malformed
    with suppress(OSError):
        host = socket.inet_ntoa(socket.inet_aton(host))  # it may be spelled 127.1 or 0x7f000001
    if host == "localhost" or host.endswith(".localhost"):
        host = "127.0.0.1"
    try:
        is_possible = may_connect(host, parts.scheme, allowed)
    except ValueError:
        is_possible = parts.scheme == "https" or bool(allowed)
    if not is_possible:
        raise HookgateError(f"that url is refused: {RULE}")

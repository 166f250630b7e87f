"""All that we use of redis-py's private names. pyproject.toml bounds its version for them."""

import socket

from redis.connection import Connection


def socket_of(connection: Connection) -> socket.socket:
    assert connection._sock
    return connection._sock

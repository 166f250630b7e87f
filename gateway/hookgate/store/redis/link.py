"""One of redis-py's connections, lent to an event loop.

redis-py opens it, with its TLS, login and Sentinel. The loop then uses its socket directly, since
handing each batch to a thread, or to redis.asyncio, costs a sixth of the ingress's speed.
"""

import asyncio
import ssl
import time
from collections.abc import Callable
from typing import Any

import hiredis
from redis import Redis, exceptions
from redis.connection import Connection, DefaultParser

from hookgate.store.redis.connection import redis_errors
from hookgate.store.redis.dialogue import Dialogue
from hookgate.store.redis.private import socket_of
from hookgate.store.redis.scripts import Command

_NOT_NOW = (BlockingIOError, ssl.SSLWantReadError, ssl.SSLWantWriteError)
_READ = 64 * 1024  # more than a TLS record, so that nothing is left where the loop cannot see it


class Link:
    """Holds one dialogue at a time."""

    def __init__(self, redis: Redis, connection: Connection) -> None:
        self._redis = redis
        self._connection = connection
        self._socket = socket_of(connection)
        self._descriptor = self._socket.fileno()
        self._reader = hiredis.Reader(replyError=DefaultParser.parse_error)
        self._unsent = memoryview(b"")
        self._replies: list[Any] = []
        self._expected = 0
        self._done: Callable[[Any], None] | None = None
        self._asked_at = 0.0
        self.is_open = True
        self._socket.setblocking(False)
        self._loop = asyncio.get_running_loop()
        self._loop.add_reader(self._descriptor, self._read)

    @property
    def leads_to_primary(self) -> bool:
        """As far as Sentinel has said."""
        return bool(self._redis.connection_pool.owns_connection(self._connection))

    def start(self, dialogue: Dialogue[Any], done: Callable[[Any], None]) -> None:
        """`done` gets its result; or an exception, and the link is then closed."""
        self._dialogue, self._done = dialogue, done
        self._advance(None)

    def check_time(self, now: float) -> None:
        if self._done and now - self._asked_at > (self._connection.socket_timeout or 0):
            self._fail(exceptions.TimeoutError("Timeout reading from socket"))

    def close(self) -> None:
        """Gives the connection back to its pool."""
        if self.is_open:
            self.is_open = False
            self._loop.remove_reader(self._descriptor)
            self._loop.remove_writer(self._descriptor)
            self._socket.settimeout(self._connection.socket_timeout)
            if self._done:  # replies may still come
                self._connection.disconnect()  # type: ignore[no-untyped-call]
            self._redis.connection_pool.release(self._connection)

    def _advance(self, replies: Any) -> None:
        try:
            commands: list[Command] = self._dialogue.send(replies)
        except StopIteration as end:
            self._finish(end.value)
        except Exception as error:
            self._fail(error)
        else:
            self._expected, self._replies, self._asked_at = len(commands), [], time.monotonic()
            self._unsent = memoryview(b"".join(map(hiredis.pack_command, commands)))
            self._write()

    def _write(self, *, was_full: bool = False) -> None:
        try:
            while self._unsent:
                self._unsent = self._unsent[self._socket.send(self._unsent) :]
        except _NOT_NOW:
            self._loop.add_writer(self._descriptor, lambda: self._write(was_full=True))
        except OSError as error:
            self._fail(error)
        else:
            if was_full:
                self._loop.remove_writer(self._descriptor)

    def _read(self) -> None:
        try:
            if not (data := self._socket.recv(_READ)) or not self._done:
                raise exceptions.ConnectionError("Connection closed by server.")
            self._reader.feed(data)
            while (reply := self._reader.gets()) is not False:
                self._replies.append(reply)
        except _NOT_NOW:
            return
        except (OSError, exceptions.RedisError, hiredis.HiredisError) as error:
            self._fail(error)
            return
        if len(self._replies) == self._expected:
            self._advance(self._replies)

    def _fail(self, error: Exception) -> None:
        self._done = self._done or (lambda _: None)  # so that `close` disconnects
        self.close()
        try:
            with redis_errors(self._redis):
                raise error
        except Exception as ours:
            self._finish(ours)

    def _finish(self, result: Any) -> None:
        done, self._done = self._done, None
        assert done
        done(result)

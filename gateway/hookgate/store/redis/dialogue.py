"""Work with Redis that takes several round trips, written once for threads and for event loops."""

from collections.abc import Generator
from typing import Any

from redis.connection import Connection
from redis.exceptions import ResponseError

from hookgate.store.redis.scripts import Command

type Dialogue[T] = Generator[list[Command], list[Any], T]
"""Yields commands to send together, and is given their replies. An error is a reply, not raised."""


def converse[T](connection: Connection, dialogue: Dialogue[T]) -> T:
    """Holds a dialogue in this thread. `Link` does so on an event loop."""
    try:
        commands = next(dialogue)
        while True:
            connection.send_packed_command(connection.pack_commands(commands))  # type: ignore[no-untyped-call]
            commands = dialogue.send([_reply(connection) for _ in commands])
    except StopIteration as end:
        result: T = end.value
        return result


def require_success(replies: list[Any]) -> None:
    for reply in replies:
        if isinstance(reply, Exception):
            raise reply


def _reply(connection: Connection) -> Any:
    try:
        return connection.read_response()
    except ResponseError as error:
        return error

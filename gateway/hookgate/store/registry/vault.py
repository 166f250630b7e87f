"""Encrypted records, each in a field of a hash."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property, partial
from itertools import chain
from typing import Any

import msgspec
from redis import Redis

from hookgate.config.schema import Config
from hookgate.store.messages import Request
from hookgate.store.redis.connection import ask, one_connection, promotable_replicas, redis_errors
from hookgate.store.redis.durability import confirm, proofs_of
from hookgate.store.redis.scripts import Command, read_result, script_command
from hookgate.store.registry import keys
lazy from hookgate.config.encryption import KEY_ID_LENGTH, Cipher

_PAGE = 50


class _Write(Request):
    script = "registry/write"
    key: str
    field: str
    index: str
    lengths: list[int]
    key_id_length: int
    key_counts: str = keys.KEY_COUNTS
    changes: str = keys.CHANGES


class Vault[T: msgspec.Struct](ABC):
    """A record is named by its group, which chooses the hash, and its name within that."""

    prefix: str
    index: str
    shape: type[T]

    def __init__(self, config: Config, redis: Redis) -> None:
        self.config = config
        self.redis = redis

    @cached_property
    def cipher(self) -> Cipher:
        return Cipher()

    def require_key(self) -> None:
        """Raises unless this process can read every record."""
        cipher = self.cipher  # first: a missing key is an error even while Redis is away
        cipher.require(self._ask("HKEYS", keys.KEY_COUNTS))

    def is_empty(self) -> bool:
        return not self._ask("EXISTS", self.index)

    def groups(self) -> list[str]:
        with redis_errors(self.redis):
            found = {key.decode() for key in self.redis.sscan_iter(self.index, count=1000)}
        return sorted(key.removeprefix(self.prefix) for key in found)

    def some_groups(self, cursor: int) -> tuple[list[str], int]:
        """In no order, and where to go on from; 0 at the start and at the end."""
        after, found = self._ask("SSCAN", self.index, cursor, "COUNT", _PAGE)
        return sorted(key.decode().removeprefix(self.prefix) for key in found), int(after)

    def get(self, group: str, name: str) -> T | None:
        return self.open(group, name, self._ask("HGET", self.prefix + group, name))

    def items(self, group: str) -> Iterator[tuple[str, T]]:
        for name, sealed in sorted(self._sealed(group).items()):
            if record := self.open(group, name, sealed):
                yield name, record

    def all_of(self, groups: Sequence[str]) -> dict[tuple[str, str], T]:
        """By group and name, in one round trip. Only for groups that are small."""
        pipeline = self.redis.pipeline(transaction=False)
        for group in groups:
            pipeline.hgetall(self.prefix + group)
        with redis_errors(self.redis):
            found = pipeline.execute()
        return {
            (group, name.decode()): record
            for group, fields in zip(groups, found, strict=True)
            for name, sealed in fields.items()
            if (record := self.open(group, name.decode(), sealed))
        }

    def open(self, group: str, name: str, sealed: bytes | None) -> T | None:
        if not sealed:
            return None
        plain = self.cipher.open(sealed, f"{self.prefix}{group}\0{name}")
        record = msgspec.msgpack.decode(plain, type=self.shape)
        self.conceal(group, name, record)
        return record

    @abstractmethod
    def conceal(self, group: str, name: str, record: T) -> None:
        """Keeps its secrets out of its tenant's logs and errors."""

    def change(
        self,
        group: str,
        name: str,
        change: Callable[[T | None], T],
        also: Callable[[T], Sequence[Command]] = lambda _: (),
    ) -> T:
        """Atomic with the commands that `also` gives. `change` runs again after a race."""
        self.require_key()
        while True:
            before = self._ask("HGET", self.prefix + group, name)
            old = self.open(group, name, before)
            new = change(old)
            self.conceal(group, name, new)
            if self._write(group, name, before, self.seal(group, name, new), also(new)):
                return new

    def seal(self, group: str, name: str, record: T) -> bytes:
        return self.cipher.seal(msgspec.msgpack.encode(record), f"{self.prefix}{group}\0{name}")

    def delete(self, group: str, name: str, also: Sequence[Command]) -> bool:
        """Whether it was there. It needs no key, so a record whose key is lost can be removed."""
        while before := self._ask("HGET", self.prefix + group, name):
            if self._write(group, name, before, b"", also):
                return True
        return False

    def rekey(self) -> int:
        """Encrypts with the newest key what has an older one. Returns how many records had."""
        count = 0
        for group in self.groups():
            for name, found in self._sealed(group).items():
                sealed: bytes | None = found
                while sealed and not sealed.startswith(self.cipher.newest):
                    if record := self.open(group, name, sealed):
                        count += self._write(group, name, sealed, self.seal(group, name, record))
                    sealed = self._ask("HGET", self.prefix + group, name)
        return count

    def _write(
        self,
        group: str,
        name: str,
        before: bytes | None,
        after: bytes,
        also: Sequence[Command] = (),
    ) -> bool:
        """As durable as an event: a tenant that Redis forgot would have its deliveries refused."""
        request = _Write(self.prefix + group, name, self.index, [*map(len, also)], KEY_ID_LENGTH)
        command = script_command(request, before or b"", after, *chain.from_iterable(also))
        with one_connection(self.redis) as connection:
            promotable = promotable_replicas(self.redis)
            proofs = proofs_of(partial(ask, connection), self.config.durability, promotable)
            connection.send_command(*command)  # type: ignore[no-untyped-call]
            is_written = read_result(connection, request, command)
            confirm(partial(ask, connection), proofs)
        return bool(is_written)

    def _sealed(self, group: str) -> dict[str, bytes]:
        with redis_errors(self.redis):
            found: Any = self.redis.hscan_iter(self.prefix + group, count=1000)
            return {name.decode(): sealed for name, sealed in found}

    def _ask(self, *command: object) -> Any:
        with one_connection(self.redis) as connection:
            return ask(connection, *command)

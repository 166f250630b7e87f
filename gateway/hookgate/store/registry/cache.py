"""An event loop's copy of the records that it uses, kept fresh from Redis's log of changes.

All that wait share one call to Redis, and calls that find nothing new are spaced out. So requests
for unknown tenants, or with bad signatures, cost Redis a bounded amount however many they are.
"""

import asyncio
import time
from collections import OrderedDict
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from itertools import islice
from typing import Any

import msgspec

from hookgate.errors import HookgateError, StoreError
from hookgate.store.redis.connection import redis_errors
from hookgate.store.registry import keys
from hookgate.store.registry.vault import Vault

_Name = tuple[str, str]

_CAPACITY = 20_000
_REFRESH_AFTER, _GOOD_FOR = 0.5, 1.5  # seconds: a change must take hold within 2
_SPACING = 0.02
_RETRY = 0.1
_BATCH = 1000


class RecordCache[T: msgspec.Struct, V]:
    def __init__(self, vault: Vault[T], build: Callable[[str, str, T], V]) -> None:
        self._vault = vault
        self._build = build
        self._values: OrderedDict[_Name, V] = OrderedDict()
        self._wanted: dict[_Name, asyncio.Future[V | HookgateError | None]] = {}
        self._last_change: bytes | None = None
        self._checked_at = -_GOOD_FOR
        self._reading: asyncio.Task[None] | None = None
        self._thread = ThreadPoolExecutor(1, "registry")

    def peek(self, group: str, name: str) -> V | None:
        """The copy, if there is one and it is recent enough."""
        age = time.monotonic() - self._checked_at
        if age > _REFRESH_AFTER:
            self._start_reading()
        value = self._values.get((group, name)) if age < _GOOD_FOR else None
        if value is not None:
            self._values.move_to_end((group, name))
        return value

    async def fetch(self, group: str, name: str, deadline: float) -> V | None:
        """As Redis has it after this call began. `deadline` is on the monotonic clock."""
        problem = StoreError("Redis did not answer")
        while (left := deadline - time.monotonic()) > 0:
            if not (answer := self._wanted.get((group, name))):
                answer = self._wanted[group, name] = asyncio.get_running_loop().create_future()
                self._start_reading()
            await asyncio.wait([answer], timeout=left)
            if not answer.done():
                break
            if isinstance(found := answer.result(), StoreError):
                problem = StoreError(str(found))
            elif isinstance(found, HookgateError):
                raise type(found)(str(found))  # a shared one would gather every waiter's frames
            else:
                return found
        raise problem

    def _start_reading(self) -> None:
        if self._reading is None or self._reading.done():
            self._reading = asyncio.get_running_loop().create_task(self._read_all())

    async def _read_all(self) -> None:
        while True:
            batch = {name: self._wanted.pop(name) for name in list(islice(self._wanted, _BATCH))}
            began, loop = time.monotonic(), asyncio.get_running_loop()
            try:
                changes, records = await loop.run_in_executor(self._thread, self._read, list(batch))
            except HookgateError as error:
                for answer in batch.values():
                    answer.set_result(error)
                pause = _RETRY
            else:
                self._drop_changed(changes)
                self._checked_at = began
                is_news = [r and n not in self._values for n, r in zip(batch, records, strict=True)]
                for (name, answer), sealed in zip(batch.items(), records, strict=True):
                    answer.set_result(self._keep(name, sealed))
                pause = 0 if all(is_news) else _SPACING
            await asyncio.sleep(pause)
            if not self._wanted:
                return

    def _read(self, names: list[_Name]) -> tuple[list[Any], list[bytes | None]]:
        groups: dict[str, list[str]] = {}
        for group, name in names:
            groups.setdefault(group, []).append(name)
        # The changes first: one that comes between the two is then seen by the next call.
        pipeline, last = self._vault.redis.pipeline(transaction=False), self._last_change
        pipeline.xrevrange(keys.CHANGES, "+", last or "-", _BATCH if last else 1)
        for group, fields in groups.items():
            pipeline.hmget(self._vault.prefix + group, fields)
        with redis_errors(self._vault.redis):
            changes, *found = pipeline.execute()
        by_group = dict(zip(groups, map(iter, found), strict=True))
        return changes, [next(by_group[group]) for group, _ in names]

    def _drop_changed(self, changes: list[Any]) -> None:
        """They are newest first, and end with the last that was seen unless some were missed."""
        if not changes or changes[-1][0] != self._last_change:
            self._values.clear()
        for _, fields in changes[:-1]:
            for key, name in fields.items():
                group = key.decode().removeprefix(self._vault.prefix)
                self._values.pop((group, name.decode()), None)
        self._last_change = changes[0][0] if changes else None

    def _keep(self, name: _Name, sealed: bytes | None) -> V | HookgateError | None:
        if sealed and name in self._values:
            return self._values[name]
        try:
            if not (record := self._vault.open(*name, sealed)):
                return None
            value = self._values[name] = self._build(*name, record)
        except HookgateError as error:
            return error
        if len(self._values) > _CAPACITY:
            self._values.popitem(last=False)
        return value

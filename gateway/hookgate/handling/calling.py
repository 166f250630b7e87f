"""Calling a handler: inside the `around` hooks, and for `latest` after its fetch."""

import asyncio
import inspect
from collections.abc import Callable
from contextlib import AbstractContextManager, AsyncExitStack, ExitStack
from typing import Any

from hookgate.errors import Reject
from hookgate.event import Event
from hookgate.handling.latest import Entity, Fetched
from hookgate.handling.replies import reply_from
from hookgate.handling.routing import Around, Handler


class Call:
    """One attempt of one handler. Workers and `hookgate.testing` both run handlers through it."""

    __slots__ = ("_failure", "arounds", "event", "fetch", "handler", "version")

    def __init__(
        self,
        handler: Handler,
        event: Event,
        arounds: list[Around],
        fetch: Callable[[Event], Any] | None = None,
    ) -> None:
        self.handler = handler
        self.event = event
        self.arounds = arounds
        self.fetch = fetch or handler.fetch
        self.version = 0.0
        self._failure: BaseException | None = None

    def run(self) -> object:
        if not self.arounds:
            return self._handle()
        with ExitStack() as stack:
            for around in self.arounds:
                if isinstance(manager := around(self.event), AbstractContextManager):
                    stack.enter_context(manager)
                    stack.push(self._note_failure)
            result = self._handle()
        if self._failure is not None:
            raise self._failure
        return result

    async def run_async(self) -> object:
        if not self.arounds:
            return await self._handle_async()
        async with AsyncExitStack() as stack:
            for around in self.arounds:
                if isinstance(manager := around(self.event), AbstractContextManager):
                    stack.enter_context(manager)
                else:
                    await stack.enter_async_context(manager)
                stack.push(self._note_failure)
            result = await self._handle_async()
        if self._failure is not None:
            raise self._failure
        return result

    def _note_failure(self, _kind: object, error: BaseException | None, _frames: object) -> None:
        """A hook may swallow the handler's error, or an inner hook's. It is a failure still."""
        if error is not None:
            self._failure = error

    def _handle(self) -> object:
        handler, event = self.handler, self.event
        if self.fetch:
            result = handler.function(event, self._current(self._fetch()))
        elif handler.validate:
            result = handler.function(event, handler.validate(event))
        else:
            result = handler.function(event)
        return reply_from(_finished(result)) if handler.replies else _finished(result)

    async def _handle_async(self) -> object:
        handler, event = self.handler, self.event
        if self.fetch:
            result = await handler.function(event, self._current(await self._fetch_async()))
        elif handler.validate:
            result = await handler.function(event, handler.validate(event))
        else:
            result = await handler.function(event)
        return reply_from(result) if handler.replies else result

    def _fetch(self) -> object:
        assert self.fetch
        return _finished(self.fetch(self.event))

    async def _fetch_async(self) -> object:
        assert self.fetch
        fetched = await asyncio.to_thread(self.fetch, self.event)
        return await fetched if inspect.isawaitable(fetched) else fetched

    def _current(self, fetched: object) -> object:
        if isinstance(fetched, Fetched):
            self.version, fetched = fetched.version, fetched.current
        return self.handler.validate(fetched) if self.handler.validate else fetched


def entity_of(handler: Handler, event: Event) -> Entity | None:
    """What the handler's own `key` says the event is about."""
    if not handler.key:
        return None
    key = handler.key(event)
    if key is None and handler.latest:
        raise Reject("the event is about no entity: key= returned None")
    return None if key is None else Entity(str(key))


def _finished(result: object) -> object:
    """A sync decorator around an async function gives a coroutine, which has done nothing yet."""
    return asyncio.run(result) if result is not None and inspect.iscoroutine(result) else result

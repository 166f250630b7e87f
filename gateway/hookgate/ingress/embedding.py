"""The receiving core in somebody else's process.

Nothing starts before the first request, so there is no need of a lifespan, and nothing for a
pre-forking server's children to share.
"""

import asyncio
import atexit
import os
import sys
import threading
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from queue import SimpleQueue
from typing import Any

import uvloop
from starlette.types import Message

from hookgate.config.loading import load_config
from hookgate.errors import ConfigError, Refused
from hookgate.ingress.body import SMALL
from hookgate.ingress.core import Endpoints, Ingress, Unavailable
from hookgate.senders import Reply

_PIECE = 2**20

_lock = threading.Lock()
_endpoints: dict[Path, Endpoints] = {}
_ingresses: dict[tuple[Path, asyncio.AbstractEventLoop], Ingress] = {}
_own_loop: asyncio.AbstractEventLoop | None = None


def on_this_loop(config: Path) -> Ingress | Unavailable:
    key = config, asyncio.get_running_loop()
    if not (ingress := _ingresses.get(key)):
        try:
            with _lock:
                if config not in _endpoints:
                    _endpoints[config] = Endpoints(load_config(config))
            ingress = _ingresses[key] = Ingress(_endpoints[config], is_embedded=True)
        except ConfigError as error:
            return Unavailable(error)
        # Whoever ends a loop cancels its tasks, and a test client makes one for each request.
        ingress.chores.add_done_callback(lambda _: _ingresses.pop(key, None))
    return ingress


def take_blocking(
    config: Path,
    source: str,
    tenant: str,
    environ: Mapping[str, str],
    read: Callable[[int], bytes],
) -> Reply:
    """For a request that has a thread of its own, which reads each piece that the core asks for.

    The core runs on one loop for all such threads, so that their writes share an fsync.
    """
    loop, first, size = _loop(), [_next_piece(read, SMALL + 1)], 0
    wanted: SimpleQueue[asyncio.Future[Message] | None] = SimpleQueue()

    async def receive() -> Message:
        nonlocal size
        if first:
            message = first.pop()
        else:
            wanted.put(piece := loop.create_future())
            message = await piece
        size += len(message.get("body", b""))
        if message.get("more_body") is False:
            _require_whole(environ, size)
        return message

    async def take() -> Reply:
        method, query = environ["REQUEST_METHOD"], environ.get("QUERY_STRING", "")
        return await on_this_loop(config).take(source, tenant, method, headers, query, receive)

    headers = _headers_of(environ)
    reply = asyncio.run_coroutine_threadsafe(take(), loop)
    reply.add_done_callback(lambda _: wanted.put(None))
    while (piece := wanted.get()) is not None:
        loop.call_soon_threadsafe(_give, piece, _next_piece(read, _PIECE))
    return reply.result()


def _next_piece(read: Callable[[int], bytes], size: int) -> Message:
    piece = b""
    try:
        while len(piece) < size and (more := read(size - len(piece))):
            piece += more
    except Exception:  # each server and framework has its own for a sender that hung up
        return {"type": "http.disconnect"}
    return {"type": "http.request", "body": piece, "more_body": len(piece) == size}


def _require_whole(environ: Mapping[str, str], size: int) -> None:
    """A WSGI stream simply ends when its sender hangs up, and a token does not cover the body."""
    declared = str(environ.get("CONTENT_LENGTH", ""))
    if size and declared.isdecimal() and size < int(declared):
        cause = "the sender hung up, or something in front of hookgate has read some of it"
        raise Refused("disconnected", f"the body is shorter than its length: {cause}", 503)
    is_chunked = "chunked" in environ.get("HTTP_TRANSFER_ENCODING", "")
    if is_chunked and not (size or environ.get("wsgi.input_terminated")):
        raise Refused("chunked", "this web server cannot pass on a chunked body", 411)


def _give(piece: asyncio.Future[Message], message: Message) -> None:
    if not piece.done():  # the upload may have been cut off meanwhile
        piece.set_result(message)


def _headers_of(environ: Mapping[str, str]) -> dict[str, str]:
    return {
        name.removeprefix("HTTP_").replace("_", "-").lower(): value
        for name, value in environ.items()
        if name.startswith("HTTP_") or (name in ("CONTENT_TYPE", "CONTENT_LENGTH") and value)
    }


def _loop() -> asyncio.AbstractEventLoop:
    global _own_loop
    with _lock:
        if _own_loop is None:
            gevent = sys.modules.get("gevent.monkey")
            if gevent and gevent.is_module_patched("threading"):  # uvloop would never yield to it
                _own_loop = asyncio.SelectorEventLoop()
                run: Callable[[], None] = partial(_run_in_greenlet, _own_loop)
            else:
                _own_loop = uvloop.new_event_loop()
                run = _own_loop.run_forever
            threading.Thread(target=run, name="hookgate", daemon=True).start()
            atexit.register(partial(_stop, _own_loop))
        return _own_loop


def _run_in_greenlet(loop: asyncio.AbstractEventLoop) -> None:
    """asyncio keeps one running loop and task for a whole thread, so each switch swaps them.

    Otherwise Django would refuse every query, and the application's own tasks would end ours.
    """
    import greenlet

    ours, earlier = greenlet.getcurrent(), greenlet.gettrace()
    set_aside = _swap_running(None, None)

    def on_switch(event: Any, pair: Any) -> None:
        nonlocal set_aside
        if ours in pair:
            set_aside = _swap_running(*set_aside)
        if earlier:
            earlier(event, pair)

    greenlet.settrace(on_switch)
    loop.run_forever()


def _swap_running(loop: Any, task: Any) -> tuple[Any, Any]:
    swap_task = asyncio.tasks._swap_current_task  # type: ignore[attr-defined]
    other = asyncio._get_running_loop()
    before = other, other and swap_task(other, None)
    asyncio._set_running_loop(loop)
    if loop:
        swap_task(loop, task)
    return before


def _stop(loop: asyncio.AbstractEventLoop) -> None:
    """So that the last second's figures reach Redis."""

    async def stop() -> None:
        chores = [ingress.chores for (_, its), ingress in list(_ingresses.items()) if its is loop]
        for task in chores:
            task.cancel()
        await asyncio.gather(*chores, return_exceptions=True)

    if loop is _own_loop:
        asyncio.run_coroutine_threadsafe(stop(), loop).exception()


def _start_afresh() -> None:
    global _lock, _own_loop
    _inherited.extend([_own_loop, *_ingresses.values()])
    _lock, _own_loop = threading.Lock(), None
    _endpoints.clear()
    _ingresses.clear()


_inherited: list[object] = []  # kept, as collecting them would close what the parent still uses
os.register_at_fork(after_in_child=_start_afresh)

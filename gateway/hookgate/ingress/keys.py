"""Fetching a sender's public keys: the ingress's only call to the outside.

Each fetch has a thread of its own, so it needs no lifespan, outlives the loop that asked for it,
and holds up only the deliveries that need its key.
"""

import asyncio
import os
import threading
import time
from collections.abc import Awaitable, Callable
from concurrent.futures import Future
from dataclasses import dataclass, field
from functools import partial
from urllib.parse import urlsplit
from weakref import WeakKeyDictionary

lazy import httpx

from hookgate.errors import Refused
from hookgate.senders.fetched import KeyRequest, Keyring
from hookgate.senders.messages import KeyNeeded
from hookgate.telemetry.logs import log

_Name = tuple[str, str]

_TIMEOUT = 5  # seconds for one request, all told
_LARGEST = 2 * 2**20  # bytes; Microsoft's set of keys has hundreds of certificates
# Anyone can name a key that does not exist, so a source gets this many fetches at once,
_BURST = 5
_SPACING = 2  # and then one in this many seconds.


@dataclass
class _Fetches:
    running: dict[_Name, Future[bool]] = field(default_factory=dict)
    spent_until: float = 0


_fetches: WeakKeyDictionary[Keyring, _Fetches] = WeakKeyDictionary()
_lock = threading.Lock()


def _start_afresh() -> None:
    global _lock
    _lock = threading.Lock()
    _fetches.clear()  # the parent's threads are not in the child


os.register_at_fork(after_in_child=_start_afresh)


async def with_keys[T](verify: Callable[[], Awaitable[T]], patience: float) -> T:
    """Verifies, fetching the keys that this needs within so many seconds. Raises only Refused."""
    deadline, fetched = time.monotonic() + patience, set()
    while True:
        try:
            return await verify()
        except KeyNeeded as needed:
            ring, name, is_refresh = needed.ring, needed.name, needed.is_refresh
            message = str(needed)
        if (ring, name) in fetched and not is_refresh:
            raise Refused("unknown_key", "the sender does not publish the key that this names")
        fetch = _started(ring, name, is_refresh)
        if is_refresh:
            continue
        if not (fetch and await _succeeds(fetch, deadline - time.monotonic())):
            raise Refused("key_unavailable", message, 503)
        fetched.add((ring, name))


async def _succeeds(fetch: Future[bool], seconds: float) -> bool:
    try:
        return await asyncio.wait_for(asyncio.wrap_future(fetch), seconds)
    except TimeoutError:
        return False


def _started(ring: Keyring, name: _Name, is_refresh: bool) -> Future[bool] | None:
    """The fetch that is under way, or a new one; or None if there have been too many."""
    with _lock:
        fetches, now = _fetches.setdefault(ring, _Fetches()), time.monotonic()
        if name in fetches.running:
            return fetches.running[name]
        if not is_refresh:  # the keyring spaces those, and made-up keys must not crowd them out
            if fetches.spent_until - now > (_BURST - 1) * _SPACING:
                return None
            fetches.spent_until = max(fetches.spent_until, now) + _SPACING
        done = fetches.running[name] = Future()
    done.set_running_or_notify_cancel()  # so that one waiter's timeout does not cancel it for all
    threading.Thread(target=partial(_fetch, ring, name, fetches), name="keys", daemon=True).start()
    return done


def _fetch(ring: Keyring, name: _Name, fetches: _Fetches) -> None:
    is_fetched = False
    try:
        ring.fetch(name, partial(_get, ring), time.time())
        is_fetched = True
    except Exception as error:  # a sender in Python may fail in any way
        kind = type(error).__name__  # httpx quotes a header that it cannot send, login and all
        cause = "a header cannot be sent" if kind == "LocalProtocolError" else str(error)
        log.error("cannot fetch a key", url=name[0], error=f"{kind}: {cause}")
    finally:
        with _lock:
            done = fetches.running.pop(name)
        done.set_result(is_fetched)


def _get(ring: Keyring, request: KeyRequest) -> bytes:
    if not ring.source.allows(request.url):
        raise ValueError("its host is not one that the configuration names")
    deadline, body = time.monotonic() + _TIMEOUT, bytearray()
    with httpx.stream(
        "GET" if request.body is None else "POST",
        request.url,
        content=request.body,
        headers={**request.headers, "accept-encoding": "identity"},
        timeout=_TIMEOUT,
        follow_redirects=False,
        trust_env=urlsplit(request.url).scheme == "https",  # loopback is never through a proxy
    ) as reply:
        if reply.status_code != 200:
            raise ValueError(f"the reply was {reply.status_code}")
        for piece in reply.iter_raw():
            body += piece
            if len(body) > _LARGEST or time.monotonic() > deadline:
                raise ValueError("the reply is too large, or too slow")
    return bytes(body)

"""For your tests: run handlers with no Redis, and sign requests as a sender would."""

import asyncio
import sys
import uuid
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from contextvars import copy_context
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any
from unittest.mock import patch
from urllib.parse import urlencode

from hookgate import senders
from hookgate.config.schema import APP, RetryPolicy
from hookgate.errors import ConfigError
from hookgate.event import Event, Headers, with_api
from hookgate.handling.calling import Call, entity_of
from hookgate.handling.fake_api import ApiCall, FakeApi
from hookgate.handling.outcomes import Outcome, decide
from hookgate.handling.routing import Router, Routes
from hookgate.ingress import publishing
from hookgate.senders import Reply, Request
from hookgate.senders.configure import example_of
from hookgate.senders.payloads import to_body
from hookgate.senders.samples import sample_for
from hookgate.store.redis.keys import event_job

__all__ = [
    "ApiCall",
    "FakeApi",
    "Result",
    "deliver",
    "deliver_async",
    "make_event",
    "sample",
    "sign",
]

_FETCH: Any = object()


@dataclass(frozen=True)
class Result:
    status: str
    """The worst of the handlers': dead, retrying or done; or unhandled."""
    outcomes: dict[str, Outcome]
    """By handler's name. Each has `status`, `error`, `traceback` and `delay`."""
    published: list[Event]
    calls: list[ApiCall]
    """What the handlers asked of `event.api` and `event.async_api`, in order."""
    reply: Reply | None = None
    """What a `reply` handler gave the sender: its `status`, `body` and `headers`."""

    def __repr__(self) -> str:
        lines = [f"{name}: {o.status} {o.traceback}".strip() for name, o in self.outcomes.items()]
        return "\n".join([f"Result({self.status})", *lines])


def make_event(
    source: str,
    type: str,
    data: object = None,
    *,
    id: str | None = None,
    headers: Mapping[str, str] | None = None,
    query: str | Mapping[str, object] = "",
    tenant: str | None = None,
    attempt: int = 1,
    api: FakeApi | None = None,
) -> Event:
    """`data` is the body: bytes as they are, such as a downloaded fixture, or else JSON."""
    lower_cased = {name.lower(): value for name, value in (headers or {}).items()}
    id = id or str(uuid.uuid4())
    event = Event(
        id=id,
        source=source,
        type=type,
        body=to_body({} if data is None else data),
        headers=Headers(publishing.HEADERS | lower_cased),
        received_at=datetime.now(UTC),
        query_string=query.removeprefix("?") if isinstance(query, str) else urlencode(query, True),
        tenant=tenant,
        unique_id=event_job(source, id, tenant or ""),
        attempt=attempt,
    )
    return with_api(event, (api or FakeApi()).connect())


def deliver(
    router: Router,
    source: str,
    type: str,
    data: object = None,
    *,
    id: str | None = None,
    headers: Mapping[str, str] | None = None,
    query: str | Mapping[str, object] = "",
    tenant: str | None = None,
    attempt: int = 1,
    current: object = _FETCH,
    api: FakeApi | None = None,
) -> Result:
    """Make one attempt of each handler that matches, as a worker would, with default retries.

    `current` is what `latest` handlers get in place of a fetch, and `api` answers `event.api`.
    `on_startup` hooks do not run, and what handlers publish is kept in the result.
    """
    event = make_event(
        source, type, data, id=id, headers=headers, query=query, tenant=tenant, attempt=attempt
    )
    with _Delivering(router, event, current, api or FakeApi()) as delivering:
        for call in delivering.calls:
            with delivering.attempt(call):
                if call.handler.is_async:
                    with ThreadPoolExecutor(1) as thread:  # the test may be running a loop
                        run = thread.submit(copy_context().run, asyncio.run, call.run_async())
                    delivering.returned(call, run.result())
                else:
                    delivering.returned(call, call.run())
    return delivering.result()


async def deliver_async(
    router: Router,
    source: str,
    type: str,
    data: object = None,
    *,
    id: str | None = None,
    headers: Mapping[str, str] | None = None,
    query: str | Mapping[str, object] = "",
    tenant: str | None = None,
    attempt: int = 1,
    current: object = _FETCH,
    api: FakeApi | None = None,
) -> Result:
    """`deliver` for an async test: async handlers run on its loop, and sync ones on a thread."""
    event = make_event(
        source, type, data, id=id, headers=headers, query=query, tenant=tenant, attempt=attempt
    )
    with _Delivering(router, event, current, api or FakeApi()) as delivering:
        for call in delivering.calls:
            with delivering.attempt(call):
                run = call.run_async() if call.handler.is_async else asyncio.to_thread(call.run)
                delivering.returned(call, await run)
    return delivering.result()


def sample(sender: str, type: str) -> dict[str, Any]:
    """The body that `hookgate send` would give this type, yours to change."""
    if (found := sample_for(sender, type)) is None:
        raise ConfigError(f"there is no sample of {sender}'s {type!r}: write the body yourself")
    return found


def sign(
    sender: str,
    secret: str,
    type: str,
    data: object = None,
    *,
    id: str | None = None,
    now: float | None = None,
    url: str | None = None,
    verify_token: str = "",
    **keys: Any,
) -> Request:
    """A request's `body`, `headers` and `query` as this sender, such as "github", would make them.

    `keys` are those of the source's table that shape it, such as `account=` or `mode=`.
    """
    described = senders.sender_for(example_of(sender, **keys))
    return senders.sign(
        described, secret, type, data, id=id, now=now, url=url, verify_token=verify_token
    )


class _Delivering(ExitStack):
    """What both forms of `deliver` do around their calls."""

    def __init__(self, router: Router, event: Event, current: object, api: FakeApi) -> None:
        super().__init__()
        self._api, self._earlier_calls = api, len(api.calls)
        self._outcomes: dict[str, Outcome] = {}
        self._reply: Reply | None = None
        routes = Routes(router)
        self.calls: list[Call] = []
        for handler in routes.match(event.source, event.type):
            if handler.latest and current is _FETCH and not handler.fetch:
                raise ConfigError(f"{handler.name} fetches from the sender's API: give current=")
            fetch = (lambda _: current) if handler.latest and current is not _FETCH else None
            # A copy each, as in a worker: a handler may change what `json` gave it.
            call = Call(handler, with_api(event, api.connect()), routes.arounds, fetch)
            try:
                entity_of(handler, call.event)
                self.calls.append(call)
            except Exception as error:
                self._decide(call, error)
        self._keep_djangos_transactions()
        self._published = self.enter_context(publishing.capturing())

    @contextmanager
    def attempt(self, call: Call) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            self._decide(call, error)
        else:
            self._decide(call, None)

    def returned(self, call: Call, result: object) -> None:
        if call.handler.replies and isinstance(result, Reply):
            self._reply = result

    def result(self) -> Result:
        statuses = {outcome.status for outcome in self._outcomes.values()}
        worst = next((s for s in ("dead", "retrying", "done") if s in statuses), "unhandled")
        published = [
            make_event(APP, d.type, d.body, id=d.id, tenant=d.tenant or None)
            for d in self._published
        ]
        calls = self._api.calls[self._earlier_calls :]
        return Result(worst, self._outcomes, published, calls, self._reply)

    def _decide(self, call: Call, error: Exception | None) -> None:
        outcome = decide(error, RetryPolicy(), call.event.attempt, call.handler.attempts)
        self._outcomes[call.handler.name] = outcome

    def _keep_djangos_transactions(self) -> None:
        """`close_old_connections` would end the test's. Django's own test client stops it too."""
        database = sys.modules.get("django.db")
        if database and sys.modules["django.conf"].settings.configured:
            for connection in database.connections.all(initialized_only=True):
                if connection.in_atomic_block:
                    self.enter_context(patch.object(connection, "close_if_unusable_or_obsolete"))

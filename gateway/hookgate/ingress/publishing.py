"""`publish`: an application's own events."""

import os
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from functools import cache
from pathlib import Path

from hookgate.config.loading import config_path, load_config
from hookgate.config.schema import APP, DAY, Config
from hookgate.errors import ConfigError, HookgateError, StoreError
from hookgate.senders.messages import Delivery
from hookgate.senders.names import checked_tenant, storable
from hookgate.senders.payloads import to_body
from hookgate.store.redis.keys import event_job
from hookgate.telemetry import tracing
lazy from hookgate.store.store import Store

HEADERS = {"content-type": "application/json"}

_MAX_BODY = 25 * 2**20
_PATIENCE = 10  # seconds: enough for a restart of Redis

_captured: ContextVar[list[Delivery]] = ContextVar("captured")
_captures: dict[int, list[Delivery]] = {}


def publish(type: str, data: object, id: str | None = None, *, tenant: str | None = None) -> str:
    """Store an event of the source `app`, as durably as a webhook, and return its ID.

    `data` is anything that can be JSON, or bytes that already are. Give an `id` if the call may be
    repeated, as in a handler: an ID is stored once. With a `tenant`, the event also goes to that
    tenant's endpoints, and its ID counts only within the tenant.
    """
    if not (isinstance(type, str) and type) or id == "":
        raise HookgateError("publish() needs a type, such as 'order.paid', and no empty id")
    try:
        body = to_body(data)
    except (TypeError, ValueError, RecursionError) as error:
        raise HookgateError(f"publish() cannot write the data as JSON: {error}") from None
    if len(body) > _MAX_BODY:
        raise HookgateError(f"publish() takes at most {_MAX_BODY} bytes, not {len(body)}")
    delivery = Delivery(str(uuid.uuid4() if id is None else id), type, body, any_type=True)
    delivery.tenant = owner = "" if tenant is None else checked_tenant(tenant)
    # A thread that a handler starts has no context, so it joins the newest capture.
    if (kept := _captured.get([None, *_captures.values()][-1])) is not None:
        if earlier := next((d for d in kept if (d.id, d.tenant) == (delivery.id, owner)), None):
            _require_same(earlier.type, delivery)
        else:
            kept.append(delivery)
        return delivery.id
    store = opened()[1]
    if spans := tracing.start("hookgate-app", is_ours=False):
        with spans.of_publishing(APP):
            spans.note_stored([(delivery.id, type)], [_store(store, delivery)])
    else:
        _store(store, delivery)
    return delivery.id


@contextmanager
def capturing() -> Iterator[list[Delivery]]:
    """For tests and `hookgate run`: what is published meanwhile goes in this list, not in Redis."""
    kept: list[Delivery] = []
    _captures[id(kept)], token = kept, _captured.set(kept)
    try:
        yield kept
    finally:
        del _captures[id(kept)]
        _captured.reset(token)


def _store(store: Store, delivery: Delivery) -> str:
    owner, deadline = delivery.tenant, time.monotonic() + _PATIENCE
    while True:
        try:
            [result] = store.accept(
                APP, [delivery], HEADERS, remember=7 * DAY, tenant=owner, own_ids=bool(owner)
            )
            with suppress(StoreError, ConfigError):  # a duplicate does not need the archive
                if result != "stored" and (
                    stored := store.history.records([event_job(APP, delivery.id, owner)])[0]
                ):
                    _require_same(stored.type, delivery)
            return result
        except StoreError:
            if time.monotonic() > deadline:
                raise
            time.sleep(0.1)


def _require_same(stored_type: str, delivery: Delivery) -> None:
    if storable(stored_type) != storable(delivery.type):
        raise HookgateError(
            f"publish(): the ID {delivery.id!r} belongs to a {stored_type!r} event already, so "
            f"this {delivery.type!r} would be dropped as its duplicate; put the type in the ID"
        )


def opened() -> tuple[Config, Store]:
    """The project's configuration and store, for calls from its own application."""
    return _open(config_path(), os.getpid())


@cache
def _open(path: Path, _process: int) -> tuple[Config, Store]:
    config = load_config(path)
    return config, Store(config)

"""The public names as a project would use them. Strict mypy reads this file; nothing runs it.

A line that ends in an ignore must be an error, or mypy reports the ignore as unused.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from typing import Any, TypedDict, assert_type

import httpx
import pydantic
from fastapi import FastAPI
from flask import Flask

from hookgate import Event, Reject, RetryLater, Router, endpoints, publish, tenants
from hookgate.senders import Reply
from hookgate.testing import FakeApi, deliver, deliver_async, make_event, sample
from hookgate.web import flask_view, ingress_app, starlette_view

router = Router()


class Order(pydantic.BaseModel):
    id: int


class Issue(TypedDict):
    state: str


@dataclass
class Command:
    text: str


@router.on("shop", "orders/create", attempts=3, key=lambda event: event.tenant, rate=(40, 60))
def ship(event: Event, order: Order) -> None:
    assert_type(event.received_at, datetime)
    assert_type(event.tenant, str | None)
    assert_type(event.api.get(f"/orders/{order.id}"), httpx.Response)
    assert_type(publish("order.shipped", {"id": order.id}, tenant=event.tenant), str)


@router.latest("github", "issues", debounce=2)
async def mirror(event: Event, current: Issue | None) -> None:
    if current is None:
        raise Reject("gone")
    if (await event.async_api.post("/markdown", json=current)).status_code == 202:
        raise RetryLater(5)


@router.reply("slack", "/deploy")
def answer(event: Event, command: Command) -> dict[str, Any]:
    return {"text": command.text}


@router.around
def timed(event: Event) -> Iterator[None]:
    yield


def applications(fastapi: FastAPI, flask: Flask) -> None:
    fastapi.mount("/webhooks", ingress_app())
    fastapi.add_route("/stripe", starlette_view("stripe"), methods=["POST"])
    flask.add_url_rule("/stripe", view_func=flask_view("stripe"), methods=["POST"])
    tenants.put("shops", "acme", secret=["new", "old"], api_token="token")
    assert_type(endpoints.put("acme", "main", url="https://a.example", events=["order.*"]), str)


async def tests() -> None:
    body = sample("shopify", "orders/create")
    result = deliver(router, "shop", "orders/create", body, api=FakeApi({"GET /orders/*": {}}))
    assert_type(result.reply, Reply | None)
    assert_type((await deliver_async(router, "slack", "/deploy")).published, list[Event])
    event = make_event("slack", "/deploy")
    assert_type(answer(event, Command("now")), dict[str, Any])  # a handler stays what it was

    ship(event, Command("now"))  # type: ignore[arg-type]
    router.on("shop", retries=3)  # type: ignore[call-arg]
    event.id = "other"  # type: ignore[misc]

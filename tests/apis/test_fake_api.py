"""The test kit's stand-in for `event.api`."""

import asyncio

import httpx
import pytest

from hookgate import Router
from hookgate.testing import FakeApi, deliver, deliver_async, make_event

router = Router()


@router.on("shop", "sync")
def first(event):
    order = event.api.get("/orders/1", params={"full": 1}).json()
    event.api.post("https://api.shop.example/notes", data={"total": order["total"]})


@router.on("shop", "async")
async def second(event):
    await event.async_api.delete("/orders/1")


def test_it_answers_and_shows_each_deliverys_calls():
    api = FakeApi({"GET /orders/*": lambda call: {"total": call.params["full"]}, "* /*": 204})
    read, write = deliver(router, "shop", "sync", api=api).calls
    assert (read.method, read.path, write.path) == ("GET", "/orders/1", "/notes")
    assert write.json == {"total": "1"}
    for result in (
        deliver(router, "shop", "async", api=api),
        asyncio.run(deliver_async(router, "shop", "async", api=api)),
    ):
        assert (result.status, [call.method for call in result.calls]) == ("done", ["DELETE"])
    assert len(api.calls) == 4


@pytest.mark.parametrize(
    ("reply", "word"),
    [
        (404, "done"),
        (503, "failed"),
        (httpx.Response(429, headers={"retry-after": "9"}), "postponed"),
    ],
)
def test_statuses_do_what_they_do_in_a_worker(reply, word):
    [outcome] = deliver(router, "shop", "async", api=FakeApi({"*": reply})).outcomes.values()
    assert outcome.word == word
    assert (outcome.delay == 9) == (word == "postponed")


def test_a_call_with_no_reply_says_what_to_add():
    result = deliver(router, "shop", "async")
    assert (result.status, len(result.calls)) == ("retrying", 1)
    assert 'FakeApi({"DELETE /orders/1": ...})' in repr(result)


def test_with_a_base_url_another_origin_fails():
    api = FakeApi({"GET /orders/1": {"total": 1}, "*": 200}, base_url="https://other.example/v1")
    assert "credentials go only to" in repr(deliver(router, "shop", "sync", api=api))
    assert [call.path for call in api.calls] == ["/orders/1"]


def test_a_handler_can_be_called_directly():
    api = FakeApi({"*": {"total": 5}})
    first(make_event("shop", "sync", api=api))
    assert api.calls[1].body == b"total=5"

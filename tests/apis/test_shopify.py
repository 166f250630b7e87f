import time

import pytest

from hookgate.errors import AttemptFailed, Reject, RetryLater
from hookgate.handling.latest import GONE
from tests.mocks.fixtures import LATE, event_of
from tests.mocks.github import stamp
from tests.mocks.server import Reply
from tests.mocks.shopify import SHOP, TIME, throttled


def about(topic, version=0, *, shop=SHOP, age=0, **fields):
    body = {"id": 1, "updated_at": stamp(TIME + version), **fields}
    return event_of(topic, body, age=age, headers={"x-shopify-shop-domain": shop})


def test_an_objects_topics_share_an_entity_and_get_its_state(connect, shopify):
    api, current = connect(shopify), shopify.put("Order", 1, 5)
    edit = event_of("orders/edited", {"order_edit": {"id": 9, "order_id": 1}})
    entities = [api.entity(e) for e in (about("orders/paid", 2), edit, about("orders/delete"))]
    assert [(e.key, e.version) for e in entities] == [
        (current["id"], v) for v in (TIME + 2, 0, GONE)
    ]
    fetched = api.fetch(about("orders/paid", 2))
    assert (fetched.current, fetched.version) == (current, TIME + 5)


def test_fields_replace_a_kinds_defaults(connect, shopify):
    shopify.put("DraftOrder", 1)
    connect(shopify, fields={"DraftOrder": "note2"}).fetch(about("draft_orders/update"))
    assert "draftOrder(id: $id) { id updatedAt note2 }" in shopify.calls[0].json["query"]


@pytest.mark.parametrize(
    "event",
    [
        about("themes/update"),
        event_of("customers/redact", {"customer": {"id": 1}}),
        event_of("orders/paid", b"<order/>"),
        about("orders/paid", id='1") { shop'),
        about("orders/delete", admin_graphql_api_id="gid://shopify/Product/1"),
    ],
)
def test_some_events_name_no_entity(connect, shopify, event):
    with pytest.raises(Reject, match="names nothing to fetch"):
        connect(shopify).entity(event)


def test_an_api_that_is_behind_is_waited_for(connect, shopify):
    api, old = connect(shopify), shopify.put("Product", 1)
    for topic in ("products/update", "products/delete"):
        with pytest.raises(RetryLater, match="before this event"):
            api.fetch(about(topic, 1))
    assert api.fetch(about("products/update", 1, age=LATE)).current == old
    with pytest.raises(AttemptFailed, match="before this event"):
        api.fetch(about("products/delete", age=LATE))


def test_null_is_gone_only_with_proof(connect, shopify):
    api = connect(shopify)
    assert api.fetch(about("orders/delete")).current is None
    with pytest.raises(RetryLater):
        api.fetch(about("products/update"))
    assert api.fetch(about("products/update", age=LATE)).current is None
    with pytest.raises(AttemptFailed, match=f"not known to be from {SHOP}"):
        api.fetch(about("products/update", age=LATE, shop="other.myshopify.com"))
    assert api.fetch(about("orders/paid", age=LATE, created_at=stamp(time.time()))).current is None
    old = about("orders/paid", age=LATE, created_at=stamp(TIME))
    with pytest.raises(AttemptFailed, match="read_all_orders"):
        api.fetch(old)
    shopify.scopes.append("read_all_orders")
    assert api.fetch(old).current is None


def test_an_error_or_a_strange_reply_is_never_a_deletion(connect, shopify):
    with pytest.raises(AttemptFailed, match="Access denied for customer"):
        connect(shopify).fetch(about("customers/delete"))
    for body in ({}, {"data": {}}, {"data": None}, b"<html>"):
        shopify.scripted = [Reply(200, body)]
        with pytest.raises(AttemptFailed):
            connect(shopify).fetch(about("orders/delete"))


def test_a_throttled_query_waits_until_the_bucket_can_pay(connect, shopify):
    shopify.scripted = [throttled(cost=1000, available=100, restore_rate=50)]
    for _ in range(2):
        with pytest.raises(RetryLater, match="rate limit") as raised:
            connect(shopify).fetch(about("orders/paid"))
        assert 10 < raised.value.seconds <= 18
    assert len(shopify.calls) == 1


def test_one_shops_token_is_not_used_for_anothers_event(connect, shopify):
    api = connect(shopify, base_url=f"https://{SHOP}")
    with pytest.raises(AttemptFailed, match=r"this event is from other\.myshopify\.com"):
        api.connect(about("orders/paid", shop="other.myshopify.com"))

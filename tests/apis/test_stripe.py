import importlib
import re
from pathlib import Path

import pytest

from hookgate.errors import AttemptFailed, ConfigError, Reject, RetryLater
from hookgate_workers.providers.stripe.entities import ROUTES
from tests.mocks.fixtures import LATE, event_of
from tests.mocks.server import Reply
from tests.mocks.stripe import KEY, snapshot, thin

CUSTOMER = {"object": "customer", "id": "cus_1"}
PATH = "/v1/customers/cus_1"


@pytest.fixture
def api(connect, stripe):
    return connect(stripe)


def arrived(data, age=0):
    return event_of(data["type"], data, age=age, id=data["id"])


def updated(age=0, **fields):
    return arrived(snapshot("customer.updated", CUSTOMER, **fields), age)


def test_every_route_is_one_that_stripes_sdk_gets():
    import stripe as sdk  # here, as each test process collects this file
    from stripe._object_classes import OBJECT_CLASSES

    services = "".join(f.read_text() for f in Path(sdk.__file__).parent.rglob("_*_service.py"))
    known = re.findall(r'"get",\s+"(/v1/[^"]+)"', services)
    shapes = {re.sub(r"\{\w+\}", "{}", path) for path in known}
    for kind, routes in ROUTES.items():
        assert {re.sub(r"\{\w+\}", "{}", route) for route in routes} <= shapes
        module, name = OBJECT_CLASSES[kind]
        resource = getattr(importlib.import_module(module), name)
        assert set(re.findall(r"\{(\w+)\}", "".join(routes))) <= resource.__annotations__.keys()


@pytest.mark.parametrize(
    ("type", "seen", "path"),
    [
        ("customer.subscription.updated", {"object": "subscription"}, "/v1/subscriptions/x"),
        ("customer.subscription.deleted", {"object": "subscription"}, "/v1/subscriptions/x"),
        ("charge.dispute.created", {"object": "dispute"}, "/v1/disputes/x"),
        ("checkout.session.completed", {"object": "checkout.session"}, "/v1/checkout/sessions/x"),
        ("balance.available", {"object": "balance", "id": None}, "/v1/balance"),
        ("person.updated", {"object": "person", "account": "a"}, "/v1/accounts/a/persons/x"),
        ("any", {"object": "card", "customer": "c"}, "/v1/customers/c/sources/x"),
        ("any", {"object": "card", "account": "a"}, "/v1/accounts/a/external_accounts/x"),
        ("coupon.updated", {"object": "coupon", "id": "../5% off?"}, "/v1/coupons/../5% off?"),
    ],
)
def test_the_route_follows_the_objects_kind(api, stripe, type, seen, path):
    stripe.objects[path] = {"status": "current"}
    event = arrived(snapshot(type, {"id": "x", **seen}))
    fetched = api.fetch(event)
    assert fetched.current == {"status": "current"}
    assert fetched.version >= api.entity(event).version
    assert stripe.calls[0].query == {}


@pytest.mark.parametrize(
    ("data", "why"),
    [
        (snapshot("invoice.upcoming", {"object": "invoice"}), "does not exist yet"),
        (snapshot("invoice.upcoming", {"object": "invoice", "id": "upcoming_in_1"}), "not exist"),
        (snapshot("invoice.paid", {"object": "invoice"}), "data.object.id"),
        (snapshot("invoice.paid", {"object": "invoice", "id": ".."}), "data.object.id"),
        (snapshot("customer.discount.created", {"object": "discount"}), "'discount'"),
        (snapshot("invoice.paid", None), "no data.object"),
        (snapshot("customer.updated", CUSTOMER, account="a\r\nb: c"), "account"),
        (thin("v1.x", "x", "/v1/x", related_object=None), "related_object"),
        (thin("v1.x", "x", "/v1/x/%2e%2e/balance"), "related_object"),
    ],
)
def test_an_event_with_no_object_is_rejected_without_a_request(api, stripe, data, why):
    for step in (api.entity, api.fetch):
        with pytest.raises(Reject, match=why):
            step(arrived(data))
    assert stripe.calls == []


def test_each_fetch_carries_its_sources_key_and_its_events_account(connect, stripe, monkeypatch):
    monkeypatch.setenv("OTHER_KEY", "rk_test_other")
    stripe.keys.add("rk_test_other")
    stripe.objects[PATH] = CUSTOMER
    first, second = connect(stripe), connect(stripe, token_env="OTHER_KEY")
    connected = updated(account="acct_9", api_version="2024-06-20")
    second.fetch(connected)
    first.fetch(updated())
    names = ("authorization", "stripe-account", "stripe-version")
    assert [[call.headers.get(name) for name in names] for call in stripe.calls] == [
        ["Bearer rk_test_other", "acct_9", "2024-06-20"],
        [f"Bearer {KEY}", None, None],
    ]
    assert first.entity(connected).key != first.entity(updated()).key


def test_a_thin_event_shares_its_objects_key_and_carries_its_context(api, stripe):
    stripe.objects[PATH] = CUSTOMER
    event = arrived(thin("v1.customer.updated", "customer", PATH, context="acct_9"))
    assert api.fetch(event).current == CUSTOMER
    assert stripe.calls[0].headers["stripe-context"] == "acct_9"
    assert api.entity(event) == api.entity(updated(account="acct_9"))


@pytest.mark.parametrize("more", [{}, {"account": "acct_connected"}])
def test_one_id_in_two_contexts_is_two_entities_each_fetched_in_its_own(api, stripe, more):
    product = stripe.objects["/v1/products/pro"] = {"object": "product", "id": "pro"}
    contexts = ["acct_A", "acct_B"]
    events = [arrived(snapshot("product.updated", product, context=c, **more)) for c in contexts]
    assert len({api.entity(event).key for event in events}) == 2
    assert [api.fetch(event).current for event in events] == [product] * 2
    assert [call.headers["stripe-context"] for call in stripe.calls] == contexts
    assert not any("stripe-account" in call.headers for call in stripe.calls)


def test_a_v2_account_is_fetched_whole_whichever_part_changed(api, stripe):
    path = "/v2/core/accounts/acct_1"
    stripe.objects[path] = {"id": "acct_1"}
    part = thin("v2.core.account[identity].updated", "v2.core.account", path + "?include=identity")
    whole = thin("v2.core.account.updated", "v2.core.account", path)
    assert api.entity(arrived(part)) == api.entity(arrived(whole))
    assert api.fetch(arrived(part)).current == {"id": "acct_1"}
    assert {"identity", "requirements"} < set(stripe.calls[0].query.values())


@pytest.mark.parametrize("form", ["http://{}/v1/x", "//{}/v1/x", "@{}/v1/x"])
def test_a_thin_event_cannot_name_another_origin(api, foreign, form):
    with pytest.raises(Reject):
        api.fetch(arrived(thin("v1.x", "x", form.format(foreign.url[7:]))))


def test_an_early_404_is_waited_for_and_a_lasting_one_is_gone(api, stripe):
    stripe.events.append(updated().json)
    with pytest.raises(RetryLater):
        api.fetch(updated())
    assert api.fetch(updated(LATE)).current is None


def test_a_deletion_event_or_a_deleted_object_is_gone_at_once(api, stripe):
    deletion = arrived(snapshot("customer.deleted", CUSTOMER))
    assert api.fetch(deletion).current is None
    stripe.objects[PATH] = {**CUSTOMER, "deleted": True}
    fetched = api.fetch(updated())
    assert fetched.current is None
    assert fetched.version >= api.entity(deletion).version


def test_an_object_that_outlasts_its_deletion_is_waited_for_and_then_believed(api, stripe):
    coupon = stripe.objects["/v1/coupons/SALE"] = {"object": "coupon", "id": "SALE"}
    with pytest.raises(RetryLater):
        api.fetch(arrived(snapshot("coupon.deleted", coupon)))
    assert api.fetch(arrived(snapshot("coupon.deleted", coupon), LATE)).current == coupon


def test_a_key_of_the_other_mode_fetches_nothing(api, stripe):
    with pytest.raises(AttemptFailed, match=r"a live event, but .* has a test key"):
        api.fetch(updated(LATE, livemode=True))
    assert stripe.calls == []


def test_a_404_is_not_gone_if_the_key_may_be_the_wrong_one(api, connect, stripe, monkeypatch):
    with pytest.raises(AttemptFailed, match="another account's"):
        api.fetch(updated(LATE))
    stripe.events.append(updated().json)
    monkeypatch.setenv("OTHER_KEY", "no-mode-in-this")
    stripe.keys.add("no-mode-in-this")
    with pytest.raises(AttemptFailed, match="mode"):
        connect(stripe, token_env="OTHER_KEY").fetch(updated(LATE))


def test_a_404_is_not_gone_if_the_key_may_not_read_the_event(api, stripe):
    stripe.scripted = [Reply(404, {"error": {"code": "resource_missing"}}), Reply(403, {})]
    with pytest.raises(AttemptFailed, match="read Events"):
        api.fetch(updated(LATE))


@pytest.mark.parametrize("status", [401, 403, 404, 500])
def test_other_errors_are_not_gone(api, stripe, status):
    stripe.scripted = [Reply(status, {"error": {"message": "Stripe's words"}})]
    with pytest.raises(AttemptFailed, match=f"{status}.*Stripe's words"):
        api.fetch(updated(LATE))


def test_a_rate_limit_is_shared_but_a_busy_object_is_not(api, connect, stripe):
    busy = Reply(429, {"error": {"code": "lock_timeout"}})
    stripe.scripted = [busy, Reply(429, {"error": {"code": "rate_limit"}}, {"retry-after": 50})]
    for worker in (api, api, connect(stripe)):
        with pytest.raises(RetryLater):
            worker.fetch(updated())
    assert len(stripe.calls) == 2


def test_a_signing_secret_is_not_taken_for_an_api_key(connect, stripe, monkeypatch):
    monkeypatch.setenv("STRIPE_TOKEN", "whsec_mistake")
    with pytest.raises(ConfigError, match="starts with sk_"):
        connect(stripe)

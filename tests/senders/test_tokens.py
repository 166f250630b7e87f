"""Secrets that are sent as they are: each is checked, and none is stored."""

import json
from urllib.parse import urlencode

import pytest

from hookgate.errors import ConfigError
from hookgate.senders import Receiver, sender_for, sign
from hookgate.senders.configure import example_of
from tests.senders.recipes import SECRET, post, receiver
from tests.senders.sources import Source
from tests.senders.wire import FORM, NOW, b64, only, refusal


@pytest.mark.parametrize(
    ("keys", "headers", "query"),
    [
        ({}, {"authorization": "Bearer a+b/\xc3\xa9"}, ""),
        ({}, {"authorization": "bearer  a+b/\xc3\xa9"}, ""),
        ({"header": "X-Word", "prefix": "Key "}, {"x-word": "Key a+b/\xc3\xa9"}, ""),
        ({"query": "k"}, {}, "k=a%2Bb%2F%C3%A9"),
        ({"query": "k"}, {}, "k=a+b/%C3%A9"),
    ],
)
def test_a_token_is_checked_and_not_stored(keys, headers, query):
    it = receiver("token", "a+b/\u00e9", **keys)
    assert only(it, post({}, headers, f"{query}&x=1".lstrip("&"))).query == "x=1"
    assert it.stored_headers(headers) == {}
    for other in ("a+b/", "a+b/\u00e9x"):
        assert refusal(receiver("token", other, **keys), post({}, headers, query)).status == 401


def test_basic_credentials_are_split_at_the_first_colon_only():
    it = receiver("basic", "me:a:b")
    assert only(it, post({}, {"authorization": "basic " + b64(b"me:a:b")}))
    for value in ("Basic " + b64(b"me:a"), "Basic " + b64(b"you:a:b"), "Bearer " + b64(b"me:a:b")):
        assert refusal(it, post({}, {"authorization": value})).status == 401
    with pytest.raises(ConfigError, match="user:password"):
        receiver("basic", "no colon")


@pytest.mark.parametrize(
    ("body", "headers", "stored"),
    [
        (b'{"n": 1.10, "passcode": "a\\/b c"}', {}, b'{"n":1.10,"passcode":"[secret]"}'),
        (b'\xef\xbb\xbf{"pass\\u0063ode": "a/b c"}', {}, b'{"passcode":"[secret]"}'),
        (b"n=1&passcode=%61%2fb+c", FORM, b"n=1&passcode=%5Bsecret%5D"),
        (
            urlencode({"payload": '{"passcode":"a/b c"}'}).encode(),
            FORM,
            b"payload=%7B%22passcode%22%3A%22[secret]%22%7D",
        ),
        (rb'payload={"passcode":"\u0061%5c%2fb%20c"}', FORM, b'payload={"passcode":"[secret]"}'),
        (
            b'{"\xe9": 1, "passcode": "a\\/b c"}',
            {"content-type": "application/json; charset=latin1"},
            b'{"\xe9": 1, "passcode": "[secret]"}',
        ),
    ],
)
def test_a_token_in_the_body_is_hidden_and_the_rest_is_kept(body, headers, stored):
    assert only(receiver("figma", "a/b c"), post(body, headers)).body == stored


def test_a_token_is_hidden_in_every_item_of_an_array():
    it = receiver("token", field="0.key", batch="array")
    deliveries, _ = it.receive(post([{"key": SECRET}] * 2), NOW)
    assert [d.body for d in deliveries] == [b'{"key":"[secret]"}'] * 2


def test_a_signed_body_that_holds_its_secret_is_stored_without_it():
    it = Source("scrapfly")
    data = {"context": {"webhook": {"secret": it.secret, "name": "n"}}}
    stored = json.loads(it.one(it.signed(data=data)).body)
    assert stored == {"context": {"webhook": {"secret": "[secret]", "name": "n"}}}


def test_every_item_of_a_graph_batch_needs_a_secret_of_ours():
    it = receiver("microsoft_graph", "first", "second")
    items = [{"clientState": word, "changeType": "created"} for word in ("first", "second")]
    deliveries, _ = it.receive(post({"value": items}), NOW)
    assert [json.loads(d.body)["value"] for d in deliveries] == [
        [items[0] | {"clientState": "[secret]"}]
    ] * 2
    assert deliveries[0].id != deliveries[1].id
    for value in (
        [*items, {"changeType": "x"}],
        [*items, {"clientState": "no"}],
        [],
        {"0": items[0]},
    ):
        assert refusal(it, post({"value": value})).status == 401


def test_a_mollie_source_needs_its_token_only_if_it_has_one():
    ping, sender = post(b"id=tr_1", FORM), sender_for(example_of("mollie"))
    anyone = Receiver(sender, [])
    assert only(anyone, ping).id != only(anyone, ping).id
    assert only(anyone, sign(sender, "", "ping")).type == "ping"
    assert refusal(receiver("mollie"), ping).status == 401
    with pytest.raises(ConfigError, match="needs a secret"):
        Receiver(sender_for(example_of("token")), [])

"""What is read out of an authentic request: gzip, batches, CloudEvents and wrapped events."""

import gzip
import json
import time

import pytest

from hookgate.senders import Receiver, sender_for
from hookgate.senders.configure import example_of
from tests.senders import certificates as pki
from tests.senders.recipes import SECRET, post, receiver
from tests.senders.sources import Source
from tests.senders.wire import NOW, mac, only, refusal


@pytest.mark.parametrize(
    ("name", "header", "is_after"),
    [("nylas", "x-nylas-signature", True), ("stream_chat", "x-signature", False)],
)
def test_gzip_is_inflated_up_to_the_limit(name, header, is_after):
    def request(plain):
        packed = gzip.compress(plain)
        signature = mac(SECRET, packed if is_after else plain).hex()
        return post(packed, {header: signature, "content-encoding": "gzip", "content-length": "1"})

    it = receiver(name, max_body=100_000)
    assert only(it, request(b" " * 99_998 + b"{}")).body == b" " * 99_998 + b"{}"
    assert it.stored_headers(request(b"{}").headers) == {}
    assert refusal(it, request(b" " * 100_001)).status == 413
    twice = gzip.compress(b"{") + gzip.compress(b"}") + bytes(3)
    signature = mac(SECRET, twice if is_after else b"{}").hex()
    assert only(it, post(twice, {header: signature})).body == b"{}"
    damaged = gzip.compress(b"{}")[:-9]
    assert only(it, post(damaged, {header: mac(SECRET, damaged).hex()})).body == damaged


def test_batches_of_each_shape():
    def bodies(name, request):
        return [(d.type, d.body) for d in receiver(name).receive(request, NOW)[0]]

    login = {"authorization": SECRET}
    assert bodies("auth0", post(b'{"a": 1}\r\n\n{"a": 2}\n', login)) == [
        ("unknown", b'{"a": 1}'),
        ("unknown", b'{"a": 2}'),
    ]
    assert bodies("auth0", post(b'{\n"a": 1}', login)) == [("unknown", b'{\n"a": 1}')]
    okta = {"v": 1, "data": {"events": [{"eventType": t} for t in "ab"]}}
    assert bodies("okta", post(okta, login)) == [
        (t, b'{"v":1,"data":{"events":[{"eventType": "%s"}]}}' % t.encode()) for t in "ab"
    ]
    mandrill = Source("mandrill")
    request = mandrill.signed("open", [{}, {}])
    assert len({d.id for d in mandrill.receive(request)[0]}) == 2
    assert mandrill.receiver.stored_headers(request.headers)["content-type"] == "application/json"


def test_cloudevents_in_each_form():
    it, query = receiver("cloudevents"), f"access_token={SECRET}"
    event = {"id": "1", "source": "/a", "type": "t"}
    assert only(it, post(event, query=query)).id == "1:/a"
    deliveries, _ = it.receive(post([event, event | {"source": "/b"}], query=query), NOW)
    assert [d.id for d in deliveries] == ["1:/a", "1:/b"]
    binary = only(
        it, post([event, event], {"ce-id": "2", "ce-source": "/c", "ce-type": "u"}, query)
    )
    assert (binary.id, binary.type, json.loads(binary.body)) == ("2:/c", "u", [event, event])


def test_sns_takes_a_type_from_its_message_and_still_shows_its_notices():
    it = Source("sns", type="body:Message>eventType")
    assert it.one(it.signed("Bounce")).type == "Bounce"
    assert it.one(it.signed("SubscriptionConfirmation")).type == "SubscriptionConfirmation"


def test_apple_s_other_kinds_of_notification_name_their_app_and_environment():
    root = pki.fingerprint(pki.apple_root(0))
    app = {"bundleId": "com.example.your-app"}
    for holder, mode in (
        ({"summary": app | {"environment": "Sandbox"}}, "sandbox"),
        ({"externalPurchaseToken": app | {"externalPurchaseId": "SANDBOX_1"}}, "sandbox"),
        ({"externalPurchaseToken": app | {"externalPurchaseId": "1"}}, None),
    ):
        now = time.time()
        token = pki.apple_token(holder | {"signedDate": int(now * 1000)}, pki.apple_chain())
        ours, other = (
            Receiver(sender_for(example_of("app_store", root_sha256=root, mode=m)), [])
            for m in (mode, None if mode else "sandbox")
        )
        request = post({"signedPayload": token, "unsigned": 1})
        assert "unsigned" not in json.loads(only(ours, request, now + 157 * 3600).body)
        assert refusal(other, request, now).reason == "wrong_account"

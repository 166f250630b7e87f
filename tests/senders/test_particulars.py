"""What only some senders do."""

import json
import tracemalloc
from urllib.parse import urlencode

import pytest

from hookgate.errors import ConfigError
from hookgate.senders import SENDERS, Receiver, Request, sign, signature_headers
from hookgate.senders.payloads import parse_body
from hookgate.senders.public_keys import Ed25519Key
from tests.senders.wire import (
    FORM,
    NOW,
    SECRET,
    URL,
    attempt,
    b64,
    mac,
    mailgun_block,
    only,
    receiver,
    refusal,
    signed,
    source,
)

GITHUB = {"x-github-event": "issues", "x-github-delivery": "D1"}
SIGN_THEIR_URL = ["twilio", "square", "hubspot"]
WHSEC = "whsec_" + b64(b"k" * 32)


def test_github_in_form_mode():
    body = b"payload=%7B%22t%22%3A%22a+b%2B%22%2C%22action%22%3A%22opened%22%7D"
    delivery = only(receiver("github"), signed("github", body, headers=GITHUB | FORM))
    assert (delivery.type, delivery.body, delivery.readable) == ("issues.opened", body, True)
    assert parse_body(delivery.body, FORM["content-type"])["t"] == "a b+"


@pytest.mark.parametrize("body", [b"hello", b"payload=hello", b"payload=%", b'{"a": "\xff"}'])
def test_a_body_that_no_handler_could_read_is_never_filtered(body):
    assert not only(receiver("github"), signed("github", body, headers=GITHUB | FORM)).readable


def test_gitea_signs_the_json_inside_a_form_and_nothing_may_be_added():
    request = signed("gitea", b'{"action": "a b"}', headers=FORM | {"x-gitea-event": "issues"})
    request.body = urlencode({"payload": request.body}).encode()
    assert only(receiver("gitea"), request).type == "issues.a b"
    request.body += b"&admin=1"
    assert refusal(receiver("gitea"), request).reason == "bad_signature"


@pytest.mark.parametrize(
    ("name", "usual", "other"),
    [
        ("shopify", "x-shopify-", "shopify-"),
        ("gitea", "x-gitea-", "x-forgejo-"),
        ("standard", "webhook-", "svix-"),
    ],
)
def test_a_second_family_of_headers_is_never_mixed_with_the_first(name, usual, other):
    ours, key = source(name)
    request = attempt(name, key)
    request.headers = {k.replace(usual, other): value for k, value in request.headers.items()}
    request.headers[ours.sender.id.header_names[0]] = "from the other family"
    assert only(ours, request).id == "D1"
    assert not any("signature" in k or "hmac" in k for k in ours.stored_headers(request.headers))


def test_one_body_under_two_ids_is_two_events_with_one_fingerprint():
    def order(id, topic, body=b"{}"):
        headers = {"x-shopify-webhook-id": id, "x-shopify-topic": topic}
        return only(receiver("shopify"), signed("shopify", body, headers=headers))

    created, paid = order("1", "orders/create"), order("2", "orders/paid")
    assert created.id != paid.id
    assert created.fingerprint == paid.fingerprint != order("3", "a", b"{ }").fingerprint
    assert created.fingerprint not in mac(SECRET, b"{}").hex()


def test_without_an_id_only_identical_signed_bytes_are_merged():
    def id_at(now, body=b"{}"):
        return only(receiver("timestamped"), signed("timestamped", body, now=now)).id

    assert id_at(NOW) == id_at(NOW)
    assert len({id_at(NOW), id_at(NOW + 1), id_at(NOW, b"{ }")}) == 3


@pytest.mark.parametrize("name", ["gitlab", "telegram"])
def test_where_nothing_is_signed_the_body_stands_in_for_a_missing_id(name):
    assert len({only(receiver(name), signed(name, {"n": n})).id for n in range(2)}) == 2


def test_odd_ids_stay_exact_distinct_and_storable():
    texts = ["9007199254740993", "1.10", "1.1", r'"\ud83d"', r'"\ud83e"', "9" * 5000, "9" * 5001]
    ids = [only(receiver("stripe"), signed("stripe", b'{"id":%s}' % t.encode())).id for t in texts]
    assert ids[:3] == texts[:3]
    assert len(set(ids)) == len(texts) and all(len(id.encode()) <= 255 for id in ids)


@pytest.mark.parametrize("id", [None, True, "", [], {"a": 1}])
def test_what_is_not_an_id_merges_nothing(id):
    a, b = (
        only(receiver("stripe"), signed("stripe", {"id": id, "type": "t", "n": n})) for n in "ab"
    )
    assert a.id != b.id and (a.type, a.readable) == ("t", False)


@pytest.mark.parametrize("type", ["/deploy", "block_actions"])
def test_slack_commands_and_interactions_are_forms(type):
    request = sign(SENDERS["slack"], SECRET, type, {"text": "a b"}, now=NOW)
    delivery = only(receiver("slack"), request)
    assert (delivery.type, delivery.readable) == (type, True)
    assert request.headers["content-type"] == FORM["content-type"]
    assert parse_body(delivery.body, FORM["content-type"])["text"] == "a b"


def test_slack_rate_limit_notices_have_no_id():
    delivery = only(receiver("slack"), signed("slack", {"type": "app_rate_limited"}))
    assert (delivery.type, delivery.readable) == ("app_rate_limited", False)


def test_a_twitch_revocation_does_not_pass_for_an_event():
    body = {"subscription": {"type": "stream.online", "status": "user_removed"}}
    assert only(receiver("twitch"), signed("twitch", body)).type == "revocation"


def test_a_gitlab_signing_token_ends_the_plain_token():
    for token in (SECRET, WHSEC):
        refused = refusal(receiver("gitlab", SECRET, WHSEC), signed("gitlab", {}, token))
        assert "missing webhook-signature" in str(refused)


@pytest.mark.parametrize("secret", ["not base64!", "abcdefgh"])
def test_a_standard_secret_without_its_prefix_may_be_plain_text(secret):
    request = attempt("standard", "whsec_" + b64(secret.encode()))
    assert only(receiver("standard", secret), request).id == "D1"


def test_standard_v1a():
    seed = bytes(range(32))
    ours = receiver("standard", "whpk_" + b64(Ed25519Key(seed, private=True).public), WHSEC)
    request = sign(ours.sender, "whsk_" + b64(seed), "a", id="D1", now=NOW)
    assert request.headers["webhook-signature"].startswith("v1a,")
    assert only(ours, request).id == only(ours, attempt("standard", WHSEC)).id
    request.body += b" "
    assert refusal(ours, request).reason == "bad_signature"
    request.headers["webhook-signature"] = " ".join([request.headers["webhook-signature"]] * 100)
    assert refusal(ours, request).reason == "malformed_header"


@pytest.mark.parametrize("name", ["standard", "timestamped"])
def test_a_forward_from_another_hookgate_keeps_its_id_and_type(name):
    secrets, body = [SENDERS[name].make_secret()[0] for _ in range(2)], b'{"type": "inner"}'
    headers = signature_headers(SENDERS[name], secrets, body, id="shop:1.2", now=NOW)
    headers["x-webhook-event"] = "caf%C3%A9"
    plain = only(receiver(name, secrets[0]), Request(body, headers))
    assert plain.type == ("inner" if name == "standard" else "caf%C3%A9")
    headers["x-hookgate-source"] = "shop"
    delivery = only(receiver(name, *reversed(secrets)), Request(body, headers))
    assert (delivery.id, delivery.type) == ("shop:1.2", "caf\u00e9")


def test_a_forwarded_id_cannot_break_out_of_its_header():
    headers = signature_headers(SENDERS["standard"], [WHSEC], b"", id="a\r\nb: \u2603", now=NOW)
    assert only(receiver("standard", WHSEC), Request(b"", headers)).id == "a%0D%0Ab%3A%20%E2%98%83"


@pytest.mark.parametrize("name", SIGN_THEIR_URL)
def test_the_public_url_counts_and_forwarded_headers_do_not(name):
    request = sign(SENDERS[name], SECRET, "a", now=NOW, url=URL + "?x=a%20b")
    request.headers |= {
        "host": "10.0.0.1:8000",
        "x-forwarded-host": "b",
        "x-forwarded-proto": "http",
    }
    assert request.query == "x=a%20b"
    for url in (URL, URL + "?x=a%20b", URL.replace("//", "//user:pass@") + "#rc=3"):
        assert only(receiver(name, url=url), request).type == "a"
    request.query = "x=a+b"
    assert "public_url" in str(refusal(receiver(name), request))


@pytest.mark.parametrize("name", SIGN_THEIR_URL)
def test_a_wrong_public_url_is_named(name):
    request = attempt(name, SECRET)
    request.headers["host"] = "hooks.example.com"
    stale = receiver(name, url=URL.replace("hooks.example", "old.example"))
    assert refusal(stale, request).reason == "wrong_url"
    for url in (None, "hooks.example.com", "https://a:port/"):
        with pytest.raises(ConfigError, match="public_url"):
            Receiver(SENDERS[name], [SECRET], url=url)


def test_twilio_never_accepts_a_body_that_its_signature_leaves_out():
    twilio, request = receiver("twilio"), sign(SENDERS["twilio"], SECRET, "a", b"{}", url=URL)
    assert twilio.receive(request, NOW)[1].body == b"<Response/>"
    request.body = b"[]"
    assert "bodySHA256" in str(refusal(twilio, request))
    url_alone = {"x-twilio-signature": b64(mac(SECRET, URL, hash="sha1"))}
    assert "bodySHA256" in str(refusal(twilio, Request(b"{}", url_alone)))


def mailgun(event, **changes):
    block = {k: v for k, v in (mailgun_block(SECRET, NOW) | changes).items() if v is not None}
    return signed("mailgun", {"signature": block, "event-data": event})


def test_a_mailgun_token_has_one_fingerprint_whatever_event_it_comes_with():
    events = [{"id": "a", "timestamp": 1}, {"id": "a", "timestamp": 90_000}, {"n": 1}, {"n": 2}]
    deliveries = [only(receiver("mailgun"), mailgun(event)) for event in events]
    deliveries.append(only(receiver("mailgun", "a-newer-secret", SECRET), mailgun({"id": "b"})))
    assert len({delivery.id for delivery in deliveries}) == 5
    assert len({delivery.fingerprint for delivery in deliveries}) == 1
    assert [name for name, sender in SENDERS.items() if sender.binds_fingerprint] == [
        "mailgun",
        "paypal",
    ]


@pytest.mark.parametrize("part", ["timestamp", "token", "signature"])
@pytest.mark.parametrize("value", [None, "", "1", "\ud83d", [], 1.5])
def test_each_part_of_mailgun_s_signature_missing_or_malformed(part, value):
    assert refusal(receiver("mailgun"), mailgun({}, **{part: value})).status == 401


def test_a_mailgun_subaccount_is_checked_with_the_parent_s_key():
    parent = {"parent-signature": mailgun_block("parent", NOW)["signature"]}
    assert only(receiver("mailgun", "parent"), mailgun({"id": "a"}, **parent)).id == "a"


def test_mailgun_forms_and_multipart():
    fields = {"event": "opened"} | mailgun_block(SECRET, NOW)
    assert only(receiver("mailgun"), Request(urlencode(fields).encode(), FORM)).type == "opened"
    part = '--x\r\nContent-Disposition: form-data; name="{}"\r\n\r\n{}\r\n'
    body = ("".join(part.format(*field) for field in fields.items()) + "--x--\r\n").encode()
    multipart = Request(body, {"content-type": "multipart/form-data; boundary=x"})
    assert only(receiver("mailgun"), multipart).body == body


@pytest.mark.parametrize("name", ["mailgun", "gitea", "twilio"])
@pytest.mark.parametrize(
    ("start", "unit"),
    [(b'{"signature":[', b"[],"), (b"payload=", b"%"), (b"payload=", b"%41"), (b"", b"a=&")],
)
def test_a_body_that_is_read_before_it_is_trusted_takes_bounded_memory(name, start, unit):
    ours, key = source(name)
    request = Request(start + unit * 100_000, attempt(name, key).headers | FORM)
    tracemalloc.start()
    try:
        refusal(ours, request)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 8 * len(request.body)


@pytest.mark.parametrize("name", ["sendgrid", "discord"])
def test_a_public_key_cannot_sign(name):
    with pytest.raises(ConfigError, match="public key cannot sign"):
        sign(SENDERS[name], SENDERS[name].make_secret()[0], "a")


def test_signing_keeps_the_data_s_own_id_unless_given_one():
    data = {"id": "evt_own", "data": {"n": 1}}
    kept, replaced = (sign(SENDERS["stripe"], SECRET, "a", data, id=id) for id in (None, "evt_2"))
    assert json.loads(kept.body) == {"id": "evt_own", "data": {"n": 1}, "type": "a"}
    assert json.loads(replaced.body)["id"] == "evt_2"
    assert data == {"id": "evt_own", "data": {"n": 1}}


def test_a_mailgun_event_too_deep_to_read_is_still_verified_and_kept():
    request = mailgun("EVENT")
    request.body = request.body.replace(b'"EVENT"', b"[" * 100_000 + b"]" * 100_000)
    delivery = only(receiver("mailgun"), request)
    assert (delivery.body, delivery.readable) == (request.body, False)

"""Handshakes are answered, verified where they are signed, and never stored."""

import json

import pytest

from hookgate.errors import ConfigError
from hookgate.senders import OK, SENDERS, Receiver, Request, sign
from tests.senders.wire import FORM, NOW, SECRET, mac, only, receiver, refusal, signed

PUBLIC, PRIVATE = SENDERS["discord"].make_secret()


def answer(receiver, request):
    deliveries, reply = receiver.receive(request, NOW)
    assert deliveries == []
    return reply


def zoom(token):
    return {"event": "endpoint.url_validation", "payload": {"plainToken": token}}


@pytest.mark.parametrize(
    ("name", "body", "expected"),
    [
        ("slack", {"type": "url_verification", "challenge": "c"}, b'{"challenge": "c"}'),
        ("twitch", {"challenge": "<c>", "subscription": {"type": "a"}}, b"<c>"),
        (
            "zoom",
            zoom("a_B-1"),
            json.dumps(
                {"plainToken": "a_B-1", "encryptedToken": mac(SECRET, "a_B-1").hex()}
            ).encode(),
        ),
    ],
)
def test_a_challenge_is_answered_only_if_signed(name, body, expected):
    rotating = receiver(name, "another-secret", SECRET)
    reply = answer(rotating, signed(name, body))
    assert (reply.status, reply.body) == (200, expected)
    assert dict(reply.headers)["content-type"].startswith(("text/plain", "application/json"))
    assert refusal(rotating, Request(json.dumps(body).encode(), {})).status == 401
    assert refusal(rotating, signed(name, body, "wrong")).status == 401


@pytest.mark.parametrize("token", [f"v0:{NOW}:{{}}", "a b", "", "a" * 300, "\ud83d"])
def test_zoom_signs_no_text_but_a_token(token):
    assert refusal(receiver("zoom"), signed("zoom", zoom(token))).reason == "bad_handshake"


def test_slack_checks_the_certificate_unsigned():
    slack = receiver("slack")
    assert answer(slack, Request(b"ssl_check=1&token=x", FORM)) is OK
    assert refusal(slack, Request(b"command=%2Fa&no_ssl_check=1", FORM)).status == 401
    assert only(slack, signed("slack", b"command=/a&text=ssl_check=1", headers=FORM)).type == "/a"


def test_an_event_that_only_resembles_a_handshake_is_stored():
    twitch = {"challenge": "c", "subscription": {"type": "a"}, "event": {}}
    assert only(receiver("twitch"), signed("twitch", twitch)).type == "a"
    assert not only(receiver("slack"), signed("slack", {"type": "url_verification"})).readable


def test_meta_subscribes_with_the_verify_token():
    def get(query):
        return Request(b"", {}, "GET", query)

    meta, query = receiver("meta"), "hub.mode=subscribe&hub.challenge=123&hub.verify_token="
    assert answer(meta, get(query + "a-verify-token")).body == b"123"
    for bad in (query, query + "%FF", query + SECRET, "hub.verify_token=a-verify-token", ""):
        refused = refusal(meta, get(bad))
        assert (refused.reason, refused.status) == ("bad_handshake", 403)
    assert "GET" in SENDERS["meta"].methods
    with pytest.raises(ConfigError, match="verify_token_env"):
        Receiver(SENDERS["meta"], [SECRET])


@pytest.mark.parametrize(
    ("kind", "ping", "status", "body"),
    [
        (None, 0, 204, b""),
        ("events", 0, 204, b""),
        (None, 1, 200, b'{"type": 1}'),
        ("interactions", 1, 200, b'{"type": 1}'),
    ],
)
def test_discord_pings(kind, ping, status, body):
    discord = receiver("discord", PUBLIC, kind=kind)
    reply = answer(discord, signed("discord", {"type": ping}, PRIVATE))
    assert (reply.status, reply.body) == (status, body)
    assert dict(reply.headers)["content-type"] == "application/json"
    forger = SENDERS["discord"].make_secret()[1]
    assert refusal(discord, signed("discord", {"type": ping}, forger)).status == 401


def test_type_1_is_no_ping_among_discord_events():
    events = receiver("discord", PUBLIC, kind="events")
    (delivery,), reply = events.receive(signed("discord", {"type": 1}, PRIVATE), NOW)
    assert (delivery.readable, reply.status) == (False, 204)


@pytest.mark.parametrize(
    ("type", "deferral"),
    [("command.ship", 5), ("component.ok", 6), ("autocomplete.a", 8), ("modal", 5)],
)
def test_a_discord_interaction_is_stored_and_deferred(type, deferral):
    request = sign(SENDERS["discord"], PRIVATE, type, id="9", now=NOW)
    (delivery,), reply = receiver("discord", PUBLIC).receive(request, NOW)
    assert (delivery.id, delivery.type, json.loads(reply.body)["type"]) == ("9", type, deferral)

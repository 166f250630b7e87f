"""Handshakes and replies that a row of the catalogue describes."""

import json
from urllib.parse import urlencode

import pytest

from tests.senders.recipes import SECRET, get, post, receiver
from tests.senders.sources import TOKEN, changed
from tests.senders.wire import FORM, NOW, b64, mac, refusal

WORD, AS_TOKEN = "a-Word_1", f"token={SECRET}"
HANDSHAKES = {
    "microsoft_graph": (
        post(b"", query="validationToken=Validation%3A+%3Cb%3E"),
        "Validation: <b>",
    ),
    "sharepoint": (post(b"", query="validationtoken=x"), "x"),
    "dropbox": (get("challenge=x"), "x"),
    "mailchimp": (get(""), ""),
    "nylas": (get("challenge=x"), "x"),
    "onfleet": (get("check=x"), "x"),
    "okta": (get("", {"x-okta-verification-challenge": "x"}), {"verification": "x"}),
    "x": (get(f"crc_token={WORD}"), {"response_token": "sha256=" + b64(mac(SECRET, WORD))}),
    "linkedin": (
        get(f"challengeCode={WORD}"),
        {"challengeCode": WORD, "challengeResponse": mac(SECRET, WORD).hex()},
    ),
    "strava": (get(f"hub.challenge=x&hub.verify_token={TOKEN}"), {"hub.challenge": "x"}),
    "oura": (get(f"challenge=x&verification_token={TOKEN}"), {"challenge": "x"}),
    "monday": (post({"challenge": "x"}, query=AS_TOKEN), {"challenge": "x"}),
    "statsig": (post({"data": {"verification_code": "x"}}), {"verification_code": "x"}),
    "event_grid": (
        post(
            [{"data": {"validationCode": "x"}}],
            {"aeg-event-type": "SubscriptionValidation"},
            AS_TOKEN,
        ),
        {"validationResponse": "x"},
    ),
    "cloudevents": (
        post(b"", {"webhook-request-origin": "x"}, "", "OPTIONS"),
        ("webhook-allowed-origin", "x"),
    ),
    "asana": (post(b"", {"x-hook-secret": "x"}), ("x-hook-secret", "x")),
    "smartsheet": (post({}, {"smartsheet-hook-challenge": "x"}), ("smartsheet-hook-response", "x")),
    "ringcentral": (post(b"", {"validation-token": "x"}, AS_TOKEN), ("validation-token", "x")),
    "acrobat_sign": (get(AS_TOKEN, {"x-adobesign-clientid": "x"}), ("x-adobesign-clientid", "x")),
    "vercel_drains": (post(b""), ("x-vercel-verify", TOKEN)),
    "woocommerce": (post(b"webhook_id=1", FORM), ""),
    "exact_online": (post(b""), ""),
    "mandrill": (post(b"mandrill_events=%5B%5D", FORM), ""),
    "notion": (post({"verification_token": "secret_1"}), ""),
}


@pytest.mark.parametrize("name", HANDSHAKES)
def test_a_handshake_is_answered_and_not_stored(name):
    (request, expected), it = HANDSHAKES[name], receiver(name, *["00"] * (name == "onfleet"))
    deliveries, reply = it.receive(request, NOW)
    assert (deliveries, reply.status, request.method in it.sender.methods) == ([], 200, True)
    if isinstance(expected, tuple):
        assert expected in reply.headers
    elif isinstance(expected, dict):
        assert json.loads(reply.body) == expected
    else:
        assert reply.body.decode() == expected
        assert not expected or ("x-content-type-options", "nosniff") in reply.headers
    if "token=" + SECRET in request.query or TOKEN in request.query:
        wrong = request.query.replace(SECRET, "no").replace(TOKEN, "no")
        assert refusal(it, changed(request, query=wrong)).status in (401, 403)


def test_a_request_by_a_handshake_s_method_is_never_an_event():
    assert refusal(receiver("strava"), get(AS_TOKEN)).reason == "bad_handshake"
    assert refusal(receiver("dropbox"), get("challenge=" + "x" * 3000)).reason == "bad_handshake"


@pytest.mark.parametrize(
    ("name", "ask", "start", "header"),
    [
        ("x", lambda text: get(urlencode({"crc_token": text})), "", "x-twitter-webhooks-signature"),
        (
            "linkedin",
            lambda text: get(urlencode({"challengeCode": text})),
            "hmacsha256=",
            "x-li-signature",
        ),
        (
            "smartcar",
            lambda text: post({"eventType": "VERIFY", "data": {"challenge": text}}),
            "",
            "sc-signature",
        ),
    ],
)
def test_a_handshake_cannot_be_made_to_sign_a_delivery(name, ask, start, header):
    it = receiver(name)
    assert refusal(it, ask(start + '{"eventType": "x"}')).reason == "bad_handshake"
    # Even a plain word can be a body: this one is a form.
    *_, signature = json.loads(it.receive(ask(start + "eventType=x"), NOW)[1].body).values()
    assert refusal(it, post(b"eventType=x", FORM | {header: signature})).reason == "bad_signature"


def test_a_reply_repeats_what_its_sender_needs():
    zift = receiver("zift").receive(post({"notificationId": 7}, query=AS_TOKEN), NOW)
    assert len(zift[0]) == 1 and json.loads(zift[1].body) == {"notificationId": 7}
    echo = receiver("token", query="token", reply={"headers": {"X-Id": "{body:id}"}})
    assert echo.receive(post({"id": "a\r\nb: c"}, query=AS_TOKEN), NOW)[1].headers == ()

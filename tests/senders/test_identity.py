"""Which deliveries are one event, for every sender."""

import hashlib
import json

import pytest

from hookgate.senders import SENDERS, sign
from tests.senders.wire import (
    FORM,
    NOW,
    SECRET,
    URL,
    WIRES,
    attempt,
    only,
    receiver,
    signed,
    source,
    whatsapp,
)

SIGN_A_TIME = {"stripe", "slack", "standard", "timestamped", "sendgrid", "paddle", "hubspot"}
HASH_THEIR_BODY = {"discord", "zoom", "linear"}  # which holds the time of its event


def ids(name, body, **headers):
    deliveries, _ = receiver(name).receive(signed(name, body, headers=headers), NOW)
    return [delivery.id for delivery in deliveries]


def digest(raw):
    return hashlib.sha256(raw).hexdigest()[:32]


@pytest.mark.parametrize("name", sorted(WIRES.keys() - {"mailgun", "twitch", "twilio"}))
def test_with_no_id_equal_bodies_are_merged_only_if_a_time_is_signed(name):
    ours, key = source(name)
    first, second = (only(ours, signed(name, {"state": "on"}, key)) for _ in range(2))
    if name in SIGN_A_TIME | HASH_THEIR_BODY:
        assert first.id == second.id
    else:
        assert first.id != second.id and first.fingerprint == second.fingerprint != ""


def test_equal_items_with_no_id_in_one_batch_are_different_events():
    ours, key = source("sendgrid")
    first, second = ours.receive(signed("sendgrid", [{"event": "open"}] * 2, key), NOW)[0]
    assert first.id != second.id and first.fingerprint == second.fingerprint != ""


def test_the_type_is_ignored_only_where_the_id_is_signed_or_bound_and_the_type_is_not():
    def any_type(ours, key):
        return only(ours, attempt(ours.sender.name, key)).any_type

    assert [name for name in WIRES if any_type(*source(name))] == ["standard", "mailgun"]
    assert any_type(receiver("github", id="body"), SECRET)
    assert any_type(receiver("stripe", type="header:X-Type"), SECRET)
    assert not any_type(receiver("stripe", id="header:X-Id", type="header:X-Type"), SECRET)
    signing_token = SENDERS["standard"].make_secret()[0]
    assert only(receiver("gitlab", signing_token), attempt("standard", signing_token)).any_type


def test_a_captured_form_does_not_run_again_under_another_content_type():
    real, changed = (
        only(receiver("slack"), signed("slack", b"command=%2Fdeploy", headers=headers))
        for headers in (FORM, {})
    )
    assert (real.type, changed.type) == ("/deploy", "unknown")
    assert real.id == changed.id and real.any_type and changed.any_type


@pytest.mark.parametrize(
    "form",
    [
        b"MessageSid=SM1&MessageStatus=sent",
        b"SmsSid=SM1&SmsStatus=received",
        b"CallSid=CA1&SequenceNumber=0",
    ],
)
def test_a_twilio_form_that_only_one_event_has_is_known_by_its_signed_bytes(form):
    expected = [digest(URL.encode() + form.replace(b"=", b"").replace(b"&", b""))]
    for token in "ab":
        assert ids("twilio", form, **FORM, **{"i-twilio-idempotency-token": token}) == expected


def test_another_twilio_form_is_merged_only_with_the_same_token_and_fields():
    token = FORM | {"i-twilio-idempotency-token": "a"}
    assert ids("twilio", b"Digits=1", **token) == ids("twilio", b"Digits=1", **token)
    assert ids("twilio", b"Digits=1", **token) != ids("twilio", b"Digits=2", **token)
    assert ids("twilio", b"Digits=1", **FORM) != ids("twilio", b"Digits=1", **FORM)


def test_twilio_s_id_may_be_a_header_which_then_stands_for_a_whole_array():
    twilio = receiver("twilio", id="header:X-Id")
    assert only(twilio, sign(twilio.sender, SECRET, "a", b"[1, 2]", id="7", url=URL)).id == "7"


def test_a_twilio_stream_is_signed_as_an_array():
    request = sign(SENDERS["twilio"], SECRET, "com.twilio.a", {}, id="EZ1", url=URL)
    assert json.loads(request.body) == [{"type": "com.twilio.a", "id": "EZ1"}]
    assert only(receiver("twilio"), request).id == "EZ1"


def test_a_hubspot_workflow_that_sends_the_same_properties_twice():
    hubspot = receiver("hubspot")
    first, second = (only(hubspot, signed("hubspot", {"vid": 1}, now=NOW + n)) for n in range(2))
    assert first.id != second.id


def test_a_meta_change_with_no_time_is_never_merged():
    change = {"field": "message_template_status_update", "value": {"event": "APPROVED"}}
    body = {"object": "waba", "entry": [{"id": "1", "changes": [change]}]}
    assert ids("meta", body) != ids("meta", body)


def test_add_remove_add_in_one_meta_batch_is_three_events_and_so_is_its_retry():
    changes = [{"field": "feed", "value": {"verb": verb}} for verb in ("add", "remove", "add")]
    body = {"object": "page", "entry": [{"id": "1", "time": 5, "changes": changes}]}
    assert len(set(ids("meta", body))) == 3
    assert ids("meta", body) == ids("meta", body)


@pytest.mark.parametrize(
    ("shared", "differing"),
    [
        ({}, "recipient_participant_id"),
        ({}, "recipient_participant_user_id"),
        ({"group_id": "g"}, "recipient_id"),
        ({"type": "payment"}, "payment"),
    ],
)
def test_whatsapp_statuses_of_one_message_stay_apart(shared, differing):
    status = {"id": "m", "status": "read", "timestamp": "5"} | shared
    body = whatsapp(statuses=[status | {differing: value} for value in "ab"])
    first, second = ids("meta", body)
    assert first != second
    assert ids("meta", whatsapp(statuses=[status | {differing: "b"}])) == [second]


def test_a_whatsapp_item_that_names_no_contact_gets_none_of_another_item_s():
    contacts = [{"wa_id": "1"}, {"wa_id": "552"}]
    messages = [{"id": "a", "from": "1"}, {"id": "b", "from": "5592"}]
    request = signed("meta", whatsapp(contacts=contacts, messages=messages))
    assert [json.loads(d.body) for d in receiver("meta").receive(request, NOW)[0]] == [
        whatsapp(contacts=contacts[n : n + 1], messages=messages[n : n + 1]) for n in range(2)
    ]


@pytest.mark.parametrize(
    ("body", "id"),
    [
        (rb'{"user": {"self": "https:\/\/a.example.com\/rest\/api\/2"}}', "7@a.example.com"),
        (b'{"self":"https://api.example.com/ex/jira/b/rest/api/2"}', "7@api.example.com/ex/jira/b"),
        (b'{"timestamp": 5, "issueLink": {}}', "7@5"),
        (b"", "7"),
    ],
)
def test_a_jira_id_holds_its_site_or_else_its_time(body, id):
    assert ids("jira", body, **{"x-atlassian-webhook-identifier": "7"}) == [id]

"""What the most used senders must do with requests that none of our signing code has made."""

import gzip
import json
import re
from concurrent.futures import ThreadPoolExecutor

import pytest

from hookgate.errors import ConfigError
from hookgate.senders import OK, SENDERS, Receiver, sign
from tests.senders.wire import NOW, PROOFS, URL, WIRES, attempt, only, refusal, signed, source

BODY_UNSIGNED = {"gitlab", "telegram", "mailgun"}
ID_UNSIGNED = {
    "github",
    "shopify",
    "timestamped",
    "gitlab",
    "gitea",
    "bitbucket",
    "jira",
    "mailgun",
    "sentry",
    "hmac",
}
STRICT_CLOCK = ["stripe", "slack", "standard", "timestamped", "paddle", "hubspot"]
LENIENT_CLOCK = [name for name, wire in WIRES.items() if wire.last_retry]


def each(names=WIRES, but=()):
    return pytest.mark.parametrize("name", [name for name in names if name not in but])


@each()
def test_a_good_delivery(name):
    receiver, key = source(name)
    request, wire = attempt(name, key), WIRES[name]
    (delivery,), reply = receiver.receive(request, NOW)
    assert (delivery.type, delivery.readable) == (wire.type, True)
    assert delivery.id == wire.id or (not wire.id and re.fullmatch("[0-9a-f]{32}", delivery.id))
    assert delivery.body == (request.body[1:-1] if request.body[:1] == b"[" else request.body)
    assert re.fullmatch("[0-9a-f]{32}" if name in ID_UNSIGNED else "", delivery.fingerprint)
    assert (reply is OK) == (name not in ("twilio", "discord"))


@each(but=BODY_UNSIGNED)
def test_any_changed_byte_is_refused(name):
    receiver, key = source(name)
    request = attempt(name, key)
    body = request.body
    for at in range(len(body)):
        request.body = body[:at] + bytes([body[at] ^ 1]) + body[at + 1 :]
        assert refusal(receiver, request).reason == "bad_signature"


@each()
def test_a_wrong_secret_is_refused(name):
    refused = refusal(source(name)[0], attempt(name, source(name)[1]))
    assert (refused.reason, refused.status) == ("bad_signature", 401)


@each(but=["mailgun"])
def test_each_header_missing_or_malformed(name):
    receiver, key = source(name)
    for header in PROOFS[name](key, NOW, b""):
        request = attempt(name, key)
        good = request.headers.pop(header)
        refused = refusal(receiver, request)
        assert refused.reason == "missing_header"
        assert header in str(refused).lower()
        for bad in ("", "<b>", "\xe9\xb2", "9" * 5000, good[: len(good) // 2], "-" + good):
            request.headers[header] = bad
            refused = refusal(receiver, request)
            assert refused.reason in ("malformed_header", "bad_signature")
            assert "<b>" not in str(refused) and len(str(refused)) < 100


@each(but=["hmac", "sentry"])  # nothing that they keep on a retry identifies the event
def test_a_retry_signed_afresh_is_the_same_event(name):
    receiver, key = source(name)
    later = NOW + 3600
    first, retry = attempt(name, key), attempt(name, key, 1, later)
    assert only(receiver, first).id == only(receiver, retry, later).id


@each(LENIENT_CLOCK)
def test_a_retry_may_keep_its_first_timestamp_but_not_for_ever(name):
    receiver, key = source(name)
    first, retry = attempt(name, key), attempt(name, key, 1)
    assert only(receiver, retry, NOW + WIRES[name].last_retry).id == only(receiver, first).id
    assert refusal(receiver, retry, NOW + 2 * 86_400).reason == "clock_skew"
    assert refusal(receiver, retry, NOW - 901).reason == "clock_skew"


@each(STRICT_CLOCK)
@pytest.mark.parametrize("direction", [1, -1])
def test_the_clock_may_be_300_seconds_off(name, direction):
    receiver, key = source(name)
    assert only(receiver, attempt(name, key), NOW + 300 * direction).readable
    refused = refusal(receiver, attempt(name, key), NOW + 301 * direction)
    assert refused.reason == "clock_skew" and "clock skew" in str(refused)


@each()
def test_rotation_accepts_either_secret_as_one_event(name):
    pairs = [SENDERS[name].make_secret() for _ in range(2)]
    both = Receiver(SENDERS[name], [secret for secret, _ in pairs], url=URL, verify_token="t")
    old, new = (only(both, attempt(name, key)) for _, key in pairs)
    assert old.fingerprint == new.fingerprint
    assert (old.id == new.id) == (name != "hmac")
    assert refusal(both, attempt(name, source(name)[1])).reason == "bad_signature"


@pytest.mark.parametrize(
    ("name", "separator"),
    [("stripe", ","), ("paddle", ";"), ("pagerduty", ", "), ("standard", " ")],
)
def test_one_right_signature_among_several_is_enough(name, separator):
    receiver, key = source(name)
    header = receiver.sender.scheme.header.lower()
    request = attempt(name, key)
    ours, other = request.headers[header], attempt(name, source(name)[1]).headers[header]
    for items in ((ours, other), (other, "v9=?", ours)):
        request.headers[header] = separator.join(items)
        assert only(receiver, request).id == "D1"


@each(but=["mailgun", "twilio"])
@pytest.mark.parametrize(
    "body", [b"", b"not json", b"\xff\xfe\x00", b"null", b"7", b"[" * 100_000], ids=len
)
def test_an_authentic_body_is_kept_whatever_it_holds(name, body):
    receiver, key = source(name)
    delivery = only(receiver, signed(name, body, key, headers=WIRES[name].headers(0)))
    assert (delivery.body, delivery.readable) == (body, False)
    assert delivery.id and delivery.type


@each(but=["twilio"])
@pytest.mark.parametrize(
    ("start", "member"),
    [
        (b"\xef\xbb\xbf", b"1"),
        (b"", rb'"\ud83d"'),
        (b"", b'"\xed\xa0\xbd"'),
        (b"", b"9" * 5000),
        (b"", b"[NaN, 1e999]"),
        (b"", b"[" * 300 + b"]" * 300),
        (b" ", rb'"\u0000\u2028\/"  ,  "n" : 1.10'),
    ],
    ids=["bom", "surrogate", "raw-surrogate", "huge", "nan", "deep", "spacing"],
)
def test_odd_json_keeps_its_id_and_type(name, start, member):
    receiver, key = source(name)
    wire = WIRES[name]
    head, brace, tail = json.dumps(wire.data(0, key, NOW)).encode().rpartition(b"}")
    body = start + head + b', "odd": ' + member + brace + tail + b"\n"
    delivery = only(receiver, signed(name, body, key, headers=wire.headers(0)))
    assert (delivery.type, delivery.readable) == (wire.type, True)
    assert delivery.id == wire.id or not wire.id
    assert delivery.body == body or (
        tail == b"]" and delivery.body == head[1:] + body[len(start + head) : -2]
    )


@each(but=["gitlab", "telegram"])
def test_a_compressed_body_points_to_content_encoding(name):
    receiver, key = source(name)
    request = attempt(name, key)
    request.body = gzip.compress(request.body, mtime=0)
    request.headers["content-encoding"] = "gzip"
    refused = refusal(receiver, request)
    assert (refused.reason, refused.status) == ("content_encoding", 401)
    assert "Content-Encoding" in str(refused)


@each()
def test_no_credential_is_stored(name):
    receiver, key = source(name)
    headers = attempt(name, key).headers
    private = ["authorization", "cookie", "x-api-key", "x-hub-signature", "connection", "te"]
    stored = receiver.stored_headers(headers | dict.fromkeys(private, "x") | {"user-agent": "it"})
    assert not stored.keys() & {*private, receiver.sender.scheme.header.lower()}
    assert {"content-type", "user-agent"} <= stored.keys()
    assert headers.keys() & set(receiver.sender.id.header_names) <= stored.keys()


@each()
@pytest.mark.parametrize("secrets", [[], [""], [" \n"]])
def test_a_blank_secret_stops_start_up(name, secrets):
    for listed in (secrets, [SENDERS[name].make_secret()[0], *secrets] if secrets else []):
        with pytest.raises(ConfigError, match="secret"):
            Receiver(SENDERS[name], listed, url=URL, verify_token="t")


@each()
def test_ids_outlast_the_signature_and_a_week(name):
    sender = SENDERS[name]
    assert sender.remember >= max(7 * 86_400, sender.retry_window + 2 * sender.tolerance)


@each()
def test_our_signer_gives_the_type_and_id_asked_for(name):
    receiver, key = source(name)
    wire = WIRES[name]

    def received(id):
        return only(receiver, sign(receiver.sender, key, wire.type, id=id, now=NOW, url=URL))

    assert (received("41").type, received("41").readable) == (wire.type, True)
    assert name == "hmac" or received("41").id == ("41" if wire.id else received("41").id)
    assert len({received(id).id for id in ("41", "42", None, None)}) == 4


@each(but=["mailgun"])
def test_our_signer_sends_bytes_as_they_are(name):
    receiver, key = source(name)
    request = sign(receiver.sender, key, "any", b'{ "n": 1.10 }\n', now=NOW, url=URL)
    assert only(receiver, request).body == request.body == b'{ "n": 1.10 }\n'


def test_a_receiver_can_be_shared_between_threads():
    receiver, key = source("stripe")
    ids = [str(n) for n in range(200)]
    requests = [signed("stripe", {"id": id, "pad": id * 9000}, key) for id in ids]
    with ThreadPoolExecutor(8) as pool:
        assert [d.id for d in pool.map(lambda r: only(receiver, r), requests)] == ids

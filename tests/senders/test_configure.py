"""Options, described senders, and senders written in Python."""

import subprocess
import sys

import pytest

from hookgate.errors import ConfigError
from hookgate.senders import SENDERS, Request, SenderOptions, sender_for, sign
from tests.senders.wire import NOW, SECRET, URL, attempt, b64, mac, only, receiver, refusal, signed

# As the manual of 0.1.0 had it.
ACME = """
from hookgate.senders import Body, Header, Sender, Signature, hmac_with, text_reply

def answer_hello(data, key):
    if isinstance(data, dict) and isinstance(data.get("hello"), str):
        return text_reply(data["hello"])

ACME = Sender(
    "acme",
    Signature(
        "Acme-Signature",
        algorithm=hmac_with("sha512"),
        signed="{timestamp}:{body}",
        timestamp="Acme-Timestamp",
    ),
    id=Header("Acme-Delivery"),
    type=Body("event.name"),
    handshake=answer_hello,
    reads=("hello",),
)
"""
HMAC = {"sender": "hmac", "header": "X-Sig"}
TIMED = HMAC | {"signed": "{timestamp}.{body}"}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"sender": "GitHib"}, "did you mean 'github'"),
        ({"sender": "zzz"}, "`hookgate senders` lists them"),
        ({"sender": "no_such_module:x"}, "cannot import sender"),
        ({"sender": "json:loads"}, "is not a hookgate.senders.Sender"),
        ({"sender": "slack", "header": "X"}, "header applies only"),
        ({"sender": "github", "kind": "events"}, "kind applies only"),
        ({"sender": "github", "tolerance": 5}, "tolerance does not apply"),
        ({"sender": "github", "remember": 3600}, "remember must be at least 604800"),
        ({"sender": "stripe", "tolerance": 10**6, "remember": 10**6}, "remember must be"),
        ({"sender": "github", "id": "X-Id"}, "id must be like"),
        ({"sender": "github", "id": []}, "id must be like"),
        ({"sender": "github", "type": "body:a..b"}, "type must be like"),
        ({"sender": "sendgrid", "id": "header:X-Id"}, "id must be in the body"),
        ({"sender": "standard", "endpoint_id": "a.b"}, "endpoint_id"),
        ({"sender": "hmac"}, "needs header"),
        (HMAC | {"signed": "{url}"}, "signed must hold"),
        (HMAC | {"signed": "{ts}{body}"}, "signed must hold"),
        (HMAC | {"signed": "{id}{body}"}, "id must be like"),
        (HMAC | {"timestamp": "header:T"}, "set both or neither"),
        (HMAC | {"timestamp_format": "rfc3339"}, "timestamp_format needs"),
        (HMAC | {"prefix": "v1,", "separator": ","}, "prefix must not"),
        (TIMED, "set both or neither"),
        (TIMED | {"timestamp": "T"}, "timestamp must be like"),
        (TIMED | {"timestamp": "item:t"}, "set separator"),
    ],
)
def test_a_bad_option_is_named(options, message):
    with pytest.raises(ConfigError, match=message):
        sender_for(SenderOptions(**options))


@pytest.mark.parametrize(
    ("name", "secret"),
    [
        ("standard", "whsec_"),
        ("standard", "whsec_not base64"),
        ("standard", "whpk_c2hvcnQ="),
        ("gitlab", "whsec_not base64"),
        ("discord", "not hex"),
        ("discord", "00" * 32),
        ("sendgrid", "bm90IGEga2V5"),
    ],
)
def test_a_malformed_secret_is_described_and_not_shown(name, secret):
    with pytest.raises(ConfigError, match="must be") as caught:
        receiver(name, secret)
    assert secret == "whsec_" or secret not in str(caught.value)


def test_a_sendgrid_key_may_be_pem():
    public, private = SENDERS["sendgrid"].make_secret()
    pem = (
        f"-----BEGIN PUBLIC KEY-----\r\n{public[:64]}\r\n{public[64:]}\r\n-----END PUBLIC KEY-----"
    )
    assert only(receiver("sendgrid", pem), attempt("sendgrid", private)).id == "D1"


def test_limits_can_be_changed():
    sender = receiver("stripe", max_body=9, remember=10**6).sender
    assert (sender.max_body, sender.remember) == (9, 10**6)
    assert SENDERS["github"].max_body == 25 * 2**20 and SENDERS["stripe"].remember > 30 * 86_400
    assert receiver("slack", tolerance=10**6).sender.remember == 2 * 10**6
    assert only(receiver("stripe", tolerance="off"), attempt("stripe", SECRET), NOW * 2).id == "D1"
    strict = receiver("zoom", tolerance=5)
    assert refusal(strict, attempt("zoom", SECRET), NOW + 6).reason == "clock_skew"


def test_id_and_type_can_come_from_elsewhere():
    request = signed("github", {"a": [{"b": 7}], "c": "x"}, headers={"x-kind": "k"})
    delivery = only(receiver("github", id="body:a.0.b", type=["header:X-Kind", "body:c"]), request)
    assert (delivery.id, delivery.type, delivery.fingerprint) == ("7", "k.x", "")
    assert only(receiver("github", id=["body:c", "body:a.0.b"]), request).id == "x:7"
    partial = only(receiver("github", id=["body:c", "body:gone"], type="body:c"), request)
    assert not partial.readable and not partial.has_id


def test_an_id_moved_out_of_the_signature_gets_a_fingerprint():
    assert only(
        receiver("stripe", id="header:X-Id"), signed("stripe", {}, headers={"x-id": "1"})
    ).fingerprint


@pytest.mark.parametrize(
    ("options", "headers"),
    [
        ({}, {"x-sig": mac(SECRET, "{}").hex()}),
        (
            {"prefix": "sha512=", "hash": "sha512", "encoding": "base64"},
            {"x-sig": "sha512=" + b64(mac(SECRET, "{}", hash="sha512"))},
        ),
        (
            {
                "signed": "{timestamp}.{body}",
                "timestamp": "item:t",
                "separator": ",",
                "prefix": "s=",
            },
            {"x-sig": f"t={NOW}, s={mac(SECRET, NOW, '.{}').hex()}"},
        ),
        (
            {
                "signed": "{method}\n{url}\u00a7{id}{timestamp}{body}",
                "id": "header:X-Id",
                "timestamp": "header:X-Time",
                "timestamp_format": "milliseconds",
            },
            {
                "x-sig": mac(SECRET, f"POST\n{URL}\u00a77{NOW}000{{}}").hex(),
                "x-id": "7",
                "x-time": f"{NOW}000",
            },
        ),
    ],
)
def test_a_described_sender_verifies_and_signs(options, headers):
    described = receiver("hmac", header="X-Sig", **options)
    assert only(described, Request(b"{}", headers)).body == b"{}"
    assert refusal(described, Request(b"[]", headers)).reason == "bad_signature"
    assert "x-sig" not in described.stored_headers(headers)
    assert only(described, sign(described.sender, SECRET, "a", now=NOW, url=URL)).type == "a"


@pytest.mark.parametrize(("encoding", "secret"), [("hex", "00ff"), ("base64", "AP8")])
def test_a_described_sender_s_secret_may_be_encoded(encoding, secret):
    described = receiver("hmac", secret, header="X-Signature", secret_encoding=encoding)
    assert only(described, attempt("hmac", b"\x00\xff")).type == "order.paid"
    fresh = described.sender.make_secret()[0]
    assert described.sender.keys_for(fresh)


def test_a_python_sender_written_for_the_first_release_works(tmp_path, monkeypatch):
    (tmp_path / "acme_sender.py").write_text(ACME)
    monkeypatch.syspath_prepend(tmp_path)
    acme = receiver("acme_sender:ACME")
    delivery = only(acme, sign(acme.sender, SECRET, "order.paid", id="7", now=NOW))
    assert (delivery.id, delivery.type) == ("7", "order.paid")
    deliveries, reply = acme.receive(sign(acme.sender, SECRET, "a", {"hello": "x"}, now=NOW), NOW)
    assert (deliveries, reply.body) == ([], b"x")


def test_nothing_heavy_is_imported_before_it_is_needed():
    script = """
import sys, hookgate.senders.options
assert "hookgate.senders.receiver" not in sys.modules
from hookgate.senders import SENDERS, Receiver
Receiver(SENDERS["standard"], ["whsec_a2V5"])
assert not {"cryptography", "redis", "starlette"} & sys.modules.keys()
"""
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0

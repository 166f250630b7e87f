"""Signatures over fields, items and hashes, on requests made by other code."""

import hashlib
import hmac
import json
import time
from unittest.mock import patch
from urllib.parse import urlencode

import pytest
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import padding
from hypothesis import given
from hypothesis import strategies as st

from hookgate.errors import ConfigError
from hookgate.ingress.endpoint import _largest_on_loop
from hookgate.senders import SENDERS
from tests.senders import certificates as pki
from tests.senders.recipes import SECRET, post, receiver
from tests.senders.sources import TOKEN, Source
from tests.senders.wire import FORM, NOW, URL, b64, mac, only, refusal


def test_every_item_of_an_adyen_batch_is_verified():
    it = Source("adyen")
    request = it.signed("REFUND", [{"NotificationRequestItem": {"success": "true"}}] * 2, id="P")
    deliveries, reply = it.receive(request)
    assert [d.id for d in deliveries] == ["P:REFUND:true", "P-2:REFUND:true"]
    assert reply.body == b"[accepted]"
    for forged in ({"value": 1}, {"value": {"a": 1}}, {"currency": ["EUR"]}):
        data = json.loads(request.body)
        data["notificationItems"][1]["NotificationRequestItem"]["amount"] = forged
        assert refusal(it.receiver, post(data)).status == 401


def test_one_captured_item_cannot_have_a_large_envelope_read_again_and_again():
    it = Source("adyen", max_body=50_000)
    data = json.loads(it.signed().body)
    data = {"padding": " " * 25_000, "notificationItems": data["notificationItems"] * 50}
    assert refusal(it.receiver, post(data)).status == 413


def test_a_signature_s_parameters_are_read_once_and_not_inside_text():
    it = Source("accessowl")
    request = it.signed()
    start = request.headers["signature-input"].partition(";")[0]
    for end in (';a="' + ");" * 30_000 + '"', f';keyid=";created={NOW};"'):
        request.headers["signature-input"] = start + end
        began = time.process_time()
        assert refusal(it.receiver, request).reason == "malformed_header"
        assert time.process_time() - began < 1  # 1 ms, and over 10 s if it were quadratic


@pytest.mark.parametrize(
    ("names", "size"),
    [
        (["github", "postmark", "zoom", "nylas"], 65_536),
        (["adyen", "sns", "figma", "mandrill", "notion", "app_store"], 4096),
        (["stream_chat"], 0),
    ],
)
def test_little_is_parsed_and_nothing_inflated_on_the_loop_for_a_stranger(names, size):
    assert {_largest_on_loop(SENDERS[name]) for name in names} == {size}


def test_a_paypal_signature_is_bound_to_its_first_event():
    it = Source("paypal")
    request = it.signed(id="WH-1")
    assert it.sender.binds_fingerprint and it.one(request).fingerprint
    assert it.one(request).fingerprint != it.one(it.signed(id="WH-1")).fingerprint


@pytest.mark.parametrize(
    ("name", "scheme", "hash", "message", "headers"),
    [
        ("wise", padding.PKCS1v15(), "SHA256", lambda b: b, lambda s: {"x-signature-sha256": s}),
        ("postal", padding.PKCS1v15(), "SHA1", lambda b: b, lambda s: {"x-postal-signature": s}),
        (
            "utila",
            padding.PSS(padding.MGF1(hashes.SHA512()), padding.PSS.MAX_LENGTH),
            "SHA512",
            lambda b: b,
            lambda s: {"x-utila-signature": s},
        ),
        (
            "bridge_xyz",
            padding.PKCS1v15(),
            "SHA256",
            lambda b: hashlib.sha256(b"%d000.%s" % (NOW, b)).digest(),
            lambda s: {"x-webhook-signature": f"t={NOW}000,v0={s}"},
        ),
        (
            "wechat_pay",
            padding.PKCS1v15(),
            "SHA256",
            lambda b: b"%d\nN\n%s\n" % (NOW, b),
            lambda s: {
                "wechatpay-signature": s,
                "wechatpay-timestamp": str(NOW),
                "wechatpay-nonce": "N",
            },
        ),
    ],
)
def test_rsa_senders_with_a_key_in_any_form(name, scheme, hash, message, headers):
    key, body = pki.rsa_key(), b'{"subscription_id": "YOUR-SUBSCRIPTION-ID"}'
    request = post(
        body,
        headers(b64(key.sign(message(body), scheme, getattr(hashes, hash)()))),
        f"token={TOKEN}",
    )
    pem, in_certificate = pki.public_pem(key), pki.certificate(key).public_bytes(pki.PEM).decode()
    for form in (pem, pem.replace("\n", "\\n"), in_certificate, json.dumps(pki.jwk(key, "1"))):
        assert only(receiver(name, form), request).body == body
    with pytest.raises(ConfigError, match="RSA public key"):
        receiver(name, pki.public_pem(pki.ec_key()))


def test_recipes_over_fields_and_plain_hashes():
    def sha(name, text):
        return hashlib.new(name, text.encode()).hexdigest()

    content = '{"Topic":"A", "Action":"B"}'
    signed_payload = r'{"u":"http:\/\/caf\u00e9","n":[1.10,null]}'
    fields = {"ORDER_ID": "1", "ORDER_STATUS": "Paid", "TEST_MODE": "0", "IPN_TYPE_NAME": "T"}
    requests = {
        "exact_online": post(
            f'{{"Content":{content},"HashCode":"{mac(SECRET, content).hex().upper()}"}}'.encode()
        ),
        "treezor": post(
            b'{"object_payload": {"u": "http://caf\xc3\xa9", "n": [1.10, null]}, '
            b'"object_payload_signature": "%s"}' % b64(mac(SECRET, signed_payload)).encode()
        ),
        "paymob": post(
            {"obj": {"amount_cents": 5, "is_auth": False, "order": {"id": 7}, "success": True}},
            query="hmac=" + mac(SECRET, "5false7true", hash="sha512").hex(),
        ),
        "paypro_global": post(
            urlencode(fields | {"SIGNATURE": sha("sha256", f"1Paid{SECRET}0T")}).encode(), FORM
        ),
        "quoter": post(
            urlencode(
                {"data": "{}", "timestamp": NOW, "hash": sha("md5", f"{SECRET}{NOW}{{}}")}
            ).encode(),
            FORM,
        ),
        "solidgate": post(
            b"{}",
            {
                "merchant": "pk",
                "signature": b64(mac(SECRET, "pk{}pk", hash="sha512").hex().encode()),
            },
        ),
        "tebex": post(b"{}", {"x-signature": mac(SECRET, sha("sha256", "{}")).hex()}),
        "walmart": post(
            b"{}",
            {
                "wm_sec.timestamp": str(NOW),
                "wm_sec.signature": b64(
                    mac(SECRET, f"POST\n/hooks/shop?a=1\n{NOW}\n", sha("sha256", "{}"))
                ),
            },
            "a=1",
        ),
        "recurly": post(
            b"{}", {"recurly-signature": f"{NOW}000,{'0' * 64},{mac(SECRET, NOW, '000.{}').hex()}"}
        ),
        "persona": post(
            b"{}",
            {
                "persona-signature": f"t={NOW},v1={'0' * 64} t={NOW},v1="
                + mac(SECRET, NOW, ".{}").hex()
            },
        ),
        "docusign": post(
            b"{}",
            {
                "x-docusign-signature-1": b64(bytes(32)),
                "x-docusign-signature-2": b64(mac(SECRET, "{}")),
            },
        ),
        "mandrill": post(
            b"mandrill_events=%5B%7B%7D%5D",
            FORM
            | {"x-mandrill-signature": b64(mac(SECRET, URL, "mandrill_events[{}]", hash="sha1"))},
        ),
    }
    for name, request in requests.items():
        assert only(receiver(name), request), name
        assert refusal(receiver(name, "another"), request).reason == "bad_signature"


def test_dropbox_sign_posts_a_multipart_form():
    event = {"event_time": str(NOW), "event_type": "t", "event_hash": mac(SECRET, NOW, "t").hex()}
    part = (
        f'--x\r\nContent-Disposition: form-data; name="json"\r\n\r\n{json.dumps({"event": event})}'
    )
    request = post(
        f"{part}\r\n--x--\r\n".encode(), {"content-type": "multipart/form-data; boundary=x"}
    )
    [delivery], reply = receiver("dropbox_sign").receive(request, NOW)
    assert (delivery.type, reply.body) == ("t", b"Hello API Event Received")


@pytest.mark.parametrize(
    ("name", "secret", "key"),
    [
        ("standard", "v1,whsec_a2V5", b"key"),
        ("supabase", "v1,whsec_a2V5", b"key"),
        ("polar", "polar_whs_a2V5", b"polar_whs_a2V5"),
        ("polar", "whsec_a2V5", b"whsec_a2V5"),
        ("polar", "whsec_a2V5", b"key"),
    ],
)
def test_a_secret_works_as_its_dashboard_shows_it(name, secret, key):
    headers = {"webhook-id": "1", "webhook-timestamp": str(NOW)}
    headers["webhook-signature"] = "v1," + b64(mac(key, f"1.{NOW}.{{}}"))
    assert only(receiver(name, secret), post(b"{}", headers)).id == "1"


@given(st.dictionaries(st.text(), st.lists(st.text() | st.text(' /\\"\0\n') | st.integers())))
def test_treezor_signs_its_payload_as_php_writes_it_however_it_is_sent(payload):
    signed = json.dumps(payload, separators=(",", ":")).replace("/", "\\/").encode()
    signature = b64(hmac.digest(SECRET.encode(), signed, "sha256"))
    data = {"object_payload": payload, "object_payload_signature": signature}
    for body in (json.dumps(data), json.dumps(data, indent="\t", ensure_ascii=False)):
        assert only(receiver("treezor"), post(body.encode())).body == body.encode()


@pytest.mark.parametrize("name", ["microsoft_graph", "adyen", "treezor"])
def test_a_stranger_cannot_have_odd_json_taken_apart_value_by_value(name):
    it = Source(name)
    body = it.signed(key=it.other_key).body[:-1] + b',"":0' * 10_000 + b',"":NaN}'
    with patch("hookgate.senders.bodies._scan", side_effect=AssertionError):
        assert refusal(it.receiver, post(body)).status == 401

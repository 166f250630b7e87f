"""Tokens, JWTs, signed fields, gzip and described handshakes, on requests made by other code."""

import base64
import gzip
import hashlib
import json
import re
import time
from pathlib import Path
from urllib.parse import urlencode

import jwt
import pytest
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import padding

from hookgate.errors import ConfigError
from hookgate.ingress.endpoint import _largest_on_loop
from hookgate.senders import SENDERS, Receiver, Request, sender_for, sign
from hookgate.senders.configure import example_of
from tests.senders import certificates as pki
from tests.senders.sources import TOKEN, Source, changed
from tests.senders.wire import FORM, NOW, URL, b64, mac, only, refusal

SECRET = "a-secret-of-more-than-thirty-two-bytes"
CLAIMS = {"iss": "them", "aud": "us", "exp": NOW + 60}
MANUAL = (Path(__file__).parents[2] / "docs" / "custom-senders.md").read_text()


def receiver(name, *secrets, **keys):
    sender = sender_for(example_of(name, **keys))
    return Receiver(sender, list(secrets or [SECRET]), url=URL, verify_token=TOKEN)


def post(data, headers=None, query="", method="POST"):
    body = data if isinstance(data, bytes) else json.dumps(data).encode()
    return Request(body, headers or {}, method, query)


def bearer(token):
    return post({}, {"authorization": f"Bearer {token}"})


def b64url(raw):
    return base64.urlsafe_b64encode(raw).decode().rstrip("=")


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


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ({}, None),
        ({"aud": ["others", "us"]}, None),
        ({"aud": "others"}, "bad_claim"),
        ({"aud": None}, "bad_claim"),
        ({"iss": "strangers"}, "bad_claim"),
        ({"exp": NOW - 31}, "clock_skew"),
        ({"nbf": NOW + 31}, "clock_skew"),
        ({"exp": "never"}, "malformed_header"),
        ({"exp": 10**400}, "malformed_header"),
    ],
)
def test_a_jwt_s_claims(change, reason):
    it = receiver("jwt", issuer="them", audience="us")
    request = bearer(pki.token(CLAIMS | change, SECRET))
    assert refusal(it, request).reason == reason if reason else only(it, request)


@pytest.mark.parametrize("keys", [{}, {"algorithm": "RS256"}, {"algorithm": ["RS256", "HS256"]}])
@pytest.mark.parametrize("is_pem", [True, False])
def test_a_token_cannot_choose_no_algorithm_or_swap_it(keys, is_pem):
    key = pki.rsa_key()
    public = pki.public_pem(key) if is_pem else "".join(pki.public_pem(key).splitlines()[1:-1])
    it = receiver("jwt", public, **keys)
    assert only(it, bearer(pki.token(CLAIMS, key, "RS256")))

    def forged(header, sign):
        text = ".".join(b64url(json.dumps(part).encode()) for part in (header, CLAIMS))
        return bearer(f"{text}.{b64url(sign(text))}")

    theirs = pki.rsa_key(1)
    attempts = [
        *(forged({"alg": alg}, lambda _: b"") for alg in ("none", "None", None, ["RS256"], {})),
        forged({"alg": "HS256"}, lambda text: mac(public, text)),
        bearer(pki.token(CLAIMS, pki.ec_key(), "ES256")),
        bearer(pki.token(CLAIMS, theirs, "RS256", {"jwk": pki.jwk(theirs, "1")})),
        bearer(pki.token(CLAIMS, key, "RS256", {"crit": ["exp"], "exp": 1})),
        *[bearer(pki.token(CLAIMS, key, "RS512"))] * bool(keys),
    ]
    assert {refusal(it, attempt).status for attempt in attempts} == {401}


def test_a_damaged_public_key_never_becomes_a_shared_secret():
    pem = pki.public_pem(pki.rsa_key())
    for secret, keys in ((pem[:200], {}), (pem.splitlines()[1], {}), (pem, {"algorithm": "HS256"})):
        with pytest.raises(ConfigError, match="must be a key"):
            receiver("jwt", secret, **keys)


def test_a_token_is_tied_to_its_body_by_a_claim_that_must_be_there():
    it, claims = receiver("netlify"), {"iss": "netlify"}
    for more, body, is_good in (
        ({"sha256": hashlib.sha256(b"{}").hexdigest()}, b"{}", True),
        ({"sha256": hashlib.sha256(b"{}").hexdigest()}, b"", False),
        ({}, b"{}", False),
        ({}, b"", False),  # as LiveKit's access tokens are, under the same key as its deliveries
    ):
        request = post(body, {"x-webhook-signature": pki.token(claims | more, SECRET)})
        assert only(it, request) if is_good else refusal(it, request).reason == "bad_signature"


def test_events_that_come_by_get_repeat_only_if_their_queries_do():
    def fingerprint(query):
        url_hash = hashlib.sha256(f"{URL}?{query}".encode()).hexdigest()
        token = pki.token({"iss": "MessageBird", "url_hash": url_hash}, SECRET)
        request = get(query, {"messagebird-signature-jwt": token})
        return only(receiver("messagebird"), request).fingerprint

    assert fingerprint("id=1") == fingerprint("id=1") != fingerprint("id=2")


def test_two_topics_may_give_their_messages_one_id():
    it, message = Source("pubsub"), {"message": {"messageId": "1"}}
    ids = [it.one(it.signed(data=message | {"subscription": name})).id for name in "aab"]
    assert ids[0] == ids[1] != ids[2]


def test_equal_bodies_under_one_token_are_two_events():
    for name in ("plaid", "pubsub"):
        it = Source(name)
        request = it.signed(data=b'{"webhook_type": "ITEM"}')
        assert it.one(request).id != it.one(request).id


def test_a_detached_jws():
    key, body = pki.rsa_key(), b'{"n": 1}'
    head, _, tail = jwt.PyJWS().encode(body, jwt.Key.load(pki.private_pem(key), "RS512")).split(".")
    request = post(body, {"fireblocks-webhook-signature": f"{head}..{tail}"}, f"token={TOKEN}")
    assert only(receiver("fireblocks", pki.public_pem(key)), request).query == ""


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


def test_a_mollie_source_needs_its_token_only_if_it_has_one():
    ping, sender = post(b"id=tr_1", FORM), sender_for(example_of("mollie"))
    anyone = Receiver(sender, [])
    assert only(anyone, ping).id != only(anyone, ping).id
    assert only(anyone, sign(sender, "", "ping")).type == "ping"
    assert refusal(receiver("mollie"), ping).status == 401
    with pytest.raises(ConfigError, match="needs a secret"):
        Receiver(sender_for(example_of("token")), [])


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


def get(query, headers=None):
    return post(b"", headers, query, "GET")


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


JWKS = {"jwks_url": "https://keys.example.com/jwks", "issuer": "them", "audience": "us"}


@pytest.mark.parametrize(
    ("name", "keys", "message"),
    [
        ("github", {"issuer": "x"}, 'issuer applies only to senders like "jwt"'),
        ("github", {"account": "x"}, "account does not apply"),
        ("github", {"setup": True}, "setup does not apply"),
        ("github", {"mode": "sandbox"}, "has no modes"),
        ("paypal", {"mode": "test"}, "has the modes sandbox"),
        ("paypal", {"account": " "}, "must not be blank"),
        ("sns", {"account": "my-topic"}, "topic's ARN"),
        ("slack", {"jwks_url": "https://example.com"}, "jwks_url applies only"),
        ("jwt", {"jwks_url": "https://keys.example.com/jwks"}, "set issuer and audience"),
        ("jwt", JWKS | {"jwks_url": "http://keys.example.com/"}, "https://"),
        ("jwt", JWKS | {"jwks_url": "https://{key_id}"}, "only at the end"),
        ("jwt", JWKS | {"algorithm": "HS256"}, "cannot be a shared secret"),
        ("jwt", {"algorithm": "none"}, "algorithm must be among"),
        ("jwt", {"claims": {"a": "{nothing}"}}, "known parts"),
        ("rsa", {"key_url": "https://example.com/{key_id}"}, "set key_id"),
        ("rsa", {"hash": "md5"}, "md5"),
        ("rsa", {"signed": "{body}{secret}"}, "only with"),
        ("token", {"handshake": {"reply": {"text": "hi"}}}, "every delivery"),
        (
            "token",
            {"handshake": {"challenge": "query:c", "reply": {"text": "{challenge_hmac}"}}},
            "HMAC",
        ),
        ("token", {"reply": {"text": "{verify_token}"}}, "known parts"),
        ("token", {"batch": "yes"}, "batch must be"),
        ("token", {"redact": "secret"}, "redact must be"),
    ],
)
def test_a_bad_key_is_named(name, keys, message):
    with pytest.raises(ConfigError, match=message):
        sender_for(example_of(name, **keys))


def test_the_manual_s_python_senders_work(tmp_path, monkeypatch):
    (tmp_path / "manuals.py").write_text(
        "\n".join(re.findall(r"```python\n(.*?)```", MANUAL, re.S))
    )
    monkeypatch.syspath_prepend(tmp_path)
    for name in ("ACME", "DOORBELL", "BANK"):
        it = Source(f"manuals:{name}")
        assert it.one(it.signed("order.paid")).type == "order.paid"
        assert refusal(it.receiver, it.signed(key=it.other_key), time.time()).status == 401
    acme, doorbell = Source("manuals:ACME"), Source("manuals:DOORBELL")
    deliveries, reply = acme.receive(acme.signed(data={"hello": "x"}))
    assert (deliveries, reply.body) == ([], b"x")
    assert refusal(doorbell.receiver, doorbell.signed(data={"version": 1})).reason == "old_version"

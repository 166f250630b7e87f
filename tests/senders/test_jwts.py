"""JWTs and detached JWSs, made by other code."""

import hashlib
import json

import jwt
import pytest

from hookgate.errors import ConfigError
from tests.senders import certificates as pki
from tests.senders.recipes import SECRET, b64url, bearer, get, post, receiver
from tests.senders.sources import TOKEN, Source
from tests.senders.wire import NOW, URL, mac, only, refusal

CLAIMS = {"iss": "them", "aud": "us", "exp": NOW + 60}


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

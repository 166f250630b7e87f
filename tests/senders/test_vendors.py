"""Each sender that is graded `package`: the vendor's own code judges what we sign and accept."""

import json
import socket
import subprocess
import time
from importlib import import_module
from pathlib import Path
from urllib.parse import parse_qsl, urlencode

import pytest

from hookgate.errors import Refused
from hookgate.senders import SENDERS, Receiver, Request, sender_for
from hookgate.senders.configure import example_of
from hookgate.senders.describing import about
from tests.harness import program
from tests.senders import certificates as pki
from tests.senders.packages import of
from tests.senders.sources import TOKEN, Source, changed
from tests.senders.test_oracles import VERIFIERS as FIRST
from tests.senders.vendors import NODE, PYTHON
from tests.senders.wire import FORM, URL, b64

pytestmark = pytest.mark.filterwarnings("ignore")  # the vendors' own
NOTE = {"note": "caf\u00e9 + \U0001f600 / \u2028"}


@pytest.fixture(autouse=True)
def no_calls(monkeypatch):
    def refuse(*_, **__):
        raise AssertionError("no package may call its vendor")

    monkeypatch.setattr(socket, "getaddrinfo", refuse)
    monkeypatch.setattr(socket.socket, "connect", refuse)


TYPES = {
    "dropbox_sign": "callback_test",
    "liveblocks": "storageUpdated",
    "onfido": "check.completed",
    "sns": "Notification",
}
DATA = {
    "dropbox_sign": {"json": '{"event": {"event_metadata": {}}}'},
    "ebay": {"notification": {"data": {}}},  # its package writes the JSON anew
    "mercado_pago": {"data": {"id": "1"}},
    "onfido": {"payload": {"resource_type": "check"}},
    "sns": {"Message": json.dumps(NOTE, ensure_ascii=False) + "\nmore", "Subject": "Hi"},
}
KEYS = {
    "livekit": {"issuer": "key"},  # its library wants the API key there, and we need not
    "orb": {"timestamp_format": "rfc3339"},  # we take any, and would sign with seconds
}


def signed_by_us(name, url=URL, type=None, **keys):
    it = Source(name, **KEYS.get(name, {}) | keys)
    sample = dict(it.sender.sample)
    data = DATA.get(name, sample if it.sender.batch else sample | NOTE)
    request = it.signed(type or TYPES.get(name, "a.b"), data, url=url, now=time.time() - 2)
    assert Source(name).one(request)
    return it, request


@pytest.mark.parametrize("name", PYTHON)
def test_a_python_package_takes_what_we_sign_and_not_with_another_secret(name):
    it, request = signed_by_us(name)
    assert PYTHON[name](it.secret, request.body.decode(), request.headers)
    try:
        verdict = PYTHON[name](it.other_secret, request.body.decode(), request.headers)
    except Exception:  # each has its own
        verdict = False
    assert not verdict


def test_each_npm_package_takes_what_we_sign_and_not_with_another_secret():
    def case(name, it, request, url=URL):
        secrets, extra = [it.secret, it.other_secret], None
        if it.sender.scheme.algorithm.adopt and name != "qstash":
            secrets = [pki.public_pem(pki.private_of(k)) for k in (it.key, it.other_key)]
        if name == "ebay":
            secrets = [secret.replace("\n", "") for secret in secrets]  # as its API gives them
            query = f"token={TOKEN}&challenge_code=abc"
            answer = json.loads(it.receive(Request(b"", {}, "GET", query))[1].body)
            config = {"verificationToken": TOKEN, "endpoint": f"{URL}?token={TOKEN}"}
            extra = {"config": config, "answer": answer["challengeResponse"]}
        given = {"body": request.body.decode(), "headers": request.headers, "url": url}
        return {"name": name, "secrets": secrets, "extra": extra, **given}

    cases = [case(name, *signed_by_us(name)) for name in NODE if name != "hygraph"]
    # Its package reads the items in the order in which Hygraph sends them.
    it, request = signed_by_us("hygraph")
    stamp, environment, signature = request.headers["gcms-signature"].split(",")
    request.headers["gcms-signature"] = f"{signature}, {environment}, {stamp}"
    assert it.one(request)
    cases.append(case("hygraph", it, request))
    url = f"{URL}?to=a%40b&c=d"
    cases.append(case("contentful", *signed_by_us("contentful", url), url))
    sns = Source("sns")
    notice = {"Message": "Confirm", "SubscribeURL": "https://example.com/", "Token": "t"}
    for scheme in sns.sender.schemes:  # both signature versions
        request = sns.signed("SubscriptionConfirmation", notice)
        scheme.seal(request, scheme.algorithm.load(sns.key), time.time(), "")
        assert sns.one(request)
        cases.append(case("sns", sns, request))
    script = Path(__file__).with_name("vendors.mjs")
    done = subprocess.run(
        [program("node"), script], input=json.dumps(cases), capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    verdicts = json.loads(done.stdout.splitlines()[-1])
    assert len(verdicts) == len(NODE) + 3
    assert not (wrong := [v for v in verdicts if v[1] is not True or v[2] is True]), str(wrong)


def test_braintree_signs_and_verifies():
    braintree = import_module("braintree")
    it = Source("braintree")
    config = braintree.Configuration(braintree.Environment.Sandbox, "m", "public_key", it.secret)
    gateway = braintree.BraintreeGateway(config)
    for kind in (
        "subscription_went_past_due",
        "dispute_opened",
        "check",
    ):  # a dispute has a kind too
        fields = gateway.webhook_testing.sample_notification(kind, "1")
        fields["bt_signature"] = f"other|{'0' * 40}&{fields['bt_signature']}"
        for payload in (fields["bt_payload"], fields["bt_payload"][:-1]):
            body = urlencode(fields | {"bt_payload": payload}).encode()
            assert it.one(Request(body, FORM)).type == kind
    ours = dict(parse_qsl(it.signed("check").body.decode()))
    assert (
        gateway.webhook_notification.parse(ours["bt_signature"], ours["bt_payload"]).kind == "check"
    )


def test_smartcar_agrees_with_our_answer_to_its_challenge():
    it, body = Source("smartcar"), b'{"eventType": "VERIFY", "data": {"challenge": "c_1"}}'
    answer = json.loads(it.receive(Request(body, {}))[1].body)
    assert answer == {"challenge": of("smartcar:hash_challenge")(it.secret, "c_1")}


def test_polar_takes_either_of_the_keys_that_we_make_of_its_secret():
    secret, it = "whsec_" + b64(bytes(range(32))), Source("polar")
    receiver, keys = Receiver(it.sender, [secret]), it.sender.keys_for(secret)
    assert len(keys) == 2
    for scheme, key in keys:
        request = Request(b'{"type": "a"}', {"webhook-id": "1"})
        scheme.seal(request, key, time.time(), "")
        assert PYTHON["polar"](secret, request.body.decode(), request.headers)
        assert receiver.receive(request, time.time())[0]


@pytest.mark.parametrize(
    ("data", "chain", "is_good"),
    [
        ({}, {}, True),
        ({"bundleId": "com.example.theirs"}, {}, False),
        ({"environment": "Sandbox"}, {}, False),
        ({}, {"root": 1}, False),
        ({}, {"by": "a stranger"}, False),
        ({}, {"leaf": {"mark": None}}, False),
        ({}, {"middle": {"mark": None}}, False),
        ({}, {"middle": {"ca": False}}, False),
        ({}, {"leaf": {"days": (-9, -2)}}, False),
    ],
)
def test_apple_s_library_and_ours_agree_on_a_chain(data, chain, is_good):
    data = {"bundleId": "com.example.your-app", "appAppleId": 1, "environment": "Production"} | data
    payload = {"notificationType": "DID_RENEW", "notificationUUID": "1", "data": data}
    token = pki.apple_token(
        payload | {"signedDate": int(time.time() * 1000)}, pki.apple_chain(**chain)
    )
    module, root = import_module("appstoreserverlibrary.signed_data_verifier"), pki.apple_root(0)
    production = module.Environment.PRODUCTION
    theirs = module.SignedDataVerifier(
        [root.public_bytes(pki.DER)], False, production, "com.example.your-app", 1
    )
    ours = Receiver(sender_for(example_of("app_store", root_sha256=pki.fingerprint(root))), [])
    request = Request(json.dumps({"signedPayload": token}).encode(), {})
    if is_good:
        assert theirs.verify_and_decode_notification(token).notificationUUID == "1"
        [delivery], _ = ours.receive(request, time.time())
        assert (delivery.id, delivery.type) == ("1", "DID_RENEW")
        assert json.loads(delivery.body).items() >= (payload | {"signedPayload": token}).items()
        with pytest.raises(Refused, match="trusted root"):  # the real root is the default
            Receiver(SENDERS["app_store"], []).receive(changed(request), time.time())
    else:
        with pytest.raises(module.VerificationException):
            theirs.verify_and_decode_notification(token)
        with pytest.raises(Refused) as caught:
            ours.receive(request, time.time())
        assert caught.value.status == 401


def test_only_senders_that_are_checked_so_say_that_they_are():
    checked = {*FIRST, *PYTHON, *NODE, "github", "linear", "braintree", "app_store"} - {"accessowl"}
    assert {name for name in SENDERS if about(name).checked == "package"} == checked

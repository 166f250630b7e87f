"""What every built-in sender must do, in each of its modes."""

import json
import re
import subprocess
import sys
import time
from contextlib import suppress
from functools import cache

import pytest

from hookgate import testing
from hookgate.config.loading import load_config
from hookgate.errors import ConfigError, Refused
from hookgate.senders import SENDERS, Receiver, catalog, sender_for
from hookgate.senders.configure import example_of
from hookgate.senders.describing import about, facts_of
from hookgate.senders.recipes import resolved
from hookgate.senders.templates import Template, write
from tests.senders import manual
from tests.senders.sources import TOKEN, VARIANTS, Source, changed
from tests.senders.wire import URL, WIRES

source = cache(Source)
every = pytest.mark.parametrize(("name", "mode"), VARIANTS)

# These sign only parts of the body, which tests below change. Any other signs all of it, or none.
FIELDS = {
    "adyen",
    "dropbox_sign",
    "exact_online",
    "favro",
    "paymob",
    "paypro_global",
    "quoter",
    "usps",
}
OWN_PARTS = {
    "braintree": ["bt_payload"],
    "mailgun": ["signature.token", "signature.timestamp"],
    "mercado_pago": ["data.id"],
    "sns": ["Message", "MessageId", "Subject", "Timestamp", "TopicArn", "Type"],
    "treezor": ["object_payload.url"],
    "exact_online": ["Content.Topic", "Content.Other"],
}
BARE_JWTS = {
    ("jwt", None),
    ("cloudevents", "jwt"),
    ("monday", "app"),
    ("pubsub", None),
    ("bot_framework", None),
}
# These cannot sign just any bytes: only a form, or text, or what no handshake would sign.
CHOOSY = {"bot_framework", "hygraph", "lago", "linkedin", "mandrill", "smartcar", "twilio", "x"}
ODD_TEXTS = ["", "<b>", "\xe9\xb2", "9" * 5000, "a.b.c", "e30.e30.", "t=,v1=,", "Bearer ", "%"]
ODD_BODIES = [
    b"",
    b"\xff\xfe\0",
    b"null",
    b"[]",
    b"[[]]",
    b"{}",
    b"[" * 50_000,
    b"a=%&a=1",
    b"\x1f\x8b\0",
]


# These never retry, or sign each attempt afresh, or send a bare token, which must be short-lived.
FRESH = {
    "akeneo",
    "bigcommerce",
    "bot_framework",
    "increase",
    "polar",
    "pubsub",
    "cloudevents",
    "jwt",
}


def is_refused(it, request, now=None):
    try:
        it.receive(request, now)
    except Refused as refusal:
        assert refusal.status == 401 and "<b>" not in str(refusal)
        return True
    return False


@every
def test_what_is_signed_is_accepted_and_no_other_key_will_do(name, mode):
    it = source(name, mode)
    delivery, said = it.one(it.signed()), facts_of(name).type
    if said.startswith("Not known"):
        assert (delivery.type, delivery.readable) == ("unknown", False)  # so never filtered out
    else:
        assert (delivery.type, delivery.readable) == (
            said[8:-1] if "Always" in said else "a.b",
            True,
        )
    assert is_refused(it, it.signed(key=it.other_key))
    both = Receiver(it.sender, [it.secret, it.other_secret], url=URL, verify_token=TOKEN)
    assert all(both.receive(it.signed(key=k), time.time())[0] for k in (it.key, it.other_key))


@every
def test_a_changed_signed_byte_is_refused(name, mode):
    it = source(name, mode)
    request = it.signed()
    if it.sender.scheme.algorithm.is_token or (name, mode) in BARE_JWTS:
        assert re.search("othing is signed|request|The body", facts_of(name).unsigned) or mode
    elif name in FIELDS or name in OWN_PARTS:
        names = Template(it.sender.scheme.signed).names
        paths = OWN_PARTS.get(name) or [n[5:] for n in names if n.startswith("body:")]
        assert paths and facts_of(name).unsigned
        for path in paths:
            forged = changed(request)
            write(forged, f"body:{path}", "1700000000")
            assert is_refused(it, forged), path
    else:
        body = request.body
        # The last character of base64 has bits that stand for nothing.
        end = len(body) - (3 if it.sender.scheme.opens_body else 0)
        step = 7 if it.sender.scheme.algorithm.adopt else 1  # a public key's check is slow
        for at in {*range(0, end, step), end - 1}:
            forged = changed(request, body=body[:at] + bytes([body[at] ^ 1]) + body[at + 1 :])
            assert is_refused(it, forged), at


@every
def test_each_part_of_the_proof_is_needed(name, mode):
    it = source(name, mode)
    request, sender = it.signed(), it.sender
    recipe = resolved(example_of(name, mode=mode))
    unsigned = {"content-type", *sender.id.header_names, *sender.type.header_names}
    unsigned |= {"twitch-eventsub-message-type", (recipe.key_id or "")[7:].lower()}
    unsigned |= {"x-request-id"} if name == "mercado_pago" else set()
    needed = request.headers.keys() - (unsigned - {sender.scheme.id_header.lower()})
    for header in needed:
        for value in (None, "1" + request.headers[header][1:-1] + "x"):
            forged = changed(request)
            del forged.headers[header]
            forged.headers |= {header: value} if value else {}
            if (name, header, value) == ("vercel_drains", "x-vercel-signature", None):
                assert it.receive(forged)[0] == []  # its handshake
            else:
                assert is_refused(it, forged), (header, value)
    if request.query:
        assert is_refused(it, changed(request, query=""))
    in_body = not sender.scheme.places or sender.scheme.places[0].startswith("body")
    assert needed or request.query or in_body
    assert not in_body or is_refused(it, changed(request, body=b'{"type": "a"}'))


@every
def test_nothing_but_a_refusal_is_ever_raised(name, mode):
    it = source(name, mode)
    request = it.signed()
    odd = [changed(request, body=body) for body in ODD_BODIES]
    for text in ODD_TEXTS:
        odd += [changed(request, headers=request.headers | {h: text}) for h in request.headers]
        odd += [
            changed(request, query=f"{request.query[:9]}{text}", method=m)
            for m in it.sender.methods
        ]
    for body in ODD_BODIES:
        # A proof that goes in the body has no room in some of these.
        with suppress(ConfigError, *[Refused] * (name in CHOOSY or bool(it.sender.account_at))):
            for delivery in it.receive(it.signed(data=body))[0]:
                assert delivery.id and delivery.type
    for each in odd:
        with suppress(Refused):
            it.receive(each)


@every
def test_no_secret_or_proof_is_stored(name, mode):
    it = source(name, mode)
    request = it.signed()
    delivery, headers = it.one(request), it.receiver.stored_headers(request.headers)
    stored = json.dumps([delivery.body.decode(), delivery.query, headers, delivery.id])
    assert it.secret.rpartition(":")[2] not in stored and TOKEN not in stored
    places = (place for scheme in it.sender.schemes for place in scheme.places)
    assert not {place[7:].lower() for place in places} & headers.keys()


@pytest.mark.parametrize("name", sorted(SENDERS.keys() - WIRES.keys()))
def test_ids_and_time_lose_nothing(name):
    it, said, now = source(name, None), facts_of(name), time.time()
    first, second = it.signed(id="41", now=now), it.signed(id="42", now=now)
    assert it.one(first).id != it.one(second).id
    is_merged = it.one(first).id == it.one(first).id
    assert is_merged == (said.id != "None" and name not in ("rsa", "ecdsa", "ed25519"))
    sender = it.sender
    assert sender.remember >= max(7 * 86_400, sender.retry_window + 2 * sender.tolerance)
    if "age" in said.limits:
        assert it.one(first, now + sender.retry_window + 20)
        assert is_refused(it, first, now + sender.retry_window + 2 * sender.tolerance + 310)
    span = re.search(r"(\d+) (h|days)\b", said.retries)
    if span and sender.retry_window:
        assert sender.retry_window > int(span[1]) * (3600 if span[2] == "h" else 86_400)


def test_a_retry_may_keep_its_time_unless_that_is_known_not_to_happen():
    for name, mode in VARIANTS:
        sender = source(name, mode).sender
        if name not in {*FRESH, *WIRES} and catalog.row(name).sender != "standard":
            is_timed = sender.sent_at or sender.scheme.is_timed
            assert sender.retry_window or not is_timed or name == "truelayer", (name, mode)


def test_a_vendor_s_own_key_is_never_enough():
    for name, mode in VARIANTS:
        it = source(name, mode)
        if it.sender.scheme.key_source or name == "wise":
            assert it.sender.needs_account or it.sender.url_token, name
        if it.sender.url_token:
            assert is_refused(it, it.signed(verify_token="another customer's")), name
            with pytest.raises(ConfigError, match="verify_token_env"):
                Receiver(it.sender, [it.secret], url=URL)
        if it.sender.needs_account:
            other = it.sender.scheme.accounts[0] + "-2"
            theirs = Source(name, mode, account=other).signed()
            assert is_refused(it, theirs), name
            assert Source(name, mode, account=[it.sender.scheme.accounts[0], other]).one(theirs)
            with pytest.raises(ConfigError, match="needs account"):
                unbound = sender_for(example_of(name, mode=mode, account=None))
                Receiver(unbound, [it.secret], url=URL, verify_token=TOKEN)


def test_a_user_can_paste_any_row_into_a_source(tmp_path):
    tables = (
        f"[sources.{name}]\n"
        + re.sub(r"^(\[+)(?=\w)", rf"\1sources.{name}.", catalog.text_of(name), flags=re.M)
        for name in SENDERS
    )
    (tmp_path / "hookgate.toml").write_text("\n".join(tables))
    for name, options in load_config(tmp_path / "hookgate.toml").sources.items():
        it, example = source(name, None), about(name).example
        keys = {
            k: getattr(example, k)
            for k in ("account", "header", "jwks_url")
            if getattr(example, k, None)
        }
        pasted = sender_for(
            type(options)(**{f: getattr(options, f) for f in options.__struct_fields__} | keys)
        )
        request = it.signed(id="41")
        [delivery], _ = Receiver(pasted, [it.secret], url=URL, verify_token=TOKEN).receive(
            request, time.time()
        )
        ours = it.one(request)
        assert (delivery.type, delivery.body, delivery.has_id) == (
            ours.type,
            ours.body,
            ours.has_id,
        )


def test_the_test_kit_signs_as_every_sender():
    for name, mode in VARIANTS:
        it = source(name, mode)
        assert it.one(testing.sign(name, it.key, "a", url=URL, verify_token=TOKEN, mode=mode))


def test_each_row_says_what_a_user_needs():
    assert len([name for name in SENDERS if about(name).checked != "definition"]) >= 170
    for name in SENDERS:
        assert about(name).title and about(name).secret
        assert bool(about(name).account) == SENDERS[name].needs_account


def test_the_manual_s_tables_are_the_catalogue_s():
    assert manual.PAGE.read_text() == manual.page(), "run: python -m tests.senders.manual"
    assert manual.counts() in " ".join((manual.ROOT / "README.md").read_text().split())


def test_serving_two_senders_reads_two_rows_and_no_other_mechanism():
    script = """
import sys
from hookgate.senders import Receiver, SenderOptions, catalog, sender_for
for name in ("github", "stripe"):
    Receiver(sender_for(SenderOptions(sender=name)), ["secret"])
assert (catalog.row.cache_info().currsize, catalog.names.cache_info().currsize) == (2, 0)
ours = ("templates", "described", "jws", "fetched", "handshakes", "builtin")
unwanted = {"jwt", "cryptography", "httpx", *(f"hookgate.senders.{name}" for name in ours)}
assert not unwanted & sys.modules.keys(), unwanted & sys.modules.keys()
"""
    subprocess.run([sys.executable, "-c", script], check=True)

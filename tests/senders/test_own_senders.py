"""Describing a sender: a bad key is named, and the manual's examples work."""

import re
import time
from pathlib import Path

import pytest

from hookgate.errors import ConfigError
from hookgate.senders import sender_for
from hookgate.senders.configure import example_of
from tests.senders.sources import Source
from tests.senders.wire import refusal

MANUAL = (Path(__file__).parents[2] / "docs" / "custom-senders.md").read_text()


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

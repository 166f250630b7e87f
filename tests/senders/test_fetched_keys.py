"""Keys that are fetched, from a mock on loopback."""

import asyncio
import json
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from hookgate.errors import Refused
from hookgate.ingress.keys import with_keys
from hookgate.senders import SENDERS, Request
from tests.harness import wait_for
from tests.mocks.server import Reply
from tests.senders import certificates as pki
from tests.senders.fetching import certificate_of, fetching, serve
from tests.senders.sources import Source
from tests.senders.wire import b64


def jwks_receiver(host):
    return fetching("jwt", jwks_url=f"{host.url}/jwks", issuer="them", audience="us")


def token(kid="1", key=0, **header):
    text = pki.token(
        {"iss": "them", "aud": "us"}, pki.rsa_key(key), "RS256", {"kid": kid, **header}
    )
    return Request(b"{}", {"authorization": f"Bearer {text}"})


def status(receiver, signed, later=0, patience=30):
    """On a new loop each time, as under a web framework that has none."""
    assert all(
        u.startswith("http://127.0.0.1:")
        for s in receiver.sender.schemes
        for u in s.key_source.urls
    )

    async def verify():
        return receiver.receive(signed, time.time() + later)

    try:
        return 200 if asyncio.run(with_keys(verify, patience))[0] else 0
    except Refused as error:
        return error.status


def test_a_set_is_fetched_once_and_again_for_a_new_key(host):
    it, odd = jwks_receiver(host), [{"kty": "oct", "k": "a2V5", "kid": "1"}, {"kty": "new"}, 7]
    serve(host, {"keys": [*odd, pki.jwk(pki.rsa_key(), "1")]})
    assert [status(it, token()) for _ in range(3)] == [200] * 3
    assert status(it, token(key=1, jku=f"{host.url}/theirs", x5u=f"{host.url}/theirs")) == 401
    assert host.paths == ["/jwks"]
    serve(host, {"keys": [pki.jwk(pki.rsa_key(1), "2"), pki.jwk(pki.rsa_key(), "3", use="enc")]})
    assert [status(it, token("2", 1)), status(it, token()), status(it, token("3"))] == [
        200,
        401,
        401,
    ]


def test_unknown_keys_cause_few_fetches_and_known_ones_go_on(host):
    it, began = jwks_receiver(host), time.monotonic()
    serve(host, {"keys": [pki.jwk(pki.rsa_key(), "1")]})
    assert {status(it, token(f"made-up-{n}")) for n in range(100)} == {401, 503}
    assert len(host.calls) <= 5 + (time.monotonic() - began) / 2
    assert status(it, token()) == 200
    host.calls.clear()
    assert status(it, token(), later=3700) == 200
    wait_for(lambda: host.calls)  # nor do they keep a known one from being refreshed


@pytest.mark.parametrize(
    "reply",
    [
        Reply(500),
        Reply(404),
        Reply(200, b"<html>"),
        Reply(200, {"keys": []}),
        Reply(302, b"", {"location": "/jwks"}),
        Reply(200, b" " * 3_000_000),
    ],
    ids=range(6),
)
def test_a_failed_fetch_asks_for_a_retry_which_then_works(host, reply):
    it, host.scripted = jwks_receiver(host), [reply]
    serve(host, {"keys": [pki.jwk(pki.rsa_key(), "1")]})
    assert (status(it, token()), len(host.calls)) == (503, 1)
    assert status(it, token()) == 200


def test_an_old_copy_serves_while_it_is_refreshed_but_not_for_ever(host):
    it, release = jwks_receiver(host), threading.Event()
    serve(host, {"keys": [pki.jwk(pki.rsa_key(), "1")]})
    assert status(it, token()) == 200
    host.intercept = lambda call: release.wait() and Reply(500)
    assert [status(it, token(), later=3700) for _ in range(3)] == [200] * 3
    assert status(it, token(), later=90_000, patience=0.05) == 503
    release.set()


def test_waiters_on_many_loops_share_one_fetch(host):
    it, release = jwks_receiver(host), threading.Event()
    host.intercept = lambda call: (
        release.wait() and Reply(200, {"keys": [pki.jwk(pki.rsa_key(), "1")]})
    )
    with ThreadPoolExecutor(4) as pool:
        waiting = [pool.submit(status, it, token()) for _ in range(4)]
        assert status(it, token(), patience=0.05) == 503  # one that gives up spoils nothing
        release.set()
        assert [each.result() for each in waiting] == [200] * 4
    assert len(host.calls) == 1


def der_of(key):
    return "".join(pki.public_pem(key).splitlines()[1:-1])


@pytest.mark.parametrize(
    ("name", "path", "document", "login"),
    [
        ("paypal", "/certs/{key_id}", certificate_of, ()),
        ("sns", "/{key_id}", certificate_of, ()),
        ("adobe_events", "/prod/keys/{key_id}", lambda k: pki.public_pem(k).encode(), ()),
        ("volume", "/pem", lambda k: der_of(k).encode(), ()),
        ("pubsub", "/certs", lambda k: {"local": certificate_of(k).decode()}, ()),
        (
            "bot_framework",
            "/keys",
            lambda k: {"keys": [pki.jwk(k, "local", endorsements=["msteams"])]},
            (),
        ),
        ("fireblocks", "/jwks", lambda k: {"keys": [pki.jwk(k, "local")]}, ()),
        ("shipengine", "/jwks", lambda k: {"keys": [pki.jwk(k, "local.pem")]}, ()),
        ("plaid", "/get", lambda k: {"key": pki.jwk(k, "local", expired_at=None)}, ["id:word"]),
        (
            "circle",
            "/{key_id}",
            lambda k: {"data": {"id": "1", "publicKey": der_of(k)}},
            ["id:word"],
        ),
        (
            "ebay",
            "/key/{key_id}",
            lambda k: {"access_token": "T", "key": pki.public_pem(k).replace("\n", "")},
            ["id:word"],
        ),
    ],
)
def test_each_way_of_publishing_a_key(host, name, path, document, login):
    signer = Source(name, key_url=host.url + path)
    it = fetching(name, *login, key_url=host.url + path)
    serve(host, document(pki.private_of(signer.key)))
    assert [status(it, signer.signed()) for _ in range(2)] == [200, 200]
    authorizations = [call.headers.get("authorization") for call in host.calls]
    expected = {"circle": ["Bearer id:word"], "ebay": ["Basic " + b64(b"id:word"), "Bearer T"]}
    assert authorizations == expected.get(name, [None])
    if name != "adobe_events":  # whose second signature would be looked for
        assert status(it, signer.signed(key=signer.other_key)) == 401


def test_plaid_s_key_is_asked_for_with_the_login():
    asked, keys = [], SENDERS["plaid"].scheme.key_source
    document = json.dumps({"key": pki.jwk(pki.ec_key(), "k", expired_at=5)}).encode()
    [key] = keys.load(lambda r: asked.append(r) or document, *keys.locate("k"), 'id:a"{user}')
    assert json.loads(asked[0].body) == {"client_id": "id", "secret": 'a"{user}', "key_id": "k"}
    assert key.expires == 5


def test_a_key_that_has_expired_or_is_not_endorsed_or_is_of_another_kind_is_refused(host):
    for name, path, document in (
        ("paypal", "/{key_id}", lambda k: certificate_of(k, days=(-9, -1))),
        ("paypal", "/{key_id}", lambda k: certificate_of(pki.ec_key())),
        ("bot_framework", "/", lambda k: {"keys": [pki.jwk(k, "local", endorsements=["sms"])]}),
    ):
        signer = Source(name, key_url=host.url + path)
        serve(host, document(pki.private_of(signer.key)))
        assert status(fetching(name, key_url=host.url + path), signer.signed()) == 401

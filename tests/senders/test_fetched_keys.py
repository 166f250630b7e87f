"""Keys that are fetched, from a mock on loopback. The rules for hosts are tried with no fetch."""

import asyncio
import json
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from hookgate import tenants
from hookgate.config.sources import receiver_of, sender_of
from hookgate.errors import ConfigError, HookgateError, Refused
from hookgate.ingress.keys import with_keys
from hookgate.senders import SENDERS, KeyNeeded, Receiver, Request, sender_for, sign
from hookgate.senders.builtin.sns import confirmation_url
from hookgate.senders.configure import example_of
from hookgate.senders.describing import about
from hookgate.senders.templates import write
from tests.harness import request, wait_for
from tests.mocks.server import MockApi, Reply
from tests.senders import certificates as pki
from tests.senders.sources import TOKEN, Source, changed, pairs_for
from tests.senders.wire import URL, b64, refusal
from tests.tenants.helpers import with_tenants

TOPIC = "arn:aws:sns:us-east-1:000000000000:your-topic"


@pytest.fixture
def host():
    with MockApi() as mock:
        yield mock


def serve(host, document):
    host.intercept = lambda call: Reply(200, document)


def fetching(name, *secrets, **keys):
    return Receiver(
        sender_for(example_of(name, **keys)), list(secrets), url=URL, verify_token=TOKEN
    )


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


def certificate_of(key, **options):
    return pki.certificate(key, **options).public_bytes(pki.PEM)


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


PAYPAL = "https://api.paypal.com/v1/notifications/certs/"
SNS = "https://sns.us-east-1.amazonaws.com/"


@pytest.mark.parametrize(
    ("name", "place", "good", "bad"),
    [
        (
            "paypal",
            "header:paypal-cert-url",
            PAYPAL + "CERT-1",
            [
                PAYPAL.replace("api.", "api.sandbox.") + "C",
                PAYPAL.replace("https", "http") + "C",
                PAYPAL.replace(".com", ".com.example.com") + "C",
                PAYPAL.replace(".com", ".com@example.com") + "C",
                PAYPAL + "../../x",
                PAYPAL + "..",
                PAYPAL + "C?x",
                PAYPAL + "C%2f",
                PAYPAL,
                "//example.com/C",
            ],
        ),
        (
            "sns",
            "body:SigningCertURL",
            SNS + "Simple-1.pem",
            [
                "https://sns.s3-us-west-2.amazonaws.com/a.pem",
                "https://sns.eu-west-1.amazonaws.com/a.pem",
                "https://sns.REGION.amazonaws.com/a.pem",
                SNS + "?Action=x&a.pem",
                SNS + "a.pem\n",
            ],
        ),
        (
            "adobe_events",
            "header:x-adobe-public-key1-path",
            "/prod/keys/pub-key-1.pem",
            [".example.com/a.pem", "@example.com/a.pem", "/other/a.pem"],
        ),
    ],
)
def test_a_request_cannot_choose_where_a_key_comes_from(name, place, good, bad):
    it, signed = fetching(name), Source(name).signed()

    def naming(key):
        each = changed(signed)
        write(each, place, key)
        return refusal(it, each, time.time())

    needed = naming(good)
    assert isinstance(needed, KeyNeeded) and needed.name[0].endswith(good)
    assert needed.ring.source.allows(needed.name[0])
    assert not needed.ring.source.allows("https://example.com/" + needed.name[0])
    assert {naming(key).reason for key in bad} == {"foreign_key"}


def test_a_subscription_s_link_must_lead_to_the_topic_s_region():
    def link(url, topic=TOPIC):
        return confirmation_url(
            sender_for(example_of("sns", account=None)), {"SubscribeURL": url, "TopicArn": topic}
        )

    assert link(SNS + "?Action=ConfirmSubscription")
    assert link("https://sns.cn-north-1.amazonaws.com.cn/?a", TOPIC.replace("us-east", "cn-north"))
    bad = (
        "https://sns.us-east-1.amazonaws.com.example.com/?a",
        SNS[:-1] + "@example.com/?a",
        SNS + "x",
        None,
    )
    assert not any(map(link, bad)) and not link(SNS + "?a", "arn:aws:sns:s3-us-west-2:0:t")


def post(project, path, signed):
    path = f"/hooks/{path}?{signed.query}".rstrip("?")
    return request(project.port, signed.method, path, signed.body, signed.headers)


def test_through_the_ingress_and_a_worker(project, host):
    project.configure(f"""
        [sources.mail]
        sender = "sns"
        account = "{TOPIC}"
        key_url = "{host.url}/{{key_id}}"
        events = ["Notification"]

        [sources.xero]
        sender = "xero"
        secret_env = "SECRET"

        [sources.login]
        sender = "basic"
        secret_env = "LOGIN"

        [sources.sms]
        sender = "token"
        query = "key"
        secret_env = "SECRET"

        [sources.notion]
        sender = "notion"
        secret_file = "notion.secret"
        setup = true

        [sources.figma]
        sender = "figma"
        secret_env = "SECRET"
    """)
    project.set_env(LOGIN="me:a-password")
    server, sns, release = project.serve(), sender_of(project.config, "mail"), threading.Event()
    key = pairs_for(sns)[0][1]
    host.intercept = lambda call: release.wait() and Reply(200, certificate_of(pki.private_of(key)))

    def notice(id, link):
        return post(
            project,
            "mail",
            sign(sns, key, "SubscriptionConfirmation", {"SubscribeURL": link}, id=id),
        )

    with ThreadPoolExecutor(1) as pool:
        waiting = pool.submit(notice, "1", f"{host.url}/?Action=ConfirmSubscription&Token=a%2Bb")
        wait_for(lambda: host.calls)
        assert project.post("github", "push").status == 200 and not waiting.done()
        release.set()
        assert waiting.result().status == 200
    assert notice("2", f"{host.url}/elsewhere").status == 200
    theirs = sender_for(example_of("sns", account=TOPIC + "2", key_url=host.url + "/{key_id}"))
    assert post(project, "mail", sign(theirs, key, "SubscriptionConfirmation")).status == 401
    assert host.paths == ["/local.pem"]  # the ingress confirms nothing
    project.drain()
    assert [(c.path, c.query.get("Token")) for c in host.calls[1:]] == [("/", "a+b")]
    assert [project.event("mail", id).status for id in "12"] == ["done", "dead"]

    refused = request(
        project.port, "POST", "/hooks/xero", b"{}", {"x-xero-signature": b64(bytes(32))}
    )
    assert (refused.status, refused.text) == (401, "")
    assert (
        request(project.port, "POST", "/hooks/login")
        .headers["www-authenticate"]
        .startswith("Basic")
    )

    # It may hold an event, so it must not get a probe's 200.
    assert request(project.port, "GET", "/hooks/sms?key=a&text=b").status == 405

    def offer(secret):
        return request(
            project.port, "POST", "/hooks/notion", json.dumps({"verification_token": secret})
        ).status

    def from_notion(secret):
        return post(project, "notion", sign(SENDERS["notion"], secret, "page.created")).status

    assert [from_notion("secret_first"), offer("secret_first"), offer("secret_second")] == [
        503,
        200,
        200,
    ]
    assert [from_notion("secret_first"), from_notion("secret_second")] == [200, 401]
    file = project.directory / "notion.secret"
    assert (file.read_text(), file.stat().st_mode & 0o077) == ("secret_first", 0)

    assert project.post("figma", "PING").status == 200
    shown = project.run("events", "export", "--source", "figma").stdout
    assert "PING" in shown and "secret_first" not in server.output
    exported = json.loads(shown.splitlines()[-1])
    assert project.env["SECRET"] not in json.dumps(exported) and "[secret]" in json.dumps(exported)


def test_every_sender_keeps_its_tenants_apart(project):
    def table(name):
        example = about(name).example
        keys = (
            f'{k} = "{v}"\n' for k in ("header", "jwks_url") if (v := getattr(example, k, None))
        )
        return f'[sources.{name}]\nsender = "{name}"\ntenant = "url"\n{"".join(keys)}'

    with_tenants(
        project, sources="".join(map(table, SENDERS)), top='public_url = "https://example.com"'
    )
    project.serve()
    for name, sender in SENDERS.items():
        (public, private), (other, _) = pairs_for(sender)
        account = sender.scheme.accounts[0] if sender.needs_account else None
        # A vendor's own key is the same for both tenants. Here it is given, not fetched.
        other = public if sender.scheme.key_source else other
        tenants.put(name, "acme", secret=public, verify_token="acmes-word", account=account)
        tenants.put(
            name, "zeta", secret=other, verify_token="zetas-word", account=account and account + "2"
        )
        url = f"https://example.com/hooks/{name}/acme"
        signed = sign(sender, private, "a", url=url, verify_token="acmes-word")
        ours, theirs = (
            post(project, f"{name}/{tenant}", signed).status for tenant in ("acme", "zeta")
        )
        assert (name, ours // 100, theirs) == (name, 2, 401)
    tenants.put("paypal", "no-secret", account="WEBHOOK-ID")
    for name, missing in (("paypal", "account"), ("fireblocks", "verify token")):
        with pytest.raises(HookgateError, match=missing):
            tenants.put(name, "bare")
    keys = 'jwks_url = "https://example.com"\nissuer = "a"\naudience = "b"'
    project.configure(sources=table("jwt") + keys)
    with pytest.raises(ConfigError, match="one could pass for another"):
        receiver_of(project.config, "jwt")

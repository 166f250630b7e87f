"""Senders as a gateway's sources: with fetched keys, and with tenants."""

import json
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from hookgate import tenants
from hookgate.config.sources import receiver_of, sender_of
from hookgate.errors import ConfigError, HookgateError
from hookgate.senders import SENDERS, sender_for, sign
from hookgate.senders.configure import example_of
from hookgate.senders.describing import about
from tests.harness import request, wait_for
from tests.mocks.server import Reply
from tests.senders import certificates as pki
from tests.senders.fetching import TOPIC, certificate_of
from tests.senders.sources import pairs_for
from tests.senders.wire import b64
from tests.tenants.helpers import with_tenants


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

"""Each tenant's own API token, in `event.api`, `latest` and catch-up."""

import json

import pytest

from hookgate import HookgateError, endpoints, publish, tenants
from tests.harness import wait_for
from tests.mocks.github import payload
from tests.mocks.gitlab import HOOK
from tests.mocks.paddle import DESTINATION
from tests.mocks.server import Reply
from tests.mocks.stripe import snapshot
from tests.tenants.helpers import LOOPBACK, secret_of, status_of, with_tenants

MIRROR = """
    @router.latest("shops")
    def mirror(event, current):
        ran(event, tenant=event.tenant, current=current)
"""


def connect(project, mock, sender, names, more=""):
    source = f'[sources.shops]\nsender = "{sender}"\ntenant = "url"\nevents = ["invoice"]\n'
    with_tenants(project, f'[sources.shops.api]\nbase_url = "{mock.url}"\n{more}', source)
    for name in names:
        tenants.put("shops", name, secret=secret_of(name), api_token=f"sk_test_of_{name}")


def whose(call):
    return call.headers["authorization"].rpartition("_")[2]


def test_latest_keeps_entities_limits_and_failures_apart(project, stripe):
    names = ["limited", "revoked", "acme", "zeta"]
    connect(project, stripe, "stripe", names)
    tenants.put("shops", "tokenless", secret="its-secret")
    project.handlers(MIRROR)
    replies = {
        "limited": Reply(429, {}, {"retry-after": "600"}),
        "revoked": Reply(401, {"error": {"message": "Invalid API Key: sk_test_of_revoked"}}),
    }
    stripe.intercept = lambda call: replies.get(whose(call), Reply(200, {"of": whose(call)}))
    worker = project.worker("--concurrency", 1)
    event = snapshot("invoice.paid", {"object": "invoice", "id": "in_1"})
    for name in [*names, "tokenless"]:
        project.put("shops", "invoice.paid", "evt_1", data=event, tenant=name)
    wait_for(lambda: project.counts("shops") == {"done": 2, "dead": 2, "retrying": 1}, 20)
    assert {run["tenant"]: run["current"]["of"] for run in project.runs()} == {
        "acme": "acme",
        "zeta": "zeta",
    }
    stats = project.run("stats", "--json").stdout
    assert set(json.loads(stats)["sources"][0]["tenants"]["failing"]) == {"revoked", "tokenless"}
    assert "sk_test_of_revoked" not in stats + worker.output


def test_a_tenants_secrets_are_hidden_in_its_own_errors_and_garble_no_others(
    project, stripe, customer
):
    connect(project, stripe, "stripe", ["zeta"], LOOPBACK)
    stripe.intercept = lambda call: Reply(200, {})
    chosen = "the-signing-secret", "sk_test_the_token", "in=the-urls-query"
    tenants.put("shops", "acme", secret=chosen[0], api_token=chosen[1])
    endpoints.put("acme", "main", url=f"{customer.url}/?{chosen[2]}")
    project.handlers("""
        import logging
        from concurrent.futures import ThreadPoolExecutor

        @router.on("shops", attempts=1)
        def fail(event):
            event.api.get("/v1/balance")
            logging.warning("logged %s", event.json["text"])
            with ThreadPoolExecutor() as pool:
                pool.submit(logging.warning, "a thread logged %s", event.json["text"])
            raise ValueError(event.json["text"])
    """)
    worker, text = project.worker(), " ".join(chosen)
    publish("order.paid", {}, tenant="acme")
    wait_for(lambda: customer.seen)
    for tenant, shown in (("acme", "[secret] [secret] [secret]"), ("zeta", text)):
        project.put("shops", "invoice.paid", 1, data={"text": text}, tenant=tenant)
        wait_for(lambda tenant=tenant: status_of(project, "shops", "1", tenant) == "dead")
        [attempt] = project.store.history.get("shops", "1", tenant).handlers[0].attempts
        assert attempt.detail.endswith(f"ValueError: {shown}\n")
        [line] = wait_for(lambda shown=shown: worker.lines(f"logged {shown}"), 10)
        assert line["tenant"] == tenant
        wait_for(lambda shown=shown: worker.lines(f"a thread logged {shown}"), 10)


def test_what_an_endpoint_quotes_of_its_url_is_hidden(project, customer):
    path, token = "/hooks/a-token-in-the-path", "a token in the query"
    customer.answer = lambda request: 404
    customer.text = f"Cannot POST {path} as {token}".encode()
    url = f"{customer.url}{path}?v=1&token={token.replace(' ', '+')}"
    endpoints.put("acme", "main", url=url)
    publish("order.paid", {}, "1", tenant="acme")
    project.worker()
    wait_for(lambda: status_of(project, "app", "1", "acme") == "retrying")
    attempt = project.store.history.get("app", "1", "acme").handlers[0].attempts[0]
    assert attempt.detail == "HTTP 404\nCannot POST [secret] as [secret]"


def test_the_catch_up_command_hides_the_tenants_token(project, stripe):
    connect(project, stripe, "stripe", ["acme"], "[sources.shops.catch_up]")
    stripe.intercept = lambda call: Reply(302, {}, {"location": "//elsewhere/sk_test_of_acme"})
    for options in ((), ("--json",)):
        done = project.run("catch-up", "shops", "--since", "1h", *options, check=False)
        assert "elsewhere/[secret]" in done.stdout + done.stderr


def test_githubs_cached_reply_is_not_shown_to_another_tenant(project, github):
    connect(project, github, "github", ["acme", "zeta"])
    project.handlers(MIRROR)
    state = github.put_issue(1)
    github.intercept = lambda call: Reply(200, state, {"etag": whose(call), "set-cookie": "a=b"})
    project.worker()
    for name in ("acme", "zeta"):
        project.put("shops", "issues.edited", 1, data=payload("edited", issue=state), tenant=name)
        project.wait_runs(1, tenant=name, timeout=20)
    first = next(call for call in github.calls if whose(call) == "zeta")
    assert not {"if-none-match", "cookie"} & first.headers.keys()


def test_catch_up_runs_for_each_tenant_and_health_says_whose_fails(project, stripe):
    connect(project, stripe, "stripe", ["acme", "revoked", "zeta"], "[sources.shops.catch_up]")
    stripe.keys = {"sk_test_of_acme", "sk_test_of_zeta"}
    stripe.events.append(snapshot("invoice.paid", {"object": "invoice", "id": "in_1"}, age=100))
    project.put("shops", "invoice.paid", "evt_1", tenant="zeta")
    worker = project.worker()
    wait_for(lambda: "1 of 3" in str(project.store.notes.get("catch-up:shops")), 20)
    done = project.run("catch-up", "shops", "--since", "1h", "--json", check=False)
    reports = {
        r["tenant"]: (r["ok"], r["recovered"]) for r in map(json.loads, done.stdout.splitlines())
    }
    assert reports == {"acme": (True, 1), "revoked": (False, 0), "zeta": (True, 0)}
    assert status_of(project, "shops", "evt_1", "acme")
    assert "1 of 3 tenants failing. revoked: " in project.run("stats").stdout
    assert {line["tenant"] for line in worker.lines("catch-up problem")} == {"revoked"}
    tenants.remove("shops", "revoked")
    wait_for(lambda: project.store.notes.get("catch-up:shops")["ok"], 20)


def test_githubs_catch_up_reads_the_tenants_own_hook(project, github):
    connect(project, github, "github", ["acme"], "[sources.shops.catch_up]")
    github.intercept = lambda call: Reply(200, [])
    assert "has no hook" in project.run("catch-up", "shops", check=False).stderr
    tenants.put("shops", "acme", hook="repos/acme/site/hooks/7")
    project.run("catch-up", "shops", "--tenant", "acme")
    [call] = github.calls
    assert (whose(call), call.path) == (
        "acme",
        f"{github.prefix}/repos/acme/site/hooks/7/deliveries",
    )


def test_each_shop_is_called_at_its_own_domain_with_its_own_token(project, shopify):
    source = '[sources.shops]\nsender = "shopify"\ntenant = "url"\n'
    with_tenants(project, f'api.base_url = "{shopify.url}/SHOP.myshopify.com"', source)
    shops = {"named.myshopify.com": "other.myshopify.com", "acme": "acme.myshopify.com"}
    shops |= {"odd": "example.com/.myshopify.com", "tokenless": "none.myshopify.com"}
    shopify.refuse = lambda call: None
    current = shopify.put("Order", 1)
    project.handlers("""
        @router.latest("shops", attempts=1)
        async def mirror(event, current):
            await event.async_api.get("/shop.json")
            ran(event, current=current)
    """)
    for name, shop in shops.items():
        token = "" if name == "tokenless" else f"shpat_of_{name}"
        tenants.put("shops", name, secret=secret_of(name), api_token=token)
        headers = {"x-shopify-shop-domain": shop}
        project.put("shops", "orders/paid", 1, data={"id": 1}, headers=headers, tenant=name)
    project.run("check")
    project.drain()
    assert [run["current"] for run in project.runs()] == [current] * 2
    assert sorted(
        (c.path.split("/")[1], c.headers["x-shopify-access-token"]) for c in shopify.calls
    ) == [
        *[("acme.myshopify.com", "shpat_of_acme")] * 2,
        *[("named.myshopify.com", "shpat_of_named.myshopify.com")] * 2,
    ]
    assert "is a shop's myshopify.com" in str(project.store.history.get("shops", "1", "odd"))
    assert "has no API token" in str(project.store.history.get("shops", "1", "tokenless"))


def test_mollie_is_asked_with_the_tenants_key(project, mollie):
    connect(project, mollie, "timestamped", ["acme", "zeta"], 'provider = "mollie"')
    mollie.intercept = lambda call: Reply(200, {"of": whose(call)})
    project.handlers(MIRROR)
    form = {"content-type": "application/x-www-form-urlencoded"}
    for name in ("acme", "zeta"):
        project.put("shops", "ping", 1, data=b"id=tr_1", headers=form, tenant=name)
    project.drain()
    assert sorted((run["tenant"], run["current"]["of"]) for run in project.runs()) == [
        ("acme", "acme"),
        ("zeta", "zeta"),
    ]


@pytest.mark.parametrize(("sender", "hook"), [("gitlab", HOOK), ("paddle", DESTINATION)])
def test_catch_up_uses_the_tenants_hook_and_token(request, project, sender, hook):
    mock = request.getfixturevalue(sender)
    connect(project, mock, sender, ["acme"], "[sources.shops.catch_up]")
    mock.tokens = {"sk_test_of_acme"}
    mock.record("missed", 502 if sender == "gitlab" else "failed", "invoice", age=100)
    mock.resend = lambda key: project.put("shops", "invoice", key, tenant="acme") and 200
    project.run("check")
    with pytest.raises(HookgateError, match="hook must be"):
        tenants.put("shops", "acme", hook="repos/acme/site/hooks/7")
    tenants.put("shops", "acme", hook=hook)
    assert "1 recovered" in project.run("catch-up", "shops", "--since", "1h").stdout
    assert status_of(project, "shops", "missed", "acme")

import html
import re
from collections import Counter

import pytest

from hookgate import endpoints, publish, tenants
from hookgate.errors import HookgateError
from hookgate.operating.endpoints import attempts_of
from hookgate.operating.running import handler_figures
from hookgate.operating.tenant_lists import find_tenants, tenant_summary
from hookgate.store.figures import tenants as figures
from tests.console.scenes import MARKUP, listed, settle, text_of
from tests.harness import wait_for
from tests.tenants.helpers import LOOPBACK, customer_server, register, secret_of, with_tenants


@pytest.fixture
def client(project, open_console):
    with_tenants(project, LOOPBACK + 'retry_for = "1h"')
    return open_console()


def names(project, source, view="all", text=""):
    found, cursor = [], ""
    while cursor is not None:
        page = find_tenants(project.config, project.store, source, view, text, cursor)
        found, cursor = found + [tenant.name for tenant in page.tenants], page.next
    return found


def rows(reply):
    return text_of(reply).partition("Retrying Dead ")[2].replace("\N{EN DASH}", "-")


@pytest.mark.parametrize("step", [7, 50, 2000])
def test_paging_and_searching_give_each_tenant_once(client, project, monkeypatch, step):
    monkeypatch.setattr(figures, "_SCANNED", step)
    everyone = [f"Shop-{n}" for n in range(330)]
    register(project, "shops", everyone)
    assert sorted(names(project, "shops")) == sorted(everyone)
    found = names(project, "shops", text="shop-1")
    assert sorted(found) == sorted(name for name in everyone if "Shop-1" in name)
    found = names(project, "shops", text="Shop-3")
    assert (found[0], len(found), len(set(found))) == ("Shop-3", 41, 41)
    assert [names(project, "shops", text=text) for text in ("*", "[a-z]", "?", "\\")] == [[]] * 4
    with pytest.raises(HookgateError, match="cursor"):
        find_tenants(project.config, project.store, "shops", cursor="-1")


def test_backlogs_and_failures_are_exact_and_ranked(client, project):
    register(project, "shops", ["acme", "idle", "noisy"])
    for state, counts in {
        "dead": (2, 1),
        "done": (300, 0),
        "retrying": (0, 3),
        "": (1, 400),
    }.items():
        for tenant, count in zip(("acme", "noisy"), counts, strict=True):
            project.put("shops", "push", *(f"{state}{n}" for n in range(count)), tenant=tenant)
        if state:
            settle(project, "shops", state)
    assert rows(client.get("/tenants")) == "acme - 1 0 2 idle - 0 0 0 noisy - 400 3 1"
    assert rows(client.get("/tenants?view=queued")) == "noisy - 400 3 1 acme - 1 0 2"
    assert "Registered 3 Busiest Backlog 2 Retrying 1 Dead letters 2" in text_of(
        client.get("/tenants")
    )
    assert names(project, "shops", "dead") == ["acme", "noisy"]
    page = client.get("/tenant?source=shops&tenant=acme")
    dead = html.unescape(re.search(r'href="([^"]*status=dead[^"]*)"', page.text)[1])
    assert listed(client.get(dead)) == ["dead1", "dead0"]
    project.store.changes.discard([project.store.history.get("shops", "dead0", "noisy").job])
    assert names(project, "shops", "dead") == ["acme"]


def test_a_tenant_that_deliveries_name_is_found_and_paused(client, project):
    name = f"../{MARKUP}"
    project.put("store", "push", 1, tenant=name)
    figures.add_busiest(project.store.redis, {"store": Counter({name: 12})})
    for query in ({}, {"q": name}, {"q": "ONERROR"}):
        reply = client.get("/tenants", query_string={"source": "store", **query})
        assert (rows(reply), MARKUP in reply.text) == (f"{name} 12 1 0 0", False)
    page = html.unescape(re.search(r'class="row" href="(.*?)"', reply.text)[1])
    paused = client.post("/sources/store/pause", data={"tenant": name, "back": "tenant"})
    assert paused.location == page
    assert "wait until it is resumed" in client.get(page).text
    assert names(project, "store", "paused") == [name]
    event = client.get(f"/events/{project.event('store', 1).job}")
    assert f"The tenant {name} is paused" in text_of(event)
    assert not project.store.stats.census("store")["store"].paused
    client.post("/sources/store/resume", data={"tenant": name})
    assert not tenant_summary(project.config, project.store, "store", name).paused


def test_what_does_not_exist_is_said_to(client):
    tenants.put("shops", "acme", secret=secret_of("acme"))
    for path, status in {
        "/tenant?source=shops&tenant=acme": 200,
        "/tenant?source=shops&tenant=acne": 404,
        "/tenant?source=shops&tenant=%00": 400,
        "/tenant?source=app&tenant=acme": 404,
        "/tenants?source=nope": 404,
        "/tenants?q=%00%ff": 200,
        "/tenants?after=x": 400,
        "/endpoint?tenant=acme&name=main": 404,
    }.items():
        assert client.get(path).status_code == status, path


def test_an_endpoints_page_has_its_state_and_attempts(client, project, open_console):
    with customer_server() as server:
        server.answer = lambda request: int(request.path[1:4])
        secrets = [
            endpoints.put(
                "acme", name, url=f"{server.url}/{status}?token=a-private-token", events=of
            )
            for name, status, of in (
                ("main", 200, ["*"]),
                ("down", 503, ["order.*"]),
                ("gone", 410, ["order.*"]),
            )
        ]
        for n in range(60):
            publish("user.created", {}, tenant="acme", id=f"user-{n}")
        publish("order.paid", {}, tenant="acme", id="order")
        project.worker()
        states = "down failing .* gone disabled it answered 410 Gone .* main enabled 127.0.0.1"
        wait_for(lambda: re.search(states, text_of(client.get("/tenant?source=app&tenant=acme"))))
        down = "/endpoint?tenant=acme&name=down"
        shown = wait_for(lambda: "attempts left" in (text := text_of(client.get(down))) and text)
        wait_for(lambda: project.counts("app")["done"] == 60)
        wait_for(lambda: handler_figures(project.store, "hour").handlers[0].attempts > 60)
    assert re.search(r"retrying order.paid .*503.* Next attempt .* last took", shown)
    assert listed(client.get(down)) == ["order"]
    first = attempts_of(project.store, "acme", "main")
    sendings = first.sendings + attempts_of(project.store, "acme", "main", first.next).sendings
    assert [each.id for each in sendings] == ["order", *(f"user-{n}" for n in range(59, -1, -1))]
    assert "It is disabled: it answered 410" in client.get("/endpoint?tenant=acme&name=gone").text
    assert [h.handler for h in handler_figures(project.store, "hour").handlers] == ["endpoint:"]
    assert names(project, "app", text="CM") == ["acme"]
    pages = client.get(down).text + client.get("/tenant?source=app&tenant=acme").text
    assert not any(secret in pages for secret in [*secrets, "a-private-token"])

    project.set_env(HOOKGATE_ENCRYPTION_KEY="")
    without_key = text_of(open_console().get(down))
    assert "down failing an endpoint of acme With HOOKGATE_ENCRYPTION_KEY" in without_key

"""Every change leaves an entry that says who made it."""

import json
import re

import pytest

from hookgate.errors import StoreError
from hookgate.store.queue.changes import Changes
from hookgate.store.registry import audit
from tests.console.clients import API, bearer, pages_of
from tests.console.scenes import MARKUP, form_of, hookgate, make, text_of
from tests.harness import wait_for
from tests.tenants.helpers import LOOPBACK, with_tenants


def trail(*options):
    """Oldest first."""
    lines = hookgate("audit", "--json", *options).stdout.splitlines()
    return [json.loads(line) for line in reversed(lines)]


def brief(*options):
    return [(c["actor"], c["action"], c["count"]) for c in trail(*options)]


def test_the_pages_the_dashboard_and_the_api_record_who_and_how_many(client, project):
    make(project, "dead", *range(9))
    jobs = [project.event("shop", id).job for id in range(9)]
    oncall = bearer("oncall", role="operator")

    def post(path, **options):
        assert client.post(path, headers=oncall, **options).status_code < 400
        wait_for(lambda: trail()[-1]["outcome"] == "done")

    post(f"/events/{jobs[0]}/replay")
    post(f"/events/{jobs[1]}/discard")
    post(f"/rq/job/{jobs[2]}/requeue")
    post(f"{API}/events/{jobs[3]}/replay")
    post("/bulk/discard", data=form_of(client.get("/bulk/discard?id=4")))
    post("/rq/requeue/hookgate-shop")
    post("/sources/shop/pause")
    post(f"{API}/sources/shop/resume")
    counts = [("replay", 1), ("discard", 1), ("replay", 1), ("replay", 1), ("discard", 1)]
    counts += [("replay", 4), ("pause", 1), ("resume", 1)]
    assert brief()[1:] == [("token:oncall", *each) for each in counts]
    for id in (0, 2, 3, 8):
        assert "Replayed by token:oncall" in text_of(client.get(f"/events/{jobs[id]}"))
    assert brief("--subject", 2) == [("token:oncall", "replay", 1)]


def test_the_commands_record_who_and_how_many(project, tmp_path):
    with_tenants(project, LOOPBACK).set_env(HOOKGATE_ACTOR="ana")
    make(project, "dead", *range(5), source="store")
    hookgate("events", "export", "--output", tmp_path / "events.jsonl")
    commands = [
        ("events replay store 0", "replay", 1),
        ("events discard --source store --limit 2 --yes", "discard", 2),
        ("events erase --source store --yes", "erase", 3),
        (f"events import {tmp_path}/events.jsonl", "import", 5),
        ("tenants put shops acme", "put-tenant", 1),
        ("pause shops --tenant acme", "pause", 1),
        ("resume shops --tenant acme", "resume", 1),
        ("tenants remove shops acme", "remove-tenant", 1),
        ("endpoints put acme main --url http://127.0.0.1:9/a-token", "put-endpoint", 1),
        ("endpoints rotate acme main", "rotate-endpoint", 1),
        ("endpoints remove acme main", "remove-endpoint", 1),
        ("tokens create ci --role viewer", "create-token", 1),
        ("tokens revoke ci", "revoke-token", 1),
        ("events use-archive --yes", "use-archive", 1),
    ]
    for command, *_ in commands:
        hookgate(*command.split(), input="the-secret-of-acme")
    assert brief() == [("ana", action, count) for _, action, count in commands]
    assert not any(text in str(trail()) for text in ("the-secret", "a-token", "whsec_"))
    assert "store status=dead limit=2" in hookgate("audit", "--action", "discard").stdout


def test_what_changes_nothing_leaves_no_entry_and_what_may_have_does(project, monkeypatch):
    make(project, "queued", 1)
    hookgate("resume", "shop")
    hookgate("events", "replay", "shop", 1, code=1)
    hookgate("events", "discard", "--source", "shop", "--yes")
    assert trail() == []

    def lose_reply(*_):
        raise StoreError("Redis is not available")

    monkeypatch.setattr(Changes, "set_paused", lose_reply)
    hookgate("pause", "shop", code=1)
    assert [change["outcome"] for change in trail()] == ["interrupted"]


def test_it_is_bounded_and_a_tenant_cannot_push_the_staffs_entries_out(
    project, open_console, monkeypatch
):
    monkeypatch.setattr(audit, "KEPT", 5)
    with_tenants(project, LOOPBACK)
    client, acme = open_console(), bearer("acme", "--tenant", "acme", role="operator")
    for n in range(12):
        endpoint = {"url": "http://127.0.0.1:9"}
        client.put(f"{API}/tenants/acme/endpoints/e{n}", json=endpoint, headers=acme)
    changes = pages_of(client, "audit", "changes", limit=2)
    assert [change["subject"] for change in changes] == ["e11", "e10", "e9", "e8", "e7", "acme"]
    assert project.store.redis.scard("hookgate:registry:unarchived-audit") == 6


@pytest.mark.parametrize("parameters", ["", "?action=replay&since=1h&source=shop"])
def test_its_page_shows_a_senders_text_as_text(client, project, parameters):
    make(project, "dead", MARKUP)
    client.post(f"/events/{project.event('shop', MARKUP).job}/replay")
    page = client.get(f"/audit{parameters}")
    assert re.search(rf"admin [\d: -]+ replay shop {re.escape(MARKUP)}", text_of(page))
    assert MARKUP not in page.text
    assert "No changes fit" in client.get("/audit?actor=ana").text
    assert client.get("/audit?since=soon").status_code == 400

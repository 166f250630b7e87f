"""The API's calls, as a script would make them."""

import base64
import json

import pytest

from hookgate.operating import exporting
from tests.console.clients import API, pages_of
from tests.console.scenes import CONTROLS, hookgate, make, statuses
from tests.harness import Project, SteppedClock
from tests.tenants.helpers import LOOPBACK, post, with_tenants


def test_events_are_listed_as_the_command_lists_them(client, project):
    make(project, "dead", *range(7))
    make(project, "done", "名前" + CONTROLS, source="github")
    listed = [json.loads(line) for line in hookgate("events", "list", "--json").stdout.splitlines()]
    assert pages_of(client, "events", "events", limit=3) == listed
    assert pages_of(client, "events", "events", limit=3, order="oldest") == listed[::-1]
    assert pages_of(client, "events", "events", status=["dead", "queued"]) == listed[1:]
    [cause] = client.get(f"{API}/dead-letters").json["causes"]
    assert pages_of(client, "events", "events", cause=cause["digest"], limit=2) != []
    assert "dead" in {problem["kind"] for problem in client.get(f"{API}/health").json["problems"]}


def test_an_export_is_the_commands_and_can_be_imported(client, project, monkeypatch):
    monkeypatch.setattr(exporting, "_PAGE_BYTES", 300)
    body = bytes(range(256))
    make(project, "dead", *range(5), data=body)
    assert len(client.get(f"{API}/export").json["events"]) == 2
    lines = pages_of(client, "export", "events")
    assert lines == [json.loads(line) for line in hookgate("events", "export").stdout.splitlines()]
    assert base64.b64decode(lines[0]["body_base64"]) == body
    assert client.get(f"{API}/events/{project.event('shop', 0).job}/body").data == body

    file = "\n".join(json.dumps(line | {"id": f"copy-{line['id']}"}) for line in lines)
    assert "line 6" in client.post(f"{API}/import", data=f"{file}\n{{}}").json["error"]["message"]
    assert client.post(f"{API}/import", data=file).json["imported"] == 5
    assert client.post(f"{API}/import", data=file).json["present"] == 5
    assert statuses(project, "copy-4") == ["dead"]


def test_one_event_is_replayed_and_discarded(client, project):
    make(project, "dead", 1)
    event = f"{API}/events/{project.event('shop', 1).job}"
    assert client.post(f"{event}/replay").json == {"result": "replayed"}
    assert client.post(f"{event}/replay").json["error"]["code"] == "conflict"
    assert client.get(event).json["timeline"][-1]["title"] == "Replayed by admin"
    assert client.post(f"{event}/discard").status_code == 204
    assert client.get(event).json["error"]["code"] == "not_found"


@pytest.mark.parametrize(
    ("method", "path", "body", "status", "message"),
    [
        ("GET", "events?sauce=shop", None, 400, "sauce"),
        ("GET", "events?source=", None, 400, "source"),
        ("GET", "events?source=shop&source=github", None, 400, "source"),
        ("GET", "events?source=shopp", None, 404, "no source named"),
        ("GET", "events?since=yesterday", None, 400, "is not like"),
        ("GET", "feed?cursor=1", None, 400, "cursor"),
        ("GET", "nothing", None, 404, "not found"),
        ("DELETE", "events", None, 405, "not allowed"),
        ("POST", "sources/shop/pause?tenant=acme", None, 400, "tenant"),
        ("POST", "sources/shop/pause", '{"tenant": null}', 400, "tenant"),
        ("POST", "tasks", '{"action": "erase", "filters": {}}', 400, "at least one filter"),
        ("POST", "tasks", '{"action": "erase", "filters": {"ref": ""}}', 400, "ref"),
        ("POST", "tasks", '{"action": "erase", "filters": {"type": []}}', 400, "type"),
        ("POST", "tasks", "[" * 10**4, 400, "body"),
        ("POST", "tasks", " " * 2**21, 413, "limit"),
    ],
    ids=lambda value: str(value)[:50],
)
def test_a_mistake_gets_the_one_shape_of_error(client, method, path, body, status, message):
    reply = client.open(f"{API}/{path}", method=method, data=body)
    assert (reply.status_code, set(reply.json["error"])) == (status, {"code", "message"})
    assert message in reply.json["error"]["message"]
    assert client.get(f"{API}/audit").json["changes"] == []


def test_tenants_and_endpoints_are_managed_with_no_secret_shown(project, open_console):
    with_tenants(project, LOOPBACK).serve()
    client, tenant = open_console(), f"{API}/sources/shops/tenants"
    for n in range(150):
        client.put(f"{tenant}/t{n}", json={"secrets": [f"the-secret-of-t{n}"]})
        url = f"http://ana:a-password@127.0.0.1:9/a-token-{n}"
        client.put(f"{API}/tenants/t{n}/endpoints/main", json={"url": url})
    assert post(project, "t7", "1").status == 200
    tenants = pages_of(client, "sources/shops/tenants", "tenants")
    endpoints = pages_of(client, "endpoints", "endpoints")
    assert len({t["name"] for t in tenants}) == len({e["tenant"] for e in endpoints}) == 150
    shown = f"{tenants}{endpoints}{pages_of(client, 'audit', 'changes')}"
    assert not any(secret in shown for secret in ("the-secret", "a-password", "a-token"))

    pause = f"{API}/sources/shops/pause"
    assert client.post(pause, json={"tenant": "t7"}).json == {"paused": True, "changed": True}
    assert not project.store.stats.census("shops")["shops"].paused
    assert client.put(f"{tenant}/new", json={}).status_code == 400
    assert [client.delete(f"{tenant}/t7").status_code for _ in range(2)] == [204, 404]


class Follower:
    def __init__(self, client, **filters):
        self.client, self.parameters = client, {"limit": 2, **filters}
        self.first = self.read()

    def read(self):
        ids, more = [], True
        while more:
            feed = self.client.get(f"{API}/feed", query_string=self.parameters).json
            ids += [event["id"] for event in feed["events"]]
            self.parameters["cursor"], more = feed["next"], feed["more"]
        return ids


def test_the_feed_gives_each_new_event_once(client, project, monkeypatch):
    monkeypatch.setattr(exporting, "_PAGE_BYTES", 1)
    early = Follower(client)
    make(project, "done", "a")
    now, pushes = Follower(client), Follower(client, source="github", type="push")
    assert (early.first, now.first, Follower(client, since="1h").first) == ([], [], ["a"])
    make(project, "dead", "b", "c", "d")
    project.put("github", "push", "e")
    project.put("github", "ping", "f")
    assert (early.read(), now.read(), pushes.read()) == ([*"abcdef"], [*"bcdef"], ["e"])
    hookgate("events", "replay", "shop", "b")
    project.put("shop", "order.paid", "a")
    assert now.read() == []


def test_the_feed_misses_nothing_when_the_clock_steps(open_console, project, start_redis, tmp_path):
    clock = SteppedClock(tmp_path)
    with Project(tmp_path / "stepped", start_redis(env=clock.env).url) as stepped:
        project.config = stepped.config
        client = open_console()
        live, away = Follower(client), Follower(client)
        sent = []
        for number, seconds in enumerate((0, -3600, 7200, -5400, 0, 9000)):
            clock.step(seconds)
            new = [f"{number}{letter}" for letter in "abc"]
            stepped.put(("shop", "github")[number % 2], "order", *new)
            assert live.read() == new
            sent += new
        assert set(away.read()) == set(sent)
        assert live.read() == away.read() == []

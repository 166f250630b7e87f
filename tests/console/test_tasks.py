"""Bulk actions outlive their console, stop when told to, and count each event once."""

import json
import threading

import pytest

from hookgate.errors import StoreError
from hookgate.store.queue.changes import Changes
from hookgate.store.registry import tasks
from tests.console.clients import API, bearer
from tests.console.scenes import LOGIN, PASSWORD, hookgate, make, settle, text_of
from tests.harness import free_port, request, wait_for

REPLAY = {"action": "replay", "filters": {"source": "shop"}}


def ended(client, id):
    def look():
        client.application.extensions["hookgate"].tasks.take_up()
        task = client.get(f"{API}/tasks/{id}").json
        return task["state"] not in ("running", "cancelling") and task

    return wait_for(look)


@pytest.fixture
def gate(monkeypatch):
    """Holds each replay's second batch until it is set."""
    opened, replay, calls = threading.Event(), Changes.replay, []

    def held(self, jobs, **options):
        calls.append(jobs)
        if len(calls) > 1:
            assert opened.wait(60)
        return replay(self, jobs, **options)

    monkeypatch.setattr(Changes, "replay", held)
    opened.calls = calls
    yield opened
    opened.set()


def test_another_console_finishes_what_a_killed_one_began(project):
    total, env = 3000, {"HOOKGATE_CONSOLE_PASSWORD": PASSWORD}
    make(project, "dead", *range(total))
    first = project.listen(port := free_port(), "console", env=env)
    assert request(port, "POST", f"{API}/tasks", json.dumps(REPLAY), LOGIN).status == 202
    wait_for(lambda: project.counts("shop")["queued"], every=0)
    first.kill()
    first.wait()
    assert 0 < project.counts("shop")["dead"] < total
    settle(project, "shop", "dead")  # those that it replayed die again, and must be left alone
    project.listen(port, "console", env=env)

    def finished():
        [task] = json.loads(request(port, "GET", f"{API}/tasks", headers=LOGIN).text)["tasks"]
        return task["state"] == "finished" and task

    assert wait_for(finished, every=0.2)["results"] == {"replayed": total}
    assert {project.history("shop", id).count("replayed") for id in range(total)} == {1}
    [change] = map(json.loads, hookgate("audit", "--json").stdout.splitlines())
    assert (change["count"], change["outcome"]) == (total, "done")


@pytest.mark.parametrize("was_applied", [False, True])
def test_it_goes_on_after_an_outage_and_keeps_to_its_limit(
    client, project, monkeypatch, was_applied
):
    make(project, "dead", *range(200))
    replay, calls = Changes.replay, []

    def failing(self, jobs, **options):
        calls.append(jobs)
        results = replay(self, jobs, **options) if len(calls) != 2 or was_applied else []
        if len(calls) == 2:
            raise StoreError("Redis is not available")
        return results

    monkeypatch.setattr(Changes, "replay", failing)
    monkeypatch.setattr(tasks, "LEASE", 0.3)
    task = ended(client, client.post(f"{API}/tasks", json=REPLAY | {"limit": 160}).json["id"])
    assert (task["results"], task["total"], task["error"]) == ({"replayed": 160}, 160, None)
    assert project.counts("shop") == {"queued": 160, "dead": 40}


def test_it_is_cancelled_from_any_console(open_console, project, gate):
    make(project, "dead", *range(200))
    first, second = open_console(), open_console()
    id = first.post(f"{API}/tasks", json=REPLAY).json["id"]
    wait_for(lambda: len(gate.calls) == 2)
    assert "admin is running a bulk replay" in text_of(second.get("/audit"))
    assert "Cancel the rest" in second.get(f"/tasks/{id}").text
    assert "Cancel the rest" not in second.get(f"/tasks/{id}", headers=bearer("support")).text
    second.post(f"/tasks/{id}/cancel", headers=bearer("oncall", role="operator"))
    assert second.get(f"{API}/tasks/{id}").json["state"] == "cancelling"
    gate.set()
    task = ended(second, id)
    assert (task["state"], task["cancelled_by"]) == ("cancelled", "token:oncall")
    assert task["results"] == {"replayed": 100}
    assert project.counts("shop") == {"queued": 100, "dead": 100}
    [change] = second.get(f"{API}/audit?action=replay").json["changes"]
    assert (change["count"], change["outcome"]) == (100, "cancelled")


def test_a_preview_fixes_the_events_and_makes_the_call_safe_to_repeat(client, project):
    make(project, "dead", 1, 2)
    preview = client.post(f"{API}/tasks/preview", json=REPLAY).json
    make(project, "dead", 3)
    order = REPLAY | {"as_of": preview["as_of"]}
    task = ended(client, client.post(f"{API}/tasks", json=order).json["id"])
    settle(project, "shop", "dead")
    again = client.post(f"{API}/tasks", json=order).json
    assert (preview["count"], task["results"]) == (2, {"replayed": 2})
    assert (again["id"], again["runs"]) == (task["id"], {"dead": 2})
    assert len(client.get(f"{API}/audit").json["changes"]) == 1


def test_an_erasure_takes_every_status_and_keeps_no_trace_of_its_text(client, project):
    for id, state in enumerate(("done", "dead", "queued")):
        make(project, state, id, data={"email": "ana@example.com"})
    project.put("shop", "order", "other")
    order = {"action": "erase", "filters": {"contains": "ana@example.com"}}
    assert client.post(f"{API}/tasks/preview", json=order).json["count"] == 3
    id = client.post(f"{API}/tasks", json=order).json["id"]
    assert ended(client, id)["summary"] == "Erased 3 events."
    assert project.counts("shop") == {"queued": 1}
    kept = project.store.redis.hgetall(f"hookgate:registry:task:{id}")
    assert kept and "ana@" not in f"{kept}{hookgate('audit', '--json').output}"


def test_a_discard_works_while_redis_is_full(client, project):
    make(project, "dead", *range(60))
    project.store.redis.config_set("maxmemory", 1)
    reply = client.post(f"{API}/tasks", json=REPLAY | {"action": "discard"})
    assert ended(client, reply.json["id"])["results"] == {"discarded": 60}
    assert client.get(f"{API}/audit").json["changes"][0]["count"] == 60
    project.store.redis.config_set("maxmemory", 0)


def test_a_tenant_has_only_a_few_at_once(client, project, gate):
    project.put("shop", "order", 1, tenant="acme")
    settle(project, "shop", "dead")
    gate.calls.append("so that the first is held")
    acme = bearer("acme", "--tenant", "acme", role="operator")
    replies = [client.post(f"{API}/tasks", json=REPLAY, headers=acme) for _ in range(4)]
    assert [reply.status_code for reply in replies] == [202, 202, 202, 409]
    gate.set()
    results = [ended(client, reply.json["id"])["results"] for reply in replies[:3]]
    assert sum(result.get("replayed", 0) for result in results) == 1

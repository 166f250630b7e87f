"""rq-dashboard's endpoints. Its pages are in test_browser.py."""

import pickle
import re
from pathlib import Path

import pytest
import rq_dashboard

from hookgate.console import dashboard
from hookgate.store.redis import keys
from tests.console.scenes import make, settle, snapshot, statuses
from tests.harness import wait_for


def jobs(client, registry, size=8, order="asc", page=1):
    path = f"/rq/0/data/jobs/hookgate-shop/{registry}/{size}/{order}/{page}.json"
    return client.get(path).json["jobs"]


@pytest.mark.parametrize(("state", "registry"), [("queued", "queued"), ("dead", "failed")])
def test_pages_hold_each_job_once_in_either_order(client, project, state, registry):
    make(project, state, *range(11))
    pages = {
        order: [[job["id"] for job in jobs(client, registry, 4, order, n)] for n in (1, 2, 3, 4)]
        for order in ("asc", "dsc")
    }
    assert [len(page) for page in pages["asc"]] == [4, 4, 3, 0]
    ids = [id for page in pages["asc"] for id in page]
    assert set(ids) == {keys.event_job("shop", str(n)) for n in range(11)}
    assert [id for page in pages["dsc"] for id in page] == ids[::-1]


def test_each_registry_lists_its_jobs(client, project):
    places = {"dead": "failed", "retrying": "scheduled", "running": "started"}
    for state, registry in places.items():
        make(project, state, f"{state} é")
        described = [job["description"].split()[:4] for job in jobs(client, registry)]
        assert described == [["shop", "order.paid", state, "é"]]
    assert [queue["name"] for queue in client.get("/rq/0/data/queues.json").json["queues"]] == [
        "hookgate-shop"
    ]


def test_each_of_our_changes_to_its_templates_finds_its_place():
    folder = Path(rq_dashboard.__file__).with_name("templates")
    text = "".join(path.read_text() for path in folder.rglob("*.*"))
    assert [pattern for pattern in dashboard._PATCHES if not re.search(pattern, text)] == []


def test_no_button_can_remove_an_event(client, project):
    make(project, "dead", 1)
    make(project, "queued", 2)
    before = snapshot(project.store.redis)
    paths = [f"job/{keys.event_job('shop', '1')}/delete", "queue/hookgate-shop/compact"]
    paths += [f"queue/hookgate-shop/{registry}/empty" for registry in ("queued", "failed")]
    assert [client.post(f"/rq/{path}").status_code for path in paths] == [403] * 4
    assert snapshot(project.store.redis) == before
    page = client.get("/rq/0/view/jobs/hookgate-shop/queued/8/asc/1").text
    assert [word for word in (">Compact<", ">Delete<", ">Empty queue<") if word in page] == []


def test_requeue_never_runs_a_job_that_has_since_succeeded(client, project):
    make(project, "dead", 1, 2, 3)
    path = f"/rq/job/{keys.event_job('shop', '1')}/requeue"
    assert client.post(path).json == {"status": "OK"}
    settle(project, "shop", "done")
    assert client.post(path).status_code == 409
    assert client.get("/rq/requeue/hookgate-shop").status_code == 405
    assert client.post("/rq/requeue/hookgate-shop").json == {"status": "OK", "count": 2}
    wait_for(lambda: statuses(project, 1, 2, 3) == ["done", "queued", "queued"])


def test_odd_addresses_are_not_found(client, project):
    for path in (
        "0/view/jobs/');alert(1);('/failed/8/asc/1",
        "0/data/jobs/hookgate-shop/failed/1000000/asc/1.json",
        "0/data/jobs/hookgate-shop/failed/0/asc/x.json",
        "0/data/jobs/hookgate-shop/nothing/8/asc/1.json",
        "0/view/job/absent",
        "0/data/job/absent.json",
        "1/view/queues",
    ):
        assert client.get(f"/rq/{path}").status_code == 404, path
    assert client.post("/rq/requeue/default").status_code == 404


def test_nothing_in_redis_is_unpickled(client, project, tmp_path):
    class Touch:
        def __reduce__(self):
            return (tmp_path / "unpickled").touch, ()

    make(project, "dead", 1)
    job, redis = keys.event_job("shop", "1"), project.store.redis
    redis.hset(keys.JOB + job, mapping=dict.fromkeys(("meta", "data"), pickle.dumps(Touch())))
    worker = {"queues": "hookgate-shop", "current_job": job, "state": "busy"}
    redis.hset("rq:worker:other", mapping=worker)
    redis.sadd(keys.WORKERS, "rq:worker:other")
    for path in (f"view/job/{job}", f"data/job/{job}.json", "data/workers.json", "view/workers"):
        client.get(f"/rq/0/{path}")
    assert jobs(client, "failed")
    assert not (tmp_path / "unpickled").exists()

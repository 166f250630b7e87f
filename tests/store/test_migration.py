"""Upgrading a Redis that 0.1.0 wrote, with 0.1.0's own code from git's history."""

import json
import os
from concurrent.futures import ThreadPoolExecutor

import pytest

from hookgate.store.redis import keys
from tests import released
from tests.console.scenes import hookgate
from tests.harness import QUICK_LEASES, free_port, request, wait_for

HANDLERS = """
    def add(type, name=None, **options):
        return router.on("github", type, name=name or type, **options)

    add("fine")(ran)
    add("both", "first")(lambda event: ran(event, by="first"))

    @add("broken", attempts=2)
    @add("both", "broken", attempts=2)
    def broken(event):
        ran(event, by="broken")
        assert released(), "as planned"

    @add("picky")
    def picky(event):
        raise Reject("no")

    @add("later")
    def later(event):
        ran(event)
        raise RetryLater(3600)

    @add("keyed", key=lambda event: "one")
    def keyed(event):
        ran(event, by="keyed")
        hold()

    @router.latest("github", "debounced", key=lambda e: 1, fetch=lambda e: 1, debounce=7200)
    def debounced(event, current):
        ran(event)

    router.on("shop")(ran)
"""
SOURCES = '[sources.mail]\nsender = "mailgun"\nsecret_env = "SECRET"\n'
# Run by 0.1.0.
STORE = """
import sys
from hookgate.config import load_config
from hookgate.senders import Delivery
from hookgate.store import Store

store, (source, type, first, last) = Store(load_config()), sys.argv[1:]
events = [Delivery(f"{type}{n}", type, b'{"n": %d}' % n) for n in range(int(first), int(last))]
store.accept(source, events, {}, remember=604_800)
store.notes.set("catch-up-position", {"at": 7})
"""
DESCRIBE = """
import msgspec, sys
from hookgate.config import load_config
from hookgate.store import Store
from hookgate.store.search import Query

store = Store(load_config())
events = store.events.records([hit.job for hit in store.search.select(Query())])
sys.stdout.buffer.write(msgspec.json.encode(events))
"""


class Old:
    def __init__(self, project):
        self.project, self.env = project, released.installed()

    def run(self, *arguments, program="hookgate"):
        return self.project.run(*arguments, program=program, env=self.env).stdout

    def store(self, source, type, first, last):
        self.run("-c", STORE, source, type, first, last, program="python")

    def events(self):
        return {
            event["id"]: event for event in json.loads(self.run("-c", DESCRIBE, program="python"))
        }

    def wait(self, **statuses):
        wait_for(
            lambda: statuses.items() <= {i: e["status"] for i, e in self.events().items()}.items()
        )


@pytest.fixture
def old(project):
    project.configure(SOURCES)
    project.handlers(HANDLERS)
    return Old(project)


def wait_migrated(project):
    wait_for(lambda: project.store.database.state() == "current")


def as_listed(project):
    events = {}
    for line in project.run("events", "list", "--json").stdout.splitlines():
        listed = json.loads(line)
        shown = json.loads(
            hookgate("events", "show", listed["source"], listed["id"], "--json").stdout
        )
        events[listed["id"]] = shown
    return events


def within(part, whole):
    """`whole`, with only the fields that `part` has."""
    if isinstance(part, dict):
        return {name: within(value, whole[name]) for name, value in part.items()}
    if isinstance(part, list):
        return [within(*pair) for pair in zip(part, whole, strict=True)]
    return whole


def test_events_in_every_state_come_through_whole(project, old):
    ingress, worker = project.serve(env=old.env), project.worker(env=old.env)
    bodies = {"large": os.urandom(600_000)}
    types = ["fine", "both", "broken", "picky", "later", "debounced", "other", "keyed"]
    sent = {type: type for type in types} | {
        "large": "fine",
        "gone": "fine",
        "k2": "keyed",
        "k3": "keyed",
    }
    for id, type in sent.items():
        bodies.setdefault(id, json.dumps({"é": id}).encode())
        assert project.post("github", type, bodies[id], id=id).status == 200
    assert project.post("github", "fine", bodies["fine"], id="fine").status == 200
    mail = project.signed("mail", "delivered", id="m1")
    assert request(project.port, "POST", "/hooks/mail", mail.body, mail.headers).status == 200
    old.wait(
        both="dead", broken="dead", picky="dead", later="retrying", keyed="running", gone="done"
    )
    old.run("events", "discard", "github", "gone")
    old.run("pause", "shop")
    old.store("shop", "held", 0, 3)
    wait_for(lambda: old.events()["k3"]["handlers"][0]["waiting"])
    before, causes = old.events(), old.run("events", "dead", "--json")
    schedule = project.store.redis.zrange(keys.SCHEDULED + "github", 0, -1, withscores=True)
    ingress.kill_all(), worker.kill_all()
    for lease in project.store.redis.zrange("hookgate:leases", 0, -1):
        project.store.redis.zadd("hookgate:leases", {lease: 0})  # as 15 s later

    assert "start `hookgate serve`" in project.run("stats", check=False).stderr
    assert "can store" in project.run("check").stdout
    assert project.store.database.state() == "old"
    ingress = project.serve()
    wait_migrated(project)
    after = as_listed(project)
    [crash] = after["keyed"]["handlers"][0]["attempts"]
    assert crash["outcome"] == "crashed"
    before["keyed"]["status"] = "queued"
    before["keyed"]["handlers"][0] |= {"status": "queued", "attempts": [crash]}
    for id in ("k2", "k3"):
        before[id]["handlers"][0]["waiting"] = False  # they ask for their key anew
    assert before.keys() == after.keys()
    assert within(before, after) == before
    for id in sent.keys() - {"gone"}:
        assert project.store.history.payload(before[id]["job"]).body == bodies[id]
    assert project.run("events", "dead", "--json").stdout == causes
    assert project.store.redis.zrange(keys.SCHEDULED + "github", 0, -1, withscores=True) == schedule
    assert project.store.notes.get("catch-up-position") == {"at": 7}
    assert ingress.lines("migrating") and wait_for(lambda: ingress.lines("migrated"))

    for id in ("gone", "fine", "picky"):
        assert project.post("github", sent[id], bodies[id], id=id).status == 200
    assert (project.event("github", "gone"), project.event("github", "fine").duplicates) == (
        None,
        2,
    )
    assert project.post("github", "fine", bodies["fine"], id="again").status == 200
    assert project.event("github", "again").repeat
    for body, status in ((mail.body, 200), (mail.body.replace(b"m1", b"m2"), 401)):
        assert request(project.port, "POST", "/hooks/mail", body, mail.headers).status == status

    project.put("github", "keyed", "k4")
    project.release()
    project.run("events", "replay", "github", "both")
    project.worker()
    for id in ("both", "k4"):
        project.wait_status("github", id, "done")
    assert [run["id"] for run in project.runs(by="keyed")] == ["keyed", "keyed", "k2", "k3", "k4"]
    assert (len(project.runs(by="first")), project.counts("shop")) == (1, {"queued": 3})
    project.run("resume", "shop")
    wait_for(lambda: project.counts("shop") == {"done": 3})
    statuses = [project.event("github", id).status for id in ("picky", "later", "debounced")]
    assert statuses == ["dead", "retrying", "queued"]


def test_a_migration_that_is_killed_goes_on_and_takes_deliveries_meanwhile(project, old):
    old.store("shop", "done", 0, 6000)
    old.run("worker", "--burst")
    old.store("shop", "queued", 0, 6000)

    def migrated():
        return int(project.store.redis.hget(keys.MIGRATION, "events") or 0)

    for past in (0, 7000):
        ingress = project.serve()
        wait_for(lambda past=past: migrated() > past, every=0.002)
        ingress.kill_all()
        project.store.redis.delete(keys.LOCK + "migration")  # as 5 s later
        assert migrated() < 12_000
        results = [
            project.put("shop", type, f"{type}{5999 - past // 7000}")[0]
            for type in ("done", "queued")
        ]
        assert results + project.put("shop", "new", past) == ["duplicate", "duplicate", "stored"]
    assert "being migrated" in project.run("events", "list", check=False).stderr
    project.drain("--concurrency", 1)
    assert project.counts("shop") == {"done": 12_002}
    expected = [f"queued{n}" for n in range(6000)] + ["0", "7000"]
    assert [run["id"] for run in project.runs()[6000:]] == expected


def test_old_processes_that_are_left_running_lose_nothing_and_are_named(project, old):
    old_port = free_port()
    old_ingress, old_worker = project.serve(port=old_port, env=old.env), project.worker(env=old.env)
    for id in ("keyed", "k2"):
        project.post("github", "keyed", id=id, port=old_port)
    project.wait_runs(1, by="keyed")
    project.configure(SOURCES + QUICK_LEASES)
    acknowledged, refused = [], []

    def keep_sending():
        while not refused:
            id = f"d{len(acknowledged)}"
            reply = project.post("github", "fine", id=id, port=old_port)
            (acknowledged if reply.status == 200 else refused).append(id)

    with ThreadPoolExecutor() as pool:
        sending = pool.submit(keep_sending)
        wait_for(lambda: len(acknowledged) > 20)
        new = project.serve(), project.start("worker")
        [waiting] = wait_for(
            lambda: [line for p in new for line in p.lines("waiting for workers of 0.1.0")]
        )
        assert waiting["workers"].endswith(f":{project.runs(by='keyed')[0]['pid']}")
        for id in (acknowledged[-1], "new"):
            assert project.post("github", "fine", id=id).status == 200
        project.release()
        sending.result()
    wait_migrated(project)
    assert project.post("github", "fine", id=refused[0]).status == 200  # the sender's retry
    everything = [*acknowledged, *refused, "new", "keyed", "k2"]
    wait_for(lambda: project.counts("github") == {"done": len(everything)})
    assert sorted(run["id"] for run in project.runs()) == sorted(everything)
    wait_for(lambda: request(old_port, "GET", "/readyz").status == 503)
    wait_for(lambda: "upgrade hookgate" in old_ingress.output)
    assert "Workers of an earlier hookgate are running" in project.run("stats").stdout
    assert old_worker.poll() is None
    old_ingress.kill_all(), old_worker.kill_all()
    project.store.redis.delete("hookgate:tended", "hookgate:served")  # they went on writing these

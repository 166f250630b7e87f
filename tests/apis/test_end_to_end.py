"""`latest` handlers on real workers, against the mock of GitHub."""

import json
import random
import time
from collections import defaultdict
from itertools import pairwise

import pytest

from hookgate.senders import Delivery
from tests.harness import wait_for
from tests.mocks.fixtures import point_at
from tests.mocks.github import DELETED, REPO, issue, payload, ref
from tests.mocks.server import Reply

MIRROR = """
    @router.latest("github")
    def mirror(event, current):
        ran(event, step="start", current=current, number=event.json.get("issue", {}).get("number"))
        if event.json.get("stall"):
            hold()
        time.sleep(0.005)
        ran(event, step="end", current=current, number=event.json.get("issue", {}).get("number"))
"""


@pytest.fixture(autouse=True)
def _mirror(project, github):
    point_at(project, github)
    project.handlers(MIRROR)


def put(project, id, state, action="edited", **more):
    return project.put("github", f"issues.{action}", id, data=payload(action, issue=state, **more))


def put_together(project, type, bodies):
    """Pairs of an ID and a body, with one fsync and not one each."""
    deliveries = [Delivery(str(id), type, json.dumps(body).encode()) for id, body in bodies]
    project.store.accept("github", deliveries, {"content-type": "application/json"}, remember=3600)


def wait_done(project, count, timeout=60):
    wait_for(lambda: project.counts("github")["done"] == count, timeout, every=0.1)


def shown(project):
    return [run["current"] for run in project.runs(step="end")]


def test_10000_shuffled_events_with_kills_end_in_the_apis_state(project, github):
    chance = random.Random(4)
    # An event is sent some time after its change, up to 30 changes of its issue later.
    changes = [(number, version) for version in range(100) for number in range(100)]
    timeline = [(n, "change", change) for n, change in enumerate(changes)]
    for n, change in enumerate(changes):
        copies = 2 if chance.random() < 0.1 else 1
        timeline += [(n + chance.uniform(0.1, 3000), "send", change) for _ in range(copies)]
    workers, kills, sent = [project.start("worker") for _ in range(3)], {}, []
    wait_for(lambda: all(worker.lines("worker") for worker in workers))

    for step, (_, what, (number, version)) in enumerate(sorted(timeline)):
        if what == "send":
            sent.append((f"{number}-{version}", payload("edited", issue=issue(number, version))))
        elif version == 99 and number % 10 == 0:
            github.entities[f"{REPO}/issues/{number}"] = DELETED
        else:
            github.put_issue(number, version)
        if len(sent) == 50 or step == len(timeline) - 1:
            put_together(project, "issues.edited", sent)
            sent.clear()
        if step in (1000, 2500, 4000):
            # Caught in mid-run, so that it surely dies with an entity's lock.
            put(project, f"stall-{step}", github.put_issue(100 + step), stall=True)
            pid = project.wait_runs(1, id=f"stall-{step}")[0]["pid"]
            next(w for w in workers if w.poll() is None and pid in pids(w)).kill_all()
            kills[pid] = time.time()
            workers.append(project.start("worker"))
    project.release()
    wait_done(project, 10_003, timeout=120)

    by_issue = defaultdict(list)
    for run in project.runs():  # in the order written
        by_issue[run["number"]].append(run)
    assert len(by_issue) == 103
    for number, runs in by_issue.items():
        state = github.entities[f"{REPO}/issues/{number}"]
        assert (runs[-1]["step"], runs[-1]["current"]) == (
            "end",
            None if state is DELETED else state,
        )
        for run, following in pairwise(runs):
            if run["step"] == "start" and following["step"] == "start":
                assert following["at"] > kills[run["pid"]]
            elif run["step"] == "start":
                assert (following["id"], following["pid"]) == (run["id"], run["pid"])


def pids(process):
    return [process.pid, *(child.pid for child in process.children())]


@pytest.mark.parametrize("seconds_apart", [1, 0])
def test_a_burst_of_1000_for_an_issue_makes_at_most_5_fetches(project, github, seconds_apart):
    now = int(time.time())
    edits = [issue(at=now - (999 - n) * seconds_apart, title=f"edit {n}") for n in range(1000)]
    put_together(project, "issues.edited", enumerate(payload("edited", issue=e) for e in edits))
    github.entities[f"{REPO}/issues/1"] = last = edits[-1]
    project.worker()
    wait_done(project, 1000)
    assert len(github.calls) <= 5
    assert shown(project)[-1] == last


def test_a_burst_of_1000_for_a_ref_makes_at_most_5_fetches(project, github):
    point_at(project, github, "lag = 2")
    github.entities[f"{REPO}/git/ref/heads/main"] = last = ref("heads/main", "1000")
    pushes = (payload(ref="refs/heads/main", before=str(n), after=str(n + 1)) for n in range(1000))
    put_together(project, "push", enumerate(pushes))
    project.worker()
    wait_done(project, 1000)
    assert len(github.calls) <= 5
    assert shown(project)[-1] == last


def test_an_event_in_mid_run_causes_one_more_run(project, github):
    put(project, "a", github.put_issue(1, 1), stall=True)
    project.worker()
    project.wait_runs(1)
    put(project, "b", github.put_issue(1, 2))
    wait_for(lambda: project.event("github", "b").handlers[0].waiting)
    project.release()
    wait_done(project, 2)
    assert shown(project) == [issue(1, 1), issue(1, 2)]


def test_lag_and_rate_limits_spend_no_attempt_and_show_nothing_stale(project, github):
    project.worker()
    limit = Reply(429, {}, {"retry-after": 1})
    github.scripted = [Reply(404), Reply(200, issue(1, 1)), limit]
    put(project, "a", github.put_issue(1, 2))
    wait_done(project, 1)
    assert project.history("github", "a") == ["postponed"] * 3 + ["done"]
    assert [(run["current"], run["attempt"]) for run in project.runs(step="end")] == [
        (issue(1, 2), 1)
    ]


@pytest.mark.parametrize("seconds_apart", [1, 0])
def test_edited_before_opened_ends_in_the_apis_state(project, github, seconds_apart):
    now = int(time.time())
    edited = github.put_issue(at=now, title="edited")
    project.worker()
    put(project, "edited", edited)
    wait_done(project, 1)
    put(project, "opened", issue(at=now - seconds_apart), "opened")
    wait_done(project, 2)
    assert shown(project) == [edited, edited]


def test_a_deletion_does_not_wait_with_an_earlier_event_that_finds_a_404(project, github):
    point_at(project, github, "lag = 3600")
    put(project, "edited", issue())
    put(project, "deleted", issue(), "deleted")
    project.worker()
    wait_done(project, 2, timeout=30)
    assert shown(project) == [None]


def test_an_event_with_no_entity_is_dead_with_its_reason(project):
    project.put("github", "ping", "ping", data=payload())
    project.drain()
    (attempt,) = project.wait_status("github", "ping", "dead").handlers[0].attempts
    assert attempt.outcome == "rejected"
    assert "ping names nothing to fetch" in attempt.detail

"""Catch-up with a real ingress, worker and command."""

import json
import threading
from collections import Counter

from hookgate.store.redis import keys
from tests.harness import wait_for
from tests.mocks.fixtures import point_at
from tests.mocks.github import HOOK


def gateway(project, github, every):
    point_at(project, github, f'[sources.github.catch_up]\nhook="{HOOK}"\npace=1e-6\nevery={every}')
    project.handlers('router.on("github", name="note")(ran)')
    github.redeliver = lambda guid: project.post("github", "push", {"n": guid}, id=guid).status


def test_350_missed_deliveries_are_each_handled_once_though_catch_up_is_killed(project, github):
    gateway(project, github, every=3600)
    project.worker()
    wait_for(lambda: project.store.notes.get("catch-up:github"))
    missed = [f"missed-{n}" for n in range(350)]
    for guid in ["got-through", *missed]:
        github.record(guid, 502, "push")
    github.record("got-through", 200, "push", redelivery=True)
    project.serve()
    assert project.run("catch-up", "github", "--dry-run").stdout.count("missed-") == 350

    stalled, killed = threading.Event(), threading.Event()

    def stall_on_the_third_page(call):
        if call.query.get("cursor") == "152" and not stalled.is_set():
            stalled.set()
            killed.wait()

    github.intercept = stall_on_the_third_page
    doomed = project.start("catch-up", "github")
    assert stalled.wait(60)
    doomed.kill_all()
    lock = keys.LOCK + "catch-up:github"
    assert project.store.redis.pttl(lock) != -1  # it would end by itself
    project.store.redis.pexpire(lock, 1000, lt=True)  # to save waiting for all of it
    github.calls.clear()
    killed.set()

    report = json.loads(project.run("catch-up", "github", "--json").stdout)
    assert github.calls[0].query["cursor"] == "152"
    assert (report["ok"], report["requested"], report["recovered"]) == (True, 350, 350)
    assert "0 missing" in project.run("catch-up", "github", "--since", "1h").stdout
    assert github.requested == missed
    assert Counter(run["id"] for run in project.wait_runs(350)) == Counter(missed)

    github.tokens.clear()
    failed = project.run("catch-up", "github", check=False)
    assert failed.returncode == 1
    assert "the scan is incomplete: GitHub answered 401" in failed.stderr


def test_a_worker_catches_up_by_itself(project, github):
    gateway(project, github, every=0.1)
    project.serve()
    project.worker()
    wait_for(lambda: project.store.notes.get("catch-up:github"))
    github.record("missed", 502, "push")
    project.wait_status("github", "missed", "done")
    assert len(project.runs()) == 1

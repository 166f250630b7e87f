"""Quick jobs under one key, or a concurrency, are claimed in chains and keep the same promises."""

import os
import random
import signal

import pytest

from hookgate.store.records import read_event
from hookgate.store.redis import keys
from tests.harness import QUICK_LEASES, wait_for
from tests.workers.test_gates import most_at_once

WORK = """
    @router.on("github", {options})
    {kind} work(event):
        began = time.time()
        if event.json.get("pause"):
            time.sleep(event.json["pause"])
        if event.json.get("hold") and not (HERE / "held").exists():
            (HERE / "held").write_text(str(os.getpid()))
            hold()
        ran(event, began=began)
        assert not event.json.get("fail") or event.attempt > 1
"""
KEY = "key=lambda event: 'hot'"


def queue(project, options, count, special=None, kind="def"):
    project.handlers(WORK.format(options=options, kind=kind))
    start = 0
    for number, data in sorted((special or {}).items()):
        project.put("github", "push", *range(start, number))
        project.put("github", "push", number, data=data)
        start = number + 1
    project.put("github", "push", *range(start, count))


def order(project):
    return [int(run["id"]) for run in project.runs()]


def claims(project):
    """How many calls to Redis claimed the jobs, as each has a token of its own."""
    records = project.store.redis.mget(project.store.redis.keys(keys.EVENT + "*"))
    return len({read_event(record).jobs[0].token for record in records})


def held_by(project):
    return int(wait_for(lambda: (path := project.directory / "held").exists() and path.read_text()))


@pytest.mark.parametrize("kind", ["def", "async def"])
@pytest.mark.parametrize("options", [KEY, "concurrency=1"])
def test_they_run_one_at_a_time_in_order_with_few_round_trips(project, options, kind):
    queue(project, options, 1000, kind=kind)
    project.drain()
    assert order(project) == list(range(1000))
    assert most_at_once(project.runs()) == 1
    assert claims(project) < 500


@pytest.mark.parametrize(("options", "limit"), [(KEY, 1), ("concurrency=3", 3)])
def test_the_limit_holds_across_workers_among_slow_runs_and_failures(project, options, limit):
    choose = random.Random(5)
    kinds = [{"pause": 0.3}, {"pause": 0.01}, {"fail": True}]
    special = {number: choose.choice(kinds) for number in choose.sample(range(900), 24)}
    queue(project, options, 900, special)
    project.worker("--processes", 2)
    wait_for(lambda: project.counts("github") == {"done": 900})
    failures = [number for number, data in special.items() if "fail" in data]
    assert sorted(order(project)) == sorted([*range(900), *failures])
    assert most_at_once(project.runs()) <= limit


@pytest.mark.parametrize("options", [KEY, "concurrency=1"])
def test_those_behind_a_run_that_turns_slow_are_handed_back_in_order(project, options):
    queue(project, options, 600, {400: {"hold": True}})
    project.worker()
    held_by(project)
    wait_for(lambda: project.counts("github") == {"done": 400, "running": 1, "queued": 199})
    project.release()
    wait_for(lambda: project.counts("github") == {"done": 600})
    assert order(project) == list(range(600))


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGSTOP])
def test_a_chain_that_loses_its_worker_goes_on_elsewhere_in_order(project, how):
    """A worker that was frozen must not go on with its chain when it wakes."""
    project.configure(QUICK_LEASES.replace("5", "2"))
    queue(project, KEY, 600)
    project.handlers(f"""
        import signal

        @router.on("github", {KEY})
        def work(event):
            ran(event)
            if event.id == "400" and not (HERE / "held").exists():
                (HERE / "held").write_text(str(os.getpid()))
                os.kill(os.getppid(), {int(how)})
                signal.raise_signal({int(how)})
    """)
    first = project.start("worker")
    pid = held_by(project)
    project.worker()
    wait_for(lambda: project.counts("github") == {"done": 600})
    if how == signal.SIGSTOP:
        os.kill(pid, signal.SIGCONT)
        wait_for(lambda: first.lines("lease lost"))
    theirs = [int(run["id"]) for run in project.runs() if run["pid"] != pid]
    assert theirs == list(range(theirs[0], 600)) and theirs[0] <= 400
    assert len(project.runs(pid=pid)) == 401


def test_they_are_handed_back_beside_another_handlers_backlog_too(project):
    queue(project, KEY, 300, {200: {"pause": 1.1}})
    with (project.directory / "handlers.py").open("a") as code:
        code.write("router.on('shop')(lambda event: time.sleep(0.001))")
    project.put("shop", "order", *range(20_000))
    project.worker("--concurrency", 2)
    project.wait_runs(300)
    assert project.counts("shop")["queued"] > 1000


def test_an_event_that_kills_its_process_twice_leaves_the_others_in_order(project):
    queue(project, KEY, 300)
    project.handlers(f"""
        @router.on("github", {KEY})
        def work(event):
            if event.id == "150" and len(list(HERE.glob("crash-*"))) < 2:
                (HERE / f"crash-{{os.getpid()}}").touch()
                os._exit(1)
            ran(event)
    """)
    project.worker()
    wait_for(lambda: project.counts("github") == {"done": 300})
    assert list(dict.fromkeys(order(project))) == list(range(300))

"""Keys, limits and `latest`, across several workers."""

import signal
from itertools import pairwise

import pytest
from rq import Queue

from tests.harness import wait_for

SPANS = """
    @router.on("github", "push", {options})
    def work(event):
        began = time.time()
        time.sleep(0.01)
        ran(event, began=began, key=event.json.get("key"))
"""
LATEST = """
    def fetch(event):
        state = (HERE / "api").read_text()
        ran(event, fetched=state)
        if event.json.get("stall") and event.attempt == 1 and not (HERE / "stalled").exists():
            (HERE / "stalled").touch()
            hold()
        if state == "down":
            raise OSError("the API is down")
        return state

    @router.latest("github", key=lambda event: event.json.get("key"), fetch=fetch, {options})
    {kind} mirror(event, current):
        (HERE / "mirror").write_text(current)
        ran(event, wrote=current)
"""


def most_at_once(runs):
    return max(sum(b["began"] <= a["began"] < b["at"] for b in runs) for a in runs)


def use_latest(project, state="v1", options="", kind="def"):
    (project.directory / "api").write_text(state)
    project.handlers(LATEST.format(options=options, kind=kind))


def fetches(project):
    return [run["fetched"] for run in project.runs() if "fetched" in run]


def test_one_run_at_a_time_for_each_key_across_workers(project):
    project.handlers(SPANS.format(options="key=lambda event: event.json['key']"))
    project.worker("--processes", 2)
    for key in "abc":
        project.put("github", "push", *(f"{key}{n}" for n in range(40)), data={"key": key})
    runs = project.wait_runs(120)
    assert [most_at_once(project.runs(key=key)) for key in "abc"] == [1, 1, 1]
    assert most_at_once(runs) > 1


def test_one_worker_runs_a_keys_events_in_the_order_they_came(project):
    first = "    router.on('github', name='other')(lambda event: None)\n"
    project.handlers(first + SPANS.format(options="key=lambda event: 'same'"))
    project.put("github", "push", *range(60))
    project.drain()
    assert [int(run["id"]) for run in project.runs()] == list(range(60))


def test_a_waiting_job_holds_no_slot_and_does_not_poll(project, redis_server):
    project.handlers("""
        @router.on("github", key=lambda event: event.json["key"])
        def work(event):
            ran(event)
            if event.id == "0":
                hold()
    """)
    project.put("github", "push", *range(20), data={"key": "busy"})
    project.put("github", "push", "free", data={"key": "other"})
    project.worker("--concurrency", 2)
    project.wait_status("github", "free", "done")
    [waiting] = project.event("github", 19).handlers
    assert (waiting.status, waiting.waiting, waiting.key) == ("queued", True, "busy")

    def calls(command):
        return redis_server.client.info("commandstats")[f"cmdstat_{command}"]["calls"]

    claims, scripts = calls("hsetnx"), calls("evalsha")
    wait_for(lambda: calls("evalsha") > scripts + 5)
    assert calls("hsetnx") == claims
    assert project.store.events.discard([project.event("github", 5).job]) == ["discarded"]
    assert project.store.events.discard([project.event("github", 0).job]) == ["busy"]
    project.release()
    project.wait_status("github", 19, "done")
    assert len(project.runs()) == 20


def test_a_key_that_raises_fails_only_its_attempt(project):
    project.handlers(SPANS.format(options="key=lambda event: event.json['key']"))
    project.put("github", "push", "bad")
    project.put("github", "push", "good", data={"key": None})
    project.worker()
    assert "KeyError" in project.wait_status("github", "bad", "dead").handlers[0].attempts[0].detail
    project.wait_status("github", "good", "done")


def test_concurrency_holds_across_workers(project):
    project.handlers(SPANS.format(options="concurrency=3"))
    project.worker("--processes", 2)
    project.put("github", "push", *range(150))
    assert 1 < most_at_once(project.wait_runs(150)) <= 3


def test_a_rate_holds_across_workers(project):
    project.handlers(SPANS.format(options="rate=(5, 0.5), key=lambda event: int(event.id) % 7"))
    project.worker("--processes", 2)
    project.put("github", "push", *range(21))
    first = project.event("github", 0).received_at.timestamp()
    starts = sorted(run["began"] - first for run in project.wait_runs(21))
    assert all(start >= n // 5 * 0.5 for n, start in enumerate(starts))


def test_a_burst_for_one_entity_collapses_and_shows_its_run(project):
    use_latest(project, kind="async def")
    project.put("github", "issues", *range(1000), data={"key": 7})
    project.drain("--concurrency", 64)
    assert fetches(project) == ["v1"]
    for id in (1, 500, 999):
        [attempt] = project.wait_status("github", id, "done", timeout=0).handlers[0].attempts
        assert (attempt.outcome, attempt.detail) == ("collapsed", "0")


def test_events_that_arrive_in_mid_run_cause_one_more_run(project):
    use_latest(project)
    project.worker()
    project.put("github", "issues", "a", data={"key": 7, "stall": True})
    project.wait_runs(1)
    (project.directory / "api").write_text("v2")
    project.put("github", "issues", *range(300), data={"key": 7})
    wait_for(lambda: project.event("github", 299).handlers[0].waiting)
    project.release()
    project.wait_status("github", 299, "done")
    assert fetches(project) == ["v1", "v2"]
    assert (project.directory / "mirror").read_text() == "v2"


def test_collapsed_events_are_done_only_when_a_run_succeeds(project):
    project.configure(retry="[retry]\nattempts = 2\nfirst_delay = 3")
    use_latest(project, "down")
    project.put("github", "issues", *range(50), data={"key": 7})
    project.drain()
    events = [project.event("github", id) for id in range(50)]
    assert not {event.status for event in events} & {"done"}
    assert "the API is down" in events[-1].handlers[0].attempts[0].detail
    assert len(project.runs(attempt=1)) == 1
    worker = project.worker()
    for id in range(50):
        project.wait_status("github", id, "dead")
    assert len(project.runs(attempt=2)) == 50  # none died on another's failure
    worker.terminate()
    worker.wait()
    use_latest(project, "v2")
    project.store.events.replay([event.job for event in events])
    project.drain()
    assert {project.event("github", id).status for id in range(50)} == {"done"}
    assert fetches(project).count("v2") == 1


def test_an_event_with_no_entity_is_rejected(project):
    use_latest(project)
    project.put("github", "issues", 1)
    project.drain()
    assert project.history("github", 1) == ["rejected"]


def test_debounce_waits_for_quiet_but_no_longer_than_max_wait(project):
    use_latest(project, options="debounce=0.5, max_wait=2")
    project.worker()
    project.put("github", "issues", "quiet", data={"key": "quiet"})
    sent = []

    def keep_sending():
        sent.append(len(sent))
        project.put("github", "issues", sent[-1], data={"key": "noisy"})
        return project.runs(id="0")

    wait_for(keep_sending, every=0.05)
    project.wait_status("github", sent[-1], "done")
    received = [project.event("github", id).received_at.timestamp() for id in ("quiet", *sent)]
    assert project.runs(id="quiet")[0]["at"] >= received[0] + 0.5
    lull = next((a for a, b in pairwise(received[1:]) if b - a > 0.25), received[-1] + 9)
    assert project.runs(id="0")[0]["at"] >= min(received[1] + 2, lull + 0.5)
    assert len(fetches(project)) < len(sent)


def test_a_frozen_workers_late_write_is_followed_by_another_run(project):
    use_latest(project)
    frozen = project.worker()
    project.put("github", "issues", "a", data={"key": 7, "stall": True})
    project.wait_runs(1)
    frozen.signal_all(signal.SIGSTOP)
    (project.directory / "api").write_text("v2")
    project.worker()
    project.wait_status("github", "a", "done")
    project.release()
    frozen.signal_all(signal.SIGCONT)
    project.wait_runs(2, wrote="v2")
    assert [run["wrote"] for run in project.runs() if "wrote" in run] == ["v2", "v1", "v2"]
    project.wait_status("github", "a", "done")
    assert frozen.lines("lease lost")


def test_a_postponement_with_a_blank_reason_settles_nothing(project):
    project.handlers("""
        def fetch(event):
            if not released():
                raise RetryLater(0.05, "\\n")

        router.latest("github", key=lambda e: 1, fetch=fetch)(lambda event, current: ran(event))
    """)
    project.put("github", "issues", 1, 2)
    project.worker()
    wait_for(lambda: project.history("github", 2).count("postponed") > 2)
    project.release()
    project.wait_status("github", 2, "done")
    assert project.runs()


def test_adding_a_key_to_a_limited_handler_with_a_backlog_does_not_deadlock(project):
    code = "router.on('github', name='h', concurrency=1, {})(lambda event: (ran(event), hold()))"
    project.handlers(code.format(""))
    project.put("github", "push", *range(4))
    old = project.worker()
    wait_for(lambda: project.event("github", 3).handlers[0].waiting)
    project.handlers(code.format("key=lambda event: 'same'"))
    old.terminate()
    wait_for(lambda: old.lines("stopping"))
    project.worker()
    project.put("github", "push", "new")
    wait_for(lambda: project.event("github", "new").handlers[0].waiting)
    project.release()
    project.wait_runs(5)


@pytest.mark.parametrize("how", ["paused", "unserved"])
def test_a_stalled_source_gives_up_its_places_under_shared_limits(project, how):
    project.handlers("""
        @router.on("github", concurrency=2, rate=(1, 0.3))
        @router.on("shop", concurrency=2, rate=(1, 0.3))
        def work(event):
            pass
    """)
    project.worker("--source", "github")
    shop = project.worker("--source", "shop")
    project.put("shop", "order", *range(500))
    wait_for(lambda: project.event("shop", 499).handlers[0].waiting)
    if how == "paused":
        project.store.events.set_paused("shop", True)
    else:
        shop.terminate()
    project.put("github", "push", 1)
    project.wait_status("github", 1, "done")


def test_a_key_is_freed_if_its_holder_is_deleted(project):
    project.audited = False
    project.handlers("router.on('github', key=lambda e: 1)(lambda event: (ran(event), hold()))")
    project.put("github", "push", 1, 2)
    worker = project.worker()
    wait_for(lambda: project.event("github", 2).handlers[0].waiting)
    worker.terminate()
    wait_for(lambda: worker.lines("stopping"))
    project.release()
    worker.wait()
    assert Queue("hookgate-github", project.store.redis).empty() == 1
    project.put("github", "push", 3)
    project.drain()
    assert project.event("github", 3).status == "done"

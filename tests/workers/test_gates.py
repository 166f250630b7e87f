"""Keys, limits and `latest`, across several workers."""

import signal
import time
from itertools import pairwise

import pytest
from rq import Queue

from hookgate.store.redis import keys
from tests.harness import QUICK_LEASES, wait_for

# Each run lasts until the test lets it end.
HELD = """
    @router.on("github", "push", {options})
    def work(event):
        began = time.time()
        ran(event, started=True, key=event.json.get("key"))
        hold()
        ran(event, began=began, ended=True, key=event.json.get("key"))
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
    project.handlers(HELD.format(options="key=lambda event: event.json['key']"))
    project.worker("--processes", 2)
    for key in "abc":
        project.put("github", "push", *(f"{key}{n}" for n in range(40)), data={"key": key})
    wait_for(lambda: project.store.redis.zcard(keys.DEFERRED + "github") == 117)
    assert sorted(run["key"] for run in project.wait_runs(3)) == ["a", "b", "c"]
    project.release()
    project.wait_runs(120, ended=True)
    assert [most_at_once(project.runs(key=key, ended=True)) for key in "abc"] == [1, 1, 1]


def test_one_worker_runs_a_keys_events_in_the_order_they_came(project):
    first = "    router.on('github', name='other')(lambda event: None)\n"
    project.handlers(first + HELD.format(options="key=lambda event: 'same'"))
    project.release()
    project.put("github", "push", *range(60))
    project.drain()
    assert [int(run["id"]) for run in project.runs(ended=True)] == list(range(60))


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
    assert project.store.changes.discard([project.event("github", 5).job]) == ["discarded"]
    assert project.store.changes.discard([project.event("github", 0).job]) == ["running"]
    project.release()
    project.wait_status("github", 19, "done")
    assert len(project.runs()) == 20


def test_a_key_that_raises_fails_only_its_attempt(project):
    project.handlers("router.on('github', key=lambda event: event.json['key'])(ran)")
    project.put("github", "push", "bad")
    project.put("github", "push", "good", data={"key": None})
    project.worker()
    assert "KeyError" in project.wait_status("github", "bad", "dead").handlers[0].attempts[0].detail
    project.wait_status("github", "good", "done")


def test_concurrency_holds_across_workers(project):
    project.handlers(HELD.format(options="concurrency=3"))
    project.worker("--processes", 2)
    project.put("github", "push", *range(150))
    project.wait_runs(3)
    project.put("github", "other", "behind")
    project.wait_status("github", "behind", "unhandled")
    assert project.counts("github")["running"] == 3
    project.release()
    assert most_at_once(project.wait_runs(150, ended=True)) == 3


def is_within_rate(runs, starts, seconds):
    """In any span of that length, not only in those of a fixed grid. Clocks differ by a little."""
    times = sorted(run["at"] for run in runs)
    return all(
        late - early > 0.9 * seconds for early, late in zip(times, times[starts:], strict=False)
    )


def test_a_rate_holds_in_any_window_across_workers(project):
    project.handlers("router.on('github', rate=(5, 1), key=lambda event: int(event.id) % 7)(ran)")
    project.worker("--processes", 2)
    project.put("github", "push", 0)
    began = project.wait_runs(1)[0]["at"]
    wait_for(
        lambda: time.time() > began + 0.7
    )  # a window that began then would let 9 through at once
    project.put("github", "push", *range(1, 16))
    assert is_within_rate(project.wait_runs(16), 5, 1)


def test_a_rate_that_is_redeployed_lower_holds_for_the_backlog(project):
    project.handlers("router.on('github', name='h', rate=(40, 1))(ran)")
    project.put("github", "push", *range(400))
    old = project.worker()
    project.wait_runs(41)
    old.terminate()
    old.wait()
    project.handlers("router.on('github', name='h', rate=(2, 1))(lambda e: ran(e, new=True))")
    project.worker()
    assert is_within_rate(project.wait_runs(6, new=True), 2, 1)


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
    project.store.changes.replay([event.job for event in events])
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
    project.configure(QUICK_LEASES)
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
    project.wait_runs(1)
    project.handlers(code.format("key=lambda event: 'same'"))
    old.terminate()
    wait_for(lambda: old.lines("stopping"))
    project.worker()
    project.put("github", "push", "new")
    project.release()
    assert [run["id"] for run in project.wait_runs(5)] == ["0", "1", "2", "3", "new"]


@pytest.mark.parametrize("how", ["paused", "unserved"])
@pytest.mark.parametrize("other_comes", ["before", "after"])
def test_a_stalled_source_does_not_keep_a_key_from_another(project, how, other_comes):
    project.handlers("""
        @router.on("github", key=lambda event: 1)
        @router.on("shop", key=lambda event: 1)
        def work(event):
            ran(event)
            hold()
    """)
    project.worker("--source", "github")
    shop = project.worker("--source", "shop")
    project.put("shop", "order", *range(5))
    wait_for(lambda: project.event("shop", 4).handlers[0].waiting)
    project.wait_runs(1)  # a worker that stops hands back a job that has not begun
    if other_comes == "before":
        project.put("github", "push", "a", "b")
        wait_for(lambda: project.event("github", "b").handlers[0].waiting)
    if how == "paused":
        project.store.changes.set_paused("shop", True)
    else:
        shop.terminate()
        wait_for(lambda: shop.lines("stopping"))
    project.release()
    project.wait_status("shop", 0, "done")
    project.put("github", "push", "a", "b")
    project.wait_status("github", "b", "done")
    project.store.changes.set_paused("shop", False)
    project.worker()
    assert [run["id"] for run in project.wait_runs(7)] == list("0ab1234")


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
    wait_for(lambda: project.counts("shop")["done"])
    if how == "paused":
        project.store.changes.set_paused("shop", True)
    else:
        shop.terminate()
    project.put("github", "push", 1)
    project.wait_status("github", 1, "done")


def test_a_job_that_rq_empty_deleted_is_put_back_with_its_key(project):
    project.handlers("router.on('github', key=lambda e: 1)(lambda event: (ran(event), hold()))")
    project.put("github", "push", 1, 2)
    worker = project.worker()
    wait_for(lambda: project.event("github", 2).handlers[0].waiting)
    worker.terminate()
    wait_for(lambda: worker.lines("stopping"))
    project.release()
    worker.wait()
    assert sum(queue.empty() for queue in Queue.all(project.store.redis)) == 1
    project.configure(QUICK_LEASES)
    project.worker()
    project.put("github", "push", 3)
    assert [run["id"] for run in project.wait_runs(3)] == ["1", "2", "3"]


def test_a_debounce_longer_than_an_hour_keeps_its_record(project):
    use_latest(project, options="debounce=7200")
    project.put("github", "issues", 1, data={"key": 7})
    project.drain()
    [record] = project.store.redis.keys(keys.ENTITY + "*")
    assert project.store.redis.ttl(record) > 10 * 7200  # its max_wait
    assert (project.event("github", 1).handlers[0].waiting, project.runs()) == (True, [])

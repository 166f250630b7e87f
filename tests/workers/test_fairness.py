"""Nobody waits for somebody else's trouble. The trouble lasts until the others are done."""

import pytest

from hookgate.store.redis import keys
from tests.harness import wait_for
from tests.workers.test_forwarding import destination

HUNG_AND_HEALTHY = """
    @router.on("github", "hang")
    def hung(event):
        ran(event, by="hung")
        hold()

    @router.on("github", "push")
    @router.on("shop")
    def healthy(event):
        ran(event, by="healthy")
"""


def test_hung_runs_stop_no_other_handler_source_or_forward(project, service):
    project.configure(destination(service.url))
    project.handlers(HUNG_AND_HEALTHY)
    project.put("github", "hang", *range(5000))
    project.worker()
    project.wait_runs(8)
    project.put("github", "push", *(f"p{n}" for n in range(50)))
    project.put("shop", "order", *range(50))
    project.wait_runs(100, by="healthy")
    wait_for(lambda: len(service.seen) == 50)
    assert len(project.runs(by="hung")) == 8


def test_one_slot_is_strictly_one_at_a_time_but_forwards_do_not_wait_for_it(project, service):
    project.configure(destination(service.url) + "rate = [1, 0.5]")
    project.handlers(HUNG_AND_HEALTHY)
    project.worker("--concurrency", 1)
    project.put("github", "hang", "hung")
    project.wait_runs(1)
    project.put("github", "push", *range(5))
    wait_for(lambda: len(service.seen) == 5)  # by now, more slots would have lent a spare one
    assert project.runs(by="healthy") == []
    project.release()
    project.wait_runs(5, by="healthy")


def test_a_tenant_whose_runs_hang_does_not_stop_the_handlers_other_tenants(project):
    project.handlers(
        "router.on('shop')(lambda e: (ran(e, tenant=e.tenant), e.tenant == 'ok' or hold()))"
    )
    project.put("shop", "order", *range(500), tenant="stuck")
    project.worker()
    project.wait_runs(8)
    project.put("shop", "order", *range(30), tenant="ok")
    project.wait_runs(30, tenant="ok")
    assert len(project.runs(tenant="stuck")) == 8


def test_a_handler_that_hangs_for_every_tenant_takes_a_bounded_number_of_threads(project):
    project.handlers(HUNG_AND_HEALTHY)
    for tenant in range(50):
        project.put("github", "hang", 1, 2, tenant=f"t{tenant}")
    project.worker("--concurrency", 2)
    project.wait_runs(4, by="hung")
    for n in range(3):
        project.put("shop", "order", n)
        project.wait_status("shop", n, "done")
    assert len(project.runs(by="hung")) == 4


@pytest.mark.parametrize("other", ["handler", "source", "tenant"])
def test_an_event_behind_a_backlog_takes_the_next_turns(project, other):
    project.handlers("""
        router.on("github", "bulk", name="bulk")(lambda event: (ran(event), time.sleep(0.003)))
        router.on("github", "push", name="push")(ran)
        router.on("shop", name="shop")(ran)
    """)
    project.put("github", "bulk", *range(400), tenant="noisy" * (other == "tenant"))
    source, type = {"handler": ("github", "push"), "source": ("shop", "a")}.get(
        other, ("github", "bulk")
    )
    project.put(source, type, "lone", tenant="quiet" * (other == "tenant"))
    project.drain("--concurrency", 1)
    ids = [run["id"] for run in project.runs()]
    assert ids.index("lone") < 5
    assert [id for id in ids if id != "lone"] == [str(n) for n in range(400)]


@pytest.mark.parametrize("gate", ["", "concurrency=1", "key=lambda event: 1", "rate=(1, 0.01)"])
def test_a_large_replay_takes_turns_with_fresh_events_at_any_gate(project, gate):
    project.handlers("router.on('github', name='h', attempts=1)(lambda event: 1 / 0)")
    project.put("github", "push", *range(300))
    project.drain()
    project.handlers(
        f"router.on('github', name='h', {gate})(lambda e: (ran(e), hold(), time.sleep(0.003)))"
    )
    project.worker("--concurrency", 4 if gate else 1)
    project.run("events", "replay", "--status", "dead", "--yes")
    project.wait_runs(1)
    project.put("github", "push", "a", "b", "c")
    if "key" in gate:
        wait_for(lambda: project.event("github", "c").handlers[0].waiting)
    project.release()
    project.wait_status("github", "c", "done")
    ids = [run["id"] for run in project.wait_runs(303)]
    assert [id for id in ids[:40] if id.isalpha()] == ["a", "b", "c"]


def test_while_a_destination_is_down_its_waiting_events_keep_their_attempts(project, service):
    active, most = [], [0]

    def answer(request):
        active.append(request)
        most.append(len(active) if len(service.seen) > 20 else 0)
        active.remove(request)
        return (200 if service.released.is_set() else 503), {}, b""

    service.answer = answer
    project.configure(destination(service.url, more='secret_env = "SECRET"\nattempts = 2'))
    project.put("github", "push", *range(200))
    project.worker()
    wait_for(lambda: len(service.seen) > 28)
    assert max(most) == 1
    assert "The destination billing went down" in project.run("stats").stdout
    service.released.set()
    wait_for(lambda: project.counts("github") == {"done": 200})
    assert len(service.seen) < 260
    assert "went down" not in project.run("stats").stdout


def test_tenants_that_hang_one_after_another_leave_slots_for_the_rest(project):
    project.handlers("router.on('shop')(lambda e: (ran(e, by=e.tenant), e.type == 'ok' or hold()))")
    project.worker()
    for tenant, runs in {"a": 8, "b": 2, "c": 2}.items():
        project.put("shop", "hang", *range(20), tenant=tenant)
        project.wait_runs(runs, by=tenant)
    project.put("shop", "hang", "long", tenant="healthy")
    project.put("shop", "ok", *range(30), tenant="healthy")
    project.wait_runs(31, by="healthy")
    assert len(project.runs()) == 8 + 2 + 2 + 31


def test_a_worker_whose_slots_are_all_held_leaves_redis_alone(project, redis_server):
    project.handlers("""
        router.on("github", name="hung")(lambda event: (ran(event), hold()))
        router.on("shop", rate=(1, 0.5))(ran)
    """)
    project.put("github", "hang", *range(20))
    project.worker()
    project.wait_runs(8)
    project.put("shop", "tick", *range(4))  # its runs mark the time
    project.wait_runs(9)
    redis_server.client.config_resetstat()
    project.wait_runs(12)
    assert redis_server.client.info("commandstats")["cmdstat_evalsha"]["calls"] < 300


def test_many_sources_that_wait_for_one_limit_hold_up_no_other(project):
    names = [f"s{n}" for n in range(150)]
    tables = "".join(f'[sources.{n}]\nsender = "github"\nsecret_env = "SECRET"\n' for n in names)
    project.configure(sources=tables)
    project.handlers(f"""
        for name in {names[1:]}:
            router.on(name, name="limited", rate=(1, 3600))(id)
        router.on("s0")(ran)
    """)
    for name in reversed(names):
        project.put(name, "push", 1)
    project.worker()
    project.wait_status("s0", 1, "done")


def test_a_paused_source_leaves_the_turns_and_returns_to_them(project, redis_server):
    project.handlers(HUNG_AND_HEALTHY)
    project.run("pause", "github")
    project.put("github", "push", 1, 2)
    project.worker()
    wait_for(lambda: not redis_server.client.keys(keys.TURNS + "*"))
    assert [wait.jobs for wait in project.store.stats.waits(["github"])] == [2]
    project.run("resume", "github")
    project.wait_runs(2)

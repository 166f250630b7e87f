"""Timeouts, crashes, kills and shutdowns."""

import os
import signal
import time

import psutil
import pytest

from hookgate.store.queue.claims import Demand
from hookgate.store.redis import keys
from tests.harness import QUICK_LEASES, wait_for
from tests.workers.test_turns import claims_of

HOLDING = """
    @router.on("github", key=lambda event: event.json.get("key"))
    def work(event):
        ran(event)
        hold()
"""


def is_gone(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


@pytest.mark.parametrize(
    ("kind", "body"), [("def", "hold('never')"), ("async def", "await asyncio.sleep(999)")]
)
def test_a_timeout_fails_the_attempt_and_shows_where_it_was(project, kind, body):
    project.handlers(f"""
        @router.on("github", timeout=1.5, attempts=2)
        {kind} slow(event):
            ran(event)
            try:
                {body}
            except Exception:
                pass
    """)
    project.put("github", "push", 1)
    project.worker()
    attempts = project.wait_status("github", 1, "dead").handlers[0].attempts
    assert [a.outcome for a in attempts] == ["failed", "failed"]
    assert body in attempts[0].detail
    assert "HandlerTimeout: ran past its timeout of 1.5 s" in attempts[0].detail
    assert len({run["pid"] for run in project.runs()}) == 1


@pytest.mark.parametrize(
    ("kind", "body"),
    [
        (
            "def",
            "subprocess.Popen(['sh', '-c', 'echo $$ >> pids; exec sleep 999']); time.sleep(99)",
        ),
        ("async def", "time.sleep(999)"),
        ("async def", "await asyncio.to_thread(time.sleep, 999)"),
    ],
)
def test_a_hung_handler_costs_its_process_and_never_runs_beside_its_retry(project, kind, body):
    project.handlers(f"""
        import psutil, subprocess

        @router.on("github", "hang", timeout=2, attempts=2)
        {kind} hung(event):
            alive = [p.pid for p in psutil.process_iter(["status"]) if p.info["status"] != "zombie"]
            ran(event, alive=alive)
            {body}

        @router.on("github", "push", attempts=1)
        {kind} beside(event):
            ran(event)
            {"time.sleep(6)" if kind == "def" else "await asyncio.sleep(6)"}
    """)
    project.put("github", "push", "beside")
    project.put("github", "hang", "hung")
    project.worker()
    attempts = project.wait_status("github", "hung", "dead").handlers[0].attempts
    assert "would not stop" in attempts[-1].detail
    first, second = project.runs(id="hung")
    assert first["pid"] not in second["alive"]
    project.wait_status("github", "beside", "done")
    if kind == "def":
        assert len(project.runs(id="beside")) == 1
        programs = [int(pid) for pid in (project.directory / "pids").read_text().split()]
        wait_for(lambda: all(map(is_gone, programs)))
        assert programs[0] not in second["alive"]


@pytest.mark.parametrize("crash", ["ctypes.string_at(0)", "os._exit(0)", "os.kill(os.getpid(), 9)"])
def test_a_handler_that_kills_its_process_dies_and_its_neighbours_do_not(project, crash):
    project.handlers(f"""
        import ctypes

        @router.on("github", attempts=1)
        def work(event):
            time.sleep(0.1 if event.id == "poison" else 0.4)
            if event.id == "poison":
                {crash}
    """)
    project.put("github", "push", "a", "poison", "b")
    project.drain()
    assert [project.event("github", id).status for id in ("a", "poison", "b")] == [
        *("done", "dead", "done")
    ]
    assert project.history("github", "poison") == ["crashed"] * 5


def test_a_handler_that_never_lets_python_run_is_ended(project):
    project.configure(QUICK_LEASES)
    project.handlers("""
        import ctypes

        @router.on("github", timeout=2)
        def work(event):
            first = not released()
            ran(event)
            if first:
                ctypes.PyDLL(None).sleep(999)
    """)
    project.put("github", "push", 1)
    worker = project.worker()
    project.wait_runs(1)
    project.release()
    project.wait_status("github", 1, "done")
    assert project.history("github", 1) == ["crashed", "done"]
    assert "handlers.py" in worker.output


def test_a_killed_workers_job_and_key_are_recovered_even_after_rq_info(project, redis_server):
    project.configure(QUICK_LEASES)
    project.handlers(HOLDING)
    project.put("github", "push", 1, 2, data={"key": "k"})
    project.put("github", "push", 3)
    killed = project.worker()
    project.wait_runs(2)
    killed.kill_all()
    lease = redis_server.client.zrange(keys.LEASES, -1, -1, withscores=True)[0][1] / 1e6
    assert lease <= time.time() + project.config.workers.lease
    project.run("info", "--url", redis_server.url, program="rq")
    project.release()
    project.worker()
    for id in (1, 2, 3):
        project.wait_status("github", id, "done")
    assert [run["id"] for run in project.runs() if run["id"] != "3"] == ["1", "1", "2"]
    assert {run["attempt"] for run in project.runs()} == {1}


def test_a_healthy_long_job_keeps_its_worker_past_the_lease(project):
    project.configure(QUICK_LEASES)
    project.handlers("""
        import ctypes

        @router.on("github")
        def work(event):
            ran(event)
            ctypes.PyDLL(None).sleep(8)  # no other thread of this process can run meanwhile
    """)
    project.worker("--processes", 2)
    project.put("github", "push", 1)
    project.wait_status("github", 1, "done")
    assert len(project.runs()) == 1


def test_a_frozen_worker_cannot_overwrite_a_newer_outcome(project):
    project.configure(QUICK_LEASES)
    project.handlers("""
        @router.on("github")
        def work(event):
            first = not (HERE / "runs.jsonl").exists()
            ran(event)
            if first:
                hold()
                raise Reject("too late")
    """)
    worker = project.worker("--processes", 2)
    project.put("github", "push", 1)
    pid = project.wait_runs(1)[0]["pid"]
    os.kill(pid, signal.SIGSTOP)
    project.wait_status("github", 1, "done")
    project.release()
    os.kill(pid, signal.SIGCONT)
    wait_for(lambda: worker.lines("lease lost"))
    assert project.history("github", 1) == ["crashed", "done"]


def test_sigterm_lets_running_jobs_finish_and_claims_no_more(project):
    project.handlers(HOLDING)
    project.put("github", "push", 1, 2, 3)
    worker = project.worker("--concurrency", 2)
    project.wait_runs(2)
    worker.signal_all(signal.SIGTERM)
    wait_for(lambda: worker.lines("stopping"))
    project.release()
    assert worker.wait() == 0
    assert [project.event("github", id).status for id in (1, 2, 3)] == ["done", "done", "queued"]


@pytest.mark.parametrize("impatient", [False, True])
def test_what_cannot_finish_is_handed_back_without_spending_an_attempt(project, impatient):
    project.configure(QUICK_LEASES)
    project.handlers(HOLDING)
    project.put("github", "push", 1)
    worker = project.worker()
    pid = project.wait_runs(1)[0]["pid"]
    worker.terminate()
    wait_for(lambda: (impatient and worker.terminate()) or worker.poll() is not None, every=0.3)
    assert worker.returncode == 0
    assert is_gone(pid)
    assert project.history("github", 1) == ["returned"]
    project.release()
    project.drain()
    assert [run["attempt"] for run in project.runs()] == [1, 1]


def test_a_dead_process_is_replaced_and_a_dead_supervisor_leaves_no_orphans(project):
    project.handlers(HOLDING)
    project.put("github", "push", 1)
    worker = project.worker()
    os.kill(project.wait_runs(1)[0]["pid"], signal.SIGKILL)
    replacement = project.wait_runs(2)[1]["pid"]
    worker.kill()
    wait_for(lambda: is_gone(replacement))


def test_jobs_claimed_ahead_go_back_when_handlers_turn_slow(project):
    project.handlers("""
        from hookgate.config.loading import load_config
        from hookgate.store.store import Store

        stats = Store(load_config()).stats

        @router.on("github")
        def work(event):
            if event.id == "slow":
                ran(event, claimed=stats.census("github")["github"].events["running"])
                hold()
    """)
    project.put("github", "push", *range(500), "slow", *range(500, 900))
    project.worker("--concurrency", 1)
    assert project.wait_runs(1)[0]["claimed"] > 1
    wait_for(lambda: project.counts("github")["running"] == 1)
    project.drain()
    assert project.counts("github")["done"] == 900


def test_after_two_kills_each_long_job_gets_a_process_of_its_own(project):
    project.handlers(HOLDING)
    project.put("github", "push", *range(8))
    project.worker()
    for count in (8, 16):
        os.kill(project.wait_runs(count)[-1]["pid"], signal.SIGKILL)
    assert len({run["pid"] for run in project.wait_runs(24)[16:]}) == 8


def test_only_so_many_suspects_have_a_process_at_once(project):
    project.handlers(HOLDING.replace('"github",', '"github", name="github0",'))
    project.put("github", "push", *range(6))
    for name in ("first", "second"):
        claims_of(project, worker=name).exchange([], Demand(6))()
        project.store.upkeep.recover(gone={name: "It was killed."})
    worker = project.worker("--concurrency", 2)
    project.wait_runs(4)
    looked = project.store.redis.get
    for _ in range(2):  # each of the supervisor's looks could start another
        last = looked(keys.LEASES_CHECKED)
        wait_for(lambda last=last: looked(keys.LEASES_CHECKED) != last)
    assert len(worker.children()) == 1 + 4
    project.release()
    wait_for(lambda: project.counts("github") == {"done": 6})


def test_handlers_that_will_not_stop_cost_a_bounded_number_of_processes(project):
    project.handlers("""
        @router.on("github", "hang", timeout=0.1, attempts=1)
        def hung(event):
            ran(event)
            time.sleep(999)

        @router.on("github", "long")
        def long(event):
            ran(event)
            hold()
    """)
    worker = project.worker()
    for n in range(3):
        project.put("github", "long", f"long{n}")
        project.wait_runs(1, id=f"long{n}")
        project.put("github", "hang", f"hung{n}")
        wait_for(
            lambda n=n: (
                len(worker.lines("a handler will not stop, so its process is being replaced")) > n
            )
        )
        wait_for(lambda n=n: len(project.store.stats.workers()) == min(n + 2, 3))
    project.put("github", "long", "late")  # the third process may not retire yet, so it goes on
    assert project.wait_runs(1, id="late")[0]["pid"] == project.runs(id="hung2")[0]["pid"]
    assert len(worker.children()) == 3
    project.release()
    wait_for(lambda: project.counts("github") == {"done": 4, "dead": 3})
    assert len(project.runs()) == 7


def test_a_worker_that_makes_no_progress_loses_its_jobs_though_its_supervisor_lives(project):
    project.configure(QUICK_LEASES)
    project.handlers("""
        def key(event):
            if event.id == "blocks" and not released("key"):
                ran(event, blocked=True)
                hold("never")

        @router.on("github", key=key)
        def work(event):
            ran(event)
            hold()
    """)
    project.worker()
    project.put("github", "push", "long")
    project.wait_runs(1)
    project.put("github", "push", "blocks")
    project.wait_runs(1, blocked=True)
    project.release("key"), project.release()
    for id in ("long", "blocks"):
        project.wait_status("github", id, "done")
        assert project.history("github", id) == ["crashed", "done"]


@pytest.mark.parametrize(
    ("code", "cause"),
    [
        ("import no_such_module", "no_such_module"),
        ("router.on_startup(lambda: 1 / 0)", "ZeroDivisionError"),
        ("router.latest('shop')(lambda event, current: None)", "key= and fetch="),
    ],
)
def test_a_worker_that_cannot_start_says_why_and_touches_no_event(project, code, cause):
    project.handlers(code)
    project.put("github", "push", 1)
    failed = project.run("worker", check=False)
    assert failed.returncode == 1
    assert cause in failed.stdout
    assert project.event("github", 1).status == "queued"


def test_an_exit_in_an_async_subtask_fails_only_its_handler(project):
    project.handlers("""
        async def step(event):
            if event.id == "exits":
                raise SystemExit(2)

        @router.on("github", attempts=1)
        async def work(event):
            await asyncio.gather(step(event))
    """)
    project.worker()
    for id, status in [("exits", "dead"), ("later", "done")]:
        project.put("github", "push", id)
        project.wait_status("github", id, status)


def test_an_async_handlers_subprocess_ends_with_its_timeout(project):
    project.handlers("""
        @router.on("github", timeout=3, attempts=1)
        async def work(event):
            program = await asyncio.create_subprocess_exec("sleep", "999")
            ran(event, program=program.pid)
            await program.wait()
    """)
    project.put("github", "push", 1)
    project.worker()
    project.wait_status("github", 1, "dead")
    wait_for(lambda: is_gone(project.runs()[0]["program"]))

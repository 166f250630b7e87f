"""It is really RQ: its jobs, its tools and its stock worker."""

import os
import signal
from contextlib import suppress

import psutil
import pytest
from rq import Queue, Worker
from rq.command import send_shutdown_command
from rq.job import Job
from rq.registry import FailedJobRegistry

from tests.harness import QUICK_LEASES, wait_for

QUEUE = "hookgate-github"


@pytest.fixture
def stock(project, redis_server):
    def start():
        options = ["--url", redis_server.url, "--serializer", "json", "--with-scheduler", QUEUE]
        unset = {"REDIS_URL": None, "HOOKGATE_CONFIG": None}
        workers.append(project.start("worker", *options, program="rq", env=unset))
        return workers[-1]

    workers = []
    yield start
    # A work-horse has a process group of its own, and would go on writing during the audit.
    for worker in workers:
        worker.signal_all(signal.SIGSTOP)
        with suppress(psutil.NoSuchProcess):
            for child in worker.children():
                with suppress(psutil.NoSuchProcess):
                    child.kill()


def test_a_stored_event_is_a_job_that_rq_reads_like_its_own(project):
    project.put("github", "push<b>\x1b", "id-1")
    redis = project.store.redis
    [ours] = Queue(QUEUE, redis, serializer="json").jobs
    theirs = Queue("theirs", redis, serializer="json").enqueue(
        "hookgate_workers.run", job_timeout=-1, result_ttl=-1, failure_ttl=-1
    )
    theirs = Job.fetch(theirs.id, redis, serializer="json")
    for name in (
        "func_name",
        "args",
        "kwargs",
        "timeout",
        "failure_ttl",
        "is_queued",
    ):
        assert getattr(ours, name) == getattr(theirs, name)
    assert abs((ours.created_at - theirs.created_at).total_seconds()) < 60
    assert (ours.origin, ours.description) == (QUEUE, "github")
    theirs.delete()


def test_rq_info_suspend_resume_and_shutdown(project, redis_server):
    def rq(command):
        return project.run(command, "--url", redis_server.url, program="rq").stdout

    project.handlers("router.on('github')(lambda event: ran(event))")
    project.worker()
    [worker] = wait_for(lambda: Worker.all(project.store.redis))
    wait_for(lambda: Worker.all(project.store.redis)[0].get_state() == "idle")
    rq("suspend")
    project.put("github", "push", 1)
    wait_for(lambda: Worker.all(project.store.redis)[0].get_state() == "suspended")
    info = rq("info")
    assert QUEUE in info
    assert worker.name in info
    assert project.event("github", 1).status == "queued"
    rq("resume")
    project.wait_status("github", 1, "done")
    send_shutdown_command(project.store.redis, worker.name)
    wait_for(lambda: worker.name not in [w.name for w in Worker.all(project.store.redis)])


def test_a_stock_worker_succeeds_retries_fans_out_and_dead_letters(project, stock):
    project.handlers("""
        @router.on("github", "push", key=lambda event: "one", attempts=2)
        def work(event):
            ran(event)
            assert event.id == "good" or (event.id == "late" and event.attempt == 2) or released()

        @router.on("github", "push")
        async def announce(event):
            publish("seen", {}, id=event.id)
    """)
    project.put("github", "push", "good", "late", "bad")
    project.put("github", "star", "other")
    stock()
    for id, status in [("good", "done"), ("late", "done"), ("bad", "dead"), ("other", "unhandled")]:
        project.wait_status("github", id, status, timeout=120)
    project.wait_status("app", "bad", "queued")
    assert sorted(run["id"] for run in project.runs()) == ["bad", "bad", "good", "late", "late"]

    redis, bad = project.store.redis, project.event("github", "bad").job
    wait_for(lambda: Worker.all(redis)[0].get_state() == "idle")
    failed = FailedJobRegistry(QUEUE, redis, serializer="json")
    assert failed.get_job_ids() == [bad]
    job = Job.fetch(bad, redis, serializer="json")
    assert job.is_failed
    project.release()
    failed.requeue(bad)
    project.wait_status("github", "bad", "done")


def test_a_stock_worker_keeps_to_retention(project, stock):
    project.configure("[retention]\ndone = 0.01")
    project.handlers("router.on('github')(lambda event: ran(event))")
    project.put("github", "push", 1, 2)
    stock()
    wait_for(lambda: project.event("github", 1) is None)
    assert project.put("github", "push", 1) == ["duplicate"]
    project.wait_runs(2)
    wait_for(lambda: Worker.all(project.store.redis)[0].get_state() == "idle")


def test_a_job_that_a_stock_worker_cannot_start_is_a_dead_letter(project, stock):
    project.handlers("import no_such_module")
    project.serve()
    project.put("github", "push", 1)
    stock()
    job = project.wait_status("github", 1, "dead").job
    result = Job.fetch(job, project.store.redis, serializer="json").latest_result()
    assert "no_such_module" in result.exc_string


def test_a_job_whose_stock_fork_is_killed_runs_again(project, stock):
    project.configure(QUICK_LEASES)
    project.handlers("router.on('github')(lambda event: (ran(event), hold()))")
    project.serve()
    project.put("github", "push", 1)
    stock()
    os.kill(project.wait_runs(1)[0]["pid"], signal.SIGKILL)
    project.release()
    project.wait_status("github", 1, "done")
    assert FailedJobRegistry(QUEUE, project.store.redis).get_job_ids() == []


def test_a_job_that_was_popped_and_dropped_is_put_back(project):
    project.handlers("router.on('github')(lambda event: ran(event))")
    project.put("github", "push", 1)
    assert Queue(QUEUE, project.store.redis).pop_job_id()
    project.worker()
    project.wait_status("github", 1, "done")

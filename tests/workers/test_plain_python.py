"""What works in a plain Python program works in a handler, and leaves others alone."""

import pytest

from tests.harness import Project, wait_for


def test_multiprocessing_ends_its_children_as_usual(project):
    project.handlers("""
        import multiprocessing, signal

        @router.on("github", attempts=1, timeout=30)
        def work(event):
            context = multiprocessing.get_context(event.type)
            with context.Pool(2) as pool:
                total = sum(pool.map(abs, [-1, -2]))
            child = context.Process(target=time.sleep, args=[999])
            child.start()
            child.terminate()
            child.join()
            ran(event, total=total, code=child.exitcode)
    """)
    project.put("github", "fork", *range(20))
    project.put("github", "spawn", "spawned")
    project.drain("--concurrency", 4)
    assert [(run["total"], run["code"]) for run in project.runs()] == [(3, -15)] * 21


@pytest.mark.parametrize("method", ["fork", "forkserver"])
def test_another_handlers_look_at_the_children_does_not_take_an_exit_code(project, method):
    project.handlers("""
        import multiprocessing, sys, threading

        def look(over):  # as each Process.start() does
            while not over.is_set():
                multiprocessing.active_children()

        @router.on("github", attempts=1, timeout=60)
        def work(event):
            sys.setswitchinterval(1e-5)
            threading.Thread(target=look, args=[over := threading.Event()]).start()
            codes = set()
            for _ in range(25):
                child = multiprocessing.get_context(event.type).Process(target=os._exit, args=[7])
                child.start()
                child.join()
                codes.add(child.exitcode)
            over.set()
            ran(event, codes=list(codes))
    """)
    project.put("github", method, 1)
    project.drain()
    assert [run["codes"] for run in project.runs()] == [[7]]


def test_an_async_handlers_program_can_be_terminated(project):
    project.handlers("""
        @router.on("github", attempts=1, timeout=10)
        async def work(event):
            program = await asyncio.create_subprocess_exec("sleep", "999")
            program.terminate()
            ran(event, code=await program.wait())
    """)
    project.put("github", "push", 1)
    project.drain()
    assert [run["code"] for run in project.runs()] == [-15]


def test_a_forked_child_that_exits_does_not_become_a_worker(project):
    project.handlers("""
        @router.on("github", attempts=1, timeout=10)
        def work(event):
            if not (child := os.fork()):
                raise SystemExit(7)
            ran(event, code=os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))
    """)
    project.put("github", "push", 1)
    project.drain()
    assert [run["code"] for run in project.runs()] == [7]


def test_a_changed_directory_is_logged_as_an_error(project):
    project.handlers("""
        from os import chdir

        router.on_startup(lambda: chdir(HERE))
        router.on("github", name="mover")(lambda event: chdir(HERE.parent))
    """)
    project.put("github", "push", 1)
    worker = project.start("worker", "--burst")
    assert worker.wait() == 0
    [line] = [line for line in worker.lines() if "working directory" in line["event"]]
    assert (line["level"], line["handler"], line["id"]) == ("error", "mover", "1")


def test_an_async_handler_that_blocks_is_named_and_costs_others_no_attempt(project):
    project.handlers("""
        waiting = asyncio.Event()

        async def step():
            await waiting.wait()
            time.sleep(2.5)

        @router.on("github", name="blocker")
        async def blocker(event):
            await asyncio.gather(step())

        @router.on("shop", timeout=2)
        async def innocent(event):
            waiting.set()
            for _ in range(5):
                await asyncio.sleep(0.01)
    """)
    project.put("github", "push", 1)
    project.put("shop", "order", 1)
    worker = project.worker()
    [line] = wait_for(lambda: worker.lines("an async handler is blocking the others"))
    assert (line["handler"], "in step" in line["traceback"]) == ("blocker", True)
    project.wait_status("shop", 1, "done")
    assert project.history("shop", 1) == ["done"]


@pytest.mark.parametrize("kind", ["def", "async def"])
def test_a_thread_that_a_handler_leaves_running_is_waited_for(project, kind):
    project.handlers(f"""
        import threading

        @router.on("github")
        {kind} work(event):
            threading.Thread(target=lambda: (threading.main_thread().join(), ran(event))).start()
            ran(event, daemon=threading.Thread().daemon)
    """)
    project.put("github", "push", 1)
    assert project.drain().stderr == ""
    assert [run.get("daemon") for run in project.runs()] == [False, None]


def test_a_handler_that_hangs_in_a_task_of_its_own_is_ended(project):
    project.handlers("""
        async def step():
            time.sleep(999)

        @router.on("github", timeout=0.2, attempts=1)
        async def work(event):
            await asyncio.gather(step())
    """)
    project.put("github", "push", 1)
    project.worker()
    assert "in step" in project.wait_status("github", 1, "dead").handlers[0].attempts[0].detail


@pytest.mark.parametrize("mistake", ["1 / 0", "raise SystemExit('no settings')"])
def test_errors_keep_their_frames_in_a_folder_named_hookgate(tmp_path, redis_server, mistake):
    with Project(tmp_path / "hookgate", redis_server.url) as project:
        (project.directory / "helper.py").write_text(f"def fail():\n    {mistake}")
        project.handlers("import helper\nhelper.fail()")
        at_import = project.run("check", check=False).stdout
        project.handlers("import helper\nrouter.on('github', attempts=1)(lambda e: helper.fail())")
        project.put("github", "push", 1)
        project.drain()
        in_a_run = project.event("github", 1).handlers[0].attempts[0].detail
    for text in (at_import, in_a_run):
        assert text.count('  File "') == 2
        assert 'hookgate/helper.py", line 2, in fail' in text

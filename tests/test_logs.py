"""Logs have one format, and trouble with them is never a delivery's or a handler's."""

import json
import os
import pty
import signal
import socket
import subprocess
import textwrap
from contextlib import contextmanager, suppress

import pytest

from tests.harness import BIN, SECRET, is_listening, wait_for

pytestmark = pytest.mark.full_install  # structlog uses rich if it is there

DROPPED = "log lines were dropped"


def socket_pair():
    return tuple(end.detach() for end in socket.socketpair())


@contextmanager
def started(project, *arguments, connect=os.pipe):
    """The process, and the far end of its output."""
    ours, theirs = connect()
    command = [BIN / "hookgate", *map(str, arguments)]
    options = {"stdin": subprocess.DEVNULL, "stdout": theirs, "stderr": theirs}
    process = subprocess.Popen(command, cwd=project.directory, start_new_session=True, **options)
    os.close(theirs)
    with os.fdopen(ours, "rb") as output:
        try:
            yield process, output
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()


@pytest.mark.parametrize("connect", [os.pipe, socket_pair, pty.openpty])
def test_handlers_go_on_while_nobody_reads_and_each_line_is_shown_or_counted(project, connect):
    project.set_env(HOOKGATE_LOG_FORMAT="json")
    project.handlers("""
        import logging, subprocess, sys

        LINE = "x" * 999

        @router.on("github", "flood", attempts=1)
        def flood(event):
            for _ in range(3000):
                print(LINE)
                print(LINE, file=sys.stderr)
                logging.info(LINE)
            subprocess.run(f"yes {LINE} | head -n 3000", shell=True, check=True)
    """)
    with started(project, "worker", connect=connect) as (_, output):
        project.put("github", "flood", 1)
        project.wait_status("github", 1, "done")
        shown = dropped = 0
        while shown + dropped < 12_002:  # with the worker's first line, and the attempt's
            line = output.readline().strip()
            fields = {} if line == b"x" * 999 else json.loads(line)
            if fields.get("event") == DROPPED:
                dropped += fields["lines"]
            else:
                shown += 1
        assert (shown + dropped, dropped > 0) == (12_002, True)
        project.put("github", "later", 2)
        assert json.loads(output.readline())["type"] == "later"


def test_the_last_words_of_a_killed_worker_are_passed_on(project):
    project.handlers("""
        @router.on("github")
        def work(event):
            print("last words")
            os.killpg(0, 9)
    """)
    project.put("github", "push", 1)
    with started(project, "worker") as (_, output):
        assert output.read().endswith(b"last words\n")


@pytest.mark.parametrize("closed", [False, True])
def test_the_ingress_answers_and_stops_whatever_becomes_of_its_output(project, closed):
    with started(project, "serve", "--port", project.port) as (ingress, output):
        wait_for(lambda: is_listening(project.port))
        if closed:
            output.close()
        for n in range(300):  # more than a pipe holds
            assert project.post("shop", "t" * 250, id=f"{n:0250}").status == 200
        ingress.terminate()
        ingress.wait()


@pytest.mark.parametrize("connect", [os.pipe, socket_pair])
def test_a_worker_whose_output_is_closed_stops_and_fails_no_event(project, connect):
    project.handlers("""
        @router.on("github", attempts=1)
        def work(event):
            print("working", flush=True)
            time.sleep(0.05)
            print("still working", flush=True)
    """)
    with started(project, "worker", "--concurrency", 1, connect=connect) as (worker, output):
        output.readline()
        output.close()
        project.put("github", "push", *range(40))
        worker.wait()
    assert project.event("github", 39).status == "queued"
    project.drain()
    assert {project.event("github", id).status for id in range(40)} == {"done"}


def test_an_idle_worker_stops_too(project):
    with started(project, "worker") as (worker, output):
        output.readline()
        output.close()
        worker.wait()


def test_a_handler_cannot_close_the_output_of_others(project):
    project.handlers("""
        import sys

        router.on("github", attempts=1)(lambda event: (print("run", event.id), sys.stdout.close()))
    """)
    project.put("github", "push", 1, 2)
    assert "run 2" in project.drain("--concurrency", 1).stdout


def test_lines_that_a_full_disk_refused_are_counted(project):
    project.handlers("""
        import logging

        @router.on("github", attempts=1)
        def work(event):
            working = os.dup(1)
            os.dup2(os.open("/dev/full", os.O_WRONLY), 1)
            print("lost")
            logging.info("lost")
            logging.info("lost")
            os.dup2(working, 1)
    """)
    worker = project.worker()
    project.put("github", "push", 1)
    project.wait_status("github", 1, "done")
    assert [line["lines"] for line in wait_for(lambda: worker.lines(DROPPED))] == [2]


SETUPS = {
    "none": "pass",
    "structlog": """
        structlog.configure(
            processors=[structlog.processors.add_log_level, structlog.dev.ConsoleRenderer()],
            cache_logger_on_first_use=True,
        )
        logging.basicConfig(level=logging.INFO, force=True)
    """,
    "stdlib": """
        structlog.configure(
            processors=[structlog.stdlib.filter_by_level, structlog.processors.JSONRenderer()],
            logger_factory=structlog.stdlib.LoggerFactory(),
            wrapper_class=structlog.stdlib.BoundLogger,
        )
        logging.config.dictConfig({
            "version": 1,
            "handlers": {
                "console": {"class": "logging.StreamHandler"},
                "file": {"class": "logging.FileHandler", "filename": "own.log"},
            },
            "root": {"handlers": ["console", "file"], "level": "INFO"},
            "loggers": {"mine": {"handlers": ["console"]}},
        })
    """,
}


@pytest.mark.parametrize("when", ["set_up()", "router.on_startup(set_up)"])
@pytest.mark.parametrize("setup", SETUPS)
def test_a_projects_own_logging_has_our_format_and_every_field(project, setup, when):
    body = textwrap.indent(textwrap.dedent(SETUPS[setup]), "    ")
    project.handlers(
        f"import logging.config, structlog\ndef set_up():\n{body}\n{when}\n"
        + textwrap.dedent("""
            @router.on("github", attempts=1)
            def work(event):
                fields = {"order": 7, "id": "mine", "key": os.environ["SECRET"]}
                structlog.get_logger().info("by structlog", **fields)
                logging.getLogger("mine").info("by %s", "logging", extra=fields | {"a": {(): 2}})
        """)
    )
    project.put("github", "push", "e1")
    worker = project.start("worker", "--burst")
    assert worker.wait() == 0
    assert len(worker.lines()) == len(worker.output.splitlines())
    for message in ("by structlog", "by logging"):
        [line] = worker.lines(message)
        wanted = {"source": "github", "id": "e1", "level": "info", "order": 7, "extra_id": "mine"}
        assert wanted.items() <= line.items()
    assert SECRET not in worker.output
    if setup == "stdlib":
        own = (project.directory / "own.log").read_text().splitlines()
        assert (json.loads(own[0])["event"], own[1]) == ("by structlog", "by logging")

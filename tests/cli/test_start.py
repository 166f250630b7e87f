"""What a process does to start, which neither the user's code nor a client must notice."""

import socket

import pytest

from hookgate.errors import ConfigError
from hookgate.process.startup import require_free
from tests.harness import free_port


def test_the_check_of_a_port_finds_a_listener_but_never_is_one(monkeypatch):
    with socket.create_server(("127.0.0.1", port := free_port())):
        monkeypatch.setattr(socket.socket, "listen", lambda *_: pytest.fail("it listened"))
        with pytest.raises(ConfigError, match="in use; try another --port"):
            require_free("127.0.0.1", port)
    require_free("127.0.0.1", port)


def test_the_users_code_is_loaded_with_the_collector_on(project):
    project.handlers("""
        import gc
        assert gc.isenabled()
        router.on("github")(ran)
    """)
    project.put("github", "push", 1)
    project.run("check")
    project.drain()
    assert project.runs()


def test_commands_and_workers_flush_a_file_that_the_handlers_leave_open(project):
    project.handlers("""
        notes = open(HERE / "notes", "a")
        notes.write("loaded ")
        router.on("github")(lambda event: notes.write("ran"))
    """)
    project.put("github", "push", 1)
    project.run("check")
    project.run("run", "github", 1)
    assert (project.directory / "notes").read_text() == "loaded loaded ran"
    project.drain()
    assert (project.directory / "notes").read_text() == "loaded " + "loaded ran" * 2

"""Imports are faster with the collector of cycles off, and the user's code must not notice."""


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

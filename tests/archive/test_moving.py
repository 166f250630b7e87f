"""Moving events, and what can go wrong with an archive."""

import os
import shutil
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import pytest

from hookgate.errors import ConfigError, StoreError
from hookgate.operating.archiving import archive_problem
from hookgate.senders import Delivery
from hookgate.store.history.archive import expiring, moving, schema
from hookgate.store.history.archive import sql as sql_module
from hookgate.store.history.interface import Query
from hookgate.store.history.retention import Retention
from hookgate.store.redis import keys
from tests.archive.postgres import PASSWORD, PostgresServer, postgres_program
from tests.archive.scenes import archive_all, ids, sql, use
from tests.console.scenes import hookgate, make, settle
from tests.harness import BIN, ROOT, program, wait_for
from tests.test_docs import blocks

FINE = "@router.on('shop')\ndef fine(event): ran(event)"


def in_redis(project):
    return len(project.store.redis.keys(keys.EVENT + "*"))


def before_release(monkeypatch, act):
    """Runs `act` once, between the archive's commit and the removal from Redis."""
    run_script = moving.run_script

    def intercepted(redis, request, *further):
        if isinstance(request, moving.Release):
            monkeypatch.setattr(moving, "run_script", run_script)
            act()
        return run_script(redis, request, *further)

    monkeypatch.setattr(moving, "run_script", intercepted)


def test_a_batch_that_is_slow_to_write_moves_in_parts(archived, monkeypatch):
    monkeypatch.setattr(moving, "_BATCH_SECONDS", 0)
    monkeypatch.setattr(moving, "_PUT_AT_ONCE", 2)
    make(archived, "done", *"abcde")
    assert [moving.move(archived.store) for _ in range(3)] == [2, 2, 1]
    assert (in_redis(archived), ids(archived)) == (0, [*"abcde"])


def test_events_with_many_references_expire_a_few_at_a_time(archived, monkeypatch):
    monkeypatch.setattr(expiring, "_BATCH_TERMS", 20)
    make(archived, "done", *"abcde", data={"items": [{"sku": n} for n in range(10)]})
    archive_all(archived)
    store, left = archived.store, []
    expiry = expiring.Expiry(store.archive(), Retention(archived.config))
    while expiry.step(store.history.now() + 10**15):
        left.append(store.archive().check())
    assert left[:2] == [3, 1]
    assert (ids(archived), sql(store.binding.url, "SELECT * FROM hookgate_terms")) == ([], [])


def test_an_event_that_changes_while_it_moves_keeps_the_change(archived, monkeypatch):
    make(archived, "done", "same", "duplicate", "replayed", "discarded")

    def meanwhile():
        assert (len(ids(archived)), archived.counts("shop")) == (4, {"done": 4})
        archived.put("shop", "order.paid", "duplicate")
        hookgate("events", "replay", "shop", "replayed", "--all")
        hookgate("events", "discard", "shop", "discarded")

    before_release(monkeypatch, meanwhile)
    archive_all(archived)
    assert ids(archived, statuses=("done",)) == ["same", "duplicate"]
    assert archived.counts("shop") == {"done": 2, "queued": 1}
    assert (archived.event("shop", "duplicate").duplicates, in_redis(archived)) == (1, 1)
    settle(archived, "shop", "done")
    archive_all(archived)
    assert archived.history("shop", "replayed") == ["done", "replayed", "done"]
    assert (
        archived.store.redis.keys(keys.COPIED) + archived.store.redis.keys(keys.ENDINGS + "*") == []
    )


def test_a_list_shows_each_event_once_while_they_move_both_ways(archived):
    names, store = [str(n) for n in range(350)], archived.store
    make(archived, "done", *names)
    jobs = [keys.event_job("shop", name) for name in names]

    def churn():
        for turn in range(6):
            archive_all(archived)
            store.changes.replay(jobs[turn::2], all=True)
            settle(archived, "shop", "done")

    with ThreadPoolExecutor(1) as pool:
        churning = pool.submit(churn)
        while not churning.done():
            for query in (Query(), Query(contains="{")):
                assert [h.job for h, fits in store.history.scan(query) if fits] == jobs[::-1]
        churning.result()


def test_an_id_that_comes_again_once_forgotten_is_a_second_event(archived):
    for turn in range(3):
        archived.store.accept("shop", [Delivery("1", "a", b"%d" % turn)], {}, remember=-120)
        if turn == 2:  # the others were set aside by the mover; this one is by a reader
            assert ids(archived, id="1") == ["1"] * 3
        settle(archived, "shop", "done")
        archive_all(archived)
    lines = hookgate("events", "export").stdout
    assert [line[-3] for line in lines.splitlines()] == ["0", "1", "2"]
    assert "Erased 3" in hookgate("events", "erase", "shop", 1, "--yes").output
    assert "Imported 3" in hookgate("events", "import", "-", input=lines).output
    assert hookgate("events", "export").stdout == lines


def test_events_wait_in_redis_while_the_database_is_down(project, monkeypatch):
    with PostgresServer("fsync=off") as server:
        use(project, server.url())
        project.handlers(FINE)
        make(project, "dead", "dead", source="github")
        project.serve()
        worker, store = project.worker(), project.store
        assert project.post("shop", "a", id="before").status == 200
        wait_for(lambda: project.runs() and in_redis(project) == 1)
        server.kill()
        for id in ("before", "during"):
            assert project.post("shop", "a", id=id).status == 200
        assert "archive is not available" in wait_for(lambda: archive_problem(store))[1]
        project.wait_runs(2)
        assert "archive is not available" in hookgate("events", "list", code=1).output
        assert "Discarded 1" in hookgate("events", "discard", "--status", "dead", "-y").output
        assert "cannot move to the archive" in project.run("stats", check=False).stdout
        assert "FAIL  archive" in project.run("check", check=False).stdout
        server.start()
        wait_for(lambda: not archive_problem(store) and not in_redis(project))
        wait_for(lambda: project.event("shop", "before").duplicates == 1)
        assert ids(project) == ["before", "during"]
        assert PASSWORD not in worker.output

        monkeypatch.setattr(sql_module, "_READ_SECONDS", 0.5)
        server.signal_all(signal.SIGSTOP)
        with pytest.raises(StoreError, match="did not answer"):
            ids(project)
        store.close()


def test_a_command_with_a_stray_archive_leaves_redis_as_it_was(archived):
    make(archived, "done", 1, 2)
    assert "Erased 1" in hookgate("events", "erase", "shop", 2, "--yes").output
    use(archived, "")
    assert "done" in hookgate("events", "list").output


def test_a_process_with_no_archive_drops_nothing_and_refuses(archived):
    make(archived, "done", 1)
    archive_all(archived)
    make(archived, "done", 2)
    use(archived, "")
    archived.store.redis.config_set("maxmemory", 1)
    archived.store.upkeep.tidy()
    archived.store.redis.config_set("maxmemory", 0)
    assert in_redis(archived) == 1
    assert "HOOKGATE_ARCHIVE_URL is not set" in hookgate("events", "list", code=1).output
    worker = archived.start("worker")
    wait_for(lambda: "HOOKGATE_ARCHIVE_URL is not set" in worker.output)
    hookgate("events", "use-archive", "--yes")
    assert ids(archived) == ["2"]


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        ("DELETE FROM hookgate_events", "has been emptied"),
        ("DROP TABLE hookgate_archive", "is empty"),
        ("UPDATE hookgate_archive SET id = 'other'", "is not the one"),
        ("UPDATE hookgate_archive SET version = 99", "upgrade hookgate"),
        (None, "history of another Redis"),
    ],
)
def test_the_wrong_archive_is_refused_and_nothing_moves(archived, damage, cause):
    make(archived, "done", 1)
    archive_all(archived)
    sql(archived.store.binding.url, damage) if damage else archived.store.redis.flushall()
    make(archived, "done", 2)
    for _ in range(2):  # a table that is gone first shows as a failed query
        with suppress(StoreError), pytest.raises(ConfigError, match=cause):
            archive_all(archived)
    assert cause in hookgate("events", "list", code=1).output
    assert in_redis(archived) == 1


def test_a_later_schema_is_migrated_once(archived, monkeypatch):
    make(archived, "done", 1)
    archive_all(archived)

    def add_table(connection):
        connection.exec_driver_sql("CREATE TABLE later (n integer)")

    monkeypatch.setattr(schema, "MIGRATIONS", [*schema.MIGRATIONS, add_table])
    for _ in range(2):
        assert "done" in hookgate("events", "list").output
    url = archived.store.binding.url
    assert sql(url, "SELECT version, (SELECT count(*) FROM later) FROM hookgate_archive") == [
        (len(schema.MIGRATIONS), 0)
    ]


@pytest.mark.parametrize(
    "url",
    ["mysql://u:hunter22@h/d", "postgresql://u:a@hunter22@h/d", "hunter22", "sqlite:///:memory:"],
)
def test_a_url_that_cannot_work_is_refused_without_its_password(project, url):
    project.set_env(HOOKGATE_ARCHIVE_URL=url)
    output = hookgate("events", "list", code=1).output
    assert "HOOKGATE_ARCHIVE_URL must look like" in output and "hunter22" not in output


def test_the_ingress_loads_no_sql_library(archived):
    code = """if True:
        import sys
        from hookgate.config.loading import load_config
        from hookgate.ingress import app
        app.Endpoints(load_config()).store.upkeep.tidy()
        assert not {"sqlalchemy", "psycopg"} & set(sys.modules)
    """
    subprocess.run([sys.executable, "-c", code], check=True)


def test_the_manuals_backup_and_restore(archived):
    url = archived.store.binding.url
    is_sqlite = url.startswith("sqlite")
    tools = Path(program("sqlite3") if is_sqlite else postgres_program("pg_dump")).parent

    def follow(heading):
        heading = f"### {heading} {'SQLite' if is_sqlite else 'PostgreSQL'}"
        env = {"PATH": f"{BIN}:{tools}:{os.environ['PATH']}", "ARCHIVE": url[len("sqlite:///") :]}
        for line in blocks(ROOT / "docs/archive.md", "sh", heading)[0].splitlines():
            if "use-archive" in line:
                assert "lacks events" in hookgate("events", "list", code=1).output
            archived.run("-c", line, program=shutil.which("sh"), env=env)

    make(archived, "done", "before", data={"customer": "c"})
    archive_all(archived)
    before = hookgate("events", "export").stdout
    follow("Back up")
    make(archived, "done", "after")
    archive_all(archived)
    make(archived, "queued", "waiting")
    if not is_sqlite:
        use(archived, archived.new_archive())
        assert "is empty" in archived.run("worker", check=False).stderr
    follow("Restore")
    archived.handlers(FINE)
    archived.drain()
    assert (ids(archived), in_redis(archived)) == (["before", "waiting"], 0)
    assert hookgate("events", "export", "--ref", "c").stdout == before
    assert archived.put("shop", "order.paid", "after") == ["duplicate"]

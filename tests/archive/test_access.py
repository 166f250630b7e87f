"""The audit trail and the API, with an archive."""

from hookgate.store.registry import audit
from tests.archive.scenes import archive_all, sql, use
from tests.console.clients import API, pages_of
from tests.console.scenes import hookgate, make


def test_the_archive_keeps_the_whole_trail(archived, open_console, monkeypatch):
    monkeypatch.setattr(audit, "KEPT", 3)
    client = open_console()

    def switch(times):
        for verb in ("pause", "resume") * times:
            client.post(f"{API}/sources/shop/{verb}")

    def actions():
        return [change["action"] for change in pages_of(client, "audit", "changes", limit=4)]

    switch(5)  # none is dropped before the archive has it
    assert actions() == ["resume", "pause"] * 5
    archive_all(archived)
    switch(1)
    assert archived.store.redis.zcard("hookgate:registry:audit") == 3
    assert actions() == ["resume", "pause"] * 6
    client.application.extensions["hookgate"].store.close()


def test_an_archive_from_before_the_trail_gains_its_table(archived):
    make(archived, "done", 1)
    archive_all(archived)
    url = archived.store.binding.url
    sql(url, "DROP TABLE hookgate_audit")
    sql(url, "UPDATE hookgate_archive SET version = 1")
    use(archived, url)
    hookgate("events", "replay", "shop", 1, "--all")
    archive_all(archived)
    assert sql(url, "SELECT count(*) FROM hookgate_audit") == [(1,)]


def test_the_feed_finds_what_was_archived_during_a_break(archived, open_console):
    client = open_console()
    make(archived, "done", "before")
    cursor = client.get(f"{API}/feed").json["next"]
    make(archived, "done", 1, 2, data={"n": 1})
    archive_all(archived)
    make(archived, "queued", 3)
    events = client.get(f"{API}/feed?cursor={cursor}").json["events"]
    assert [(e["id"], e["body"]) for e in events] == [
        ("1", '{"n": 1}'),
        ("2", '{"n": 1}'),
        ("3", "{}"),
    ]
    client.application.extensions["hookgate"].store.close()

"""Export, import and erase."""

import codecs
import json

import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from zstandard import decompress

from hookgate.operating.exporting import line_of
from hookgate.operating.importing import read_events
from hookgate.senders.names import storable
from hookgate.store.history.records import WholeEvent
from hookgate.store.packing import Payload
from hookgate.store.records import StoredEvent, StoredJob, StoredStep
from hookgate.store.redis import keys
from tests.archive.scenes import SHOP, archive_all, ids, sql, use
from tests.console.scenes import hookgate, make, settle
from tests.harness import SECRET

BOOK = "@router.on('shop', name='handlers.book')\ndef book(event): ran(event)"


def exported(*filters):
    return hookgate("events", "export", *filters).stdout_bytes


def start_afresh(project):
    project.store.redis.flushall()
    use(project, project.new_archive())


def test_an_export_brings_everything_back_and_runs_only_what_had_not_ended(anywhere, tmp_path):
    make(anywhere, "done", "text", data='{"a": "zoë\u2028\\ud800"}\r\n'.encode(), key="k")
    make(anywhere, "done", "text", type="twin", data=b"")
    make(anywhere, "dead", "dead", data=b"\xff\0", error="ValueError: " + "long " * 20)
    make(anywhere, "unhandled", "unhandled", headers={"x-note": f"\0 {SECRET}"})
    anywhere.put("shop", "order.paid", "text", tenant="acme")
    settle(anywhere, "shop", "done")
    archive_all(anywhere, dead=True)
    make(anywhere, "retrying", "retrying")
    make(anywhere, "queued", "queued")
    path, causes = tmp_path / "events.jsonl", anywhere.store.stats.causes()
    hookgate("events", "export", "--output", path)
    assert SECRET not in path.read_text()
    assert path.stat().st_mode & 0o077 == 0

    start_afresh(anywhere)
    assert "Imported 7 events" in hookgate("events", "import", path).output
    assert exported() == path.read_bytes()
    assert anywhere.store.stats.causes() == causes
    assert anywhere.store.history.payload(anywhere.event("shop", "dead").job).body == b"\xff\0"
    assert ids(anywhere, key="k") == ids(anywhere, tenant="acme") == ["text"]
    assert anywhere.put("shop", "twin", "text") == ["duplicate"]
    anywhere.handlers(BOOK)
    anywhere.drain()
    again = anywhere.run("events", "import", "-", "--json", input=path.read_text())
    assert json.loads(again.stdout) == {"imported": 0, "present": 7, "expired": 0}
    assert [run["id"] for run in anywhere.runs()] == ["queued"]
    assert anywhere.counts("shop") == {"done": 4, "dead": 1, "unhandled": 1, "retrying": 1}


def test_a_bad_line_is_named_and_nothing_is_imported(project):
    make(project, "done", *range(300))
    good = exported()
    project.store.redis.flushall()
    last = json.loads(good.splitlines()[-1])
    for bad, cause in [
        (good.splitlines()[-1][:-9], "truncated"),
        (b"\xff", "malformed"),
        ({"source": "a:b"}, "source"),
        ({"status": "dead"}, "not that of its handlers"),
        ({"body": None, "body_base64": "a?"}, "base64"),
        ({"received_at": "1900-01-01T00:00:00Z"}, "out of range"),
    ]:
        line = bad if isinstance(bad, bytes) else json.dumps(last | bad).encode()
        output = hookgate("events", "import", "-", input=good + line, code=1).output
        assert "line 301" in output and cause in output, output
    assert ids(project) == []
    saved = codecs.BOM_UTF8 + good.replace(b"\n", b"\r\n") + b"\r\n"
    assert "Imported 300" in hookgate("events", "import", "-", input=saved).output
    assert exported() == good


def test_an_import_keeps_a_twin_and_counts_what_is_past_retention(anywhere):
    make(anywhere, "done", 1, 2, type="a")
    first, second = map(json.loads, exported().splitlines())
    start_afresh(anywhere)
    make(anywhere, "done", 1, type="b")
    archive_all(anywhere)
    lines = "\n".join(map(json.dumps, [first, second | {"changed_at": "2020-01-01T00:00:00Z"}]))
    output = hookgate("events", "import", "-", input=lines).output
    assert "Imported 1 event" in output and "1 past retention" in output
    assert ids(anywhere, id="1") == ["1", "1"]


@settings(max_examples=60)
@given(st.binary() | st.text().map(str.encode), st.text(), st.text(), st.integers(1, 2**52))
def test_any_body_text_and_time_survive_a_line(body, text, detail, time):
    id, job = storable(text), StoredJob("done", steps=[StoredStep(time, 7, 1, "done", detail[:48])])
    event = StoredEvent(keys.event_job("s", id), "s", id, id, "", 0, 0, "", False, [job], time)
    event.status, payload = "done", Payload({text: detail}, body, text)
    line = msgspec.json.encode(line_of(WholeEvent(event, b"", payload=payload)))
    [back] = read_events(line.split(b"\n"))
    assert (back.payload, back.event.jobs) == (payload, [job])
    assert (back.event.name, back.event.received) == (event.name, time)


def test_erase_removes_every_status_everywhere_and_ids_stay(anywhere):
    private = {"customer": "cus_private"}
    make(anywhere, "done", "done", "replayed", data=private)
    make(anywhere, "done", "kept", data={"customer": "cus_other"})
    make(anywhere, "dead", "dead", data=private)
    archive_all(anywhere, dead=True)
    make(anywhere, "retrying", "retrying", data=private)
    anywhere.store.changes.replay([anywhere.event("shop", "replayed").job], all=True)
    anywhere.put("shop", "order.paid", 1, tenant="acme")
    replies = {id: keys.REPLY + keys.event_job("shop", id) for id in ("done", "retrying", "kept")}
    for key in replies.values():
        anywhere.store.redis.set(key, "what a duplicate gets", ex=60)
    hookgate("events", "erase", "--yes", code=2)
    hookgate("events", "erase", "--ref", "cus_private", input="n\n", code=1)
    assert "erase 4" in hookgate("events", "erase", "--ref", "cus_private", "--dry-run").output
    output = hookgate("events", "erase", "--ref", "cus_private", "--yes").output
    assert "Erased 4 events (1 done, 1 queued, 1 dead, 1 retrying)" in output
    assert [id for id, key in replies.items() if anywhere.store.redis.exists(key)] == ["kept"]
    assert "append-only file" in output and "backups" in output
    assert "Erased 1" in hookgate("events", "erase", "--tenant", "acme", "--yes").output
    assert anywhere.put("shop", "order.paid", "done", "dead", "replayed") == ["duplicate"] * 3
    archive_all(anywhere)
    assert (ids(anywhere), anywhere.counts("shop")) == (["kept"], {"done": 1})
    assert anywhere.store.stats.causes() == []
    if url := anywhere.store.binding.url:
        left = b"".join(decompress(b) for (b,) in sql(url, "SELECT payloads FROM hookgate_blocks"))
        assert b"cus_other" in left and b"cus_private" not in left
        assert sql(url, "SELECT count(*) FROM hookgate_terms") == [(1,)]


def test_erase_takes_an_event_whose_handler_does_not_end(project):
    project.handlers("@router.on('shop', key=lambda e: 'k')\ndef slow(event): ran(event); hold()")
    project.put("shop", "a", 1, 2)
    project.worker()
    project.wait_runs(1)
    assert "(1 running)" in hookgate("events", "erase", "shop", 1, "--yes").output
    project.release()
    project.wait_status("shop", 2, "done")
    assert ids(project) == ["2"]


@pytest.mark.parametrize("ref", ["customer", "body:", "query:a"])
def test_a_reference_that_cannot_be_read_is_refused(project, ref):
    path = project.directory / "hookgate.toml"
    path.write_text(path.read_text() + SHOP.replace("body:customer", ref))
    assert "sources.shop.refs" in hookgate("events", "list", code=1).output

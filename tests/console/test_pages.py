import html
import re
import time

import pytest

from hookgate.operating.words import FIXES
from hookgate.store.figures.tally import Tally
from hookgate.store.redis import keys
from tests.console.scenes import CONTROLS, form_of, listed, make, settle, statuses, text_of
from tests.harness import ROOT, wait_for


def finish(client, verb, form):
    task = client.post(f"/bulk/{verb}", data=form).location
    return wait_for(lambda: "Finished" in (text := text_of(client.get(task))) and text)


def test_the_overview_shows_each_sources_state(open_console, project):
    project.configure('[sources.github.catch_up]\nhook = "app"')
    make(project, "done", 1, 2, 3)
    make(project, "dead", 4)
    make(project, "queued", 1, 5)
    make(project, "dead", 1, source="retired")
    note = {"checked_at": time.time(), "ok": False, "message": "GitHub said <401>", "recovered": 0}
    project.store.notes.set("catch-up:github", note)
    client = open_console()
    client.post("/sources/shop/pause")
    for period in ("hour", "day"):
        text = text_of(client.get(f"/?period={period}"))
        assert "5 accepted 1 duplicate 0 filtered 0 rejected" in text
        assert "3 done 0 unhandled 1 failed attempt 1 dead" in text
    assert "shop POST /hooks/shop paused Events Values Resume" in text
    assert "retired no longer configured" in text
    assert "github: catch-up is failing. GitHub said <401>" in text
    assert "No worker is running" in text
    assert "Durability disk Events stored 6" in text
    client.post("/sources/shop/resume")
    assert not project.store.stats.census("shop")["shop"].paused
    assert client.post("/sources/typo/pause").status_code == 404


def test_the_overview_names_the_fix_when_redis_is_not_durable(client, redis_server):
    redis_server.client.config_set("appendonly", "no")
    assert "CONFIG SET appendonly yes" in text_of(client.get("/"))


def test_one_box_finds_by_id_then_key_then_body(client, project):
    make(project, "done", "../a b?", data={"who": "cus_1"})
    make(project, "done", 2, 3, key="cus_1")
    make(project, "done", 4, data={"mail": "ada@example.com"})
    make(project, "dead", "gone")
    project.store.changes.discard([keys.event_job("shop", "gone")])

    def find(**fields):
        return client.get("/events", query_string=fields)

    assert listed(find(q=" ../a b? ")) == ["../a b?"]
    assert listed(find(q="cus_1")) == ["3", "2"]
    assert listed(find(contains="cus_1")) == ["../a b?"]
    assert listed(find(q="ADA@")) == ["4"]
    assert "did arrive from shop, but was discarded" in find(q="gone").text
    assert "did arrive" not in find(q="4", status="dead").text
    assert listed(find(q="cus_1", by="contains")) == ["../a b?"]


def test_older_pages_keep_the_filters(client, project):
    make(project, "dead", *range(60))
    make(project, "done", "other")
    first = client.get("/events?status=dead&source=shop&type=order&since=1h&until=")
    second = client.get(html.unescape(re.search(r'rel="next" href="(.*?)"', first.text)[1]))
    assert listed(first) + listed(second) == [str(n) for n in reversed(range(60))]
    assert 'rel="next"' not in second.text


@pytest.mark.parametrize(
    ("query", "message"),
    [
        ("since=yesterday", "is not like 30m"),
        ("until=0001-01-01T00:00%2B05:00", "is not like 30m"),
        ("since=1h&until=2h", "is later than"),
        ("source=sohp", "there are: github, shop"),
        ("status=failed", "there are: queued"),
        ("cause=zz", "does not name one cause"),
    ],
)
def test_a_mistaken_filter_is_explained(client, query, message):
    for path in ("/events", "/bulk/discard"):
        reply = client.get(f"{path}?{query}")
        assert (reply.status_code in (400, 404), message in reply.text) == (True, True)


def test_an_events_page_tells_its_story_and_gives_its_exact_bytes(client, project):
    body = b'{"id":123456789012345678901234567890, "price":1.10}\n'
    id = f'a"\r\nb/{CONTROLS}'
    make(project, "dead", id, data=body, error=f"Traceback\n  line\n{CONTROLS}", key="k/1")
    make(project, "done", id)  # a redelivery revives it
    path = f"/events/{keys.event_job('shop', id)}"
    page = client.get(path)
    assert '"id" : 123456789012345678901234567890 , "price" : 1.10' in text_of(page)
    story = "Received.*Attempt 1 failed.*Delivered again.*Revived by a.*Attempt 1 succeeded"
    assert re.search(story, text_of(page))
    assert page.text.replace("\n", "").isprintable()
    download = client.get(f"{path}/body")
    assert (download.data, download.mimetype) == (body, "application/octet-stream")
    assert re.fullmatch(r'attachment; filename="[\w.-]+"', download.headers["Content-Disposition"])
    assert client.post(f"{path}/discard", follow_redirects=True).status_code == 200
    assert client.get(path).status_code == client.get(f"{path}/body").status_code == 404


@pytest.mark.parametrize(("verb", "after"), [("replay", "queued"), ("discard", None)])
@pytest.mark.parametrize("by", ["source", "cause"])
def test_a_bulk_action_covers_exactly_what_it_counted(client, project, verb, after, by):
    make(project, "done", "fine")
    make(project, "dead", "elsewhere", source="github")
    make(project, "dead", *range(120))
    make(project, "queued", "dies later")
    cause = project.store.stats.causes()[0].digest
    page = client.get(f"/bulk/{verb}?{by}={'shop' if by == 'source' else cause}")
    assert f"{verb.capitalize()} 120 dead events?" in page.text
    make(project, "dead", "comes later")

    assert "ed 120 events." in finish(client, verb, form_of(page))
    assert statuses(project, *range(120)) == [after] * 120
    assert statuses(project, "fine", "dies later", "comes later") == ["done", "dead", "dead"]
    assert statuses(project, "elsewhere", source="github") == ["dead"]
    settle(project, "shop", "dead")
    finish(client, verb, form_of(page))  # the browser's Back button, and the same form again
    assert statuses(project, 0) == [after and "dead"]


def test_a_bulk_action_needs_its_count(client, project):
    make(project, "dead", 1)
    assert client.post("/bulk/discard", data={"status": "dead"}).status_code == 400
    assert statuses(project, 1) == ["dead"]


def test_a_full_redis_can_still_be_read_and_emptied(client, project, redis_server):
    make(project, "dead", 1, 2)
    redis_server.client.config_set("maxmemory", 1)
    assert "Redis is full" in client.get("/").text
    assert "Discarded 2 events." in finish(client, "discard", form_of(client.get("/bulk/discard")))


def test_dead_letters_are_grouped_and_a_lost_record_is_reported(client, project):
    project.audited = False
    make(project, "dead", 1, 2, 3, error="KeyError: 'a'")
    make(project, "dead", 4, error="KeyError: 'a'", handler="handlers.mail")
    text = text_of(client.get("/dead"))
    assert "1 KeyError: 'a' shop · handlers.mail" in text
    assert "3 KeyError: 'a' shop · handlers.book" in text
    project.store.redis.delete(keys.EVENT + keys.event_job("shop", "2"))
    page = client.get("/events")
    assert (listed(page), "Skipped 1 event whose record" in page.text) == (list("431"), True)
    result = finish(client, "replay", form_of(client.get("/bulk/replay")))
    assert "Replayed 3 events. Skipped 1 whose record is gone." in result


def test_a_changed_secret_shows_with_its_fix(client, project):
    project.serve(env={"SECRET": "another secret"})
    for n in range(10):
        assert project.post("shop", "order", {"card": "private"}, id=str(n)).status == 401
    wait_for(lambda: "shop: 10 requests rejected in the last hour" in client.get("/").text)
    text = text_of(client.get("/rejections"))
    assert "10 shop bad_signature The secret differs from the sender's" in text
    assert "the signature does not match" in text
    assert "private" not in text


def test_every_reason_for_a_rejection_has_a_fix(client, project):
    code = "".join(path.read_text() for path in (ROOT / "gateway").rglob("*.py"))
    assert set(re.findall(r'Refused\(\s*"(\w+)"', code)) <= set(FIXES)
    tally = Tally(project.store.redis)
    tally.reject("", "unknown_source", message="no such source", request_id="\ud800<b>")
    tally.seal()
    tally.flush()
    assert "no such source \\ud800<b>" in text_of(client.get("/rejections"))


@pytest.mark.parametrize("status", ["retrying", "queued"])
def test_a_bulk_discard_spares_what_took_the_status_after_the_count(client, project, status):
    make(project, "dead", "replayed later")
    make(project, status, "counted")
    project.put("github", "push", "fails later")
    page = client.get(f"/bulk/discard?status={status}&source=" + "shop" * (status == "queued"))
    assert f"Discard 1 {status} event?" in page.text
    project.store.changes.replay([project.event("shop", "replayed later").job])
    settle(project, "github", "retrying")
    assert "Discarded 1 event." in finish(client, "discard", form_of(page))
    assert statuses(project, "counted", "replayed later") == [None, "queued"]
    assert statuses(project, "fails later", source="github") == ["retrying"]

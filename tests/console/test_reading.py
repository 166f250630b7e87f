"""What support staff read and search for is what was sent."""

import html
import json
import re
from datetime import UTC, datetime, timedelta
from urllib.parse import quote, urlencode

import pytest
from hypothesis import given
from hypothesis import strategies as st

from hookgate.operating.words import parse_moment
from hookgate.store.figures.tally import Tally
from hookgate.store.history.text import Needle
from tests.archive.scenes import archive_all, use
from tests.console.scenes import hookgate, listed, make, text_of
from tests.harness import request, wait_for

FORM = {"content-type": "application/x-www-form-urlencoded"}
NAMES = [
    "山田\u3000太郎",
    "👩\u200d💻",
    "\U0001fa77",
    "10\xa0€",
    "\u0645\u06cc\u200c\u0631\u0648\u0645",
]


def find(client, **fields):
    return client.get("/events", query_string=fields)


def page_of(client, project, id):
    return client.get(f"/events/{project.event('shop', id).job}")


def body_of(reply):
    markup = re.search(r'<pre class="body.*?>\n(.*?)</pre>', reply.text, re.DOTALL)[1]
    return html.unescape(re.sub("</?span.*?>", "", markup))


def test_text_is_shown_as_sent_and_only_controls_are_marked(client, project):
    for n, name in enumerate(NAMES):
        make(project, "dead", n, data=f"to {name}".encode(), error=f"No {name}", type=name)
        assert body_of(page_of(client, project, n)) == f"to {name}"
        assert f"No {name}" in client.get("/dead").text
        assert f"to {name}" in hookgate("events", "show", "shop", n).stdout
        found = find(client, q=name)
        assert (listed(found), f'value="{name}"' in found.text) == ([str(n)], True)
    make(project, "done", "odd", data="a\u202eb\x1b\\x1b\u2067".encode())
    marked = "a<mark>\\u202e</mark>b<mark>\\x1b</mark>\\x1b<mark>\\u2067</mark>"
    assert body_of(page_of(client, project, "odd")) == marked


def test_log_lines_stay_as_they_are_and_a_form_shows_its_fields(client, project):
    lines = "[12:00:01]  GET /a, 200  {ok}\n" * 35_000
    make(project, "done", "log", data=lines.encode())
    shown = body_of(page_of(client, project, "log"))
    assert (len(shown), lines.startswith(shown)) == (100_000, True)
    make(project, "done", "form", data=b"From=%2B1555&Body=Hi+%26+bye", headers=FORM)
    shown = body_of(page_of(client, project, "form"))
    assert json.loads(shown) == {"From": "+1555", "Body": "Hi & bye"}
    for line in shown.splitlines()[1:-1]:
        assert listed(find(client, q=line)) == ["form"]


@pytest.mark.parametrize(
    ("text", "body", "is_found"),
    [
        ('"customer": "cus_3"', b'{"customer":"cus_3"}', True),
        ('"customer":"cus_3",', b'{"customer" : "cus_3" ,\n"a":1}', True),
        ('"a": {\n    "b": [', b'{"a":{"b":[1]}}', True),
        ('"user": "jane"', b"payload=%7B%22user%22%3A%22jane%22%7D", True),
        ("Jane Roe", b"name=Jane%20Roe", True),
        ("Jane Roe", b"name=jane+roe", True),
        ("R&D <é>", b'"R\\u0026D \\u003c\\u00C9\\u003e"', True),
        ("R\\u0026D", b'"R&D"', True),
        ("+1 555%", b'"\\u002b1 555%"', True),
        ("👩‍💻", json.dumps("👩‍💻").encode(), True),
        ('"customer": "cus_3"', b'{"customer":"cus_33"}', False),
        ("Jane Roe", b"JaneRoe, Roe Jane", False),
        ("山田", '"田山"'.encode(), False),
        ("\ud800", b"?", False),
    ],
)
def test_text_is_found_as_a_page_shows_it(text, body, is_found):
    assert Needle(text).is_in(body) == is_found


@given(st.text(min_size=1), st.text())
def test_any_text_is_found_in_any_encoding_of_it(text, more):
    whole = f"{more} {text}"
    encoded = [json.dumps(whole), json.dumps(whole, ensure_ascii=False), whole]
    for body in [*encoded, *map(quote, encoded), urlencode({"a": whole})]:
        assert Needle(text).is_in(body.encode()), body


def test_a_filter_that_is_left_over_hides_nothing_silently(client, project):
    make(project, "done", "evt_1", data={"who": "ada"})
    left_over = [{"status": "dead"}, {"source": "github"}, {"contains": "bob"}, {"until": "1h"}]
    for fields in left_over:
        reply = find(client, q="evt_1", **fields)
        assert (listed(reply), "hidden by the other filters" in reply.text) == (["evt_1"], True)
        assert "No events fit" not in reply.text
        cleared = client.get(html.unescape(re.search(r'href="([^"]*)">Clear them', reply.text)[1]))
        assert (listed(cleared), "hidden by" in cleared.text) == (["evt_1"], False)
    assert "hidden by" in find(client, q="ada", type="refund").text
    assert "No events fit" in find(client, q="evt_2", status="dead").text
    from_a_link = find(client, contains="bob").text
    assert 'name="q" value="bob"' in from_a_link
    assert 'name="contains"' not in from_a_link


def test_a_reference_leads_to_its_events_in_redis_and_the_archive(open_console, project, tmp_path):
    use(project, f"sqlite:///{tmp_path}/archive.db")
    make(project, "done", 1, 2, data={"customer": "cus_1"})
    make(project, "done", 3, data={"customer": "cus_12", "note": "cus_1"})
    archive_all(project)
    make(project, "queued", 4, data={"customer": "cus_1"})
    assert project.store.in_redis.get("shop", "1") is None
    client = open_console()
    link = re.search(r'href="([^"]*ref=[^"]*)"', page_of(client, project, 1).text)[1]
    assert listed(client.get(link)) == listed(find(client, q="cus_1")) == ["4", "2", "1"]
    assert "Found by reference" in find(client, q="cus_1").text
    assert "hidden by" in find(client, q="cus_1", status="dead").text
    client.application.extensions["hookgate"].store.close()
    project.store.close()


def test_a_date_is_all_of_that_day_and_a_pasted_time_is_taken(client, project):
    make(project, "done", 1)
    day = project.event("shop", 1).received_at.date()
    pasted = re.search(
        r"Received (\S+ \S+ UTC · .*?(?:now|ago))", text_of(page_of(client, project, 1))
    )[1]
    for moment in (str(day), pasted, pasted[:23], pasted[:19]):
        assert listed(find(client, since=moment, until=moment)) == ["1"], moment
        assert hookgate("events", "list", "--json", "--since", moment, "--until", moment).stdout
    assert listed(find(client, until=str(day - timedelta(1)))) == []
    assert parse_moment("2027-01-31T09:00", is_end=True) == datetime(2027, 1, 31, 9, tzinfo=UTC)


def test_a_retrying_event_says_when_it_runs_next_and_how_often(client, project):
    project.configure(retry="[retry]\nfirst_delay = 600")
    project.handlers("""
        router.on("shop", name="book", attempts=4)(lambda event: 1 / 0)
        router.on("shop", name="mail", attempts=1)(lambda event: 1 / 0)

        @router.on("shop", attempts=2)
        def patient(event):
            raise RetryLater(9000)
    """)
    project.put("shop", "order", 1)
    project.drain()
    page = page_of(client, project, 1)
    assert re.search(
        r"book Next attempt in [7-9] min, at .{19} UTC. 3 attempts left", text_of(page)
    )
    assert re.search(r"patient Next attempt in 2 h, at .{19} UTC. 2 attempts left", text_of(page))
    assert 'data-refresh="2"' in page.text  # though the event as a whole is dead
    project.store.changes.replay([project.event("shop", 1).job])
    assert "Next attempt" not in page_of(client, project, 1).text


def test_lists_give_exact_times_and_a_group_has_its_error_as_its_title(client, project):
    make(project, "dead", 1, error="KeyError: 'sha256'")
    [cause] = project.store.stats.causes()
    reply = find(client, cause=cause.digest)
    assert "<h1>KeyError: 'sha256'</h1>" in html.unescape(reply.text)
    assert cause.digest[:8] not in text_of(reply)
    assert f"{project.event('shop', 1).received_at:%F %T}" in text_of(reply)
    assert f"{cause.last_at:%F %T}" in text_of(client.get("/dead"))


def test_a_rejection_names_the_variable_the_url_and_the_resending(open_console, project):
    project.configure(
        '[sources.sms]\nsender = "twilio"\nsecret_env = "SECRET"',
        top='public_url = "https://a.test"',
    )
    project.serve(env={"SECRET": "another secret"})
    project.post("shop", "order", id="1")
    request(project.port, "POST", "/hooks/sohp?token=private", b"{}")
    tally = Tally(project.store.redis)
    tally.reject("sms", "wrong_url", message="", request_id="")
    tally.seal()
    tally.flush()
    wait_for(lambda: len(project.store.stats.rejections()) == 3)
    page = text_of(open_console().get("/rejections"))
    for text in (page, hookgate("rejections").stdout.replace("`", "")):
        assert re.search("current secret in SECRET ?, and restart the ingress. Then have", text)
        assert "have the sender send them again" in text
        assert "checked against https://a.test/hooks/sms" in text
        assert ("/hooks/sohp" in text, "private" in text) == (True, False)


def test_charts_have_failures_and_filtered_deliveries_and_a_table_of_values(client, project):
    make(project, "retrying", 1, 2, 3)
    tally = Tally(project.store.redis)
    tally.count("shop", "filtered", 7)
    tally.reject("shop", "clock_skew", message="", request_id="")
    tally.seal()
    tally.flush()
    overview = client.get("/")
    assert "7 filtered 1 rejected" in text_of(overview)
    assert "3 failed attempts" in text_of(overview)
    assert all(f'<rect class="{n}"' in overview.text for n in ("filtered", "failed", "rejected"))
    values = client.get(
        html.unescape(re.search(r'href="(/sources/shop[^"]*)#values', overview.text)[1])
    )
    rows = re.findall(r"\d\d:\d\d((?: \d+){8})", text_of(values).partition("By the minute")[2])
    columns = zip(*(map(int, row.split()) for row in rows), strict=True)  # a minute may have turned
    assert list(map(sum, columns)) == [3, 0, 7, 1, 0, 0, 3, 0]

import gzip
import json
import math
import re
import time
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest

from hookgate.errors import ConfigError
from hookgate.store.figures.tally import Tally
from hookgate_workers.alerts import speaker as alerts
from hookgate_workers.alerts.speaker import Alerts
from tests.console.scenes import make
from tests.harness import ROOT, wait_for

QUIET = 900


@pytest.fixture
def watcher(project, inbox, monkeypatch):
    """Makes what each worker process has, in an installation whose processes are all there."""
    monkeypatch.setattr(alerts, "_GAP", math.inf)
    project.set_env(ALERT_URL=f"http://{inbox.address}/T0/secret-path")

    def start(more=""):
        project.configure(f'[alerts]\nurl_env = "ALERT_URL"\n{more}')
        return Alerts(project.config, project.store)

    return start


@pytest.fixture
def later(monkeypatch):
    """The alerts' clock stands still, until this moves it on."""
    now = [time.time()]
    monkeypatch.setattr(
        alerts, "time", SimpleNamespace(time=lambda: now[0], monotonic=lambda: now[0])
    )
    return lambda seconds: now.append(now.pop() + seconds)


def test_a_worker_reports_a_dead_letter_and_the_senders_text_stays_text(project, inbox, watcher):
    watcher()
    make(project, "dead", 1, error="E: <!channel> `*a*` <https://a.example|pay> &\n@here")
    project.worker()
    assert wait_for(inbox.texts) == [
        "*hookgate*\nshop: 1 new dead letter. Waiting for review:\n• 1 of `handlers.book "
        "E: &lt;!channel&gt; '*a*' &lt;https://a.example|pay&gt; &amp;\\n@here`"
    ]


def test_many_workers_send_each_alert_once_and_then_keep_quiet(project, inbox, watcher, later):
    workers = [watcher() for _ in range(4)]

    def check_all():
        with ThreadPoolExecutor() as pool:
            list(pool.map(Alerts.check, workers))
        return [text.split("\n")[1] for text in inbox.texts()]

    assert check_all() == []
    make(project, "dead", 1)
    later(60)
    assert check_all() == ["shop: 1 new dead letter. Waiting for review:"]
    make(project, "dead", 2, 3)
    later(60)
    assert len(check_all()) == 1
    later(QUIET)
    workers = [watcher(), watcher()]  # a deploy
    assert check_all()[1:] == ["shop: 2 new dead letters. Waiting for review:"]
    later(QUIET + 1)
    assert len(check_all()) == 2


def test_causes_are_read_once_for_all_sources(project, inbox, watcher, monkeypatch):
    watch, reads = watcher(), []
    make(project, "dead", 1, error="E: of the shop")
    make(project, "dead", 1, source="github", type="push", error="E: of github")
    causes = project.store.stats.causes
    monkeypatch.setattr(project.store.stats, "causes", lambda: reads.append(1) or causes())
    watch.check()
    [text] = inbox.texts()
    assert re.findall(r"(\w+): 1 new.*\n.*E: (.*)`", text) == [
        ("github", "of github"),
        ("shop", "of the shop"),
    ]
    assert len(reads) == 1


def test_a_failed_post_is_sent_later_even_by_another_worker(project, inbox, watcher, later, caplog):
    make(project, "dead", 1)
    inbox.status = 500
    watcher().check()
    project.store.changes.discard([project.event("shop", 1).job])
    inbox.status = 200
    later(60)
    watcher().check()
    assert ["1 new dead letter" in text for text in inbox.texts()] == [True]
    logged = "".join(record.message for record in caplog.records if record.name == "hookgate")
    assert "the reply was 500" in logged
    assert "secret-path" not in logged


def test_a_backlog_rejections_and_catch_up_share_one_message(project, inbox, watcher, later):
    watch = watcher('backlog_age = 0.000001\n[sources.github.catch_up]\nhook = "app"')

    def reject(times):
        tally = Tally(project.store.redis)
        for _ in range(times):
            tally.reject("shop", "bad_signature", message="", request_id="")
        tally.seal()
        tally.flush()

    make(project, "done", 0)
    reject(9)
    watch.check()
    assert inbox.texts() == []
    reject(1)
    project.store.changes.set_paused("shop", True)
    make(project, "queued", 1)
    project.store.notes.set("catch-up:github", {"checked_at": 1, "ok": False, "message": "<401>"})
    watch.check()
    (text,) = inbox.texts()
    assert "github: catch-up is failing. `&lt;401&gt;`" in text
    assert "shop is paused, with 1 event held" in text
    assert "shop: 10 requests rejected in the last hour, mostly for bad_signature. The sec" in text
    later(QUIET + 1)
    watch.check()
    assert ("is paused" in inbox.texts()[1], "rejected" in inbox.texts()[1]) == (True, False)


def test_one_worker_reports_an_outage_that_lasts(inbox, watcher, later, redis_server):
    workers = [watcher(), watcher()]
    for worker in workers:
        worker.check()
    redis_server.kill()
    for seconds, count in ((5, 0), (40, 1), (40, 1)):
        later(seconds)
        for worker in workers:
            worker.check()
        assert len(inbox.texts()) == count
    assert "New events cannot be stored. `Redis is not available" in inbox.texts()[0]
    redis_server.start()
    workers[0].check()
    assert len(inbox.texts()) == 1


def test_a_full_redis_is_reported(inbox, watcher, redis_server):
    redis_server.client.config_set("maxmemory", 1)
    watcher().check()
    assert "New events cannot be stored. `Redis is full" in inbox.texts()[0]


@pytest.mark.parametrize("url", ["", "hooks.example.com/secret-path", "http://a:b/secret-path"])
def test_a_bad_url_stops_the_start_without_being_shown(project, watcher, url):
    project.set_env(ALERT_URL=url)
    with pytest.raises(ConfigError, match=r"alerts: .*ALERT_URL") as raised:
        watcher()
    assert "secret-path" not in str(raised.value)


def test_the_manuals_sentry_recipe_reports_errors_but_not_postponements(project, inbox):
    manual = (ROOT / "docs" / "operating.md").read_text()
    recipe = re.search(r"## Sentry.*?```python\n(.*?)```", manual, re.DOTALL)[1]
    handlers = """
@router.on("shop", attempts=1)
def book(event):
    raise RetryLater(3600) if event.id == "later" else ValueError("the ledger refused")
"""
    project.handlers(recipe + handlers)
    project.put("shop", "order.paid", "later", "evt_1", data={"card": "4242-private"})
    project.run("worker", "--burst", env={"SENTRY_DSN": f"http://key@{inbox.address}/1"})
    items = [line for body in inbox.bodies for line in gzip.decompress(body).splitlines()]
    (report,) = [item for item in map(json.loads, items) if "level" in item]
    assert report["exception"]["values"][0]["value"] == "the ledger refused"
    assert report["tags"] == {"source": "shop", "type": "order.paid", "delivery": "evt_1"}
    assert b"4242-private" not in b"".join(items)

"""Handlers, releases, and an overview of very many sources."""

import json
import re

import pytest

from hookgate.operating.running import handler_figures, releases
from hookgate.store.figures.recent import Recent
from hookgate.store.figures.tally import Tally
from tests.console.scenes import hookgate, make, many_sources, text_of
from tests.harness import SteppedClock, wait_for


def test_a_handlers_figures_add_up_over_processes(client, project):
    for _ in range(2):
        tally = Tally(project.store.redis)
        for seconds, outcome in [(0.02, "done")] * 27 + [(0.4, "failed"), (0.4, "rejected")]:
            tally.attempt("shop", "a name: with spaces", seconds, outcome)
        tally.attempt("shop", "a name: with spaces", 1.66, "postponed")
        tally.attempt("shop", "slow", 400, "done")
        tally.seal()
        tally.flush()
    for period, minutes in (("hour", 60), ("day", 1440)):
        busy, slow = handler_figures(project.store, period).handlers
        assert (busy.attempts, busy.failed, busy.per_minute) == (60, 4, 60 / minutes)
        assert (busy.mean, busy.p95, slow.p95) == (pytest.approx(0.1), 0.5, None)
        assert (sum(busy.attempts_by_step), sum(busy.failed_by_step)) == (60, 4)
    assert handler_figures(project.store, "hour", order="time").handlers[0].handler == "slow"
    text = text_of(client.get("/handlers?q=NAME"))
    assert text.endswith(
        "a name: with spaces shop in no running worker 60 1.0 4 6.7% 100 ms 500 ms 0"
    )
    printed = " ".join(hookgate("handlers", "--source", "shop").stdout.split())
    assert "shop a name: with spaces 60 1.0 4 100 ms 500 ms 0 in no running worker" in printed
    lines = hookgate("handlers", "--order", "time", "--json").stdout.splitlines()
    assert [json.loads(line)["handler"] for line in lines] == ["slow", "a name: with spaces"]
    assert project.store.stats.totals()["shop"]["run:sum"] == 806_000_000


def test_workers_report_their_handlers_and_their_releases(client, project):
    shared = """
        router.on("shop", "bad", name="failing")(lambda event: 1 / 0)
        router.on("shop", "slow", name="slow")(lambda event: hold())
    """
    project.deploy(shared + '    router.on("shop", "a", name="retired")(ran)')
    project.deploy(shared + '    router.on("shop", "a", name="added")(ran)', "--concurrency", "3")
    project.put("shop", "bad", 1)
    project.put("shop", "slow", 2)
    wait_for(lambda: handler_figures(project.store, "hour").handlers[0].attempts == 3)
    found = {h.handler: h for h in handler_figures(project.store, "hour", source="shop").handlers}
    assert (found["failing"].failed, found["failing"].dead) == (3, 1)
    assert (found["added"].attempts, found["added"].is_deployed) == (0, True)

    wait_for(lambda: "1 \N{MULTIPLICATION SIGN} slow" in text_of(client.get("/workers")))
    newest, earlier = releases(project.store)
    assert (newest.is_newest, [w.concurrency for w in newest.workers]) == (True, [3])
    assert (earlier.only_here, earlier.missing) == ([("shop", "retired")], [("shop", "added")])
    assert f"Release {earlier.name} earlier" in text_of(client.get("/workers"))
    printed = hookgate("releases").stdout
    assert "1 of slow" in printed and "Not in the newest: retired of shop" in printed
    lines = hookgate("releases", "--json").stdout.splitlines()
    assert [json.loads(line)["name"] for line in lines] == [newest.name, earlier.name]
    in_rq = client.get("/rq/0/data/workers.json").json["workers"]
    assert "busy: 1 of slow" in [worker["current_job"] for worker in in_rq]


def test_sums_follow_the_clock_and_read_an_ended_step_once(start_redis, tmp_path):
    clock = SteppedClock(tmp_path)
    server = start_redis(env=clock.env)
    redis = type(server.client).from_url(server.url)
    clock.step(61 - redis.time()[0] % 60)  # so that no minute turns by itself
    recent, start = Recent(redis, "minute:", "hour"), redis.time()[0] // 60
    for minute in range(-70, 200):
        redis.hset(f"minute:{start + minute}", mapping={"all": minute + 100, f"at {minute}": 1})
    now = 0
    for minutes in (0, 1, 0, 7, -3, 100, 1):
        clock.step(60 * minutes)
        now += minutes
        within = range(now - 59, now + 1)
        expected = {"all": sum(within) + 6000} | {f"at {minute}": 1 for minute in within}
        assert recent.sums() == expected
        assert [step["all"] - 100 for step in recent.series(["all"]).values()] == list(within)
    redis.config_resetstat()
    recent.sums()
    assert redis.info("commandstats")["cmdstat_hgetall"]["calls"] == 1
    redis.close()


def test_the_overview_stays_short_and_cheap_with_many_sources(project, open_console, redis_server):
    project.configure(sources=many_sources(600))
    for n in range(30):
        make(project, "dead", 1, source=f"s{n}")
        make(project, "retrying", 2, source=f"s{n}")
    project.put("s599", "push", 1, 2, 3)
    client = open_console()
    client.get("/")
    redis_server.client.config_resetstat()
    overview = client.get("/")
    assert redis_server.client.info("stats")["total_commands_processed"] < 600
    assert len(overview.text) < 30_000
    assert overview.text.count("dead letter.") == 1
    more = re.search(r'href="([^"]*)">29 more like this', overview.text)[1]
    assert "Sources 30 with the problem dead" in text_of(client.get(more))
    listed = re.findall(r'class="row" href="/sources/(\w+)', client.get("/sources").text)
    assert (len(listed), listed[30]) == (50, "s599")
    assert "Sources 11 " in text_of(client.get("/sources?q=S59"))
    assert client.get("/sources/s599").status_code == client.get("/events?q=x").status_code == 200
    project.put("s99", "push", 1)
    for n in range(100, 130):
        make(project, "done", 1, source=f"s{n}")
    queues = {queue["name"] for queue in client.get("/rq/0/data/queues.json").json["queues"]}
    assert (len(queues), queues >= {"hookgate-s99", "hookgate-s599"}) == (50, True)
    assert client.get("/sources/typo").status_code == 404

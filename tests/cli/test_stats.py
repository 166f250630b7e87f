import json

from hookgate.store.figures.tally import Tally
from tests.console.scenes import CONTROLS, hookgate, make, statuses


def test_stats_counts_each_status_and_says_what_needs_attention(project):
    project.configure("[alerts]\nbacklog_age = 0.000001")
    counts = {"done": 1, "dead": 2, "unhandled": 3, "retrying": 4, "running": 5, "queued": 6}
    for state, count in counts.items():
        make(project, state, *(f"{state}{n}" for n in range(count)))
    hookgate("pause", "shop")
    report = json.loads(hookgate("stats", "--json").stdout)
    shop = report["sources"][1]
    assert (shop["name"], shop["events"], shop["paused"]) == ("shop", counts, True)
    assert (shop["last_hour"]["accepted"], shop["last_day"]["rejected"]) == (21, 0)
    assert [problem["kind"] for problem in report["problems"]] == [
        "ingress",
        "workers",
        "paused",
        "dead",
    ]
    text = " ".join(hookgate("stats").stdout.split())
    assert "RUNNING RETRYING DONE DEAD UNHANDLED" in text
    assert "shop 6 5 4 1 2 3" in text
    assert "shop is paused, with 10 events held: `hookgate resume shop`" in text


def test_a_paused_source_holds_its_events_and_no_others(project):
    project.handlers("router.on('shop', name='a')(ran); router.on('github', name='b')(ran)")
    assert "Paused shop" in hookgate("pause", "shop").stdout
    assert "already paused" in hookgate("pause", "shop").stdout
    project.put("shop", "order", 1)
    project.put("github", "push", 2)
    project.worker()
    project.wait_status("github", 2, "done")
    assert statuses(project, 1) == ["queued"]
    assert hookgate("resume", "shop").stdout == "Resumed shop.\n"
    project.wait_status("shop", 1, "done")
    assert "no source named 'sohp'" in hookgate("pause", "sohp", code=1).stderr


def test_rejections_come_with_their_fix(project):
    tally = Tally(project.store.redis)
    tally.reject("shop", "clock_skew", message=f"301 s old{CONTROLS}", request_id="r")
    tally.seal()
    tally.flush()
    text = hookgate("rejections").stdout
    assert "301 s old" in text
    assert "clock (NTP)" in text
    assert text.replace("\n", "").isprintable()
    assert json.loads(hookgate("rejections", "--json").stdout)["reason"] == "clock_skew"
    assert hookgate("rejections", "--source", "github", "--json").stdout == ""


def test_with_redis_down_each_command_says_so(project, redis_server):
    redis_server.kill()
    for command in (
        *("stats", "rejections", "pause shop", "resume shop", "events list", "events dead"),
        *("handlers", "releases"),
        *("events tail", "events show shop 1", "events replay --status dead --yes"),
    ):
        assert "Error: Redis is not available" in hookgate(*command.split(), code=1).stderr

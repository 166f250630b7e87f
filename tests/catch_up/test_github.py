import threading
import time
from datetime import UTC, datetime, timedelta

import pytest

from hookgate.config.schema import DAY
from hookgate_workers.catch_up import catch_up, run_due
from hookgate_workers.providers.redelivery import MOST_REQUESTS
from tests.mocks.fixtures import APP, config_for
from tests.mocks.github import HOOK
from tests.mocks.server import Reply


def ago(**span):
    return datetime.now(UTC) - timedelta(**span)


@pytest.fixture
def run(project, github):
    """Runs catch-up, with a gateway that stores what GitHub redelivers."""

    def redeliver(guid):
        project.put("github", "issues.opened", guid)
        return 200

    def run(api=None, hook=HOOK, events=None, pace=1e-6, **options):
        config = config_for(github, api, catch_up={"hook": hook, "pace": pace}, events=events)
        return catch_up(config, "github", project.store, **options)

    github.redeliver = redeliver
    return run


@pytest.fixture
def later(monkeypatch):
    def skip(seconds):
        clock = time.time
        monkeypatch.setattr(time, "time", lambda: clock() + seconds)

    return skip


def cursors(github):
    return [call.query.get("cursor") for call in github.calls if call.method == "GET"]


def test_the_first_run_leaves_history_alone_and_since_reaches_it(run, github):
    github.record("history", 502, age=60)
    assert run().first
    github.record("new", 502)
    assert run().missing == ["new"]
    assert run(since=ago(hours=1)).missing == ["history"]
    assert github.requested == ["new", "history"]


def test_another_hook_starts_afresh(run, github):
    run()
    assert run(hook="orgs/acme/hooks/9").first


def test_only_what_never_got_through_and_is_not_held_is_requested(run, github, project):
    for guid, code in [("ok", 200), ("redirected", 302), ("timed-out", 0), ("retried", 502)]:
        github.record(guid, code)
    github.record("unreachable", 0)
    github.record("filtered", 502, "star.created")
    for n in range(120):  # so that a GUID's rows are on different pages
        github.record(f"ok-{n}", 200)
    github.record("retried", 200, redelivery=True)
    github.record("ok", 502, redelivery=True)
    project.put("github", "issues.opened", "timed-out")
    report = run(since=ago(hours=1), events=["issues"])
    assert github.requested == ["redirected", "unreachable"]
    assert (report.ok, report.scanned, report.recovered, report.waiting) == (True, 128, 2, 0)
    assert run(since=ago(hours=1), events=["issues"]).requested == 0


def test_a_scan_stops_at_the_start_of_its_window(run, github):
    for n in range(350):
        github.record(f"g{n}", 200, age=7200 if n < 200 else 0)
    assert run(since=ago(hours=1)).scanned == 150
    assert cursors(github) == [None, "250"]


def test_a_row_that_shows_up_late_is_found(run, github, later):
    run()
    later(600)
    run()
    github.record("late", 502, age=300)
    assert run().missing == ["late"]


def test_a_short_since_does_not_skip_what_is_still_unread(run, github, later):
    run()
    github.record("missed", 502)
    later(7200)
    assert run(since=datetime.fromtimestamp(time.time() - 60, UTC)).missing == []
    assert run().missing == ["missed"]


def test_a_dry_run_changes_nothing(run, github, store):
    github.record("missed", 502)
    assert run(since=ago(hours=1), dry_run=True).missing == ["missed"]
    assert (github.requested, store.redis.keys("*catch-up*")) == ([], [])


def test_requests_are_paced(run, github):
    times = []
    github.redeliver = lambda guid: times.append(time.monotonic())
    github.record("a", 502)
    github.record("b", 502)
    assert run(since=ago(hours=1), pace=0.2).waiting == 2
    assert times[1] - times[0] >= 0.2


@pytest.mark.parametrize("answer", [413, None])
def test_requests_back_off_and_end_loudly(run, github, store, later, answer):
    config = config_for(github, catch_up={"hook": HOOK})
    github.redeliver = lambda guid: answer
    run()
    github.record("too-big", 413)
    counts = []
    for wait in [301] * 4 + [300 * 2**n + 1 for n in range(2, 9)] + [400]:
        later(wait)
        run_due(config, store, ["github"], threading.Event())
        counts.append(len(github.requested))
    assert counts == [1, 2, 2, *range(3, MOST_REQUESTS + 1), MOST_REQUESTS]
    status = store.notes.get("catch-up:github")
    assert not status["ok"]
    assert "1 delivery (too-big) did not arrive after 10" in status["message"]
    assert run().requested == 0
    assert run(since=ago(hours=1)).requested == 1
    later(2 * DAY)
    assert "no longer keeps 1 delivery (too-big)" in run().problems[0]


def test_a_failed_scan_is_loud_uses_what_it_found_and_resumes(run, github, store):
    run()
    for n in range(250):
        github.record(f"g{n}", 502 if n in (0, 249) else 200)
    github.intercept = lambda call: call.query.get("cursor") == "50" and Reply(500)
    assert "the scan is incomplete: GitHub answered 500" in run().problems[0]
    assert github.requested == ["g249"]
    assert not store.notes.get("catch-up:github")["ok"]
    github.intercept, github.calls = lambda call: None, []
    assert run().ok
    assert (cursors(github)[0], github.requested) == ("50", ["g0"])
    assert store.notes.get("catch-up:github")["ok"]


def test_a_cursor_that_github_refuses_is_dropped(run, github):
    run()
    for n in range(150):
        github.record(f"g{n}", 200 if n else 502)
    github.intercept = lambda call: "cursor" in call.query and Reply(400)
    assert not run().ok
    github.intercept, github.calls = lambda call: None, []
    assert run().missing == ["g0"]
    assert cursors(github)[0] is None


def test_a_link_to_another_origin_is_not_followed(run, github, foreign):
    github.scripted = [Reply(200, [], {"link": f'<{foreign.url}/x>; rel="next"'})]
    assert "credentials go only to" in run().problems[0]


@pytest.mark.parametrize("body", [b"<html>", {"message": "hello"}, [{"id": 1}]])
def test_a_strange_list_is_an_incomplete_scan(run, github, body):
    github.scripted = [Reply(200, body)]
    assert "the scan is incomplete" in run().problems[0]


def test_a_gap_longer_than_github_keeps_stays_on_show(run, store, later):
    run()
    later(4 * DAY)
    assert "GitHub keeps only 3 days" in run().problems[0]
    assert run().ok
    assert "cannot be recovered" in store.notes.get("catch-up:github")["message"]
    later(DAY)
    run()
    assert store.notes.get("catch-up:github")["ok"]


def test_a_since_beyond_what_github_keeps_is_reported(run):
    assert run(since=ago(days=3)).ok
    assert "GitHub keeps only 3 days" in run(since=ago(days=4)).problems[0]


def test_a_short_rate_limit_is_sat_out_and_a_long_one_ends_the_run(run, github, later):
    github.record("missed", 502)
    limits = [Reply(403, {}, {"retry-after": seconds}) for seconds in (600, 1)]
    github.intercept = lambda call: call.method == "POST" and limits and limits.pop()
    assert "GitHub's rate limit, for 600 s more" in run(since=ago(hours=1)).problems[0]
    later(600)
    assert run().recovered == 1


def test_one_refused_delivery_does_not_block_the_rest(run, github):
    github.record("refused", 502)
    github.record("fine", 502)
    refused = f"/{github.log[0]['id']}/attempts"
    github.intercept = lambda call: call.path.endswith(refused) and Reply(422)
    assert "could not ask for 1 delivery (refused)" in run(since=ago(hours=1)).problems[0]
    assert github.requested == ["fine"]


def test_a_read_only_token_is_named_as_the_cause(run, github):
    github.record("missed", 502)
    github.intercept = lambda call: call.method == "POST" and Reply(403)
    assert "needs write access" in run(since=ago(hours=1)).problems[0]


@pytest.mark.parametrize("hook", [HOOK, "orgs/acme/hooks/9", "app"])
def test_an_app_catches_up_on_each_kind_of_hook(run, github, app_pem, hook):
    github.record("missed", 502)
    assert run(APP, hook, since=ago(hours=1)).recovered == 1
    assert github.paths[-1].startswith(f"/{hook}/")

import time
from datetime import UTC, datetime, timedelta

import pytest

from hookgate_workers.catch_up import catch_up
from tests.mocks.fixtures import config_for
from tests.mocks.gitlab import HOOK, NO_REPLY
from tests.mocks.server import Reply


@pytest.fixture
def run(project, gitlab):
    """Looks back an hour, with a gateway that stores what GitLab resends."""

    def resend(key):
        project.put("gitlab", "push", key)
        return 200

    def run(hook=HOOK, events=None, **options):
        config = config_for(gitlab, catch_up={"hook": hook, "pace": 1e-6}, events=events)
        options.setdefault("since", datetime.now(UTC) - timedelta(hours=1))
        return catch_up(config, "gitlab", project.store, **options)

    gitlab.resend = resend
    return run


@pytest.mark.parametrize("lists_times", [True, False])
def test_only_what_never_arrived_is_resent_oldest_first(run, gitlab, project, lists_times):
    gitlab.lists_times = lists_times
    for number in range(45):
        gitlab.record(f"history-{number}", 502 if number % 2 == 0 else NO_REPLY, age=7200)
    missed = [f"missed-{number}" for number in range(25)]
    gitlab.record("resent-by-hand", 502, age=100)
    for key in missed:
        gitlab.record(key, 502, age=50)
    gitlab.record("resent-by-hand", 200)
    gitlab.record("unwanted", 502, "note")
    gitlab.record("timed-out", NO_REPLY)
    gitlab.record("unreachable", NO_REPLY)
    project.put("gitlab", "push", "timed-out")
    assert len(run(events=["push"], dry_run=True).missing) == 26
    assert [call.query["page"] for call in gitlab.calls] == ["1", "2"]
    report = run(events=["push"])
    assert (report.ok, report.recovered, report.waiting) == (True, 26, 0)
    assert run(events=["push"]).missing == []
    assert gitlab.resent == [*missed, "unreachable"]


def test_the_first_run_leaves_history_alone(run, gitlab):
    gitlab.record("history", 502, age=60)
    assert run(since=None).first
    gitlab.record("new", 502)
    assert run(since=None).missing == gitlab.resent == ["new"]


@pytest.mark.parametrize("hook", [HOOK, "projects/acme%2Fshop/hooks/7", "groups/acme/shop/hooks/7"])
def test_a_path_is_one_segment(run, gitlab, hook):
    assert run(hook).ok
    assert gitlab.paths[0].endswith("s/acme%2Fshop/hooks/7/events")


@pytest.mark.parametrize("status", [413, NO_REPLY])
def test_a_resend_that_fails_ends_the_run_and_goes_last_in_the_next(run, gitlab, status):
    working = gitlab.resend
    gitlab.resend = lambda key: status if key == "a" else working(key)
    for key in "abc":
        gitlab.record(key, 502)
    assert run().waiting == 3
    assert run().waiting == 1
    assert gitlab.resent == list("abca")


def test_a_disabled_hook_is_reported_and_its_failures_wait(run, gitlab):
    gitlab.record("a", 502)
    gitlab.alert_status = "temporarily_disabled"
    assert "neither sends nor logs" in run().problems[0]
    gitlab.alert_status = "executable"
    assert run().recovered == 1


def test_a_version_that_cannot_resend_says_so(run, gitlab):
    gitlab.record(None, 502)
    assert "before 17.4 cannot resend 1 delivery" in run().problems[0]


def test_the_limit_on_resending_is_sat_out_and_holds_up_nothing_else(run, gitlab):
    limits = [Reply(429, {}, {"retry-after": "0.2"}), None, Reply(429, {}, {"retry-after": 600})]
    gitlab.intercept = lambda call: limits.pop(0) if call.method == "POST" else None
    for key in "ab":
        gitlab.record(key, 502)
    started = time.monotonic()
    assert "redelivery stopped: GitLab's rate limit" in run().problems[0]
    assert time.monotonic() - started > 0.15
    assert run(dry_run=True).missing == ["b"]
    assert run(dry_run=True).ok

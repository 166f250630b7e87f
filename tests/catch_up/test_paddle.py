import threading
from datetime import UTC, datetime, timedelta

import pytest

from hookgate.config.schema import DAY
from hookgate_workers.catch_up import catch_up, run_due
from tests.mocks.fixtures import config_for
from tests.mocks.paddle import DESTINATION
from tests.mocks.server import Reply


@pytest.fixture
def run(store, paddle):
    def run(days=1, events=None, **options):
        config = config_for(paddle, catch_up={"hook": DESTINATION}, events=events)
        since = datetime.now(UTC) - timedelta(days=days)
        return catch_up(config, "paddle", store, since=since, **options)

    return run


def test_it_stores_what_the_destination_was_owed_and_lacks(run, paddle, project):
    paddle.record("evt_early", age=2 * DAY)
    paddle.record("evt_elsewhere", to="ntfset_other")
    paddle.record("evt_unwanted", type="price.updated")
    paddle.record("evt_held", "delivered")
    project.put("paddle", "customer.updated", "evt_held")
    missed = [f"evt_{number}" for number in range(210)]
    for id in [*missed, missed[-1]]:  # the last was replayed
        paddle.record(id, "needs_retry")
    assert run(events=["customer"], dry_run=True).missing == missed
    assert project.counts("paddle").total() == 1
    report = run(events=["customer"])
    assert (report.ok, report.recovered) == (True, 210)
    assert run(events=["customer"]).missing == []
    assert project.put("paddle", "customer.updated", "evt_0") == ["duplicate"]


def test_where_ids_are_forgotten_paddles_status_decides(run, paddle):
    paddle.record("evt_handled_long_ago", "delivered", age=20 * DAY)
    paddle.record("evt_failed_long_ago", age=20 * DAY)
    paddle.record("evt_lost_in_a_restore", "delivered", age=DAY)
    assert run(30).missing == ["evt_failed_long_ago", "evt_lost_in_a_restore"]


def test_a_scheduled_run_leaves_the_newest_to_their_real_delivery(paddle, store):
    paddle.record("evt_in_flight", "not_attempted", age=-2)
    run_due(
        config_for(paddle, catch_up={"hook": DESTINATION}), store, ["paddle"], threading.Event()
    )
    status = store.notes.get("catch-up:paddle")
    assert (status["ok"], status["recovered"], len(paddle.calls)) == (True, 0, 1)


def test_failures_name_their_cause(run, paddle, foreign):
    away = {"data": [], "meta": {"pagination": {"has_more": True, "next": foreign.url}}}
    paddle.scripted = [Reply(200, away), Reply(200, {"data": []})]
    assert "credentials go only to" in run().problems[0]
    assert "not in its usual form" in run().problems[0]
    paddle.tokens.clear()
    assert "403 to GET /notifications (You aren't permitted" in run().problems[0]

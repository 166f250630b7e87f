"""Settings, the schedule and the lock."""

import threading
from datetime import UTC, datetime, timedelta

import msgspec
import pytest

from hookgate.config.schema import Config
from hookgate.errors import ConfigError, HookgateError
from hookgate_workers.catch_up import catch_up, run_due, runner, validate
from tests.harness import wait_for
from tests.mocks.fixtures import config_for
from tests.mocks.github import HOOK


@pytest.fixture
def config(github):
    return config_for(github, catch_up={"hook": HOOK, "every": 300, "pace": 1e-6})


def tick(config, store, stop=None):
    run_due(config, store, ["app", "github"], stop or threading.Event())
    return store.notes.get("catch-up:github")


@pytest.mark.parametrize(
    ("sender", "source", "message"),
    [
        ("github", {"catch_up": {}}, "catch_up.hook must be"),
        ("github", {"catch_up": {"hook": "repos/acme/../hooks/1"}}, "catch_up.hook must be"),
        ("github", {"catch_up": {"hook": "app"}}, "needs app_id"),
        ("github", {"catch_up": {"hook": HOOK, "accounts": ["a"]}}, "only for Stripe"),
        ("github", {"catch_up": {"hook": HOOK}, "api": {"token_env": None}}, "needs either"),
        ("gitlab", {"catch_up": {"hook": HOOK}}, 'must be "projects/PATH'),
        ("paddle", {"catch_up": {}}, "ntfset_"),
        ("paddle", {"catch_up": {"hook": "ntfset_1", "accounts": ["a"]}}, "only for Stripe"),
        ("stripe", {"catch_up": {}}, "needs events"),
        ("stripe", {"catch_up": {"hook": HOOK}, "events": ["*"]}, "only for GitHub"),
        ("stripe", {"catch_up": {"accounts": ["a b"]}, "events": ["*"]}, "start with acct_"),
    ],
)
def test_bad_settings_name_their_fix(request, store, sender, source, message):
    with pytest.raises(ConfigError, match=message):
        validate(config_for(request.getfixturevalue(sender), **source), sender, store)


def test_validating_makes_no_request(config, github, store):
    validate(config, "github", store)
    validate(config_for(github), "github", store)
    assert github.calls == []


def test_a_users_mistakes_are_named(config, github, store):
    shop = msgspec.convert({"sources": {"shop": {"sender": "shopify", "catch_up": {}}}}, Config)
    with pytest.raises(ConfigError, match="only github, gitlab, paddle and stripe"):
        validate(shop, "shop", store)
    with pytest.raises(ConfigError, match=r"add a \[sources.github.catch_up\]"):
        catch_up(config_for(github), "github", store)
    with pytest.raises(HookgateError, match="in the future"):
        catch_up(config, "github", store, since=datetime.now(UTC) + timedelta(hours=1))


def test_of_many_workers_one_runs_and_then_none_until_it_is_due(config, github, store):
    workers = [threading.Thread(target=tick, args=(config, store)) for _ in range(6)]
    for worker in workers:
        worker.start()
    for worker in workers:
        worker.join()
    status = tick(config, store)
    assert len(github.calls) == 1
    assert (status["ok"], status["recovered"]) == (True, 0)
    store.notes.set("catch-up:github", {**status, "checked_at": status["checked_at"] - 300})
    tick(config, store)
    assert len(github.calls) == 2


def test_the_command_does_not_run_beside_another(config, store, monkeypatch):
    monkeypatch.setattr(runner, "LOCK_TTL", 0.2)
    with store.notes.lock("catch-up:github", 60), pytest.raises(HookgateError, match="elsewhere"):
        catch_up(config, "github", store)


def test_a_run_that_loses_its_lock_stops(github, store, monkeypatch):
    monkeypatch.setattr(runner, "LOCK_TTL", 0.4)

    def lose_the_lock(guid):
        store.redis.delete(*store.redis.keys("*lock*"), "none")
        wait_for(lambda: all(t.name != "catch-up-lock" for t in threading.enumerate()))

    github.redeliver = lose_the_lock
    github.record("a", 502)
    github.record("b", 502)
    config = config_for(github, catch_up={"hook": HOOK, "pace": 1e-6})
    report = catch_up(config, "github", store, since=datetime.now(UTC) - timedelta(hours=1))
    assert not report.finished
    assert "b" not in github.requested


def test_a_stopping_worker_leaves_the_rest_to_the_next(config, github, store):
    catch_up(config, "github", store)
    store.notes.delete("catch-up:github")
    stop = threading.Event()
    github.redeliver = lambda guid: stop.set()
    for guid in "abc":
        github.record(guid, 502)
    assert "not finished" in tick(config, store, stop)["message"]
    assert github.requested == ["a"]
    assert tick(config, store)["ok"]
    assert github.requested == ["a", "b", "c"]


def test_an_api_failure_is_logged_and_recorded_and_not_raised(config, github, store, caplog):
    github.tokens.clear()
    status = tick(config, store)
    assert not status["ok"]
    assert "401" in status["message"]
    assert "401" in next(r.hookgate["problem"] for r in caplog.records if r.levelname == "ERROR")


def test_a_redis_failure_is_logged_and_not_raised(config, store, redis_server, caplog):
    redis_server.kill()
    run_due(config, store, ["github"], threading.Event())
    assert [record.args[0] for record in caplog.records] == ["catch-up failed"]

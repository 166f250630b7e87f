"""Credentials, redirects, conditional requests and rate limits."""

import time
from concurrent.futures import ThreadPoolExecutor

import msgspec
import pytest

from hookgate.config.schema import Config
from hookgate.errors import AttemptFailed, ConfigError, RetryLater
from hookgate.telemetry.redaction import redact
from hookgate_workers.providers.cache import Cache
from hookgate_workers.providers.catalog import api_for
from tests.mocks.fixtures import APP, event_of
from tests.mocks.github import REPO, TOKEN, MockGitHub, issue, payload
from tests.mocks.server import Reply

ISSUE = f"{REPO}/issues/1"
EDITED = event_of("issues.edited", payload("edited", issue=issue()))


@pytest.fixture(autouse=True)
def _an_issue(github):
    github.put_issue()


def from_installation(number):
    return event_of("issues.edited", payload(issue=issue(), installation={"id": number}))


def mints(github):
    return [path for path in github.paths if path.endswith("/access_tokens")]


def pause(api, event=EDITED):
    with pytest.raises(RetryLater, match="rate limit") as raised:
        api.fetch(event)
    return raised.value.seconds


def test_an_unchanged_entity_costs_a_304_and_is_a_fresh_copy(connect, github):
    api = connect(github)
    api.fetch(EDITED).current["title"] = "changed by a handler"
    assert api.fetch(EDITED).current == issue()
    assert github.put_issue(1, 1) == api.fetch(EDITED).current
    assert [call.reply.status for call in github.calls] == [200, 304, 200]
    assert github.calls[0].headers["x-github-api-version"] == "2022-11-28"


def test_the_cache_is_bounded_and_keeps_what_is_used():
    cache = Cache(10)
    for key in "abb":
        cache.put(key, key, 4)
    cache.get("a")
    cache.put("c", "c", 4)
    assert [cache.get(key) for key in "abc"] == ["a", None, "c"]
    cache.put("huge", "huge", 11)
    assert cache.get("huge") is None


def test_an_enterprise_base_url_keeps_its_path(connect):
    with MockGitHub("/api/v3") as enterprise:
        current = enterprise.put_issue()
        assert connect(enterprise, base_url=enterprise.url + "/").fetch(EDITED).current == current
        assert enterprise.paths == ["/api/v3" + ISSUE]


def test_a_renamed_repository_is_followed(connect, github):
    github.entities["/repos/acme/store/issues/1"] = issue(1, 3)
    github.entities[ISSUE] = Reply(301, {}, {"location": f"{github.url}/repos/acme/store/issues/1"})
    assert connect(github).fetch(EDITED).current == issue(1, 3)


@pytest.mark.parametrize("form", ["http://{foreign}/x", "//{foreign}/x", "http://{own}@{foreign}/"])
def test_a_redirect_to_another_origin_is_not_followed(connect, github, foreign, form):
    location = form.format(own=github.url[7:], foreign=foreign.url[7:])
    github.scripted = [Reply(301, None, {"location": location})]
    with pytest.raises(AttemptFailed, match="credentials go only to"):
        connect(github).fetch(EDITED)


def test_a_payloads_own_urls_are_not_used(connect, github, foreign):
    event = event_of("issues.edited", payload(issue=issue(url=foreign.url + ISSUE)))
    assert connect(github).fetch(event).current == issue()


def test_a_redirect_loop_ends(connect, github):
    github.entities[ISSUE] = Reply(302, None, {"location": ISSUE})
    with pytest.raises(AttemptFailed, match="keeps redirecting"):
        connect(github).fetch(EDITED)


def test_a_dropped_connection_is_a_plain_failure(connect, github):
    github.intercept = lambda call: 1 / 0
    with pytest.raises(AttemptFailed, match="no answer from"):
        connect(github).fetch(EDITED)


def test_an_error_that_echoes_the_token_does_not_show_it(connect, github):
    github.scripted = [Reply(401, {"message": f"Bad credentials: {TOKEN}"})]
    with pytest.raises(AttemptFailed, match=r"Bad credentials: \[secret\]"):
        connect(github).fetch(EDITED)


@pytest.mark.parametrize(
    ("status", "headers", "message", "seconds"),
    [
        (403, {"retry-after": 120}, "", 120),
        (429, {"retry-after": "9" * 12}, "", 3600),
        (403, {"x-ratelimit-remaining": 0}, "", 900),
        (403, {"x-ratelimit-remaining": 40}, "You have exceeded a secondary rate limit", 60),
        (429, {"retry-after": "soon"}, "", 60),
    ],
)
def test_all_workers_obey_a_rate_limit(connect, github, status, headers, message, seconds):
    headers = {**headers, "x-ratelimit-reset": int(time.time()) + 900}
    github.scripted = [Reply(status, {"message": message}, headers)]
    assert seconds - 20 < pause(connect(github)) <= seconds
    assert seconds - 20 < pause(connect(github)) <= seconds
    assert len(github.calls) == 1


def test_the_last_request_of_a_quota_is_used_and_then_we_wait(connect, github):
    spent = {"x-ratelimit-remaining": 0, "x-ratelimit-reset": int(time.time()) + 900}
    github.scripted = [Reply(200, issue(), spent)]
    api = connect(github)
    assert api.fetch(EDITED).current == issue()
    assert pause(api) > 800


def test_a_limit_that_comes_straight_back_doubles_the_wait(connect, github, monkeypatch):
    api, now = connect(github), time.time()
    github.scripted = [Reply(429)] * 2
    assert pause(api) == 60
    monkeypatch.setattr(time, "time", lambda: now + 100)
    assert pause(api) == 120


def test_an_app_mints_one_token_for_each_installation(connect, github, app_pem):
    api = connect(github, **APP)
    with ThreadPoolExecutor(8) as pool:
        results = list(pool.map(api.fetch, [from_installation(5), from_installation(6)] * 8))
    assert all(result.current == issue() for result in results)
    assert sorted(mints(github)) == [f"/app/installations/{n}/access_tokens" for n in (5, 6)]
    used = {call.headers["authorization"] for call in github.calls}
    assert {redact(header) for header in used} == {"Bearer [secret]"}


def test_an_app_looks_up_the_installation_that_a_payload_lacks(connect, github, app_pem):
    api = connect(github, **APP)
    assert api.fetch(EDITED).current == api.fetch(EDITED).current == issue()
    minted = "/app/installations/77/access_tokens"
    assert github.paths == [f"{REPO}/installation", minted, ISSUE, ISSUE]


def test_a_token_is_replaced_when_revoked_or_about_to_expire(connect, github, app_pem):
    api = connect(github, **APP)
    api.fetch(from_installation(5))
    github.tokens.clear()
    github.token_life = 60
    assert api.fetch(from_installation(5)).current == issue()
    api.fetch(from_installation(5))
    assert len(mints(github)) == 3


def test_expired_tokens_do_not_pile_up(connect, github, app_pem):
    api = connect(github, **APP)
    github.token_life = -3600
    for _ in range(3):
        api.fetch(from_installation(9))
    minted = sorted(github.tokens - {TOKEN})
    assert [redact(token) for token in minted] == [*minted[:2], "[secret]"]


def test_one_installations_limit_does_not_hold_up_another(connect, github, app_pem):
    api = connect(github, **APP)
    api.fetch(from_installation(5))
    github.scripted = [Reply(429)]
    pause(api, from_installation(5))
    assert api.fetch(from_installation(6)).current == issue()


def test_an_app_that_was_uninstalled_is_an_error_and_not_a_deletion(connect, github, app_pem):
    github.scripted = [Reply(404, {"message": "Not Found"})] * 2
    with pytest.raises(AttemptFailed, match="install the App"):
        connect(github, **APP).fetch(EDITED)
    with pytest.raises(AttemptFailed, match="access_tokens"):
        connect(github, **APP).fetch(from_installation(5))


@pytest.mark.parametrize("line_end", ["\r\n", "\\n"])
def test_a_private_key_works_as_people_save_it(connect, github, app_pem, tmp_path, line_end):
    file = tmp_path / "app.pem"
    file.write_bytes(app_pem.replace("\n", line_end).encode("utf-8-sig"))
    api = connect(github, **{**APP, "private_key_env": None, "private_key_file": str(file)})
    assert api.fetch(EDITED).current == issue()


@pytest.mark.parametrize(
    ("api", "message"),
    [
        ({"token_env": None}, r"\[sources.github.api\] needs either token_env"),
        ({"token_env": "UNSET_TOKEN"}, "UNSET_TOKEN is not set"),
        ({"token_env": "APP_KEY"}, "odd characters"),
        ({"app_id": 1}, "needs either"),
        ({"private_key_env": "APP_KEY"}, "needs either"),
        ({**APP, "private_key_env": None}, "needs either"),
        ({**APP, "private_key_env": "GITHUB_TOKEN"}, "not an RSA key"),
        ({"base_url": "127.0.0.1/api/v3"}, "base_url must be"),
        ({"base_url": "http://me:pw@127.0.0.1"}, "base_url must be"),
    ],
)
def test_bad_settings_name_their_fix(connect, github, app_pem, api, message):
    with pytest.raises(ConfigError, match=message):
        connect(github, **api)


@pytest.mark.parametrize("name", ["shop", "app"])
def test_other_senders_need_their_own_key_and_fetch(store, name):
    config = msgspec.convert({"sources": {"shop": {"sender": "paddle"}}}, Config)
    with pytest.raises(ConfigError, match="your own key= and fetch="):
        api_for(config, name, store)

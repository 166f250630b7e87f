"""`event.api` and `event.async_api`: credentials, origins, limits and writes."""

import asyncio
import gzip
import time

import httpx
import msgspec
import pytest

from hookgate.config.schema import Config
from hookgate.errors import AttemptFailed, ConfigError, RetryLater
from hookgate.event import with_api
from hookgate_workers.providers.catalog import SourceApi
from tests.harness import wait_for
from tests.mocks import paddle as paddle_mock
from tests.mocks.fixtures import APP, config_for, event_of, point_at
from tests.mocks.github import REPO, TOKEN, MockGitHub, payload
from tests.mocks.server import Reply
from tests.mocks.stripe import snapshot

COMMENTS = f"{REPO}/issues/1/comments"
HELLO = {"body": "Hello"}


@pytest.fixture
def event(store):
    """Makes an event whose API is a mock. Each is as if in another worker."""
    made = []

    def make(mock, data=None, **api):
        config, plain = config_for(mock, api), event_of("any", data or {})
        made.append(SourceApi(config, next(iter(config.sources)), store))
        return with_api(plain, made[-1].connect(plain))

    yield make
    for api in made:
        api.client.close()


@pytest.fixture(params=["api", "async_api"])
def call(request):
    """Makes a request by either client."""

    def call(event, *arguments, **options):
        reply = getattr(event, request.param).request(*arguments, **options)
        return asyncio.run(reply) if request.param == "async_api" else reply

    return call


@pytest.mark.parametrize(
    ("name", "path", "header", "value"),
    [
        ("github", "/x", "authorization", f"Bearer {TOKEN}"),
        ("gitlab", "/api/v4/x", "authorization", "Bearer glpat-mock-token"),
        ("mollie", "/x", "authorization", "Bearer test_mock_api_key"),
        ("paddle", "/x", "authorization", "Bearer pdl_live_apikey_mock"),
        ("shopify", "/admin/api/2026-04/x", "x-shopify-access-token", "shpat_mock_token"),
        ("stripe", "/x", "authorization", "Bearer sk_test_mock"),
    ],
)
def test_each_provider_adds_credentials_that_the_handler_never_holds(
    request, event, call, name, path, header, value
):
    mock = request.getfixturevalue(name)
    mock.scripted = [Reply(201, {"id": 1}), Reply(429, {}, {"retry-after": "2.5"})]
    reply = call(
        event(mock), "PUT", "/x", json=HELLO, params={"a": "b c"}, headers={header: "mine"}
    )
    [sent] = mock.calls
    assert (reply.status_code, reply.json()) == (201, {"id": 1})
    assert (sent.method, sent.path, sent.query, sent.json) == ("PUT", path, {"a": "b c"}, HELLO)
    assert (sent.headers[header], reply.request.headers[header]) == (value, "mine")
    for _ in range(2):
        with pytest.raises(RetryLater, match="rate limit") as raised:
            call(event(mock), "GET", "/x")
        assert 0 < raised.value.seconds <= 2.5
    assert len(mock.calls) == 2


def test_a_handlers_headers_come_before_the_defaults_and_gzip_is_undone_once(event, github, call):
    github.scripted = [Reply(200, gzip.compress(b"a diff"), {"content-encoding": "gzip"})]
    reply = call(event(github), "GET", REPO, headers={"Accept": "application/vnd.github.diff"})
    call(event(github), "GET", REPO)
    assert reply.text == "a diff"
    accepted = [sent.headers["accept"].rpartition(".")[2] for sent in github.calls]
    assert accepted == ["diff", "github+json"]


def test_paths_start_from_an_enterprise_base_url(event, github):
    with MockGitHub("/api/v3") as enterprise:
        api = event(enterprise).api
        assert (
            api.get(REPO).json()
            == api.get(enterprise.url + REPO).json()
            == {**payload()["repository"]}
        )


@pytest.mark.parametrize(
    ("data", "installation"),
    [
        (payload(installation={"id": 5}), 5),
        (payload(), 77),
        ({"organization": {"login": "acme"}}, 77),
    ],
)
def test_an_app_acts_as_the_events_installation(event, github, app_pem, data, installation):
    event(github, data, **APP).api.post(COMMENTS, json=HELLO)
    assert github.calls[-1].headers["authorization"].startswith(f"Bearer ghs_{installation}_")


def test_an_app_needs_an_installation_and_replaces_a_revoked_token(event, github, app_pem):
    with pytest.raises(AttemptFailed, match="names no installation"):
        event(github, b"not json", **APP).api.get(REPO)
    api = event(github, payload(), **APP).api
    api.get(REPO)
    github.tokens.clear()
    api.post(COMMENTS, json=HELLO)
    assert len(github.comments[COMMENTS]) == 1


@pytest.mark.parametrize(
    ("fields", "own", "sent"),
    [
        ({"account": "acct_1"}, {}, {"stripe-account": "acct_1"}),
        ({"account": "acct_1", "context": "acct_2"}, {}, {"stripe-context": "acct_2"}),
        ({"api_version": "2020-08-27"}, {}, {"stripe-version": "2020-08-27"}),
        ({"context": "acct_2"}, {"Stripe-Account": "acct_3"}, {"stripe-account": "acct_3"}),
        ({"account": "acct_1"}, {"Stripe-Account": ""}, {}),
    ],
)
def test_stripe_is_called_as_the_events_account(event, stripe, fields, own, sent):
    api = event(stripe, snapshot("charge.failed", {}, **fields)).api
    api.post("/v1/refunds", data={"charge": "ch_1"}, headers=own)
    [call] = stripe.calls
    assert {name: value for name, value in call.headers.items() if "stripe" in name} == sent
    assert call.body == b"charge=ch_1"


def test_a_stripe_event_of_the_other_mode_makes_no_request(event, stripe):
    with pytest.raises(AttemptFailed, match="this is a live event"):
        event(stripe, {"livemode": True}).api.post("/v1/refunds")
    assert stripe.calls == []


@pytest.mark.parametrize(
    "form", ["http://{foreign}/x", "http://{own}@{foreign}/", "https://{own}/"]
)
def test_another_origin_is_refused(event, github, foreign, call, form):
    with pytest.raises(AttemptFailed, match="credentials go only to"):
        call(event(github), "GET", form.format(own=github.url[7:], foreign=foreign.url[7:]))
    assert github.calls == []


def test_a_redirect_to_another_origin_is_never_followed(event, shopify, foreign, call):
    away = f"{foreign.url}/download?token=its-own-secret"
    shopify.intercept = lambda call: Reply(307, None, {"location": away})
    assert call(event(shopify), "GET", "/x").headers["location"] == away
    for method, options in (("POST", {}), ("GET", {"follow_redirects": True})):
        with pytest.raises(AttemptFailed, match="credentials go only to") as raised:
            call(event(shopify), method, "/x", **options)
        assert "its-own-secret" not in str(raised.value)


@pytest.mark.parametrize(("status", "then"), [(307, ["POST"]), (303, []), (301, []), (302, [])])
def test_a_redirected_write_is_sent_again_only_if_it_was_not_done(event, github, status, then):
    github.scripted = [Reply(status, None, {"location": COMMENTS})]
    if status in (303, 307):
        assert not event(github).api.post("/old", json=HELLO).is_error
    else:
        with pytest.raises(AttemptFailed, match="redirected POST /old"):
            event(github).api.post("/old", json=HELLO)
    assert [call.method for call in github.calls[1:]] == then


@pytest.mark.parametrize("status", [401, 403, 500, 503])
def test_a_reply_that_is_no_answer_raises_and_is_not_sent_again(event, github, call, status):
    github.scripted = [Reply(status, {"message": f"Not for {TOKEN}"})]
    with pytest.raises(httpx.HTTPStatusError, match=rf"{status} to POST .*\[secret\]") as raised:
        call(event(github), "POST", COMMENTS, json=HELLO)
    assert raised.value.response.json()["message"]
    assert "authorization" not in raised.value.request.headers
    assert len(github.calls) == 1


def test_a_write_with_no_reply_is_not_sent_again(event, github, call):
    used = event(github)
    call(used, "GET", REPO)  # so that the write goes on a kept connection
    github.intercept = lambda call: 1 / 0
    with pytest.raises(httpx.TransportError, match="may have carried out POST"):
        call(used, "POST", COMMENTS, json=HELLO)
    assert len(github.calls) == 2


def test_a_handlers_timeout_holds(event, github):
    github.intercept = lambda call: time.sleep(1)
    with pytest.raises(httpx.TransportError, match="ReadTimeout"):
        event(github).api.get(REPO, timeout=0.05)


def test_other_refusals_are_returned(event, github):
    assert event(github).api.get("/nothing").status_code == 404
    assert event(github).api.post(COMMENTS, json={}).status_code == 422


def test_after_a_write_a_short_limit_is_sat_out_and_a_long_one_names_the_write(event, github, call):
    used = event(github)
    call(used, "POST", COMMENTS, json=HELLO)
    github.scripted = [Reply(429, {}, {"retry-after": "0.1"})]
    call(used, "POST", COMMENTS, json=HELLO)
    assert len(github.comments[COMMENTS]) == 2
    github.scripted = [Reply(429, {}, {"retry-after": 60})]
    with pytest.raises(RetryLater, match=f"though it has sent POST {COMMENTS}"):
        call(used, "GET", REPO)


def test_githubs_graphql_limit_postpones_and_leaves_the_rest_alone(event, github):
    spent = {"x-ratelimit-remaining": 0, "x-ratelimit-reset": int(time.time()) + 900}
    github.scripted = [Reply(200, {"errors": [{"type": "RATE_LIMITED"}]}, spent)]
    with pytest.raises(RetryLater):
        event(github).api.post("/graphql", json={})
    assert event(github).api.get(REPO).is_success


def test_a_limit_on_one_object_postpones_only_its_event(event, paddle):
    paddle.scripted = [paddle_mock.error(429, "subscription_limit", **{"retry-after": 900})]
    with pytest.raises(RetryLater) as raised:
        event(paddle).api.patch("/subscriptions/sub_1")
    assert raised.value.seconds == 900
    assert event(paddle).api.get("/x").status_code == 404


def test_a_call_does_not_need_redis(event, github, redis_server):
    spent = {"x-ratelimit-remaining": 0, "x-ratelimit-reset": int(time.time()) + 900}
    github.scripted = [Reply(201, {}, spent)]
    redis_server.kill()
    assert event(github).api.post(COMMENTS, json=HELLO).status_code == 201


def test_a_client_can_be_used_in_a_with_block_twice(event, github):
    used = event(github)
    for _ in range(2):
        with used.api as api:
            assert api.get(REPO).is_success


def source(store, **table):
    api = SourceApi(msgspec.convert({"sources": {"it": table}}, Config), "it", store)
    api.client.close()
    return api


def test_a_paddle_key_picks_its_environment(store, monkeypatch):
    for key, host in (("pdl_sdbx_apikey_1", "sandbox-api"), ("pdl_live_apikey_1", "api")):
        monkeypatch.setenv("KEY", key)
        client = source(store, sender="paddle", api={"token_env": "KEY"}).client
        assert client.base_url == f"https://{host}.paddle.com"


@pytest.mark.parametrize(
    ("sender", "api", "message"),
    [
        ("slack", None, r"has no API: give \[sources.it.api\] a base_url"),
        ("slack", {"base_url": "https://example.com"}, "needs token_env"),
        ("mollie_events", None, "needs token_env .* holding an API key"),
        ("gitlab", None, r"\[sources.it.api\] needs token_env"),
        ("paddle", {"token_env": "KEY"}, "that is a webhook's secret"),
        ("shopify", {"token_env": "KEY"}, "a token is for one shop"),
        (
            "shopify",
            {"token_env": "KEY", "base_url": "https://a", "fields": {"order": ""}},
            "takes",
        ),
        ("hmac", {"provider": "gitlub"}, "must be one of github"),
        ("hmac", {"provider": "no_such_module:Acme"}, "cannot import"),
        ("hmac", {"provider": "json:loads"}, "must name a subclass"),
        ("hmac", {"provider": "hookgate_workers.providers:Provider"}, "base_url must be"),
    ],
)
def test_bad_settings_name_their_fix(store, monkeypatch, sender, api, message):
    monkeypatch.setenv("KEY", "pdl_ntfset_1")
    with pytest.raises(ConfigError, match=message):
        source(store, sender=sender, api=api)


def test_on_a_worker(project, github):
    other = '[sources.shop]\nsender = "timestamped"\nsecret_env = "SECRET"'
    point_at(project, github, other)
    project.handlers(f"""
        import sys

        @router.on("github", "ping")
        def plain(event):
            ran(event, loaded="hookgate_workers.providers" in sys.modules)

        @router.on("github", "issues", attempts=1)
        async def comment(event):
            await event.async_api.post("{COMMENTS}", json={{"body": event.id}})
            await event.async_api.post("{COMMENTS}", json={{}})

        @router.on("shop", attempts=1)
        def lacking(event):
            event.api.get("/")
    """)
    worker = project.worker()
    project.put("github", "ping", "first")
    assert project.wait_runs(1)[0]["loaded"] is False
    github.scripted = [Reply(429, {}, {"retry-after": "0.2"})]
    project.put("github", "issues.opened", "limited")
    project.put("shop", "any", "lacking")
    project.wait_status("github", "limited", "done")
    assert project.history("github", "limited")[0] == "postponed"
    assert [comment["body"] for comment in github.comments[COMMENTS]] == ["limited"]
    [refusal] = wait_for(lambda: worker.lines("the API refused a call"))
    assert "Validation Failed" in refusal["error"]
    assert "has no API: give [sources.shop.api]" in str(
        project.wait_status("shop", "lacking", "dead")
    )

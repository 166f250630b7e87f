"""Single sign-on, against a real provider on loopback."""

import subprocess
import sys
import time
from urllib.parse import parse_qs, urlsplit

import pytest
from authlib.integrations.flask_client import FlaskOAuth2App

from hookgate.console import sessions
from hookgate.console.app import create_app
from hookgate.errors import ConfigError
from tests.console.clients import API
from tests.console.scenes import LOGIN, PASSWORD, hookgate, make, text_of
from tests.harness import free_port
from tests.mocks.oidc import with_sso

ROLES = 'operators = ["ana@example.com", "group:oncall"]\nviewers = ["*@example.com"]\n'
PROXY = {"X-Forwarded-Prefix": "/ops", "X-Forwarded-Proto": "https"}


@pytest.fixture
def consoles(project, provider):
    """Makes a console, and a browser for it with no credentials."""
    project.set_env(HOOKGATE_CONSOLE_PASSWORD="")

    def start(more=ROLES, issuer=provider.base_url, **variables):
        with_sso(project, issuer, more)
        project.set_env(**variables)
        return create_app(project.config).test_client()

    return start


def callback_for(browser, provider, start="/signin", headers=None, **claims):
    provider.put("/users/someone", json={"email_verified": True} | claims).raise_for_status()
    address = browser.get(start, headers=headers).location
    assert parse_qs(urlsplit(address).query)["code_challenge_method"] == ["S256"]
    return provider.post(address, data={"sub": "someone"}).headers["location"]


def sign_in(browser, provider, **options):
    return browser.get(callback_for(browser, provider, **options))


def with_cookie_of(browser, other):
    other.set_cookie("hookgate_session", browser.get_cookie("hookgate_session").value)
    return other


@pytest.mark.parametrize(
    ("claims", "role"),
    [
        ({"email": "Ana@Example.com"}, "operator"),
        ({"email": "bo@example.com", "groups": ["sales"]}, "viewer"),
        ({"email": "bo@example.net", "groups": ["sales", "oncall"]}, "operator"),
        ({"groups": "oncall"}, "operator"),
        ({"email": "ana@example.com", "email_verified": False}, None),
        ({"email": "bo@example.com.example.net"}, None),
        ({"email": "bo@not-example.com", "groups": ["oncall-2", "ana@example.com"]}, None),
        ({"email": "group:oncall"}, None),
        ({"email": "example.com"}, None),
    ],
    ids=str,
)
def test_the_role_comes_from_the_address_or_a_group(consoles, provider, claims, role):
    browser = consoles()
    assert sign_in(browser, provider, **claims).status_code == (303 if role else 403)
    assert browser.get(f"{API}/me").json.get("role") == role
    expected = {"operator": 303, "viewer": 403, None: 401}[role]
    assert browser.post("/sources/shop/pause").status_code == expected


def test_an_unverified_address_counts_only_if_configured(consoles, provider):
    claims = {"email": "ana@example.com", "email_verified": False}
    assert "verified address" in text_of(sign_in(consoles(), provider, **claims))
    browser = consoles()
    sign_in(browser, provider, groups=["oncall"], **claims)
    assert browser.get(f"{API}/me").json["name"] == "sso:someone"
    trusting = consoles(ROLES + "require_verified_email = false")
    assert sign_in(trusting, provider, **claims).status_code == 303
    assert with_cookie_of(trusting, consoles()).get("/").status_code == 401


ANA = {"email": "ana@example.com"}
VERIFIED = {"email_verified": True}


@pytest.mark.parametrize(
    ("in_token", "in_userinfo", "name"),
    [
        (ANA | {"groups": []}, ANA | VERIFIED, "ana@example.com"),
        (VERIFIED, ANA | {"email_verified": False}, None),
        (ANA, {"email": "bo@example.net"} | VERIFIED, None),
        ({"email": "admin", "groups": ["oncall"]} | VERIFIED, {}, "sso:someone"),
    ],
)
def test_an_address_is_verified_only_by_a_claim_that_comes_with_it(
    consoles, provider, monkeypatch, in_token, in_userinfo, name
):
    """The provider on loopback gives the same claims in both places, and others do not."""
    subject = {"sub": "someone"}
    monkeypatch.setattr(FlaskOAuth2App, "parse_id_token", lambda *_, **__: subject | in_token)
    monkeypatch.setattr(FlaskOAuth2App, "userinfo", lambda *_, **__: subject | in_userinfo)
    browser = consoles()
    sign_in(browser, provider)
    assert browser.get(f"{API}/me").json.get("name") == name


def test_a_session_works_in_every_console_until_it_ends(consoles, provider, project, monkeypatch):
    make(project, "dead", 1)
    browser = consoles()
    sign_in(browser, provider, email="ana@example.com")
    second = with_cookie_of(browser, consoles())
    second.post(f"/events/{project.event('shop', 1).job}/replay")
    assert "Replayed by ana@example.com" in hookgate("events", "show", "shop", 1).output

    demoted = with_cookie_of(browser, consoles('viewers = ["ana@example.com"]'))
    assert demoted.get(f"{API}/me").json["role"] == "viewer"
    assert with_cookie_of(browser, consoles('viewers = ["group:x"]')).get("/").status_code == 401
    with monkeypatch.context() as later:
        later.setattr(sessions.time, "time", lambda now=time.time: now() + 12 * 3600)
        assert second.get("/").status_code == 401
        assert (
            with_cookie_of(browser, consoles(ROLES + 'session = "2d"')).get("/").status_code == 401
        )
    assert second.get("/").status_code == 200
    assert demoted.post("/signout").status_code == 303
    assert [each.get("/").status_code for each in (browser, second, demoted)] == [401] * 3

    sign_in(browser, provider, email="ana@example.com")
    rotated = consoles(CLIENT_SECRET="another-secret-of-some-length")
    assert with_cookie_of(browser, rotated).get("/").status_code == 401


def test_behind_a_proxy_it_leads_back_to_the_page_that_was_wanted(consoles, provider):
    browser = consoles()
    assert '"/ops/signin?next=/dead?source%3Dshop"' in (
        browser.get("/dead?source=shop", headers=PROXY).text
    )
    started = browser.get("/signin", headers=PROXY)
    assert parse_qs(urlsplit(started.location).query)["redirect_uri"] == [
        "https://localhost/ops/signin/callback"
    ]
    flags = {"Secure", "HttpOnly", "Path=/ops", "SameSite=Lax"}
    assert flags <= set(started.headers["Set-Cookie"].split("; "))
    for wanted in ("/dead?source=shop", "//example.net", "/\\example.net", "https://example.net"):
        reply = sign_in(browser, provider, start=f"/signin?next={wanted}", email="bo@example.com")
        assert reply.location == (wanted if "dead" in wanted else "/")


def test_a_callback_works_once_and_only_in_the_browser_that_began_it(consoles, provider):
    browser, other = consoles(), consoles()
    callback = callback_for(browser, provider, email="ana@example.com")
    assert other.get(callback).status_code == 400
    other.get("/signin")
    assert other.get(callback).status_code == 400
    assert "Ring" not in other.get("/signin/callback?error=Ring+this+number").text
    assert other.get("/").status_code == 401
    assert [browser.get(callback).status_code for _ in range(2)] == [303, 400]


def test_the_password_works_beside_it_until_it_is_unset(consoles, project):
    empty = {"Authorization": "Basic YWRtaW46"}
    assert [consoles().get("/", headers=h).status_code for h in (LOGIN, empty)] == [401, 401]
    project.set_env(HOOKGATE_CONSOLE_PASSWORD=PASSWORD)
    browser = consoles()
    assert "Use the console's password" in text_of(browser.get("/"))
    assert browser.get("/password").headers["WWW-Authenticate"].startswith("Basic")
    assert browser.get("/password?next=/dead", headers=LOGIN).location == "/dead"
    assert browser.post("/sources/shop/pause", headers=LOGIN).status_code == 303


def test_with_redis_down_a_person_can_sign_in_and_see_why(consoles, provider, redis_server):
    browser = consoles()
    redis_server.kill()
    assert sign_in(browser, provider, email="ana@example.com").status_code == 303
    reply = browser.get("/")
    assert (reply.status_code, "Redis is not available" in reply.text) == (503, True)


def test_a_provider_that_is_down_or_another_is_named(consoles, provider):
    reply = consoles(issuer=f"http://127.0.0.1:{free_port()}").get("/signin")
    assert (reply.status_code, "provider cannot be used" in reply.text) == (502, True)
    assert "mismatching_issuer" in consoles(issuer=f"{provider.base_url}/x/..").get("/signin").text


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"more": ""}, "nobody could sign in"),
        ({"more": 'viewers = ["oncall"]'}, "is not like"),
        ({"more": 'viewers = ["*"]'}, "is not like"),
        ({"CLIENT_SECRET": "short"}, "at least 16 characters"),
        ({"issuer": "http://login.example.com"}, "issuer must start with https://"),
    ],
)
def test_a_mistake_in_the_configuration_is_named(consoles, options, message):
    with pytest.raises(ConfigError, match=message):
        consoles(**options)


def test_authlib_is_loaded_only_when_it_is_configured(project):
    project.set_env(HOOKGATE_CONSOLE_PASSWORD=PASSWORD)
    code = "import sys; from hookgate.console.app import create_app;"
    code += "from hookgate.config.loading import load_config;"
    code += "create_app(load_config()); sys.exit('authlib' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)

"""Who gets in, and what can change state."""

import base64
import re

import pytest

from hookgate.console import throttle
from hookgate.store.redis import keys
from tests.console.clients import every_route
from tests.console.scenes import LOGIN, PASSWORD, make, snapshot, statuses, text_of
from tests.harness import SECRET, free_port, request

JOB = keys.event_job("shop", "1")


def every_path(app):
    return {path for _, _, path in every_route(app, job=JOB)}


def test_no_other_password_or_login_will_do(client, monkeypatch):
    monkeypatch.setattr(throttle, "_LONGEST_PAUSE", 0)
    wrong = [f"admin:{PASSWORD}x", f"root:{PASSWORD}", "admin:", ":"]
    logins = ["", "Basic ???", "Bearer", "Bearer a=b", f"Bearer {LOGIN['Authorization'][6:]}"]
    logins += [f"Basic {base64.b64encode(login.encode()).decode()}" for login in wrong]
    for path in ("/", "/metrics", "/api/v1/events", "/nothing"):
        for login in [*logins, f"Bearer hgt_{'a' * 43}"]:
            assert client.get(path, headers={"Authorization": login}).status_code == 401, login


def test_no_get_and_no_other_site_changes_anything(client, project):
    project.set_env(HOOKGATE_ENCRYPTION_KEY=SECRET)
    make(project, "dead", 1)
    before = snapshot(project.store.redis)
    foreign = [
        {"Sec-Fetch-Site": "cross-site"},
        {"Sec-Fetch-Site": "same-site", "Origin": "http://localhost"},
        {"Origin": "http://localhost:8000"},
        {"Origin": "null"},
        {"Origin": "http://["},
        {"Referer": "http://other.example/localhost"},
    ]
    for path in every_path(client.application) - {"/healthz"}:
        assert client.get(path).status_code < 500, path
        assert client.head(path).status_code < 500, path
        for headers in foreign:
            assert client.post(path, headers=headers).status_code == 403, (path, headers)
    assert snapshot(project.store.redis) == before
    client.post(f"/events/{JOB}/replay", headers={"Origin": "http://localhost"})
    assert statuses(project, 1) == ["queued"]


@pytest.mark.parametrize(
    ("prefix", "start"), [("/ops/hooks/", "/ops/hooks/"), ("//other.example", "/"), ('/"><b', "/")]
)
def test_every_link_and_redirect_is_a_path_under_the_prefix(client, project, prefix, start):
    make(project, "dead", 1)
    headers = {"X-Forwarded-Prefix": prefix, "X-Forwarded-Proto": "https"}
    links = {client.post("/sources/shop/pause", headers=headers).location}
    for path in [*every_path(client.application), "/rq", "/events/", "/rq/0"]:
        reply = client.get(path, headers=headers)
        links |= {reply.location or start}
        text = reply.text if reply.mimetype == "text/html" else ""
        links |= set(re.findall(r'(?: src| action|<link[^>]*href)="([^"]*)"', text))
        links |= set(re.findall(r'href="(/[^"]*)"', text))
    assert len(links) > 20
    assert [link for link in links if not re.match(rf"{start}(\w|$|#|\?)", link)] == []


def test_with_redis_down_every_page_says_so(client, project, redis_server):
    make(project, "dead", 1)
    redis_server.kill()
    for path in ("/", "/events", f"/events/{JOB}", "/dead", "/rejections", "/bulk/replay"):
        reply = client.get(path)
        assert (reply.status_code, "Redis is not available" in reply.text) == (503, True), path
    for path in every_path(client.application):
        assert client.get(path).status_code != 500, path
        assert client.post(path).status_code != 500, path
    assert client.get("/rq/").status_code == 503
    assert "hookgate_redis_up 0.0" in client.get("/metrics").text
    redis_server.start()
    assert client.get("/").status_code == 200


def test_a_secret_shows_on_no_page(client, project):
    make(project, "dead", 1, data={"echo": SECRET}, headers={"x-echo": SECRET}, error=SECRET)
    bodies = {f"/events/{JOB}/body", f"/api/v1/events/{JOB}/body", "/api/v1/export"}
    for path in every_path(client.application) - bodies:
        assert SECRET.encode() not in client.get(path).data, path
    assert "x-echo [secret]" in text_of(client.get(f"/events/{JOB}"))


@pytest.mark.parametrize("password", [None, " "])
def test_it_will_not_start_without_a_password(project, password):
    done = project.run("console", env={"HOOKGATE_CONSOLE_PASSWORD": password}, check=False)
    assert done.returncode == 1
    assert done.stderr.startswith("Error: the console needs a password: set HOOKGATE_CONSOLE_PASS")


def test_it_runs_as_a_second_app_with_only_redis_and_its_password(project):
    """As on a Procfile host, or a laptop: no senders' secrets, and handlers that cannot load."""
    make(project, "dead", 1)
    project.handlers("raise SystemExit('the console imported the handlers')")
    port = free_port()
    env = {"SECRET": None, "HOOKGATE_CONSOLE_PASSWORD": PASSWORD, "WEB_CONCURRENCY": "4"}
    project.listen(port, "console", env=env)
    routed = LOGIN | {"Host": "ops.example.com", "Origin": "https://ops.example.com"}
    assert "shop: 1 dead letter" in request(port, "GET", "/", headers=routed).text
    assert request(port, "POST", f"/events/{JOB}/replay", headers=routed).status == 303
    assert statuses(project, 1) == ["queued"]
    second = project.run("console", "--port", port, env=env, check=False)
    assert f"cannot listen on 127.0.0.1:{port}" in second.stderr

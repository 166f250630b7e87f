"""Runs that someone asks for, through the API or the command."""

import json
import threading

import pytest

from hookgate import tenants
from hookgate.store.registry.schedule import Schedule
from hookgate_workers.catch_up import run_due
from tests.console.clients import API
from tests.console.scenes import hookgate
from tests.mocks.fixtures import point_at
from tests.mocks.github import HOOK, TOKEN
from tests.tenants.helpers import with_tenants

CALL = f"{API}/sources/github/catch-up"


def trail():
    lines = hookgate("audit", "--action", "catch-up", "--json").stdout.splitlines()
    return [(change["via"], change["count"]) for change in map(json.loads, lines)]


@pytest.mark.parametrize("whose", [{}, {"tenant": "acme"}], ids=str)
def test_a_worker_makes_the_run_that_the_api_asks_for_once(project, github, open_console, whose):
    if whose:
        source = (
            f'[sources.github]\nsender = "github"\ntenant = "url"\napi.base_url = "{github.url}"'
        )
        with_tenants(project, "[sources.github.catch_up]\npace = 1e-6", source + "\n")
        tenants.put("github", "acme", secret="the-secret-of-acme", api_token=TOKEN, hook=HOOK)
    else:
        point_at(project, github, f'[sources.github.catch_up]\nhook = "{HOOK}"\npace = 1e-6')

    def tick():
        run_due(project.config, project.store, ["github"], threading.Event())

    client = open_console()
    github.record("missed", 502, age=3600)
    tick()
    for mistake in ({"since": "2999-01-01"}, {"tenant": "nobody"}):
        assert client.post(CALL, json=whose | mistake).status_code in (400, 404)
    for since in ("2h", "5m"):
        assert client.post(CALL, json=whose | {"since": since}).json["is_requested"]
    assert github.requested == []
    tick()
    assert github.requested == ["missed"]
    state = client.get(CALL, query_string=whose).json
    assert (state["is_requested"], state["last"]["ok"]) == (False, True)
    calls = len(github.calls)
    tick()
    assert len(github.calls) == calls
    assert trail() == [("password", 1)] * 2


def test_a_request_outlasts_a_turn_that_an_earlier_scan_takes(project, github, monkeypatch):
    point_at(project, github, f'[sources.github.catch_up]\nhook = "{HOOK}"\npace = 1e-6')
    github.record("missed", 502, age=3600)
    with monkeypatch.context() as short:
        short.setattr("hookgate_workers.catch_up.runner.TURN", -1)
        run_due(project.config, project.store, ["github"], threading.Event())
        Schedule(project.store.redis, "github").request("", 0)
        run_due(project.config, project.store, ["github"], threading.Event())
    run_due(project.config, project.store, ["github"], threading.Event())
    assert github.requested == ["missed"]


def test_the_command_is_in_the_audit_trail(project, github):
    point_at(project, github, f'[sources.github.catch_up]\nhook = "{HOOK}"\npace = 1e-6')
    github.record("missed", 502, age=3600)
    hookgate("catch-up", "github", "--since", "2h", "--dry-run")
    hookgate("catch-up", "github", "--since", "2h")
    assert trail() == [("cli", 1)]

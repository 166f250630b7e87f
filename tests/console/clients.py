"""The console in this process."""

import re
from functools import partial

import pytest

from hookgate.console.app import create_app
from tests.console.scenes import LOGIN, PASSWORD, hookgate
from tests.mocks.oidc import provider  # noqa: F401 (a fixture)

API = "/api/v1"


def bearer(name, *options, role="viewer"):
    """The header for a new token."""
    secret = hookgate("tokens", "create", name, "--role", role, *options).stdout.strip()
    return {"Authorization": f"Bearer {secret}"}


def every_route(app, **names):
    """Each route's rule, method and path, with arguments that name real things."""
    values = {"source": "shop", "tenant": "acme", "name": "main", "id": "x", "filename": "icon.svg"}
    values |= {"queue_name": "hookgate-shop", "instance_number": 0, "registry_name": "failed"}
    values |= {"per_page": 8, "order": "asc", "page": 1, "job_id": names["job"], **names}
    for rule in app.url_map.iter_rules():
        choices = re.search(r"any\((.*)\)", rule.rule)
        for verb in choices[1].split(", ") if choices else [""]:
            path = rule.build(values | {"verb": verb}, append_unknown=False)[1]
            for method in sorted(rule.methods - {"OPTIONS"}):
                yield rule, method, path


def pages_of(client, path, kind, headers=None, **parameters):
    """The items of every page of one of the API's lists."""
    items = []
    while True:
        reply = client.get(f"{API}/{path}", query_string=parameters, headers=headers)
        assert reply.status_code == 200, reply.text
        items += reply.json[kind]
        if reply.json["next"] is None:
            return items
        parameters["cursor"] = reply.json["next"]


@pytest.fixture
def open_console(project):
    """Makes a signed-in client of the console, for the project as it is configured by then."""
    project.set_env(HOOKGATE_CONSOLE_PASSWORD=PASSWORD)

    def connect():
        client = create_app(project.config).test_client()
        client.open = partial(client.open, buffered=True)  # which closes a static file
        client.environ_base["HTTP_AUTHORIZATION"] = LOGIN["Authorization"]
        return client

    return connect


@pytest.fixture
def client(open_console):
    return open_console()

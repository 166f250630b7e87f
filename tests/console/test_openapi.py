"""schemathesis finds no 500, and no reply outside the description.

It makes up endpoints' URLs. So no worker runs, and the test fails on any look-up or connection
other than the one to its own Redis.
"""

import socket

import pytest
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st

from hookgate import endpoints, tenants
from hookgate.console.api.routing import CALLS
from hookgate.store.redis import keys
from hookgate.store.registry.tasks import TaskRecords
from tests.console.clients import API, bearer
from tests.console.scenes import claims_of, make, settle
from tests.harness import wait_for
from tests.tenants.helpers import LOOPBACK, with_tenants

EXAMPLES = 6  # of each call: valid with real names, valid with made-up ones, and invalid


@pytest.fixture
def only_redis(redis_server, monkeypatch):
    tried, resolve, connect = [], socket.getaddrinfo, socket.socket.connect

    def require_redis(*address):
        if address != ("127.0.0.1", redis_server.port):
            tried.append(address)
            raise OSError("only this test's Redis may be reached")

    monkeypatch.setattr(socket, "getaddrinfo", lambda *a: require_redis(*a[:2]) or resolve(*a))
    monkeypatch.setattr(socket.socket, "connect", lambda s, a: require_redis(*a) or connect(s, a))
    yield
    assert tried == []


def test_every_call_keeps_to_its_description(project, open_console, only_redis):
    import schemathesis  # here, as it is slow to import and each test process collects this file
    from schemathesis.checks import not_a_server_error
    from schemathesis.specs.openapi import checks

    wanted = [not_a_server_error, checks.status_code_conformance]
    wanted += [checks.content_type_conformance, checks.response_schema_conformance]
    with_tenants(project, LOOPBACK)
    tenants.put("shops", "acme", secret="the-secret-of-acme")
    endpoints.put("acme", "main", url="http://127.0.0.1:9")
    project.put("shops", "order", 1, 2, 3, data=b"\xff", tenant="acme")
    settle(project, "shops", "dead", key="customer")
    make(project, "retrying", 4, source="store")
    make(project, "queued", 5, source="store")
    claims_of(project, "shops")
    client, staff = open_console(), bearer("staff", role="operator")
    bearer("main", "--tenant", "acme", "--expires", "1h")
    order = {"action": "replay", "filters": {"id": "3"}}
    real = {"source": "shops", "tenant": "acme", "name": "main"}
    real["job"] = keys.event_job("shops", "1", "acme")
    real["id"] = client.post(f"{API}/tasks", json=order).json["id"]

    schema = schemathesis.openapi.from_wsgi(
        f"{API}/openapi.json", client.application, headers=staff
    )
    schema.validate()
    schema.config.generation.update(with_security_parameters=False)  # each call has the token
    operations = [result.ok() for result in schema.get_all_operations()]
    assert len(operations) == len(CALLS) - 1  # all but the description itself
    succeeded = set()

    def last_if_it_removes(operation):
        removes = operation.method == "delete" or operation.path.endswith(("discard", "/tasks"))
        return operation.method != "get", removes

    for operation in sorted(operations, key=last_if_it_removes):
        named = {p.name: real[p.name] for p in operation.path_parameters}
        kinds = [operation.as_strategy(path_parameters=named), operation.as_strategy()]
        if operation.query or operation.body:
            kinds.append(
                operation.as_strategy(generation_mode=schemathesis.GenerationMode.NEGATIVE)
            )

        @given(st.one_of(kinds))
        @settings(
            max_examples=3 * EXAMPLES if len(kinds) > 2 else EXAMPLES if named else 1,
            phases=[Phase.generate],
            suppress_health_check=list(HealthCheck),
        )
        def call(case):
            reply = case.call(headers=staff)
            case.validate_response(reply, checks=wanted)
            if reply.status_code < 300:
                succeeded.add(case.operation.label)

        call()
    wait_for(lambda: not TaskRecords(project.store.redis).open())
    # Or the description of what a call returns would not have been put to the test.
    assert {o.label for o in operations if o.method == "get"} <= succeeded

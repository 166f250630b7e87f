"""The mock's routes and replies, against GitHub's own description of its API."""

import json
import re
from pathlib import Path

import httpx
import pytest

from tests.mocks.github import DELETED, HOOK, REPO, MockGitHub, ref

SPEC = Path(__file__).parents[1] / "node_modules/@octokit/openapi/generated/api.github.com.json"
TYPES = {"string": str, "integer": int, "number": int | float, "boolean": bool, "array": list}
# The mock's entities have only the fields that hookgate reads; these replies are complete.
COMPLETE = re.compile("deliveries|access_tokens")

pytestmark = pytest.mark.skipif(not SPEC.exists(), reason="run `npm install` in tests/")


@pytest.fixture(scope="module")
def spec():
    return json.loads(SPEC.read_bytes())


def resolve(spec, node):
    if "$ref" not in node:
        return node
    _, _, group, name = node["$ref"].split("/")
    return resolve(spec, spec["components"][group][name])


def check(spec, schema, value, complete):
    schema = resolve(spec, schema)
    if value is None:
        assert schema.get("nullable")
        return
    assert isinstance(value, TYPES.get(schema["type"], dict))
    if isinstance(value, list):
        for item in value:
            check(spec, schema["items"], item, complete)
    elif isinstance(value, dict):
        assert not complete or set(schema.get("required", ())) <= value.keys()
        for name, field in value.items():
            check(spec, schema["properties"][name], field, complete)


def test_every_route_is_githubs(spec):
    with MockGitHub() as github:
        for method, _, template, _ in github._routes:
            assert method.lower() in spec["paths"][template]


def test_replies_have_githubs_statuses_parameters_and_shapes(spec):
    with MockGitHub() as github, httpx.Client(base_url=github.url) as client:
        github.refuse = lambda call: None
        github.put_issue()
        github.entities[f"{REPO}/issues/2"] = DELETED
        github.entities[f"{REPO}/git/ref/heads/main"] = ref("heads/main", "a" * 40)
        github.record("guid-1", 502, "push")
        github.record("guid-2", 200)
        for path in ("", "/issues/1", "/issues/2", "/issues/3", "/git/ref/heads/main"):
            client.get(REPO + path)
        for owner in (REPO, "/orgs/acme"):
            client.get(f"{owner}/installation")
        client.post(f"{REPO}/issues/1/comments", json={"body": "Thanks!"})
        client.get(f"{REPO}/issues/1/comments?per_page=100")
        client.post("/app/installations/1/access_tokens")
        for hook in (HOOK, "orgs/acme/hooks/1", "app/hook"):
            client.get(client.get(f"/{hook}/deliveries?per_page=1").links["next"]["url"])
            client.post(f"/{hook}/deliveries/{github.log[0]['id']}/attempts")
    assert len(github.calls) == 19
    for call in github.calls:
        operation = spec["paths"][call.route][call.method.lower()]
        assert call.query.keys() <= {resolve(spec, p)["name"] for p in operation["parameters"]}
        response = resolve(spec, operation["responses"][str(call.reply.status)])
        schema = response["content"]["application/json"]["schema"]
        check(spec, schema, call.reply.body, complete=COMPLETE.search(call.route))

"""The samples, against GitHub's schemas and Stripe's types, and through what uses them."""

import json
import subprocess
import sys
import time
from pathlib import Path
from types import UnionType
from typing import ForwardRef, Literal, Union, get_args, get_origin

import pytest

from hookgate.errors import ConfigError
from hookgate.senders import SENDERS, Receiver
from hookgate.senders.samples import github, sample_for, shopify, slack
from hookgate.senders.samples import stripe as stripe_samples
from hookgate.testing import make_event, sample, sign
from hookgate_workers.providers.github import entities as github_entities
from hookgate_workers.providers.shopify import entities as shopify_entities
from hookgate_workers.providers.stripe import entities as stripe_entities
from tests.senders.packages import of

SPEC = Path(__file__).parents[1] / "node_modules/@octokit/openapi/generated/api.github.com.json"
JSON = {"string": str, "integer": int, "number": int | float, "boolean": bool}
JSON |= {"array": list, "object": dict}
TYPES = {
    "github": [
        f"{name}.{action}".rstrip(".")
        for name, actions in github.ACTIONS.items()
        for action in actions.split() or [""]
    ],
    "shopify": list(shopify.SAMPLES),
    "slack": [*slack.EVENTS, *slack.INTERACTIONS, "/deploy"],
    "stripe": [*stripe_samples.CHANGES, *(f"{kind}.updated" for kind in stripe_samples.OBJECTS)],
}


def faults(spec, schema, value, at=""):
    while "$ref" in schema:
        schema = spec["components"]["schemas"][schema["$ref"].rpartition("/")[2]]
    if value is None and schema.get("nullable"):
        return []
    found = [f for part in schema.get("allOf", ()) for f in faults(spec, part, value, at)]
    if choices := schema.get("oneOf") or schema.get("anyOf"):
        found += min((faults(spec, choice, value, at) for choice in choices), key=len)
    if not isinstance(value, JSON.get(schema.get("type"), object)):
        return [f"{at} is not {schema['type']}"]
    if value not in schema.get("enum", [value]):
        found.append(f"{at} cannot be {value}")
    if isinstance(value, dict):
        found += [
            f"{at}.{name} is missing" for name in schema.get("required", ()) if name not in value
        ]
        for name in value.keys() & schema.get("properties", {}).keys():
            found += faults(spec, schema["properties"][name], value[name], f"{at}.{name}")
    if isinstance(value, list):
        found += [f for item in value for f in faults(spec, schema.get("items", {}), item, at)]
    return found


@pytest.mark.skipif(not SPEC.exists(), reason="run `npm install` in tests/")
def test_githubs_fit_its_schemas():
    spec, found = json.loads(SPEC.read_bytes()), {}
    for type in TYPES["github"]:
        hook = spec["x-webhooks"][type.replace(".", "-").replace("_", "-")]["post"]
        schema = hook["requestBody"]["content"]["application/json"]["schema"]
        found[type] = faults(spec, schema, sample("github", type))
    assert {type: each for type, each in found.items() if each} == {}
    assert faults(spec, schema, {"action": "made-up"})


def fits(annotation, value):
    """Another class's name is taken on trust: `check_stripe` goes into what names its kind."""
    origin, parts = get_origin(annotation), get_args(annotation)
    if origin in (Union, UnionType):
        return any(fits(part, value) for part in parts)
    if origin is Literal:
        return value in parts
    if isinstance(annotation, ForwardRef | str) or issubclass(
        origin or annotation, of("stripe:StripeObject")
    ):
        return isinstance(value, dict)
    return isinstance(value, origin or annotation)


def check_stripe(value, kind=None):
    if isinstance(value, list):
        for item in value:
            check_stripe(item)
    elif isinstance(value, dict):
        if value.get("object") in ("list", "event") or "data" in value:
            return check_stripe(value["data"])
        kind = (
            of("stripe._object_classes:get_object_class")("V1", value["object"])
            if "object" in value
            else kind
        )
        for name, field in value.items() if kind else ():
            assert fits(kind.__annotations__[name], field), (kind, name)
            check_stripe(field, getattr(kind, "_inner_class_types", {}).get(name))
    return None


def test_stripes_have_only_its_sdks_fields_types_and_values():
    known = str(of("stripe:Event").__annotations__["type"])
    assert [type for type in stripe_samples.CHANGES if repr(type) not in known] == []
    for type in TYPES["stripe"]:
        check_stripe(sample("stripe", type)["data"]["object"])
    with pytest.raises(AssertionError):
        check_stripe({"object": "invoice", "total": "12"})


@pytest.mark.parametrize("name", TYPES)
def test_each_is_signed_as_its_type_and_is_a_new_event(name):
    receiver = Receiver(SENDERS[name], ["a-secret"])
    for type in TYPES[name]:
        first, second = (
            receiver.receive(request := sign(name, "a-secret", type), time.time())[0][0]
            for _ in range(2)
        )
        assert (first.type, first.readable) == (type, True)
        assert first.id != second.id
        sent = make_event(name, type, request.body, headers=request.headers).json
        assert sample(name, type).items() <= sent.items()


@pytest.mark.parametrize(
    ("sender", "type", "key"),
    [
        ("github", "push", "1/git/ref/heads/main"),
        ("github", "delete", "1/git/ref/heads/example"),
        ("github", "pull_request.opened", "1/pulls/2"),
        ("github", "issue_comment.created", "1/issues/comments/1003"),
        ("github", "workflow_job.queued", "1/actions/jobs/1007"),
        ("stripe", "customer.subscription.deleted", "test:/v1/subscriptions/sub_example"),
        ("stripe", "charge.dispute.created", "test:/v1/disputes/du_example"),
        ("shopify", "orders/paid", "gid://shopify/Order/1001"),
        ("shopify", "products/delete", "gid://shopify/Product/3001"),
    ],
)
def test_latest_finds_their_entities(sender, type, key):
    entities = {"github": github_entities, "stripe": stripe_entities, "shopify": shopify_entities}
    subject = entities[sender].subject_of(make_event(sender, type, sample(sender, type)))
    assert (subject.id if sender == "shopify" else subject.key) == key


def test_a_sample_is_the_callers_to_change():
    changed = sample("github", "pull_request.opened")
    changed["repository"]["name"] = "changed"
    assert changed["pull_request"]["base"]["repo"]["name"] == "shop"
    assert sample("github", "pull_request.opened")["repository"]["name"] == "shop"


@pytest.mark.parametrize("sender", [*TYPES, "gitlab", "github_objects"])
def test_other_types_have_none(sender):
    assert sample_for(sender, "customer.discount.created") is None
    with pytest.raises(ConfigError, match="no sample"):
        sample(sender, "unknown")


def test_importing_hookgate_loads_neither_samples_nor_httpx():
    code = "import sys, hookgate; from hookgate.senders import *; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert [name for name in loaded if name == "httpx" or ".samples." in name] == []

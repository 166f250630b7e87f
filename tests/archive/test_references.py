"""The senders' built-in references."""

import json

import pytest

from hookgate.store.history.references import MOST_ITEMS, References
from hookgate.store.packing import Payload

INVOICE = {"id": "in_1", "customer": "cus_1"}
PARENT = {"subscription_details": {"subscription": "sub_1"}}
MAIL = {"recipient": "a@example.com", "message": {"headers": {"message-id": "m1"}}}
PAYMENT = {"payment": {"order_id": "o1", "customer_id": "c1"}}


@pytest.mark.parametrize(
    ("sender", "body", "expected"),
    [
        ("stripe", {"data": {"object": INVOICE | {"subscription": "sub_1"}}}, "in_1 cus_1 sub_1"),
        ("stripe", {"data": {"object": INVOICE | {"parent": PARENT}}}, "in_1 cus_1 sub_1"),
        ("mailgun", {"event-data": MAIL}, "a@example.com m1"),
        ("square", {"data": {"id": "p1", "object": PAYMENT}}, "p1 o1 c1"),
        ("shopify", {"id": 820982911946154508, "customer": None}, "820982911946154508"),
        ("twilio", "MessageSid=SM1&From=%2B15550100", "SM1 +15550100"),
    ],
)
def test_a_body_gives_the_values_that_people_look_it_up_by(project, sender, body, expected):
    project.configure(sources=f'[sources.one]\nsender = "{sender}"\nsecret_env = "SECRET"')
    if isinstance(body, str):
        payload = Payload({"content-type": "application/x-www-form-urlencoded"}, body.encode())
    else:
        payload = Payload({}, json.dumps(body).encode())
    assert References(project.config).of("one", payload) == set(expected.split())


def test_a_long_array_gives_only_its_start_and_hides_no_other_reference(project):
    project.configure(sources='[sources.one]\nsender = "shopify"\nsecret_env = "SECRET"')
    body = {"id": list(range(5 * MOST_ITEMS)), "customer": {"id": "c1"}}
    found = References(project.config).of("one", Payload({}, json.dumps(body).encode()))
    assert found == {*map(str, range(MOST_ITEMS)), "c1"}

"""Seeded property tests."""

import json
from contextlib import suppress
from urllib.parse import unquote_to_bytes

from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from hookgate.errors import Refused
from hookgate.senders import sign
from hookgate.senders.bodies import Reader, elements, lookup, members
from hookgate.senders.forms import form_payload
from tests.senders.wire import NOW, URL, WIRES, attempt, only, signed, source

SOURCES = {name: source(name) for name in WIRES}
seeded = settings(
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=150,
    suppress_health_check=list(HealthCheck),
)

texts = st.text(st.sampled_from('a1 ,:]}"\\\x00\u00e9\u2028\ud83d\U0001f600'), max_size=6)
scalars = st.none() | st.booleans() | st.integers() | st.floats() | texts
values = st.recursive(
    scalars,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(texts, inner, max_size=3),
    max_leaves=6,
)
header_values = st.text(st.characters(max_codepoint=255), max_size=30)


def variations(data, value):
    """The data with the value in place of each of its parts in turn."""
    yield value
    if isinstance(data, dict):
        for key in data:
            yield from (data | {key: changed} for changed in variations(data[key], value))
    elif isinstance(data, list):
        yield from ([changed, *data] for changed in variations(data[0], value))


@settings(seeded, max_examples=60)
@given(values)
def test_an_authentic_body_of_any_shape_is_stored_under_a_usable_id(value):
    for name in WIRES.keys() - {"mailgun", "twilio", "linear"}:
        receiver, key = SOURCES[name]
        for data in variations(WIRES[name].data(0, key, NOW), value):
            deliveries, reply = receiver.receive(signed(name, data, key), NOW)
            assert deliveries or value == [] or (name == "discord" and reply.headers)
            for delivery in deliveries:
                assert delivery.id.encode() and delivery.type.encode()


@seeded
@given(header_values, st.binary(max_size=40))
def test_no_request_raises_anything_but_refused(text, body):
    for name, (receiver, key) in SOURCES.items():
        request = attempt(name, key)
        for header, good in list(request.headers.items()):
            request.headers[header] = text
            with suppress(Refused):
                assert receiver.receive(request, NOW)[0]
            request.headers[header] = good
        request.body, request.query = body, text
        try:
            receiver.receive(request, NOW)
        except Refused as refused:
            assert refused.status == 401
        else:
            assert name in ("gitlab", "telegram")


@seeded
@given(st.from_regex(r"x[a-z_]{1,6}\.[a-z_]{1,6}", fullmatch=True), st.integers(0, 2**70), values)
def test_what_is_signed_is_received(type, number, extra):
    for name, (receiver, key) in SOURCES.items():
        data = {"extra": "text" if name == "twilio" else extra}
        request = sign(receiver.sender, key, type, data, id=str(number), now=NOW, url=URL)
        delivery = only(receiver, request)
        assert (delivery.type, delivery.readable) == (type, True)
        assert delivery.id == str(number) or name == "meta" or not WIRES[name].id


@seeded
@given(
    st.lists(values, max_size=4),
    st.sampled_from(["", "\ufeff", " \n"]),
    st.sampled_from([",", " ,\r\n"]),
)
def test_splitting_keeps_each_value_s_bytes(items, start, comma):
    raws = [json.dumps(item) for item in items]
    assert elements(f"{start}[{comma.join(raws)} ]\n".encode()) == [raw.encode() for raw in raws]
    pairs = comma.join(f'"{n}" : {raw}' for n, raw in enumerate(raws))
    assert members(f"{start}{{{pairs}}}".encode()) == {
        str(n): r.encode() for n, r in enumerate(raws)
    }


@seeded
@given(values, values, texts | st.integers())
def test_a_partial_read_agrees_with_a_full_one(noise, other, wanted):
    body = json.dumps({"x": noise, "a": {"y": noise, "b": wanted}, "c": other}).encode()
    found = lookup(Reader([("a", "b"), ("c", "d")]).read_json(body), ("a", "b"))
    assert found == json.loads(body)["a"]["b"]


@seeded
@given(
    st.lists(
        st.sampled_from(
            [b"%41", b"%3d", b"%0D", b"%25", b"=", b"+", b" ", b"\r\n", b"_", b"4", b"\xff"]
        )
    )
)
def test_a_form_s_payload_decodes_as_urllib_would(pieces):
    value = b"".join(pieces)
    assert form_payload(b"payload=" + value) == unquote_to_bytes(value.replace(b"+", b" "))

"""What must hold of each of our parsers for any bytes. Each target raises if it does not."""

import json
import re
from contextlib import suppress
from fractions import Fraction
from functools import cache
from urllib.parse import parse_qsl

from hookgate.config.durations import parse_duration
from hookgate.errors import BodyError, HookgateError, Refused
from hookgate.handling.patterns import matcher
from hookgate.operating.reading import format_body
from hookgate.operating.words import parse_moment
from hookgate.senders import SENDERS, Request, SenderOptions, keys_in, sender_for
from hookgate.senders.bodies import Reader, elements, members
from hookgate.senders.credentials import public_query
from hookgate.senders.forms import FORM, parse_form
from hookgate.senders.payloads import parse_body
from tests.senders import certificates as pki
from tests.senders.sources import Source
from tests.senders.wire import NOW, PROOFS, WIRES, attempt, only, signed, source

NAMES, EVERY = sorted(WIRES), list(SENDERS)
SOURCES = {name: source(name) for name in NAMES}
# These sign something other than the bytes of the body.
BODY_SIGNERS = [name for name in NAMES if name not in ("mailgun", "twilio")]
MULTIPART = "multipart/form-data; boundary=x"
CHARSETS = ["", "utf-8", "windows-1252", "shift_jis", "utf-16", "utf-7", "idna", "hex", "none"]
CONTENT_TYPES = [
    f"{kind}; charset={c}" for kind in ("text/json", FORM, MULTIPART) for c in CHARSETS
]


def pick(choices, data):
    """The choice that the first byte makes, and the other bytes."""
    return choices[sum(data[:1]) % len(choices)], data[1:]


def parsed(raw):
    """In a list, with numbers as they were written; or None if it is not JSON."""
    try:
        return [json.loads(raw, parse_int=str, parse_float=str, parse_constant=str)]
    except ValueError, RecursionError:
        return None


def signature_headers(data):
    """A changed proof is refused with a 401, unless it still proves the same delivery."""
    name, data = pick(NAMES, data)
    receiver, key = SOURCES[name]
    request = attempt(name, key)
    if name == "mailgun":
        content_type, body = pick(CONTENT_TYPES, data)
        request = Request(body, {"content-type": content_type})
    else:
        header, value = pick(sorted(PROOFS[name](key, NOW, b"")), data)
        # `$` stands for the right value, which no fuzzer would find.
        request.headers[header] = value.decode("latin-1").replace("$", request.headers[header])
    try:
        delivery = only(receiver, request)
    except Refused as refusal:
        assert refusal.status == 401
    else:
        assert name != "mailgun" and b"$" in value
        assert delivery.type == WIRES[name].type


def deliveries(data):
    """An authentic body is never refused for its content, and its events can all be stored."""
    name, body = pick(BODY_SIGNERS, data)
    receiver, key = SOURCES[name]
    try:
        found, _ = receiver.receive(signed(name, body, key), NOW)
    except Refused as refusal:
        assert (name, refusal.reason) in [("linear", "clock_skew"), ("zoom", "bad_handshake")]
        return
    for delivery in found:
        assert 0 < len(delivery.id.encode().decode()) <= 255
        assert 0 < len(delivery.type.encode().decode()) <= 255
        assert parsed(body) is None or parsed(delivery.body) is not None


_any_source = cache(Source)


def any_sender(data):
    """Whatever is done to a delivery of any sender, it is taken or refused, and nothing else."""
    it = _any_source(EVERY[int.from_bytes(data[:2]) % len(EVERY)])
    request = it.signed()
    part, change = pick(["body", "query", *sorted(request.headers)], data[2:])
    # `$` stands for the first half of the right value, and `^` for the second.
    good = request.body if part == "body" else request.headers.get(part, request.query).encode()
    half = len(good) // 2
    value = b"".join({36: good[:half], 94: good[half:]}.get(c, bytes([c])) for c in change[:99])
    if part in request.headers:
        request.headers[part] = value.decode("latin-1")
    else:
        setattr(request, part, value if part == "body" else value.decode("latin-1"))
    try:
        it.receive(request)
    except Refused as refusal:
        assert 400 <= refusal.status < 500


def published_keys(document):
    """What a key's host sends gives public keys, or a ValueError."""
    with suppress(ValueError):
        assert all(hasattr(key.public, "public_bytes") for key in keys_in(document))


def batches(body):
    """Splitting gives what a full parse gives."""
    items, values = elements(body), members(body)
    for whole in parsed(body) or ():
        assert (items is not None, values is not None) == (type(whole) is list, type(whole) is dict)
        assert items is None or [parsed(item)[0] for item in items] == whole
        assert values is None or {name: parsed(raw)[0] for name, raw in values.items()} == whole


def bodies(data):
    """The ingress reads an ID from a body only where a handler would read the same."""
    content_type, body = pick(CONTENT_TYPES, data)
    read = Reader([("a",)]).read(body, {"content-type": content_type})
    format_body(body, content_type)
    if isinstance(read, dict) and isinstance(read.get("a"), str):
        with suppress(BodyError):  # a number too long for a handler
            seen = parse_body(body, content_type)["a"]
            assert seen == read["a"] or not isinstance(seen, str)
    else:
        with suppress(BodyError):
            parse_body(body, content_type)


def fields(data):
    """Any place for an ID is either refused at start, or safe to look in for any body."""
    place, _, body = data.partition(b"\n")
    try:
        sender = sender_for(SenderOptions(sender="github", id=place.decode("latin-1")))
    except HookgateError:
        return
    found = sender.id.find({}, Reader(sender.id.paths).read_json(body), body)
    assert found is None or (found and isinstance(found, str))


def queries(data):
    """What is kept of a query is some of its fields, unchanged, and never the secret."""
    kept = public_query(data.decode("latin-1"), {"hush"})
    assert kept.isascii() and public_query(kept, {"hush"}) == kept
    sent = iter(parse_qsl(data.decode("latin-1"), True, encoding="latin-1"))
    pairs = parse_qsl(kept, True, encoding="latin-1")
    assert all(pair in sent for pair in pairs)
    assert not any(value == "hush" or name.lower() == "token" for name, value in pairs)
    values = parse_form(kept.encode()).values()
    assert sum(len(value) if isinstance(value, list) else 1 for value in values) == len(pairs)


def patterns(data):
    """A pattern matches what the same pattern as a regular expression does."""
    pattern, _, type = data[:40].decode("latin-1").partition(" ")
    glob = ".*".join(map(re.escape, re.split(r"\*+", pattern)))
    assert matcher([pattern])(type) == bool(re.fullmatch(rf"{glob}(\..*)?", type, re.S))


def durations(data):
    """A duration is its number times its unit, and any time is either read or refused."""
    text = data.decode(errors="replace")
    if (seconds := parse_duration(text)) is not None:
        unit = {"s": 1, "m": 60, "h": 60 * 60, "d": 24 * 60 * 60, "w": 7 * 24 * 60 * 60}[text[-1]]
        assert abs(Fraction(text[:-1]) * unit - Fraction(seconds)) <= seconds * 1e-12
    with suppress(HookgateError):
        assert parse_moment(text).tzinfo


def _wire(name):
    return bytes([BODY_SIGNERS.index(name)]) + attempt(name, SOURCES[name][1]).body


def _typed(content_type, body):
    return bytes([CONTENT_TYPES.index(f"{content_type}; charset=")]) + body


_PART = b'--x\r\nContent-Disposition: form-data; name="%s"%s\r\n\r\n1\r\n'
_PARTS = _PART % (b"a", b"") + _PART % (b"token", b'; filename="f"') + b"--x--\r\n"
_BLOCK = b'{"signature": {"timestamp": "1", "token": "a", "signature": "%s"}}' % (b"0" * 64)
_WHATSAPP = (
    b'{"object":"w","entry":[{"time":1,"messaging":[{"timestamp":1}],"changes":[{"field":"messages",'
    b'"value":{"contacts":[{"wa_id":"1"}],"messages":[{"id":"a","from":"1"}],"statuses":[{"id":"b"}]}}]}]}'
)
_BODIES = [
    _typed("text/json", b'{"a": "b"}'),
    _typed(FORM, b"a=%E9+&a=2&b"),
    _typed(FORM, b"payload=%7B%22a%22%3A%22b%22%7D"),
    _typed(MULTIPART, _PARTS),
]

SEEDS = {
    signature_headers: [
        *(bytes([n, h]) + b"$, t=1;v1,a" for n in range(len(NAMES)) for h in range(3)),
        *(bytes([NAMES.index("mailgun")]) + body for body in [*_BODIES, b"\0" + _BLOCK]),
    ],
    deliveries: [*map(_wire, BODY_SIGNERS), bytes([BODY_SIGNERS.index("meta")]) + _WHATSAPP],
    any_sender: [n.to_bytes(2) + bytes([p]) + b"$^" for n in range(len(EVERY)) for p in range(5)],
    published_keys: [
        json.dumps({"keys": [pki.jwk(pki.ec_key(), "1", expired_at=1)]}).encode(),
        pki.certificate(pki.ec_key()).public_bytes(pki.PEM),
    ],
    batches: [b'[1.0, "\\ud83d", {"a": [NaN]}]', b'\xef\xbb\xbf{"a": {"b": 1}, "c" : []}'],
    bodies: _BODIES,
    fields: [b'body:a.0.b\n{"a": [{"b": 1}]}', b"header:X-Id\n", b'body:0\n["a"]'],
    queries: [b"a=1&token=2&b=hush&c=%2F+&a"],
    patterns: [b"a.*b*c a.xbyc.d", b"a a.b"],
    durations: [b"1.5 h", b"400d", b"2027-01-31T09:00+01:00"],
}
"""Each target, with inputs to start from."""

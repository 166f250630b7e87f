"""Forms, charsets and queries."""

import encodings
from urllib.parse import parse_qs, urlencode

import httpx
import pytest
from hypothesis import given
from hypothesis import strategies as st

from hookgate.errors import BodyError
from hookgate.operating.reading import format_body
from hookgate.senders import Request
from hookgate.senders.credentials import is_private_header, public_query
from hookgate.senders.forms import FORM, File, parse_form, parse_multipart
from hookgate.senders.payloads import parse_body
from tests.senders.wire import only, receiver, refusal, signed

MULTIPART = "multipart/form-data; boundary=x"

texts = st.text('aソ&=+%" \r\n', max_size=5)
fields = st.dictionaries(
    st.text("aソ&= ", min_size=1), texts | st.lists(texts, min_size=2, max_size=3)
)


def multipart(*parts):
    start = b"--x\r\nContent-Disposition: form-data; name="
    return b"".join(start + b"%s\r\n\r\n%s\r\n" % part for part in parts) + b"--x--\r\n"


@given(fields, st.sampled_from(["utf-8", "shift_jis", "euc-jp", "utf-16-le"]))
def test_a_form_gives_back_the_fields_that_were_encoded(sent, charset):
    assert parse_form(urlencode(sent, doseq=True, encoding=charset).encode(), charset) == sent


@given(fields, st.binary())
def test_a_multipart_body_gives_back_its_fields_and_files(sent, content):
    files = [("f", ("ソ.bin", content, "a/b"))] * 2
    made = httpx.Request("POST", "http://127.0.0.1", data=sent, files=files)
    found = parse_multipart(made.read(), made.headers["content-type"])
    assert found == (sent, [File("f", "ソ.bin", "a/b", content)] * 2)


@pytest.mark.parametrize(
    ("content_type", "body"),
    [
        (f'{FORM};CHARSET="Windows-1252"', b"type=Ren\xe9e"),
        (f"{FORM}; charset=latin1", b"payload=%7B%22type%22%3A%22Ren%E9e%22%7D"),
        (f"{MULTIPART}; charset=latin1", multipart((b"type", b"Ren\xe9e"))),
        (MULTIPART, multipart((b"type\r\nContent-Type: text/plain; charset=latin1", b"Ren\xe9e"))),
        (MULTIPART, multipart((b"type", b"Ren\xe9e"), (b"_charset_", b"latin1"))),
        (MULTIPART, multipart((b"payload", '{"type": "Renée"}'.encode()))),
    ],
)
def test_the_ingress_a_handler_and_an_operator_read_the_declared_charset(content_type, body):
    request = signed("hmac", body, headers={"content-type": content_type})
    assert only(receiver("hmac", header="X-Signature"), request).type == "Renée"
    assert parse_body(body, content_type)["type"] == "Renée"
    assert '"type": "Renée"' in format_body(body, content_type).text


def test_a_batch_s_items_are_read_in_its_charset():
    headers = {"content-type": "application/json; charset=latin1"}
    request = signed("hubspot", b'[{"eventId": 1, "eventType": "\xe9"}]', headers=headers)
    assert only(receiver("hubspot"), request).type == "é"


def test_bytes_that_are_not_text_stay_distinct():
    assert parse_body(b"a=%E9&b=%E8", FORM) == {"a": r"\xe9", "b": r"\xe8"}


def test_an_unsigned_charset_cannot_add_a_field_to_a_signed_body():
    as_json = b'{"note": "+ACI-,+ACI-admin+ACI-:+ACI-yes"}'
    assert parse_body(as_json, "application/json; charset=utf-7").keys() == {"note"}
    assert parse_body(b"note=%2BACY-admin%2BAD0-1", f"{FORM}; charset=utf-7").keys() == {"note"}


@pytest.mark.parametrize(
    ("content_type", "body"),
    [
        (f"{FORM}; charset=klingon", b"type=a"),
        (f"{FORM}; charset=hex", b"type=a"),
        ("text/plain; charset=PunyCode", b"true-"),  # no charset, and quadratic to decode
        (MULTIPART, multipart((b"type", b"a"))[:-9]),
        ("multipart/form-data", multipart((b"type", b"a"))),
    ],
)
def test_a_form_that_cannot_be_read_is_stored_unfiltered_and_says_why(content_type, body):
    request = signed("hmac", body, headers={"content-type": content_type})
    delivery = only(receiver("hmac", header="X-Signature"), request)
    assert (delivery.body, delivery.readable) == (body, False)
    with pytest.raises(BodyError, match=r"event\.body"):
        parse_body(body, content_type)
    assert format_body(body, content_type).text == body.decode()


def test_made_up_charsets_are_not_remembered():
    with pytest.raises(BodyError):
        parse_form(b"a=1", "made_up")
    assert "made_up" not in encodings._cache


@given(
    st.lists(st.sampled_from([b"a", b"=", b"&", b"+", b"%", b"%3d", b"%4", b" ", b"\r\n", b"_"]))
)
def test_any_form_is_read_as_urllib_reads_it(pieces):
    body = b"".join(pieces)
    theirs = parse_qs(body.decode(), keep_blank_values=True, errors="backslashreplace")
    assert parse_form(body) == {name: v[0] if len(v) == 1 else v for name, v in theirs.items()}


@pytest.mark.parametrize(
    ("content_type", "body"),
    [(FORM, b"a=&" * 5000), (MULTIPART, multipart(*[(b"a", b"")] * 5000))],
    ids=["form", "multipart"],
)
def test_a_form_that_holds_its_own_proof_is_not_read_past_5000_fields(content_type, body):
    request = Request(body, {"content-type": content_type})
    assert "5000 fields" in str(refusal(receiver("figma"), request))


def test_a_long_text_that_only_starts_like_json_is_shown_as_sent():
    assert format_body(b"[info] a  b\n" * 100_000, "text/plain").text.startswith("[info] a  b\n[")


@pytest.mark.parametrize(
    "field",
    [
        "token=1",
        "Access%5FToken=1",
        "hub.verify_token=1",
        "api_key=1",
        "key=1",
        "x=s%2Bt",
        "x=s+t",
        "s+t",
    ],
)
def test_a_credential_is_dropped_from_a_query(field):
    assert public_query(f"a=%2f&{field}&issue_key=1&\xe9", {"s+t"}) == "a=%2f&issue_key=1&%E9"


def test_a_header_that_only_sounds_like_a_credential_is_kept():
    assert not any(
        map(is_private_header, ["x-author", "i-twilio-idempotency-token", "x-event-key"])
    )
    assert all(map(is_private_header, ["x-authorization", "x-auth", "x-api_key", "x-rewrite-url"]))

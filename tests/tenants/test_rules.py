"""The pure parts. Nothing here resolves a name or opens a connection."""

from ipaddress import IPv6Address, ip_network

import pytest
from hypothesis import given
from hypothesis import strategies as st

from hookgate import HookgateError, Router, publish
from hookgate.config.addresses import check_url, may_connect
from hookgate.senders.names import checked_tenant, tenant_name
from hookgate.telemetry.redaction import conceal, conceal_for, forget, redact
from hookgate.testing import deliver
from hookgate_workers.forwarding.endpoints import retries_lasting

NOT_PUBLIC = """
0.0.0.0/8 10.0.0.0/8 100.64.0.0/10 127.0.0.0/8 169.254.0.0/16 172.16.0.0/12 192.0.0.0/24
192.0.2.0/24 192.168.0.0/16 198.18.0.0/15 224.0.0.0/3 168.63.129.16/32
::/96 fc00::/7 fe80::/10 fec0::/10 ff00::/8 64:ff9b:1::/48 2001::/32 2001:db8::/32 2002::/16
"""


@given(st.one_of(*(st.ip_addresses(network=network) for network in NOT_PUBLIC.split())))
def test_no_spelling_of_an_address_that_is_not_public_passes(address):
    spellings = [str(address)]
    if address.version == 4:
        spellings += [str(IPv6Address(f"{start}{address}")) for start in ("::ffff:", "64:ff9b::")]
    assert not any(may_connect(host, "https", []) for host in spellings)
    assert may_connect(str(address), "http", [ip_network(address)])


@pytest.mark.parametrize("host", ["93.184.215.14", "2606:2800:21f::1", "64:ff9b::5db8:d70e"])
def test_a_public_address_needs_https(host):
    assert may_connect(host, "https", [])
    assert not may_connect(host, "http", [ip_network("10.0.0.0/8")])


@pytest.mark.parametrize(
    "url",
    [
        *("http://example.com", "ftp://example.com", "https://", "https://a b", "https://a:x"),
        *("https://127.1", "https://0x7f000001", "https://[::1]", "https://localhost.", None),
    ],
)
def test_a_url_that_cannot_work_is_refused_when_it_is_saved(url):
    with pytest.raises(HookgateError):
        check_url(url, [])
    check_url("https://example.com/hooks", [])


@given(st.text(st.characters(), min_size=1), st.text(st.characters(), min_size=1))
def test_any_text_makes_a_tenants_name_of_its_own(one, other):
    assert (checked_tenant(tenant_name(one)) == tenant_name(other)) == (one == other)


@given(st.floats(1, 1e7))
def test_retries_last_as_long_as_asked(seconds):
    policy = retries_lasting(seconds)
    delays = (min(policy.first_delay * 2**n, policy.max_delay) for n in range(policy.attempts - 1))
    assert seconds * 0.999 <= 0.8 * sum(delays) <= seconds * 1.1


def test_redaction_finds_one_secret_among_many():
    secrets = [conceal(f"whsec_secret-{number:06}") for number in range(1000)]
    try:
        assert redact(f"{secrets[5]} and x{secrets[999]}") == "[secret] and x[secret]"
    finally:
        for secret in secrets:
            forget(secret)
    assert redact(secrets[5]) == secrets[5]


def test_a_tenants_earlier_secrets_do_not_pile_up():
    def hidden(kind):
        texts = (f"{kind}-secret-{number:04}" for number in range(1000))
        return [number for number, text in enumerate(texts) if redact(text, "busy") != text]

    conceal_for("busy", "kept", "kept-secret-0000")
    for number in range(1000):
        for _ in range(3):  # as it is read again
            conceal_for("busy", "rotated", f"rotated-secret-{number:04}")
    assert (hidden("kept"), hidden("rotated")) == ([0], [998, 999])
    for number in range(1000):
        conceal_for("busy", f"renamed-{number}", f"renamed-secret-{number:04}")
    assert hidden("renamed") == list(range(800, 1000))


def test_the_test_kit_takes_a_tenant_and_a_query():
    router = Router()
    router.on("shops")(lambda event: publish("seen", event.query, tenant=event.tenant))
    [event] = deliver(router, "shops", "push", tenant="acme", query={"a": ["1", "é"]}).published
    assert (event.tenant, event.json) == ("acme", {"a": ["1", "é"]})

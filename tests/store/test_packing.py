"""Payloads as they are stored, with and without a sender's dictionary."""

import hashlib
import random
from concurrent.futures import ThreadPoolExecutor
from importlib.resources import files

import pytest

from hookgate.senders.payloads import to_body
from hookgate.store.packing import CHUNK, Payload, pack, unpack
from hookgate.testing import sample

AGENTS = {
    "github": "GitHub-Hookshot/044aadd",
    "stripe": "Stripe/1.0 (+https://stripe.com/docs/webhooks)",
    "shopify": "Shopify-Captain-Hook",
}


def test_the_dictionaries_never_change():
    """Stored events need these very bytes. A better dictionary is a new file, with a new ID."""
    found = (files("hookgate.store") / "dictionaries").iterdir()
    assert {file.stem: hashlib.sha256(file.read_bytes()).hexdigest()[:32] for file in found} == {
        "github": "cfbde948ed9c50e0240d236c1e7e6128",
        "shopify": "659ada5b0710c8c64b7ff85d5feefc45",
        "stripe": "a7a4b662e1d001c0d4fa77c21dcca673",
    }


@pytest.mark.parametrize("agent", [*AGENTS.values(), "curl/8", ""])
def test_any_bytes_come_back_on_any_thread(agent):
    choose = random.Random(agent)
    sizes = [
        0,
        1,
        8191,
        8193,
        65_536,
        65_537,
        CHUNK,
        CHUNK + 1,
        *choose.choices(range(20_000), k=50),
    ]
    bodies = [choose.randbytes(size // 3 + 1) * 3 for size in sizes]
    payloads = [
        Payload({"user-agent": agent}, body[:size], "a=b", "trace")
        for body, size in zip(bodies, sizes, strict=True)
    ]
    with ThreadPoolExecutor(4) as threads:
        packed = threads.map(lambda p: pack(p.headers, p.body, p.query, p.trace), payloads)
        assert list(threads.map(unpack, packed)) == payloads


@pytest.mark.parametrize(
    ("sender", "type"),
    [("github", "push"), ("stripe", "invoice.paid"), ("shopify", "orders/create")],
)
def test_a_sender_gains_by_its_dictionary(sender, type):
    body = to_body(sample(sender, type))
    plain = pack({"user-agent": AGENTS[sender].lower()}, body, "")
    assert len(pack({"user-agent": AGENTS[sender]}, body, "")) < 0.85 * len(plain)

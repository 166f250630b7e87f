"""Stripe's own SDK pages through the mock's lists."""

import time

from tests.mocks.github import stamp
from tests.mocks.stripe import KEY, MockStripe, snapshot, thin


def test_the_sdk_reads_both_lists_newest_first():
    import stripe  # here, as each test process collects this file

    with MockStripe() as mock:
        for n, age in enumerate([900, 3, 2, 1]):
            mock.events.append(snapshot("invoice.paid", {}, id=f"evt_{n}", age=age))
            mock.events.append(thin("v1.x", "x", "/v1/x/1", id=f"evt_thin_{n}", age=age))
        client = stripe.StripeClient(KEY, base_addresses={"api": mock.url})
        since = int(time.time()) - 600
        snapshots = client.v1.events.list({"limit": 2, "created": {"gte": since}})
        assert [e.id for e in snapshots.auto_paging_iter()] == ["evt_3", "evt_2", "evt_1"]
        thins = client.v2.core.events.list({"limit": 2, "created": {"gte": stamp(since)}})
        assert [e.id for e in thins.auto_paging_iter()] == [f"evt_thin_{n}" for n in (3, 2, 1)]

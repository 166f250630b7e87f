"""Paddle's own SDK can page through the mock, with the parameters that hookgate sends."""

from datetime import UTC, datetime, timedelta
from types import SimpleNamespace

from tests.mocks.paddle import DESTINATION, MockPaddle


def test_paddles_sdk_pages_through_a_destinations_notifications():
    # Here, as it is slow to import and each test process collects this file.
    from paddle_billing import Client, Options
    from paddle_billing.Entities.DateTime import DateTime
    from paddle_billing.Resources.Notifications.Operations import ListNotifications
    from paddle_billing.Resources.Shared.Operations import OrderBy, Pager

    with MockPaddle() as paddle:
        paddle.record("evt_old", age=7200)
        paddle.record("evt_other", to="ntfset_other")
        for number in range(5):
            paddle.record(f"evt_{number}")
        client = Client(*paddle.tokens, options=Options(SimpleNamespace(base_url=paddle.url)))
        wanted = ListNotifications(
            Pager(order_by=OrderBy.id_ascending(), per_page=2),
            [DESTINATION],
            start=DateTime.from_datetime(datetime.now(UTC) - timedelta(hours=1)),
        )
        listed = [each.payload.event_id for each in client.notifications.list(wanted)]
        client.client.close()
    assert listed == [f"evt_{number}" for number in range(5)]

"""Mollie's API, after its OpenAPI description (github.com/mollie/openapi)."""

from tests.mocks.server import MockApi, Reply

ROUTES = [
    "/v2/payments/{paymentId}",
    "/v2/payments/{paymentId}/refunds/{refundId}",
    "/v2/payments/{paymentId}/chargebacks/{chargebackId}",
    "/v2/payments/{paymentId}/captures/{captureId}",
    "/v2/payment-links/{paymentLinkId}",
    "/v2/sales-invoices/{salesInvoiceId}",
    "/v2/payouts/{payoutId}",
    "/v2/business-accounts/transfers/{businessAccountsTransferId}",
]


def error(status, detail, **headers):
    return Reply(status, {"status": status, "title": "Error", "detail": detail}, headers)


class MockMollie(MockApi):
    """`entities` maps an ID to its state."""

    def __init__(self):
        super().__init__()
        self.tokens = {"test_mock_api_key"}
        self.entities = {}
        for route in ROUTES:
            self.route("GET", route, self._entity)

    def put(self, id, status="paid"):
        self.entities[id] = {"id": id, "mode": "test", "status": status}
        return self.entities[id]

    def refuse(self, call):
        if call.headers.get("authorization", "").removeprefix("Bearer ") not in self.tokens:
            return error(401, "Missing authentication, or failed to authenticate")
        return None

    def _entity(self, call, *ids):
        if ids[-1] not in self.entities:
            return error(404, f"No entity exists with token '{ids[-1]}'")
        return Reply(200, self.entities[ids[-1]])

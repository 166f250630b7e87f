"""Which object a Shopify delivery is about, and the fields that are fetched for it."""

import re

import msgspec

from hookgate.event import Event
from hookgate_workers.providers.fields import dig, epoch, no_entity, payload_of

KINDS = {
    "collections": "Collection",
    "customers": "Customer",
    "draft_orders": "DraftOrder",
    "fulfillments": "Fulfillment",
    "inventory_items": "InventoryItem",
    "locations": "Location",
    "orders": "Order",
    "products": "Product",
    "refunds": "Refund",
}
_MONEY = "{ shopMoney { amount currencyCode } }"
# Nothing that needs a further scope or approval for customers' data, and no list that has pages.
FIELDS = {
    "Collection": "title handle descriptionHtml sortOrder",
    "Customer": "createdAt state tags note taxExempt verifiedEmail numberOfOrders",
    "DraftOrder": f"createdAt completedAt name status tags totalPriceSet {_MONEY}",
    "Fulfillment": "createdAt name status displayStatus trackingInfo { company number url }",
    "InventoryItem": "createdAt sku tracked requiresShipping",
    "Location": "createdAt name isActive fulfillsOnlineOrders",
    "Order": "createdAt cancelledAt cancelReason closedAt name note tags test fullyPaid "
    f"displayFinancialStatus displayFulfillmentStatus currentTotalPriceSet {_MONEY} "
    f"totalPriceSet {_MONEY} totalRefundedSet {_MONEY}",
    "Product": "createdAt title handle descriptionHtml status vendor productType tags",
    "Refund": f"createdAt note totalRefundedSet {_MONEY}",
}


class Subject(msgspec.Struct, frozen=True, kw_only=True):
    kind: str
    id: str
    """As GraphQL has it."""
    updated_at: float
    """0 if the payload has none."""
    created_at: float
    deleted: bool


def subject_of(event: Event) -> Subject:
    topic, _, action = event.type.partition("/")
    if not (kind := KINDS.get(topic)):
        raise no_entity(event, f"the built-in fetch knows {'/*, '.join(KINDS)}/*")
    payload = payload_of(event)
    number, own = dig(payload, "id"), payload
    if kind == "Order" and number is None:  # an edit or a risk assessment, with times of its own
        number, own = dig(payload, "order_edit.order_id") or dig(payload, "order_id"), None
    if not re.fullmatch(r"[0-9]{1,20}", str(number)):
        raise no_entity(event, "it has no usable id")
    id = f"gid://shopify/{kind}/{number}"
    # The topic is a header, which the signature does not cover.
    if dig(own, "admin_graphql_api_id") not in (None, id):
        raise no_entity(event, f"its body is not about {id}")
    return Subject(
        kind=kind,
        id=id,
        updated_at=epoch(dig(own, "updated_at")) or 0,
        created_at=epoch(dig(own, "created_at")) or 0,
        deleted=action == "delete",
    )

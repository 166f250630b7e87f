"""Shopify's payloads, with their most used fields: https://shopify.dev/docs/api/webhooks"""

from typing import Any

Object = dict[str, Any]

TIME = "2026-01-01T00:00:00-05:00"
_SHOP = {"shop_id": 1, "shop_domain": "example.myshopify.com"}


def _object(kind: str, id: int, /, **fields: Any) -> Object:
    return {"id": id, "admin_graphql_api_id": f"gid://shopify/{kind}/{id}", **fields}


_DATED = {"created_at": TIME, "updated_at": TIME}
_NAMED = {"first_name": "Example", "last_name": "Customer"}
_ADDRESS = {
    **_NAMED,
    "address1": "1 Example Street",
    "city": "Example",
    "zip": "00000",
    "country": "United States",
    "country_code": "US",
}
_CONTACT = {"email": "customer@example.com", "phone": None}
_CUSTOMER = _object(
    "Customer",
    2001,
    **_DATED,
    **_NAMED,
    **_CONTACT,
    state="enabled",
    verified_email=True,
    currency="USD",
)
_LINE = _object(
    "LineItem",
    5001,
    product_id=3001,
    variant_id=4001,
    title="An example product",
    sku="EXAMPLE-1",
    quantity=1,
    price="10.00",
    requires_shipping=True,
)
_VARIANT = _object(
    "ProductVariant",
    4001,
    **_DATED,
    product_id=3001,
    title="Default Title",
    sku="EXAMPLE-1",
    price="10.00",
    inventory_item_id=6001,
    inventory_quantity=5,
)
_ORDER = _object(
    "Order",
    1001,
    **_DATED,
    **_CONTACT,
    **dict.fromkeys(("cancelled_at", "cancel_reason", "closed_at", "fulfillment_status", "note")),
    name="#1001",
    order_number=1001,
    test=True,
    tags="",
    currency="USD",
    financial_status="paid",
    subtotal_price="10.00",
    total_discounts="0.00",
    total_tax="0.00",
    total_price="10.00",
    current_total_price="10.00",
    customer=_CUSTOMER,
    billing_address=_ADDRESS,
    shipping_address=_ADDRESS,
    line_items=[_LINE],
    fulfillments=[],
    refunds=[],
)
_PRODUCT = _object(
    "Product",
    3001,
    **_DATED,
    title="An example product",
    handle="an-example-product",
    body_html="<p>An example.</p>",
    vendor="Example",
    product_type="",
    status="active",
    tags="",
    variants=[_VARIANT],
    images=[],
)
_FULFILLMENT = _object(
    "Fulfillment",
    7001,
    **_DATED,
    order_id=1001,
    name="#1001.1",
    status="success",
    tracking_company="Other",
    tracking_number="EXAMPLE",
    line_items=[_LINE],
)
_ASKER = {**_SHOP, "customer": {"id": 2001, **_CONTACT}}
SAMPLES: dict[str, Object] = {
    **dict.fromkeys(("orders/create", "orders/updated", "orders/paid"), _ORDER),
    **dict.fromkeys(("products/create", "products/update"), _PRODUCT),
    **dict.fromkeys(("customers/create", "customers/update", "customers/delete"), _CUSTOMER),
    **dict.fromkeys(("fulfillments/create", "fulfillments/update"), _FULFILLMENT),
    "orders/cancelled": _ORDER | {"cancelled_at": TIME, "cancel_reason": "customer"},
    "orders/fulfilled": _ORDER
    | {"fulfillment_status": "fulfilled", "fulfillments": [_FULFILLMENT]},
    "orders/delete": {"id": 1001},
    "products/delete": {"id": 3001},
    "refunds/create": _object(
        "Refund",
        8001,
        order_id=1001,
        created_at=TIME,
        note=None,
        refund_line_items=[{"id": 8002, "line_item_id": 5001, "quantity": 1, "line_item": _LINE}],
        transactions=[],
    ),
    "inventory_levels/update": {
        "inventory_item_id": 6001,
        "location_id": 9001,
        "available": 5,
        "updated_at": TIME,
    },
    "app/uninstalled": {"id": 1, "name": "Example", "myshopify_domain": _SHOP["shop_domain"]},
    "customers/data_request": _ASKER | {"orders_requested": [1001], "data_request": {"id": 1}},
    "customers/redact": _ASKER | {"orders_to_redact": [1001]},
    "shop/redact": _SHOP,
}


def sample(type: str) -> Object | None:
    return SAMPLES.get(type)

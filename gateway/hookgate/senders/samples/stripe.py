"""Stripe's snapshot events: https://docs.stripe.com/api/events/types"""

from typing import Any

Object = dict[str, Any]

TIME, MONTH, AMOUNT = 1_767_225_600, 31 * 86_400, 4200


def _object(kind: str, id: str, /, **fields: Any) -> Object:
    return {"id": id, "object": kind, "created": TIME, "livemode": False, "metadata": {}, **fields}


def _list(url: str, *items: Object) -> Object:
    return {"object": "list", "data": list(items), "has_more": False, "url": url}


_BILLED = {"currency": "usd", "customer": "cus_example"}
_NO_TAX = {"enabled": False, "liability": None}
_PRICE = _object(
    "price",
    "price_example",
    active=True,
    billing_scheme="per_unit",
    currency="usd",
    lookup_key=None,
    product="prod_example",
    recurring={"interval": "month", "interval_count": 1, "usage_type": "licensed"},
    type="recurring",
    unit_amount=AMOUNT,
)
_ITEM = {
    "id": "si_example",
    "object": "subscription_item",
    "created": TIME,
    "current_period_start": TIME,
    "current_period_end": TIME + MONTH,
    "metadata": {},
    "price": _PRICE,
    "quantity": 1,
    "subscription": "sub_example",
}
_LINE = {
    "id": "il_example",
    "object": "line_item",
    "amount": AMOUNT,
    "currency": "usd",
    "description": "An example product",
    "period": {"start": TIME, "end": TIME + MONTH},
    "quantity": 1,
}
_PAID = {"amount": AMOUNT, "currency": "usd", "payment_intent": "pi_example"}
# By the start of their events' types.
OBJECTS = {
    "charge": _object(
        "charge",
        "ch_example",
        **_PAID,
        customer="cus_example",
        amount_captured=AMOUNT,
        amount_refunded=0,
        billing_details={"email": "customer@example.com", "name": None},
        captured=True,
        disputed=False,
        failure_code=None,
        paid=True,
        payment_method="pm_example",
        refunded=False,
        status="succeeded",
    ),
    "charge.dispute": _object(
        "dispute",
        "du_example",
        **_PAID,
        charge="ch_example",
        evidence_details={"due_by": TIME + MONTH, "has_evidence": False, "past_due": False},
        is_charge_refundable=False,
        reason="general",
        status="needs_response",
    ),
    "checkout.session": _object(
        "checkout.session",
        "cs_test_example",
        **_BILLED,
        amount_subtotal=AMOUNT,
        amount_total=AMOUNT,
        automatic_tax=_NO_TAX,
        client_reference_id="example",
        customer_details={"email": "customer@example.com", "name": None},
        expires_at=TIME + 86_400,
        mode="payment",
        payment_intent="pi_example",
        payment_method_types=["card"],
        payment_status="paid",
        status="complete",
        subscription=None,
    ),
    "customer": _object(
        "customer",
        "cus_example",
        balance=0,
        delinquent=False,
        email="customer@example.com",
        name=None,
    ),
    "customer.subscription": _object(
        "subscription",
        "sub_example",
        **_BILLED,
        automatic_tax=_NO_TAX,
        billing_cycle_anchor=TIME,
        cancel_at_period_end=False,
        canceled_at=None,
        collection_method="charge_automatically",
        ended_at=None,
        items=_list("/v1/subscription_items?subscription=sub_example", _ITEM),
        latest_invoice="in_example",
        start_date=TIME,
        status="active",
        trial_end=None,
    ),
    "invoice": _object(
        "invoice",
        "in_example",
        **_BILLED,
        amount_due=AMOUNT,
        amount_paid=0,
        amount_remaining=AMOUNT,
        attempt_count=0,
        attempted=False,
        billing_reason="subscription_cycle",
        collection_method="charge_automatically",
        customer_email="customer@example.com",
        lines=_list("/v1/invoices/in_example/lines", _LINE),
        number="EXAMPLE-0001",
        parent={
            "type": "subscription_details",
            "subscription_details": {"subscription": "sub_example", "metadata": {}},
        },
        period_start=TIME,
        period_end=TIME + MONTH,
        status="open",
        subtotal=AMOUNT,
        total=AMOUNT,
    ),
    "payment_intent": _object(
        "payment_intent",
        "pi_example",
        **_BILLED,
        amount=AMOUNT,
        amount_capturable=0,
        amount_received=0,
        capture_method="automatic",
        last_payment_error=None,
        latest_charge=None,
        payment_method_types=["card"],
        status="requires_payment_method",
    ),
    "price": _PRICE,
    "product": _object(
        "product",
        "prod_example",
        active=True,
        default_price="price_example",
        images=[],
        name="An example product",
        type="service",
        updated=TIME,
    ),
    "refund": {
        "id": "re_example",
        "object": "refund",
        "created": TIME,
        "metadata": {},
        **_PAID,
        "charge": "ch_example",
        "reason": None,
        "status": "succeeded",
    },
}
_TRIED = {"attempted": True, "attempt_count": 1}
_SETTLED = {**_TRIED, "amount_paid": AMOUNT, "amount_remaining": 0, "status": "paid"}
_UNPAID = {"amount_captured": 0, "captured": False, "paid": False}
# How each type leaves its object.
CHANGES: dict[str, Object] = {
    "charge.dispute.closed": {"status": "won"},
    "charge.failed": {**_UNPAID, "failure_code": "card_declined", "status": "failed"},
    "charge.refunded": {"amount_refunded": AMOUNT, "refunded": True},
    "checkout.session.async_payment_failed": {"payment_status": "unpaid"},
    "checkout.session.expired": {"payment_status": "unpaid", "status": "expired"},
    "customer.subscription.deleted": {"canceled_at": TIME, "ended_at": TIME, "status": "canceled"},
    "customer.subscription.paused": {"status": "paused"},
    "customer.subscription.trial_will_end": {"status": "trialing", "trial_end": TIME + 3 * 86_400},
    "invoice.created": {"number": None, "status": "draft"},
    "invoice.marked_uncollectible": {"status": "uncollectible"},
    "invoice.paid": _SETTLED,
    "invoice.payment_failed": _TRIED,
    "invoice.payment_succeeded": _SETTLED,
    "invoice.voided": {"status": "void"},
    "payment_intent.canceled": {"status": "canceled"},
    "payment_intent.payment_failed": {
        "last_payment_error": {"type": "card_error", "code": "card_declined"}
    },
    "payment_intent.processing": {"status": "processing"},
    "payment_intent.requires_action": {"status": "requires_action"},
    "payment_intent.succeeded": {
        "amount_received": AMOUNT,
        "latest_charge": "ch_example",
        "status": "succeeded",
    },
    "refund.failed": {"status": "failed"},
}


def sample(type: str) -> Object | None:
    if not (usual := OBJECTS.get(type.rpartition(".")[0])):
        return None
    data: Object = {"object": usual | CHANGES.get(type, {})}
    if type.endswith(".updated"):
        data["previous_attributes"] = {"metadata": {"example": "before"}}
    return {
        "object": "event",
        "type": type,
        "api_version": "2026-12-16.endive",
        "created": TIME,
        "livemode": False,
        "pending_webhooks": 1,
        "request": {"id": None, "idempotency_key": None},
        "data": data,
    }

"""Which object a Stripe event is about. Its path follows its kind, never the event's name."""

import re
from string import Formatter
from typing import Any
from urllib.parse import unquote

import msgspec

from hookgate.event import Event
from hookgate_workers.providers.fields import data_of, dig, no_entity, payload_of, segment

THIN = "v2.core.event"

_REGULAR_KINDS = """
    account application_fee apps.install billing.credit_balance_transaction billing.credit_grant
    billing.meter billing_portal.configuration charge checkout.session climate.order
    climate.product coupon credit_note customer dispute file financial_connections.account
    identity.verification_session invoice invoice_payment invoiceitem issuing.authorization
    issuing.card issuing.cardholder issuing.dispute issuing.personalization_design issuing.token
    issuing.transaction mandate payment_intent payment_link payment_method payout plan price
    product promotion_code quote radar.early_fraud_warning refund reporting.report_run
    reporting.report_type review setup_intent source subscription subscription_schedule tax_rate
    terminal.device_asset_version terminal.reader test_helpers.test_clock
    three_d_secure.authentication topup transfer treasury.credit_reversal treasury.debit_reversal
    treasury.financial_account treasury.inbound_transfer treasury.outbound_payment
    treasury.outbound_transfer treasury.received_credit treasury.received_debit
"""
_PAYMENT_SOURCE = [
    "/v1/customers/{customer}/sources/{id}",
    "/v1/accounts/{account}/external_accounts/{id}",
]
# Of a kind's routes, the first whose fields the object has is used.
ROUTES = {kind: [f"/v1/{kind.replace('.', '/')}s/{{id}}"] for kind in _REGULAR_KINDS.split()} | {
    "balance": ["/v1/balance"],
    "balance_settings": ["/v1/balance_settings"],
    "bank_account": _PAYMENT_SOURCE,
    "capability": ["/v1/accounts/{account}/capabilities/{id}"],
    "card": _PAYMENT_SOURCE,
    "cash_balance": ["/v1/customers/{customer}/cash_balance"],
    "customer_cash_balance_transaction": [
        "/v1/customers/{customer}/cash_balance_transactions/{id}"
    ],
    "fee_refund": ["/v1/application_fees/{fee}/refunds/{id}"],
    "person": ["/v1/accounts/{account}/persons/{id}"],
    "scheduled_query_run": ["/v1/sigma/scheduled_query_runs/{id}"],
    "tax.settings": ["/v1/tax/settings"],
    "tax_id": ["/v1/customers/{customer}/tax_ids/{id}", "/v1/tax_ids/{id}"],
}
# Their `.deleted` events mean cancelled or detached: the API goes on showing them.
OUTLIVE_DELETION = ("subscription", "source")
# A thin event's URL asks only for the part that changed, but one run settles many events.
ACCOUNT_PARTS = (
    *("configuration.customer", "configuration.merchant", "configuration.recipient"),
    *("defaults", "future_requirements", "identity", "requirements"),
)


class Subject(msgspec.Struct, frozen=True, kw_only=True):
    key: str
    path: str
    headers: dict[str, str]
    livemode: bool | None
    deleted: bool
    event_path: str


def subject_of(event: Event) -> Subject:
    payload = payload_of(event)
    thin = dig(payload, "object") == THIN
    kind = str(dig(payload, "related_object.type" if thin else "data.object.object"))
    path = _thin_path(event, payload) if thin else _snapshot_path(event, kind, payload)
    headers, livemode = headers_of(event), livemode_of(event)
    account = headers.get("stripe-context") or headers.get("stripe-account", "")
    key = ("test:" if livemode is False else "") + account + path
    if kind == "v2.core.account":
        path += "?" + "&".join(f"include[{n}]={part}" for n, part in enumerate(ACCOUNT_PARTS))
    return Subject(
        key=key,
        path=path,
        headers=headers,
        livemode=livemode,
        deleted=event.type.endswith(".deleted") and kind not in OUTLIVE_DELETION,
        event_path=("/v2/core/events/" if thin else "/v1/events/") + segment(event, event.id, "id"),
    )


def headers_of(event: Event) -> dict[str, str]:
    """What makes a request the event's account's, with replies in the shape of its own objects."""
    payload = data_of(event)
    # An organization's events name their account in `context`, whether thin or not.
    context = _header(event, payload, "context")
    name = "stripe-context" if context or dig(payload, "object") == THIN else "stripe-account"
    headers = {
        name: context or _header(event, payload, "account"),
        "stripe-version": _header(event, payload, "api_version"),
    }
    return {name: value for name, value in headers.items() if value}


def livemode_of(event: Event) -> bool | None:
    livemode = dig(data_of(event), "livemode")
    return livemode if isinstance(livemode, bool) else None


def _snapshot_path(event: Event, kind: str, payload: Any) -> str:
    seen = dig(payload, "data.object")
    if event.type == "invoice.upcoming":  # its ID, where it has one, cannot be fetched
        raise no_entity(event, "that invoice does not exist yet")
    if kind not in ROUTES:
        why = f"objects of the kind {kind[:80]!r} have no known path"
        raise no_entity(event, why if seen else "it has no data.object")
    for route in ROUTES[kind]:
        names = [name for _, name, _, _ in Formatter().parse(route) if name]
        if all(seen.get(name) for name in names):
            break
    return route.format_map({n: segment(event, seen.get(n), f"data.object.{n}") for n in names})


def _thin_path(event: Event, payload: Any) -> str:
    url = dig(payload, "related_object.url")
    if not (isinstance(url, str) and url.startswith(("/v1/", "/v2/"))):
        raise no_entity(event, "it has no related_object with a path in the API")
    parts = url.partition("?")[0].split("/")[1:]
    return "".join("/" + segment(event, unquote(part), "related_object.url") for part in parts)


def _header(event: Event, payload: Any, field: str) -> str:
    value = dig(payload, field) or ""
    if not (isinstance(value, str) and re.fullmatch(r"[\w./-]*", value, re.ASCII)):
        raise no_entity(event, f"it has no usable {field}")
    return value

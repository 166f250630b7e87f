"""App Store Server Notifications, version 2: a JWS under a chain of Apple's certificates.

https://developer.apple.com/documentation/appstoreservernotifications
"""

from dataclasses import dataclass, replace
from typing import Any

from hookgate.errors import Refused
from hookgate.senders.bodies import lookup, place, read_any
from hookgate.senders.chains import Chain
from hookgate.senders.fields import Body, First, Joined
from hookgate.senders.jws import Jws, jws_with
from hookgate.senders.keys import Key
from hookgate.senders.messages import Request
from hookgate.senders.schemes import Occasion
from hookgate.senders.sender import DAY, MIB, Sender, as_json
from hookgate.senders.templates import data_of

_ROOT_G3 = "63343abfb89a6a03ebb57e9b3f5fa7be7c4f5c756f3017b3a8c488c3653e9179"
_MARKS = ("1.2.840.113635.100.6.11.1", "1.2.840.113635.100.6.2.1")
_HOLDERS = ("data", "summary", "appData", "externalPurchaseToken")
_ENVIRONMENT = First(*(Body(f"{holder}.environment") for holder in _HOLDERS[:3]))


def _environment_of(data: Any) -> str | None:
    purchase = lookup(data, ("externalPurchaseToken", "externalPurchaseId"))
    if isinstance(purchase, str):
        return "Sandbox" if purchase.startswith("SANDBOX") else "Production"
    return _ENVIRONMENT.find({}, data, b"")


@dataclass(frozen=True, kw_only=True)
class _Notification(Jws):
    environment: str
    """The same keys sign both, and a purchase in the sandbox costs nothing."""

    def confirm(self, request: Request, key: Key, occasion: Occasion) -> Request:
        opened = super().confirm(request, key, occasion)
        if _environment_of(read_any(opened.body)) != self.environment:
            problem = f"the notification is not from Apple's {self.environment}: check mode"
            raise Refused("wrong_account", problem)
        return opened

    def seal(self, request: Request, key: Key, now: float, url: str) -> None:
        data = data_of(request, "the token")
        if _environment_of(data) is None:
            place(data, ("data", "environment"), self.environment)
        request.body = as_json(data)
        super().seal(request, key, now, url)


_SCHEME = _Notification(
    environment="Production",
    at=("body:signedPayload",),
    timestamp="claim:signedDate",
    timestamp_format="milliseconds",
    algorithm=jws_with("ES256"),
    key_source=Chain((_ROOT_G3,), _MARKS),
)

PRODUCTION = Sender(
    "app_store",
    _SCHEME,
    Body("notificationUUID"),
    Joined(Body("notificationType"), Body("subtype")),
    account_at=First(*(Body(f"{holder}.bundleId") for holder in _HOLDERS)),
    max_body=MIB,
    retry_window=7 * DAY,  # its last retry is after 157 hours
    sample={"version": "2.0"},
)
SANDBOX = replace(PRODUCTION, scheme=replace(_SCHEME, environment="Sandbox"))

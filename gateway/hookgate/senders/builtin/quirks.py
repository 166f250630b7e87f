"""The small departures of Gitea, GitLab, HubSpot, Jira, Telegram and Twitch from the usual."""

import re
from dataclasses import dataclass, replace
from typing import Any

from hookgate.senders.batches import Batch
from hookgate.senders.bodies import lookup, place
from hookgate.senders.builtin.standard import V1
from hookgate.senders.fields import Body, BodyHash, Field, First, Header, Headers, Joined
from hookgate.senders.forms import form_payload, is_form
from hookgate.senders.keys import TOKEN, Key, Parts
from hookgate.senders.messages import Reply, Request, text_reply
from hookgate.senders.schemes import Signature
from hookgate.senders.sender import DAY, MIB, Sender

_HUBSPOT_ESCAPES = re.compile("%(3A|2F|3F|40|21|24|27|28|29|2A|2C|3B)")
_JIRA_SITE = re.compile(rb'"self"\s{0,9}:\s{0,9}"https?:(?:\\?/){2}([!#-~]{1,200}?)\\?/rest\\?/')


@dataclass(frozen=True)
class GiteaSignature(Signature):
    """In form mode it signs the JSON in the form, not the form."""

    def parts(self, request: Request, stamp: str, url: str) -> Parts:
        payload = form_payload(request.body) if is_form(request.headers) else None
        return (request.body if payload is None else payload,)


@dataclass(frozen=True)
class HubSpotSignature(Signature):
    """It signs its URL with exactly these escapes decoded."""

    def parts(self, request: Request, stamp: str, url: str) -> Parts:
        url = _HUBSPOT_ESCAPES.sub(lambda escape: chr(int(escape[1], 16)), url)
        return super().parts(request, stamp, url)


class HubSpotId(BodyHash):
    """`eventId` alone is not unique, but with the rest of its item it is.

    A workflow may send only a record's properties, which are the same each time that it runs.
    """

    paths = (("eventId",), ("callbackId",))

    def find(self, headers: Headers, data: Any, body: bytes) -> str | None:
        if all(lookup(data, path) is None for path in self.paths):
            return ""
        return super().find(headers, data, body)


class JiraSite(Field):
    """From the body's first link to the site's API, whose place depends on the kind of event."""

    def find(self, headers: Headers, data: Any, body: bytes) -> str | None:
        found = _JIRA_SITE.search(body)
        return found[1].replace(b"\\", b"").decode() if found else None

    def put(self, headers: Headers, data: Any, value: str) -> None:
        place(data, ("self",), f"https://{value}/rest/api/2")


class TelegramType(Field):
    """The name of an update's one other member."""

    paths = ((),)

    def find(self, headers: Headers, data: Any, body: bytes) -> str | None:
        names = data if isinstance(data, dict) else ()
        return next((name for name in names if name and name != "update_id"), None)

    def put(self, headers: Headers, data: Any, value: str) -> None:
        if isinstance(data, dict) and value not in data:
            data[value] = {name: data.pop(name) for name in list(data) if name != "update_id"}


class TwitchType(Field):
    """The subscription's type; but a revocation has no event, so it must not pass for one."""

    _type, _status = Body("subscription.type"), Body("subscription.status")
    paths = (_type.path, _status.path, ("event",))

    def find(self, headers: Headers, data: Any, body: bytes) -> str | None:
        if self._status.find(headers, data) not in (None, "enabled") and not data.get("event"):
            return "revocation"
        return self._type.find(headers, data)

    def put(self, headers: Headers, data: Any, value: str) -> None:
        revoked = value == "revocation"
        headers["twitch-eventsub-message-type"] = value if revoked else "notification"
        place(data, self._status.path, "authorization_revoked" if revoked else "enabled")
        if not revoked:
            self._type.put(headers, data, value)
        elif isinstance(data, dict):
            data.pop("event", None)


def answer_twitch(data: Any, key: Key) -> Reply | None:
    # The body is signed, and the header that names the kind of message is not.
    challenge = lookup(data, ("challenge",))
    if isinstance(challenge, str) and lookup(data, ("event",)) is None:
        return text_reply(challenge)
    return None


_REPOSITORY = {"repository": {"id": 1, "name": "shop", "full_name": "acme/shop"}}
_PUSH = {"ref": "refs/heads/main", "after": "0123456789abcdef0123456789abcdef01234567"}

GITEA = Sender(
    "gitea",
    GiteaSignature("X-Gitea-Signature"),
    Header("X-Gitea-Delivery"),
    Joined(Header("X-Gitea-Event"), Body("action")),
    other_prefix=("x-gitea-", "x-forgejo-"),
    max_body=25 * MIB,
    time_limit=5,
    sample=_PUSH | _REPOSITORY,
)
GITLAB = Sender(
    "gitlab",
    Signature("X-Gitlab-Token", encoding="text", signed="", algorithm=TOKEN, secrets="(?!whsec_)"),
    # The last is new on each attempt, but it is all that versions before 17.4 give.
    First(Header("webhook-id"), Header("Idempotency-Key"), Header("X-Gitlab-Webhook-UUID")),
    First(Body("object_kind"), Body("event_name"), Header("X-Gitlab-Event")),
    other_schemes=(replace(V1, secrets="whsec_"),),
    max_body=25 * MIB,
    remember=8 * DAY,  # its log, from which a request can be resent, goes back 7
    sample=_PUSH | {"project": {"id": 1, "path_with_namespace": "acme/shop"}},
)
HUBSPOT = Sender(
    "hubspot",
    HubSpotSignature(
        "X-HubSpot-Signature-v3",
        encoding="base64",
        signed="{method}{url}{body}{timestamp}",
        timestamp="X-HubSpot-Request-Timestamp",
        timestamp_format="milliseconds",
    ),
    HubSpotId("eventId", without="attemptNumber"),
    First(Body("subscriptionType"), Body("eventType")),
    batch=Batch(),
    time_limit=5,
    sample={"portalId": 1, "objectId": 1, "attemptNumber": 0},
)
JIRA = Sender(
    "jira",
    Signature("X-Hub-Signature", "sha256="),
    # The identifier is unique only within a site. Not every body names its site.
    Joined(
        Header("X-Atlassian-Webhook-Identifier"),
        First(JiraSite(), Body("timestamp")),
        by="@",
    ),
    Body("webhookEvent"),
    max_body=25 * MIB,
    sample={"issue": {"id": "10001", "key": "SHOP-1"}},
)
TELEGRAM = Sender(
    "telegram",
    Signature("X-Telegram-Bot-Api-Secret-Token", encoding="text", signed="", algorithm=TOKEN),
    Body("update_id", numeric=True),
    TelegramType(),
    time_limit=60,
    sample={"message_id": 1, "chat": {"id": 1, "type": "private"}, "text": "Hello"},
)
TWITCH = Sender(
    "twitch",
    Signature(
        "Twitch-Eventsub-Message-Signature",
        "sha256=",
        signed="{id}{timestamp}{body}",
        id_header="Twitch-Eventsub-Message-Id",
        timestamp="Twitch-Eventsub-Message-Timestamp",
        timestamp_format="rfc3339",
    ),
    Header("Twitch-Eventsub-Message-Id"),
    TwitchType(),
    time_limit=3,
    tolerance=600,
    retry_window=DAY,
    handshake=answer_twitch,
    reads=("challenge", "event"),
    sample={"event": {"broadcaster_user_id": "1"}},
)

"""Amazon SNS signs some fields of its body, under a certificate that the body links to.

https://docs.aws.amazon.com/sns/latest/dg/sns-verify-signature-of-message.html
"""

import re
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

from hookgate.errors import ConfigError, Refused
from hookgate.senders.bodies import Reader, lookup
from hookgate.senders.described import Described
from hookgate.senders.fetched import FetchedKeys
from hookgate.senders.fields import Body
from hookgate.senders.keys import Key, Parts
from hookgate.senders.messages import Request
from hookgate.senders.public_keys import rsa_with
from hookgate.senders.sender import DAY, MIB, Sender
from hookgate.senders.templates import View, reader_for, write

CONFIRMATION = "SubscriptionConfirmation"

_NOTIFICATION = ("Message", "MessageId", "Subject", "Timestamp", "TopicArn", "Type")
_NOTICE = ("Message", "MessageId", "SubscribeURL", "Timestamp", "Token", "TopicArn", "Type")
_NOTICES = (CONFIRMATION, "UnsubscribeConfirmation")
_TOPIC = re.compile(r"arn:aws[a-z-]*:sns:([a-z]{2,4}(?:-[a-z]+)+-\d+):\d{12}:[\w.-]+", re.ASCII)


@dataclass(frozen=True, kw_only=True)
class _Fields(Described):
    version: str

    def seal(self, request: Request, key: Key, now: float, url: str) -> None:
        write(request, "body:SignatureVersion", self.version)
        super().seal(request, key, now, url)

    def for_accounts(self, accounts: tuple[str, ...]) -> list[Self]:
        """Only the topics' own regions: other hosts that look like SNS's are anyone's buckets."""
        if not all(_TOPIC.fullmatch(topic) for topic in accounts):
            raise ConfigError("account must be a topic's ARN, like arn:aws:sns:REGION:ID:NAME")
        assert isinstance(self.key_source, FetchedKeys)
        urls = dict.fromkeys(url for topic in accounts for url in _urls(self.key_source, topic))
        return [replace(self, accounts=accounts, key_source=replace(self.key_source, url=(*urls,)))]

    def _signed(self, view: View) -> Parts:
        if view.text("body:SignatureVersion") != self.version:
            raise Refused("malformed_header", "SignatureVersion must be 1 or 2")
        # With a line feed in another field, one message's text could be cut into other fields.
        names = _NOTICE if view.text("body:Type") in _NOTICES else _NOTIFICATION
        values = {name: value for name in names if (value := view.get(f"body:{name}")) is not None}
        if any(
            b"\n" in value for name, value in values.items() if name not in ("Message", "Subject")
        ):
            raise Refused("malformed_header", "a field of the body has a line feed")
        return [b"%s\n%s\n" % (name.encode(), value) for name, value in values.items()]

    @cached_property
    def _reader(self) -> Reader:
        names = (*_NOTIFICATION, *_NOTICE, "Signature", "SignatureVersion")
        return reader_for(f"body:{name}" for name in names)


def _urls(keys: FetchedKeys, topic: str) -> list[str]:
    found = _TOPIC.fullmatch(topic)
    host = found and f"{found[1]}.amazonaws.com{'.cn' * found[1].startswith('cn-')}"
    return [url.replace("REGION.amazonaws.com", host) for url in keys.urls] if host else []


def confirmation_url(sender: Sender, data: Any) -> str | None:
    """A notice's link, if it leads to where the topic's certificates are."""
    link, topic, keys = (
        lookup(data, ("SubscribeURL",)),
        lookup(data, ("TopicArn",)),
        sender.scheme.key_source,
    )
    if not (isinstance(link, str) and isinstance(topic, str) and isinstance(keys, FetchedKeys)):
        return None
    starts = tuple(url.removesuffix("{key_id}") + "?" for url in _urls(keys, topic))
    return link if link.startswith(starts) else None


_VERSION_2 = _Fields(
    version="2",
    at=("body:Signature",),
    encoding="base64",
    signed="{timestamp}",
    timestamp="body:Timestamp",
    timestamp_format="rfc3339",
    algorithm=rsa_with("sha256"),
    key_source=FetchedKeys("https://sns.REGION.amazonaws.com/{key_id}", "body:SigningCertURL"),
)

SNS = Sender(
    "sns",
    _VERSION_2,
    Body("MessageId"),
    Body("Type"),
    other_schemes=(replace(_VERSION_2, version="1", algorithm=rsa_with("sha1")),),
    account_at=Body("TopicArn"),
    notices=_NOTICES,
    max_body=2 * MIB,
    time_limit=15,
    retry_window=DAY,
    sample={"Type": "Notification", "Message": '{"note": "Hello"}'},
)

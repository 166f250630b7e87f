"""What goes into a sender and what comes out."""

import json
from typing import TYPE_CHECKING

import msgspec

from hookgate.errors import Refused

if TYPE_CHECKING:
    from hookgate.senders.fetched import Keyring


class Request(msgspec.Struct, gc=False):
    """An HTTP request. Header names are lower case, and values are decoded as Latin-1."""

    body: bytes
    headers: dict[str, str]
    method: str = "POST"
    query: str = ""
    """The raw query string, with no `?`."""


class Delivery(msgspec.Struct, gc=False):
    """One authentic event."""

    id: str
    type: str
    body: bytes
    readable: bool = True
    """False if the body is not the data it should be, or lacks its ID or type: never filtered."""
    fingerprint: str = ""
    """A digest of the signed bytes, given where the ID is not among them."""
    query: str = ""
    """The query string to store with it."""
    any_type: bool = False
    """Its ID makes it a duplicate whatever its type: the ID is signed, and the type is not."""
    has_id: bool = True
    """False if nothing identifies the event, so that `id` is random."""
    tenant: str = ""
    """Whose it says that it is."""


class Reply(msgspec.Struct, frozen=True):
    status: int = 200
    body: bytes = b""
    headers: tuple[tuple[str, str], ...] = ()


OK = Reply()


class KeyNeeded(Refused):
    """Fetch this, and verify again. Left unhandled, it asks the sender to come back."""

    def __init__(self, ring: Keyring, name: tuple[str, str], is_refresh: bool = False) -> None:
        super().__init__("key_unavailable", "cannot get the sender's key now: try again", 503)
        self.ring, self.name = ring, name
        self.is_refresh = is_refresh
        """The copy that there is will do meanwhile."""


def json_reply(data: object) -> Reply:
    return Reply(200, json.dumps(data).encode(), (("content-type", "application/json"),))


def text_reply(text: str) -> Reply:
    headers = ("content-type", "text/plain; charset=utf-8"), ("x-content-type-options", "nosniff")
    return Reply(200, text.encode(errors="replace"), headers)

"""What one vendor's folder offers."""

from collections.abc import Callable
from typing import NamedTuple

from hookgate.config.schema import Config
from hookgate.handling.latest import Api
from hookgate.store.store import Store
from hookgate_workers.providers.client import Client
from hookgate_workers.providers.feed import Account, Feed

MakeClient = Callable[[Config, str, Store], Client]
MakeFeed = Callable[[Config, str, Store, Account], Feed]


class Parts(NamedTuple):
    client: MakeClient
    latest: Callable[..., Api] | None = None
    """Given that client and the store. It is made for each use, so it keeps nothing."""
    feed: MakeFeed | None = None

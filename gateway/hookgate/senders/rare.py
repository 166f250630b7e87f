"""The further names that `hookgate.senders` exports, which most gateways never load."""

from hookgate.senders.fetched import FetchedKeys, KeyRequest, Published, keys_in
from hookgate.senders.tokens import Basic, Jwt, Token

__all__ = ["Basic", "FetchedKeys", "Jwt", "KeyRequest", "Published", "Token", "keys_in"]

"""Handlers' replies, on their way from a worker to the ingresses that wait for them."""

import msgspec
from redis import Redis

from hookgate.senders.messages import Reply
from hookgate.store.redis import keys
from hookgate.store.redis.connection import ask, one_connection

AWAITED = " awaited"
"""Ends accept.lua's result if a reply will come to the entry's mailbox."""

_decode = msgspec.json.Decoder(Reply).decode


def pack_reply(reply: Reply) -> str:
    return msgspec.json.encode(reply).decode()


def collect(redis: Redis, mailbox: str) -> dict[str, Reply | None]:
    """By receipt. Waits up to 2 s for the first."""
    with one_connection(redis) as connection:
        popped = ask(connection, "BLMPOP", 2, 1, keys.MAILBOX + mailbox, "LEFT", "COUNT", 128)
    found = (message.partition(b" ") for message in (popped[1] if popped else ()))
    return {receipt.decode(): _decode(packed) if packed else None for receipt, _, packed in found}

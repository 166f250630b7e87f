"""An event's headers and body as they are stored: MessagePack, then zstd."""

import threading

import msgspec
import zstandard
from redis import Redis

from hookgate.store.redis import keys
from hookgate.store.redis.connection import redis_errors

CHUNK = 256 * 1024  # a larger payload goes around Lua in pieces, so that no call holds Redis up


class Payload(msgspec.Struct, array_like=True, gc=False):
    headers: dict[str, str]
    body: bytes
    query: str = ""
    trace: str = ""


_encode = msgspec.msgpack.Encoder().encode
_decode = msgspec.msgpack.Decoder(Payload).decode


class _Codec(threading.local):
    def __init__(self) -> None:
        self.compress = zstandard.ZstdCompressor(level=1).compress
        self.decompress = zstandard.ZstdDecompressor().decompress


_codec = _Codec()


def weight_of(payload_size: int) -> int:
    """The memory to set aside for an event: also for its records, and for what failing adds."""
    return payload_size + 3400


def pack(headers: dict[str, str], body: bytes, query: str, trace: str = "") -> bytes:
    return _codec.compress(_encode((headers, body, query, trace)))


def unpack(packed: bytes) -> Payload:
    return _decode(_codec.decompress(packed))


def read_packed(redis: Redis, event: str) -> bytes:
    """Empty if the event is gone."""
    key = keys.BODY + event
    with redis_errors(redis):
        if redis.type(key) != b"list":
            return redis.get(key) or b""  # type: ignore[return-value]
        return b"".join(redis.lindex(key, n) or b"" for n in range(redis.llen(key)))  # type: ignore[misc]

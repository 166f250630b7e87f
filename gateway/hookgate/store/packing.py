"""An event's headers and body as they are stored: MessagePack, then zstd.

The busiest senders repeat far more from one body to the next than within one, so each has a
dictionary of its field names and URL patterns. Those files are part of the stored format: a frame
names its dictionary by ID, and can be read only with exactly those bytes.
"""

import threading
from collections.abc import Callable
from functools import cache
from importlib.resources import files

import msgspec
import zstandard
from redis import Redis

from hookgate.store.redis import keys
from hookgate.store.redis.connection import redis_errors

CHUNK = 256 * 1024  # a larger payload goes around Lua in pieces, so that no call holds Redis up

# A large body is a frame of its own, which saves a copy each way. Before it come this mark, the
# length of the rest of the payload, and that rest.
_APART = b"part"
_DICTIONARIES = {1: "github", 2: "stripe", 3: "shopify"}
_BY_AGENT = {"GitHub": 1, "Stripe": 2, "Shopif": 3}  # a wrong guess costs only some bytes
_MOST_WITH_DICTIONARY = 64 * 1024  # a larger body needs larger tables, and gains little


class Payload(msgspec.Struct, array_like=True, gc=False):
    headers: dict[str, str]
    body: bytes
    query: str = ""
    trace: str = ""


_encode = msgspec.msgpack.Encoder().encode
_decode = msgspec.msgpack.Decoder(Payload).decode


@cache
def _dictionary(id: int) -> zstandard.ZstdCompressionDict | None:
    if not id:
        return None
    file = files("hookgate.store") / "dictionaries" / f"{_DICTIONARIES[id]}.zdict"
    dictionary = zstandard.ZstdCompressionDict(file.read_bytes())
    tuning = zstandard.ZstdCompressionParameters.from_level(
        1, source_size=10_000, hash_log=12, min_match=7
    )
    dictionary.precompute_compress(compression_params=tuning)
    return dictionary


class _Codecs(threading.local):
    """By dictionary; 0 is none. zstd's contexts cannot be shared between threads."""

    def __init__(self) -> None:
        self.compress = cache(_compressor)
        self.decompress = cache(_decompressor)


def _compressor(id: int) -> Callable[[bytes], bytes]:
    return zstandard.ZstdCompressor(level=1, dict_data=_dictionary(id)).compress


def _decompressor(id: int) -> Callable[[bytes | memoryview], bytes]:
    return zstandard.ZstdDecompressor(_dictionary(id)).decompress


_codecs = _Codecs()


def weight_of(payload_size: int) -> int:
    """The memory to set aside for an event: also for its records, and for what failing adds."""
    return payload_size + 3400


def pack(headers: dict[str, str], body: bytes, query: str, trace: str = "") -> bytes:
    if len(body) > CHUNK:
        rest = pack(headers, b"", query, trace)
        return b"".join([_APART, len(rest).to_bytes(4), rest, _codecs.compress(0)(body)])
    agent = headers.get("user-agent", "")[:6] if len(body) <= _MOST_WITH_DICTIONARY else ""
    return _codecs.compress(_BY_AGENT.get(agent, 0))(_encode((headers, body, query, trace)))


def unpack(packed: bytes) -> Payload:
    if packed.startswith(_APART):
        end = 8 + int.from_bytes(packed[4:8])
        payload = unpack(packed[8:end])
        payload.body = _codecs.decompress(0)(memoryview(packed)[end:])
        return payload
    return _decode(_codecs.decompress(zstandard.get_frame_parameters(packed).dict_id)(packed))


def read_packed(redis: Redis, event: str) -> bytes:
    """Empty if the event is gone."""
    key = keys.BODY + event
    with redis_errors(redis):
        if redis.type(key) != b"list":
            return redis.get(key) or b""  # type: ignore[return-value]
        return b"".join(redis.lindex(key, n) or b"" for n in range(redis.llen(key)))  # type: ignore[misc]

"""Loading and calling the Lua scripts."""

import hashlib
from datetime import UTC, datetime
from functools import cache
from importlib.resources import files
from typing import Any

import msgspec
from redis import Redis
from redis.exceptions import NoScriptError

from hookgate.store import keys
from hookgate.store.connection import redis_errors

_SHARED = ("base", "jobs", "queues", "gates", "endings")  # each may use those before it

_encode = msgspec.msgpack.Encoder().encode


@cache
def script(name: str) -> tuple[str, str]:
    """A script's digest and text."""
    folder = files(__package__) / "lua"
    # Redis refuses a script with no flags before it starts if memory is full, and never halfway.
    # Only new events are refused so: everything else must go on, to drain them.
    text = "\n".join(
        [
            "#!lua" if name == "accept" else "#!lua flags=allow-oom",
            *(f"local {k} = {v!r}" for k, v in vars(keys).items() if k.isupper()),
            *((folder / "shared" / f"{part}.lua").read_text() for part in _SHARED),
            "local function main()",
            (folder / f"{name}.lua").read_text(),
            "end local result = main() save_counts() return result",
        ]
    )
    return hashlib.sha1(text.encode()).hexdigest(), text


def script_arguments(arguments: object) -> tuple[int, bytes, str]:
    return 0, _encode(arguments), f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%S.%fZ}"


def run_script(redis: Redis, name: str, arguments: object) -> Any:
    digest, text = script(name)
    with redis_errors(redis):
        try:
            return redis.evalsha(digest, *script_arguments(arguments))
        except NoScriptError:
            return redis.eval(text, *script_arguments(arguments))

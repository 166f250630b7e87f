"""The built-in senders: one TOML file each, in the words of a `[sources.*]` table.

A row is read only when a source names it. Its lengths of time are seconds.
"""

import re
import tomllib
from functools import cache
from pathlib import Path

import msgspec

from hookgate.senders.options import SenderOptions

_FOLDER = Path(__file__).parent


@cache
def names() -> tuple[str, ...]:
    return tuple(sorted(path.stem for path in _FOLDER.glob("*.toml")))


def has(name: str) -> bool:
    return bool(re.fullmatch("[a-z0-9_]{1,64}", name)) and (_FOLDER / f"{name}.toml").exists()


def text_of(name: str) -> str:
    return (_FOLDER / f"{name}.toml").read_text("utf-8")


@cache
def row(name: str) -> SenderOptions:
    return msgspec.convert(tomllib.loads(text_of(name)), SenderOptions)

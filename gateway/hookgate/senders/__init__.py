"""Who sent a request, and what it holds. No I/O: bytes, secrets and the time go in."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from hookgate.senders.api import *  # noqa: F403 (api.__all__ lists them)
else:

    def __getattr__(name: str) -> object:
        # On first use: every command reads the configuration, which needs only `options`.
        return getattr(import_module("hookgate.senders.api"), name)

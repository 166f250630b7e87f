"""Who sent a request, and what it holds. No I/O: bytes, secrets and the time go in."""

from importlib import import_module
from importlib.util import find_spec
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from hookgate.senders.api import *  # noqa: F403 (api.__all__ lists them)
    from hookgate.senders.rare import *  # noqa: F403
else:

    def __getattr__(name: str) -> object:
        # On first use: every command reads the configuration, which needs only `options`.
        if name[0].islower() and find_spec(f"{__name__}.{name}"):
            return import_module(f"{__name__}.{name}")
        usual = import_module("hookgate.senders.api")
        module = usual if hasattr(usual, name) else import_module(f"{__name__}.rare")
        return globals().setdefault(name, getattr(module, name))

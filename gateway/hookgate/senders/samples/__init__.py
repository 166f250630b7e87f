"""Bodies of the right shape for common types, with placeholder values. One module a sender.

A sample has no delivery's ID, so that each one that is signed gets a fresh one. Its times are
fixed and in the past, so that no API seems to be behind it.
"""

import json
from importlib import import_module
from typing import Any

_SENDERS = ("github", "shopify", "slack", "stripe")


def sample_for(sender_name: str, type: str) -> dict[str, Any] | None:
    """A body that the caller may change, or None if there is none for this type."""
    if sender_name not in _SENDERS:
        return None
    sample = import_module(f"{__name__}.{sender_name}").sample(type)
    # Through JSON, since a sample may hold one object in several places.
    copy: dict[str, Any] | None = json.loads(json.dumps(sample))
    return copy

"""The senders' APIs, for `event.api`, `latest` and catch-up: one folder a vendor.

The names here are for a provider of your own.
"""

from hookgate.senders.messages import Delivery
from hookgate_workers.providers.interface import Provider

__all__ = ["Delivery", "Provider"]

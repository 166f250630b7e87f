"""hookgate: verify webhooks, store them, answer at once, and run your handlers on RQ."""

from hookgate.errors import HookgateError, Reject, RetryLater
from hookgate.event import Event
from hookgate.publishing import publish
from hookgate.routing import Router

__all__ = ["Event", "HookgateError", "Reject", "RetryLater", "Router", "publish"]

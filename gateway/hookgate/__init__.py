"""hookgate: verify webhooks, store them, answer at once, and run your handlers on RQ."""

from hookgate.errors import HookgateError, Reject, RetryLater
from hookgate.event import Event

__all__ = ["Event", "HookgateError", "Reject", "RetryLater"]

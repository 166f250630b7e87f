"""One attempt, from its claim to its end."""

import asyncio
from concurrent.futures import Future
from typing import Any

from hookgate.handling.calling import Call
from hookgate.store.queue.claims import Claim


class Attempt:
    __slots__ = (
        *("began", "call", "claim", "error", "helpers", "line", "programs", "result", "seconds"),
        *(
            "started",
            "takes_slot",
            "task",
            "thread",
            "timed_out",
            "after",
            "asked_at",
            "is_followed",
        ),
    )

    def __init__(self, claim: Claim, call: Call, line: dict[str, Any]) -> None:
        self.claim = claim
        self.call = call
        self.line = line
        """The fields of its log line."""
        self.takes_slot = not (call.handler.is_destination or claim.job.awaited)
        """If not, it starts at once, beside the attempts that have the slots."""
        self.began = 0.0
        self.started = 0.0
        """`began` on the monotonic clock, plus any time that another blocked its loop; or 0."""
        self.seconds = 0.0
        self.result: object = None
        self.error: BaseException | None = None
        self.timed_out = False
        self.thread: int | None = None
        self.task: asyncio.Task[None] | None = None
        self.helpers: set[Future[Any]] | None = None
        """What an async handler is running on other threads."""
        self.programs = 0
        """The mark that its programs carry; 0 until it starts one."""
        self.after: Attempt | None = None
        """In a chain: the one that must end first."""
        self.asked_at = 0.0
        """And when the call that claimed them was made, on the monotonic clock."""
        self.is_followed = False

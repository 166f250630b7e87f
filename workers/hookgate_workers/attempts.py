"""One attempt, from its claim to what Redis and the log are told about its end."""

import asyncio
from concurrent.futures import Future
from typing import Any, NamedTuple

from hookgate.calling import Call
from hookgate.config import RetryPolicy
from hookgate.outcomes import DONE, clean, decide
from hookgate.store.jobs import Claim
from hookgate.store.operations import Death, Run, Settle, history_line


class Remark(NamedTuple):
    """Returned by a built-in handler, for the attempt's record."""

    text: str


class Attempt:
    __slots__ = (
        *("began", "call", "claim", "error", "helpers", "line", "programs", "result", "seconds"),
        *("started", "task", "thread", "timed_out"),
    )

    def __init__(self, claim: Claim, call: Call, line: dict[str, Any]) -> None:
        self.claim = claim
        self.call = call
        self.line = line
        """The fields of its log line."""
        self.began = 0.0
        self.started = 0.0
        """The same moment as `began` on the monotonic clock; 0 until it has a slot."""
        self.seconds = 0.0
        self.result: object = None
        self.error: BaseException | None = None
        self.timed_out = False
        self.thread: int | None = None
        self.task: asyncio.Task[None] | None = None
        self.helpers: set[Future[Any]] | None = None
        """What an async handler is running on other threads."""
        self.programs: tuple[asyncio.SubprocessTransport, ...] = ()

    def settlement(self, policy: RetryPolicy) -> Settle:
        handler = self.call.handler
        settle = settlement(
            self.claim, self.line, self.error, policy, handler.attempts, self.began, self.seconds
        )
        if type(self.result) is Remark:
            settle.detail = clean(self.result.text)
        if handler.latest and self.line["outcome"] != "rejected":
            delay = settle.delay if settle.postponed else None
            settle.run = Run(repr(self.call.version), self.line.get("error", ""), delay)
        return settle


def settlement(
    claim: Claim,
    line: dict[str, Any],
    error: BaseException | None,
    policy: RetryPolicy,
    attempts: int | None,
    began: float,
    seconds: float = 0,
) -> Settle:
    """Decides the outcome, and completes the log line."""
    number = claim.attempts + 1
    outcome = decide(error, policy, number, attempts, claim.postponed_for)
    line["outcome"], line["ms"] = outcome.word, round(seconds * 1000, 1)
    history = history_line(began, seconds, number, outcome.word)
    settle = Settle(claim.job, claim.token, outcome.status, line["handler"], history)
    if outcome is DONE:
        return settle
    settle.detail, settle.delay = outcome.traceback, outcome.delay
    settle.postponed = outcome.word == "postponed"
    line |= {"level": "info" if settle.postponed else "warning", "error": outcome.error}
    if outcome.status == "dead":
        rejected = outcome.word == "rejected"
        settle.death = Death.of(outcome.cause, outcome.error, outcome.traceback, rejected=rejected)
        line |= {"level": "error", "status": "dead"}
    else:
        line["retry_in"] = round(outcome.delay, 2)
    if outcome.traceback != outcome.error and (number == 1 or outcome.status == "dead"):
        line["traceback"] = outcome.traceback
    return settle


def hand_back(claim: Claim) -> Settle:
    return Settle(claim.job, claim.token, "queued")

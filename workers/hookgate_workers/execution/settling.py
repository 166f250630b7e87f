"""What Redis and the log are told about an attempt's end."""

from typing import Any

from hookgate.config.schema import RetryPolicy
from hookgate.errors import DestinationDown
from hookgate.handling.outcomes import DONE, Remark, clean, decide
from hookgate.senders.messages import Reply
from hookgate.store.details import with_detail
from hookgate.store.messages import Death, Settle
from hookgate.store.queue.claims import Claim
from hookgate.store.queue.replies import pack_reply
from hookgate.store.records import Run, StoredStep
from hookgate_workers.execution.attempts import Attempt


def settle_attempt(attempt: Attempt, policy: RetryPolicy) -> Settle:
    handler, line = attempt.call.handler, attempt.line
    timing = (attempt.began, attempt.seconds)
    settle = settlement(
        attempt.claim, line, attempt.error, handler.retry or policy, handler.attempts, *timing
    )
    if handler.is_destination:
        settle.down = isinstance(attempt.error, DestinationDown)
        if type(attempt.result) is Remark and settle.step:
            settle.step.detail = clean(attempt.result.text, attempt.claim.event.tenant)
    if handler.replies and attempt.error is None and isinstance(attempt.result, Reply):
        settle.reply = pack_reply(attempt.result)
    if handler.latest and line["outcome"] != "rejected":
        delay = settle.delay if settle.postponed else None
        settle.run = Run(attempt.call.version, line.get("error", ""), delay)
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
    job, number = claim.job, claim.job.attempts + 1
    outcome = decide(error, policy, number, attempts, claim.postponed_for, claim.event.tenant)
    line["outcome"], line["ms"] = outcome.word, round(seconds * 1000, 1)
    step = StoredStep(int(began * 1e6), int(seconds * 1e6), number, outcome.word)
    settle = Settle(claim.id, job.token, outcome.status, step)
    if outcome is DONE:
        return settle
    step.detail, settle.details = with_detail(outcome.traceback, claim.details, job.steps)
    settle.delay, settle.postponed = outcome.delay, outcome.word == "postponed"
    line |= {"level": "info" if settle.postponed else "warning", "error": outcome.error}
    if outcome.status == "dead":
        settle.death = Death(outcome.cause, outcome.error, rejected=outcome.word == "rejected")
        line |= {"level": "error", "status": "dead"}
    else:
        line["retry_in"] = round(outcome.delay, 2)
        spent = job.attempts if settle.postponed else number
        settle.attempts_left = max((attempts or policy.attempts) - spent, 1)
    if outcome.traceback != outcome.error and (number == 1 or outcome.status == "dead"):
        line["traceback"] = outcome.traceback
    return settle


def hand_back(claim: Claim) -> Settle:
    return Settle(claim.id, claim.job.token, "queued")


def cut_short(attempt: Attempt, seconds: float) -> Settle:
    """For a run that its worker cannot wait for: it spends no attempt."""
    settle, attempt.line["outcome"] = hand_back(attempt.claim), "returned"
    number = attempt.claim.job.attempts + 1
    settle.step = StoredStep(int(attempt.began * 1e6), int(seconds * 1e6), number, "returned")
    return settle

"""What an attempt's end means for its job: done, another try, or a dead letter."""

import random
import traceback
from typing import Literal, NamedTuple

import msgspec

from hookgate.config.schema import RetryPolicy
from hookgate.errors import AttemptFailed, Reject, RetryLater
from hookgate.handling.causes import cause_of
from hookgate.telemetry.redaction import redact

_MAX_TRACEBACK = 16_000
_MAX_ERROR = 500
_SHORTEST_POSTPONEMENT = 0.01
_CALLERS = ("hookgate", "hookgate_workers", "pkgutil", "importlib")  # of the user's code


class Outcome(msgspec.Struct, frozen=True):
    status: Literal["done", "retrying", "dead"]
    word: Literal["done", "failed", "rejected", "postponed"]
    delay: float = 0
    error: str = ""
    """One line."""
    traceback: str = ""

    @property
    def cause(self) -> str:
        """The error without what differs from one event to the next."""
        return cause_of(self.error)


DONE = Outcome("done", "done")


class Remark(NamedTuple):
    """Returned by a destination, for the attempt's record."""

    text: str


def decide(
    error: BaseException | None,
    policy: RetryPolicy,
    attempt: int,
    attempts: int | None = None,
    postponed_for: float = 0,
    tenant: str | None = None,
) -> Outcome:
    if error is None:
        return DONE
    line, text = _describe(error, tenant)
    if isinstance(error, Reject):
        return Outcome("dead", "rejected", 0, line, text)
    if isinstance(error, RetryLater):
        if postponed_for < policy.max_postponement:
            delay = min(max(error.seconds, _SHORTEST_POSTPONEMENT), policy.max_postponement)
            return Outcome("retrying", "postponed", delay, line, line)
        line = f"still postponed after retry.max_postponement: {line}"
        return Outcome("dead", "failed", 0, line, f"{text}\n{line}")
    if attempt >= (attempts or policy.attempts):
        return Outcome("dead", "failed", 0, line, text)
    doubled = policy.first_delay * 2 ** min(attempt - 1, 64)
    delay = min(doubled, policy.max_delay) * random.uniform(0.8, 1)
    if isinstance(error, AttemptFailed):
        delay = max(delay, min(error.retry_after, policy.max_postponement))
    return Outcome("retrying", "failed", delay, line, text)


def clean(text: str, tenant: str | None, limit: int = _MAX_TRACEBACK) -> str:
    """Fit to store: no secrets, valid UTF-8, and its middle cut if it is long."""
    text = redact(text, tenant).encode(errors="backslashreplace").decode()
    if len(text) > limit:
        return f"{text[: limit // 2]} [...] {text[-limit // 2 :]}"
    return text


def traceback_of(error: BaseException, tenant: str | None = None) -> str:
    """From the first frame of the user's code, and fit to store."""
    return clean("".join(_report(error).format()), tenant)


def _describe(error: BaseException, tenant: str | None) -> tuple[str, str]:
    if isinstance(error, AttemptFailed | RetryLater):
        text = clean(str(error), tenant).strip() or type(error).__name__
        return clean(text.partition("\n")[0], tenant, _MAX_ERROR), text
    report = _report(error)
    line = redact(f"{type(error).__name__}: {report}".removesuffix(": "), tenant).partition("\n")[0]
    return clean(line, tenant, _MAX_ERROR), clean("".join(report.format()), tenant)


def _report(error: BaseException) -> traceback.TracebackException:
    frames = error.__traceback__
    # By module and not by path, as the project's own folder may have any name.
    while frames and frames.tb_frame.f_globals.get("__name__", "").partition(".")[0] in _CALLERS:
        frames = frames.tb_next
    return traceback.TracebackException(type(error), error, frames, compact=True)

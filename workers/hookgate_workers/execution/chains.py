"""Claiming several jobs for one key, or one place under a concurrency, to run one after another."""

from collections.abc import Iterator

from hookgate.handling.routing import Handler
from hookgate_workers.execution.attempts import Attempt

_WORK = 0.02  # seconds in one chain: a few round trips, and little for anyone to wait behind
_LONGEST = 96
_WEIGHT = 0.1  # of the latest run, in a handler's average


class Pace:
    """How long a chain each handler may have. It grows with the quick runs that have been seen."""

    def __init__(self) -> None:
        self.lengths: dict[str, int] = {}
        self._averages: dict[str, float] = {}

    def note(self, handler: Handler, seconds: float) -> None:
        name = handler.name
        average = self._averages.get(name, seconds)
        average = self._averages[name] = average + (seconds - average) * _WEIGHT
        self.lengths[name] = min(
            self.lengths.get(name, 0) + 1, int(_WORK / (average or 1)), _LONGEST
        )

    def reset(self) -> None:
        self.lengths.clear()


def link(attempts: list[Attempt], asked_at: float) -> Iterator[Attempt]:
    """Joins one call's attempts into their chains. Yields those that lack one before them."""
    followers = {attempt.claim.id: attempt for attempt in attempts if attempt.claim.job.follows}
    for attempt in attempts if followers else ():
        for id in attempt.claim.job.followers:
            if not (follower := followers.pop(id, None)):
                break
            attempt.is_followed, follower.after, follower.asked_at = True, attempt, asked_at
            attempt = follower
    yield from followers.values()

"""How many more jobs a worker process can take, and of which lanes.

It has `concurrency` slots. While handlers are quicker than a call to Redis, it claims ahead.
When slow runs hold every slot, it lends spare ones: to each lane one at a time, in case its runs
hang too, and several once one has ended quickly. Jobs whose senders wait for a reply have slots of
their own, of which no one handler can take all.
"""

from collections import Counter, deque
from collections.abc import Iterator

from hookgate.store.messages import Load
from hookgate.store.queue.claims import Demand
from hookgate_workers.execution.attempts import Attempt
from hookgate_workers.execution.chains import Pace

SLOW = 1.0  # seconds: other work must not wait longer than 2

_QUICK = 0.002
_MAX_CLAIM = 128  # keeps one call to a few milliseconds of Redis's time
_FAR = 0.0015  # seconds for a write, past which claims are twice as large, to share that wait
_TURNS_IN_A_CLAIM = 16  # at least, when claiming ahead
_MAX_AHEAD_BYTES = 16 * 2**20
_MOST_IN_ALL, _MOST_OF_ONE_HANDLER = 4, 2  # runs at once, in multiples of the concurrency
_SLOW_RUNS = 2  # a lane that has so many is lent nothing

_Lane = tuple[str, str, bool, str]


class Capacity:
    """Holds the attempts that have been started, or wait for a slot."""

    def __init__(self, concurrency: int, *, alone: bool) -> None:
        """A process that is `alone` holds one job at a time, so that a crash can be blamed."""
        self.concurrency = concurrency
        self._alone = alone
        self._max_claim = _MAX_CLAIM
        self._attempts: set[Attempt] = set()
        self._forwards = self._replies = self._followed = self._bytes = self._ahead = 0
        self._slow: set[Attempt] = set()
        self._pace = Pace()
        self._quick_lanes: deque[_Lane] = deque(maxlen=concurrency)

    def __iter__(self) -> Iterator[Attempt]:
        return iter(self._attempts)

    def __len__(self) -> int:
        return len(self._attempts)

    @property
    def claims_ahead(self) -> bool:
        return self._ahead > 0

    def add(self, attempt: Attempt) -> None:
        self._attempts.add(attempt)
        self._forwards += attempt.call.handler.is_destination
        self._followed += attempt.is_followed
        self._replies += attempt.claim.job.awaited > 0
        self._bytes += attempt.claim.event.size

    def remove(self, attempt: Attempt) -> None:
        self._attempts.remove(attempt)
        if self._slow and attempt not in self._slow and attempt.claim.is_spare:
            self._quick_lanes.append(_lane_of(attempt))
        self._slow.discard(attempt)
        self._forwards -= attempt.call.handler.is_destination
        self._followed -= attempt.is_followed
        if attempt.started and attempt.call.handler.can_chain:
            self._pace.note(attempt.call.handler, attempt.seconds)
        self._replies -= attempt.claim.job.awaited > 0
        self._bytes -= attempt.claim.event.size

    def note_round_trip(self, seconds: float) -> None:
        self._max_claim = _MAX_CLAIM * (2 if seconds > _FAR else 1)

    def note_pace(self, ended: int, seconds: float, has_backlog: bool) -> None:
        """`ended` attempts have just taken `seconds` between them."""
        quick = has_backlog and seconds < ended * _QUICK and not (self._alone or self._spare())
        self._ahead = min(self._ahead + 2 * ended, 2 * self._max_claim) if quick else 0

    def stop_claiming_ahead(self) -> None:
        """Once all that waited, for a slot or in a chain, has been removed."""
        self._ahead = self._followed = 0
        self._pace.reset()
        for attempt in self._attempts:
            attempt.is_followed = False

    def find_slow(self, now: float) -> bool:
        """Whether there may be new spare slots to fill."""
        before = self._slow
        self._slow = {a for a in self._handlers() if a.started and now - a.started > SLOW}
        for lane in set(map(_lane_of, self._slow - before)):
            while lane in self._quick_lanes:
                self._quick_lanes.remove(lane)
        return not self._slow <= before and self._spare() > 0

    def has_room(self, pending: int) -> bool:
        return self._room(pending) + self._spare(pending) > 0

    def demand(self, pending: int) -> Demand:
        """`pending` further jobs are claimed, and not yet started."""
        demand = Demand(self._room(pending), self._spare(pending), alone=self._alone)
        if self._ahead:
            demand.turn = max(min(demand.room, self._ahead, _MAX_CLAIM) // _TURNS_IN_A_CLAIM, 1)
        if not self._alone:
            left = _MOST_IN_ALL * self.concurrency - self._replies
            demand.chains = self._pace.lengths if self._bytes < _MAX_AHEAD_BYTES else {}
            demand.replies = max(min(left, self.concurrency), 0)
        if (demand.room and not self._ahead) or demand.spare or self._slow:
            demand.loads = list(self._loads())
        if demand.spare or self._replies:
            runs, most = self.runs_by_handler(), _MOST_OF_ONE_HANDLER * self.concurrency
            demand.saturated = {handler: True for handler, count in runs.items() if count >= most}
        return demand

    def runs_by_handler(self) -> Counter[str]:
        """Safe in any thread."""
        every = tuple(self._attempts)
        return Counter(a.claim.job.handler for a in every if not a.call.handler.is_destination)

    def _loads(self) -> Iterator[Load]:
        runs, slow = Counter(map(_lane_of, self._handlers())), Counter(map(_lane_of, self._slow))
        quick = set(self._quick_lanes if slow else ())
        for lane in runs.keys() | quick:
            at_once = max(self.concurrency // 2, 1) if lane in quick else 1
            spare = at_once - (runs[lane] - slow[lane]) if slow[lane] < _SLOW_RUNS else 0
            yield Load(*lane, runs[lane], max(spare, 0))

    def _handlers(self) -> Iterator[Attempt]:
        every = tuple(self._attempts)
        return (a for a in every if not (a.call.handler.is_destination or a.claim.job.awaited))

    def _taken(self, pending: int) -> int:
        """A chain counts as one."""
        beside = 0 if self._alone else self._forwards + self._replies + self._followed
        return len(self._attempts) + pending - beside

    def _room(self, pending: int) -> int:
        ahead = self._ahead if self._bytes < _MAX_AHEAD_BYTES else 0
        return max(min(self.concurrency + ahead - self._taken(pending), self._max_claim), 0)

    def _spare(self, pending: int = 0) -> int:
        slots, slow = self.concurrency, len(self._slow)
        if slots == 1 or slow < slots:
            return 0
        return max(min(slots + slow, _MOST_IN_ALL * slots) - self._taken(pending), 0)


def _lane_of(attempt: Attempt) -> _Lane:
    event, job = attempt.claim.event, attempt.claim.job
    return event.source, job.handler, job.replayed, event.tenant

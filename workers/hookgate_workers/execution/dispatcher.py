"""A worker's hot path: one call to Redis reports the last jobs and claims the next."""

import math
import time
from collections.abc import Iterable
from queue import Empty, SimpleQueue
from typing import Literal

from hookgate.errors import AttemptFailed
from hookgate.store.figures.tally import Tally
from hookgate.store.messages import Defer
from hookgate.store.queue.claims import Claim, Claims, Demand
from hookgate.store.records import StoredEvent
from hookgate_workers.execution.attempts import Attempt
from hookgate_workers.execution.capacity import Capacity
from hookgate_workers.execution.chains import link
from hookgate_workers.execution.outbox import Outbox
from hookgate_workers.execution.planning import Planner
from hookgate_workers.execution.project import Project
from hookgate_workers.execution.settling import cut_short, hand_back, settle_attempt
from hookgate_workers.execution.slots import Slots

_TICK = 0.1  # seconds between looks at the attempts' timeouts
_WHILE_IN_FLIGHT = 0.001  # seconds for quick handlers to end, to settle them while Redis is busy
_POLL = 1  # for what sends no wake-up, such as `rq resume`
_STUCK = 3  # seconds that an interrupted attempt gets to stop, before its process must
_LAST_WORDS = 2  # seconds for which a process that must end still tries to reach Redis


class Watcher:
    """What the process around a dispatcher is told, on the dispatcher's thread."""

    def on_tick(self, running: Iterable[Attempt]) -> None: ...

    def before_start(self, starting: Iterable[Attempt]) -> None: ...

    def may_retire(self) -> bool:
        """Asked while a handler will not stop: whether a new process can take this one's place."""
        return True


class Dispatcher:
    def __init__(
        self,
        project: Project,
        claims: Claims,
        tally: Tally,
        capacity: Capacity,
        watcher: Watcher,
        *,
        burst: bool,
    ) -> None:
        self._claims = claims
        self._tally = tally
        self._capacity = capacity
        self._watcher = watcher
        self._burst = burst
        self._policy = project.config.retry
        self._routes_ahead = claims.release.routes_ahead
        self._outbox = Outbox(claims, self._held)
        self._inbox: SimpleQueue[Attempt | str] = SimpleQueue()  # or a wake-up's ID
        self._slots = Slots(capacity.concurrency, self._inbox.put)
        self._slots.start_up(project.routes.startups)
        self._planner = Planner(project, claims, self._outbox)  # a hook may have set tracing up
        self._waited_longest: set[Attempt] = set()
        self._mode: Literal["claiming", "finishing", "stopping"] = "claiming"
        self._popped: str | None = None
        # What the last reply, and any wake-up since, say of the work that waits in Redis.
        self._more = self._more_without_room = True
        self._woken = self._timer_is_near = False
        self._stop_at = math.inf
        self._next_tick = self._next_poll = self._next_seal = 0.0
        self.suspended = False
        self.succeeded = self.failed = 0

    @property
    def busy(self) -> bool:
        return bool(self._capacity) or self._outbox.has_operations

    def wake(self, id: str = "") -> None:
        """Safe in any thread, and in a signal handler. So is `stop`."""
        self._inbox.put(id)

    def stop(self, within: float) -> None:
        self._mode = "stopping"
        self._stop_at = min(self._stop_at, time.monotonic() + within)
        self.wake()

    def run(self, popped: str | None = None) -> bool:
        """Work until stopped, or only on the job that RQ `popped`.

        False if handlers are still running: the process must then end, for their outcomes to apply.
        """
        self._popped = popped
        while self.busy or self._outbox.is_in_flight or self._has_more_to_claim():
            wait = min(self._next_tick, self._next_poll) - time.monotonic()
            if self._outbox.is_in_flight and self._capacity:
                wait = _WHILE_IN_FLIGHT
            elif self._has_business():
                wait = 0
            self._collect(max(wait, 0))
            now = time.monotonic()
            if now >= self._next_tick:
                self._next_tick = now + _TICK
                if self._tick(now):
                    return self._leave()
            if now >= self._next_poll or self._has_business():
                self._exchange()
            self._outbox.write_lines()
        self._tally.seal()
        return True

    def _held(self) -> list[Claim]:
        return [attempt.claim for attempt in self._capacity] + self._planner.entering

    def _has_more_to_claim(self) -> bool:
        return self._mode == "claiming" and (
            self._more or self._more_without_room or not self._burst
        )

    def _has_business(self) -> bool:
        if self._outbox.is_failing:
            return False
        if self._outbox.is_in_flight or self._outbox.has_operations or self._is_idle():
            return True
        can_claim = self._more_without_room or (self._more and self._capacity.has_room(0))
        return self._mode == "claiming" and can_claim

    def _is_idle(self) -> bool:
        """With nothing else to wait for, the dispatcher can wait in Redis."""
        has_more = self._more or self._more_without_room
        pending = self.busy or has_more or self._timer_is_near or self._burst
        return self._mode == "claiming" and not (pending or self._outbox.is_failing)

    def _demand(self, unplanned: int = 0) -> Demand | None:
        if self._mode != "claiming":
            return None
        self._woken = self._woken and self._outbox.is_in_flight
        demand = self._capacity.demand(len(self._planner.entering) + unplanned)
        demand.popped = self._popped
        return demand

    def _collect(self, wait: float) -> None:
        count, seconds = 0, 0.0
        try:
            item = self._inbox.get(timeout=wait)
            while True:
                if isinstance(item, Attempt):
                    self._settle(item)
                    count, seconds = count + 1, seconds + item.seconds
                elif not (item and self._claims.has_answered(item)):
                    self._more = self._woken = True
                    self._more_without_room |= self._routes_ahead
                item = self._inbox.get_nowait()
        except Empty:
            pass
        if count:
            self._capacity.note_pace(count, seconds, self._more)

    def _settle(self, attempt: Attempt) -> None:
        self._capacity.remove(attempt)
        self._outbox.add(settle_attempt(attempt, self._policy), attempt.line)
        source, handler = attempt.claim.event.source, attempt.call.handler.name
        self._tally.attempt(source, handler, attempt.seconds, attempt.line["outcome"])
        if attempt.error is None:
            self.succeeded += 1
        else:
            self.failed += 1
            attempt.error = None  # its traceback leads back to the attempt, and holds the body

    def _exchange(self) -> None:
        exchanged = self._outbox.exchange(self._demand(), _POLL if self._is_idle() else 0)
        if exchanged is None:
            self._next_poll = time.monotonic() + 0.25
            return
        (sent, reply, claims), asked_at = exchanged, self._outbox.asked_at
        if self._popped and reply.published:
            self._mode = "finishing"
        self._more = reply.more or self._woken
        self._more_without_room = reply.more_without_room or (self._woken and self._routes_ahead)
        self.suspended, self._timer_is_near = reply.suspended, reply.next_timer < 2 * _POLL
        self._next_poll = time.monotonic() + min(reply.next_timer, _POLL)
        for event in reply.unhandled:
            self._outbox.add(None, _unhandled_line(event))
        ready = self._planner.read_answers(sent, reply.answers)
        if self._capacity.claims_ahead and self._more and claims:
            self._collect(0)  # Redis works on the next call while we do on these claims
            self._outbox.send_early(self._demand(len(ready) + len(claims)))
        ready += filter(None, map(self._planner.plan, claims))
        for stray in list(link(ready, asked_at)):
            ready.remove(stray)
            self._outbox.add(hand_back(stray.claim))
        if self._mode == "stopping":
            for attempt in ready:
                self._outbox.add(hand_back(attempt.claim))
            return
        for attempt in ready:
            self._capacity.add(attempt)
        self._watcher.before_start(ready)
        self._slots.start(ready)

    def _tick(self, now: float) -> bool:
        """Whether the process must end now."""
        self._watcher.on_tick(self._capacity)
        self._more |= self._capacity.find_slow(now)
        if now >= self._next_seal:
            self._next_seal = now + 1
            self._tally.seal()
        waiting = self._slots.longest_waiting
        if waiting and (waiting & self._waited_longest or self._mode == "stopping"):
            for attempt in self._slots.withdraw():  # handlers have turned slow; others may be free
                self._capacity.remove(attempt)
                self._outbox.add(hand_back(attempt.claim))
            self._capacity.stop_claiming_ahead()
        self._waited_longest = waiting
        return self._has_only_stuck_runs(now) or now >= self._stop_at

    def _has_only_stuck_runs(self, now: float) -> bool:
        """Interrupts what has run past its timeout, and retires the process if it goes on."""
        stuck = held_up = 0
        for attempt in self._capacity:
            overdue = now - attempt.started - attempt.call.handler.timeout if attempt.started else 0
            if overdue > 0 and not attempt.timed_out:
                self._slots.interrupt(attempt)
            elif (overdue > _STUCK or self._mode == "stopping") and self._slots.is_held_up(attempt):
                held_up += 1
            elif overdue > _STUCK:
                stuck += 1
        if stuck and self._mode != "stopping" and self._watcher.may_retire():
            self._mode = "stopping"
        return stuck > 0 and stuck + held_up == len(self._capacity)

    def _leave(self) -> bool:
        """A thread cannot be killed, so its job stays this worker's until the process is gone."""
        self._mode = "stopping"
        self._collect(0)
        for attempt in self._capacity:
            claim, seconds = attempt.claim, time.monotonic() - attempt.started
            if attempt.timed_out and not self._slots.is_held_up(attempt):
                attempt.seconds, attempt.error = seconds, self._stuck_error(attempt)
                outcome = settle_attempt(attempt, self._policy)
                handler = attempt.call.handler.name
                self._tally.attempt(claim.event.source, handler, seconds, "failed")
            else:
                outcome = cut_short(attempt, seconds) if attempt.started else hand_back(claim)
            line = attempt.line if attempt.started else None
            self._outbox.add(Defer(claim.id, claim.job.token, outcome), line)
        self._outbox.write_lines()
        deadline = time.monotonic() + _LAST_WORDS
        while (
            self._outbox.has_operations or self._outbox.is_in_flight
        ) and time.monotonic() < deadline:
            time.sleep(0.1 if self._outbox.is_failing else 0)
            self._exchange()
        self._tally.seal()
        return not self._capacity

    def _stuck_error(self, attempt: Attempt) -> AttemptFailed:
        return AttemptFailed(
            f"HandlerTimeout: ran past its timeout of {attempt.call.handler.timeout:g} s and "
            f"would not stop, so its process was replaced\n{self._slots.whereabouts(attempt)}"
        )


def _unhandled_line(event: StoredEvent) -> dict[str, object]:
    facts = {"source": event.source, "id": event.id, "type": event.type}
    return {"event": "unhandled", "level": "info", **facts}

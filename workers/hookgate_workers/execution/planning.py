"""From a job that was just claimed to an attempt: its handler, its event, and any key it needs."""

import time
from typing import Any

from hookgate.errors import AttemptFailed, RetryLater, StoreError
from hookgate.event import Event
from hookgate.handling.calling import Call, entity_of
from hookgate.handling.latest import GONE, Entity
from hookgate.handling.routing import Handler
from hookgate.operating.problems import NO_HANDLER
from hookgate.senders.names import digest, storable
from hookgate.store.messages import Answer, Enter, Operation
from hookgate.store.queue.claims import Claim, Claims
from hookgate.store.records import Run
from hookgate.telemetry import tracing
from hookgate.telemetry.logs import log
from hookgate_workers.execution.attempts import Attempt
from hookgate_workers.execution.outbox import Outbox
from hookgate_workers.execution.project import Project
from hookgate_workers.execution.settling import hand_back, settlement
from hookgate_workers.execution.traced import TracedCall

_LONGEST_WAIT_FOR_HANDLER = 30  # seconds between looks for a worker that has it


class Planner:
    def __init__(self, project: Project, claims: Claims, outbox: Outbox) -> None:
        self._project = project
        self._routes = project.routes
        self._claims = claims
        self._outbox = outbox
        self._entering: dict[str, Attempt] = {}
        self._spans = tracing.start("hookgate-worker", is_ours=True)

    @property
    def entering(self) -> list[Claim]:
        """Those that have asked for their key, and have no answer yet."""
        return [attempt.claim for attempt in self._entering.values()]

    def plan(self, claim: Claim) -> Attempt | None:
        """An attempt that may start now, unless the job first needs its key or cannot run."""
        stored, name = claim.event, claim.job.handler
        line: dict[str, Any] = {
            "event": "attempt",
            "level": "info",
            "source": stored.source,
            "id": stored.id,
            "type": stored.type,
            "handler": name,
            "attempt": claim.job.attempts + 1,
        }
        if stored.tenant:
            line["tenant"] = stored.tenant
        if not (handler := self._project.handler_for(stored.source, stored.type, name)):
            self._fail(claim, line, _without_handler(claim), None)
            return None
        try:
            event = self._claims.event(claim)
            line["request_id"] = event.headers.get("x-request-id", "")[:128]
            return self._prepare(claim, handler, event, line)
        except StoreError:
            self._outbox.add(hand_back(claim))
        except BaseException as error:  # key= is the user's code
            self._fail(claim, line, error, handler.attempts)
        return None

    def read_answers(self, sent: list[Operation], answers: list[Answer]) -> list[Attempt]:
        """The attempts that may now start."""
        ready = []
        for answer in answers:
            operation = sent[answer.position]
            if answer.word == "stale":
                log.warning("lease lost", job=operation.job)
            if type(operation) is Enter:
                attempt = self._entering.pop(f"{operation.job}:{operation.token}")
                if answer.word == "go":
                    ready.append(attempt)
                elif answer.run:
                    self._share_failure(attempt, answer.run)
                elif answer.word == "collapsed":
                    self._outbox.add(None, attempt.line | {"outcome": "collapsed"})
        return ready

    def _fail(
        self, claim: Claim, line: dict[str, Any], error: BaseException, attempts: int | None
    ) -> None:
        policy = self._project.config.retry
        self._outbox.add(settlement(claim, line, error, policy, attempts, time.time()), line)

    def _share_failure(self, attempt: Attempt, run: Run) -> None:
        """A newer run of this entity, for another event, failed: ours would only repeat it."""
        message = f"{run.error}\nShared with the run for event {run.event_id}."
        error = AttemptFailed(message) if run.delay is None else RetryLater(run.delay, message)
        self._fail(attempt.claim, attempt.line, error, attempt.call.handler.attempts)

    def _prepare(
        self, claim: Claim, handler: Handler, event: Event, line: dict[str, Any]
    ) -> Attempt | None:
        call = Call(handler, event, [] if handler.is_destination else self._routes.arounds)
        if self._spans:
            call = TracedCall(call, self._spans, claim.trace, line)
        attempt = Attempt(claim, call, line)
        if claim.is_spare:
            attempt.takes_slot = False
        if not (handler.key or handler.latest):
            return attempt
        if handler.latest and not handler.fetch:
            api = self._project.apis[event.source]
            entity: Entity | None = api.entity(event)
            call.fetch = api.fetch
        else:
            entity = entity_of(handler, event)
        if entity is None:
            return attempt
        scope = (handler.name, event.source if handler.latest else "", entity.key)
        gate = digest(ascii((*scope, event.tenant) if event.tenant else scope))
        job = claim.job
        if (job.holds or job.follows == "key") and job.gate == gate and not handler.latest:
            return attempt
        if job.follows:  # a deploy has changed its key
            self._outbox.add(hand_back(claim))
            return None
        enter = Enter(claim.id, claim.job.token, gate, storable(entity.key))
        if handler.latest:
            enter.version, enter.debounce = entity.version, handler.debounce
            enter.max_wait = handler.max_wait
            # The 404 that stops other events is what a deletion expects, so it must run itself.
            enter.shares_delay = entity.version < GONE
            # An event's last attempt is always its own, so that none is dead without a run.
            attempts = handler.attempts or self._project.config.retry.attempts
            enter.shares_failure = enter.shares_delay and event.attempt < attempts
        self._entering[f"{enter.job}:{enter.token}"] = attempt
        self._outbox.add(enter)
        return None


def _without_handler(claim: Claim) -> RetryLater:
    """It waits, with no attempt spent: the release that has the handler may be on its way back."""
    return RetryLater(
        min(max(claim.postponed_for / 4, 0.5), _LONGEST_WAIT_FOR_HANDLER),
        f"{NO_HANDLER} {claim.job.handler!r} takes this event in any running worker\n"
        "Deploy it again, under that name; or replay the event to run the handlers that do.",
    )

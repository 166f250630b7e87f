"""What a worker has yet to tell Redis and the log, and its one call that is in flight."""

import time
from collections.abc import Callable
from typing import Any

from hookgate.errors import HookgateError
from hookgate.store.messages import Exchanged, Operation
from hookgate.store.queue.claims import Claim, Claims, Demand, Result
from hookgate.telemetry.logs import log, write_lines

_RESYNC = 5  # seconds between lists of what this worker holds


class Outbox:
    def __init__(self, claims: Claims, held: Callable[[], list[Claim]]) -> None:
        self._claims = claims
        self._held = held
        self._operations: list[Operation] = []
        self._lines: list[dict[str, Any]] = []
        self._sent: list[Operation] = []
        self._result: Result | None = None
        self._next_resync = 0.0
        self._problem = ""
        self.asked_at = 0.0
        """When the latest call was made."""

    @property
    def has_operations(self) -> bool:
        return bool(self._operations or self._sent)

    @property
    def is_in_flight(self) -> bool:
        return self._result is not None

    @property
    def is_failing(self) -> bool:
        return bool(self._problem)

    def add(self, operation: Operation | None, line: dict[str, Any] | None = None) -> None:
        if operation:
            self._operations.append(operation)
        if line:
            self._lines.append(line)

    def write_lines(self) -> None:
        if self._lines:
            lines, self._lines = self._lines, []
            write_lines(lines)

    def send_early(self, demand: Demand | None) -> None:
        """While the last call's claims are still being planned, and so are not among those held."""
        if time.monotonic() < self._next_resync:
            try:
                self._send(demand, None, 0)
            except HookgateError as error:
                self._fail(error)

    def exchange(
        self, demand: Demand | None, idle: float = 0
    ) -> tuple[list[Operation], Exchanged, list[Claim]] | None:
        """The operations that were sent, and the reply; or None if they must be sent again."""
        try:
            if self._result is None:
                resync = self._problem or time.monotonic() >= self._next_resync
                if resync:
                    self._next_resync = time.monotonic() + _RESYNC
                self._send(demand, self._held() if resync else None, idle)
            assert self._result
            reply, claims = self._result()
        except HookgateError as error:
            self._fail(error)
            return None
        if self._problem:
            log.info("working again")
        for problem in reply.errors:
            log.error("Redis could not apply a step", error=problem)
        sent, self._sent, self._result, self._problem = self._sent, [], None, ""
        return sent, reply, claims

    def _send(self, demand: Demand | None, held: list[Claim] | None, idle: float) -> None:
        self.asked_at = time.monotonic()
        self._result = self._claims.exchange(self._operations, demand, held, idle)
        self._sent, self._operations = self._operations, []

    def _fail(self, error: HookgateError) -> None:
        self._operations[:0], self._sent, self._result = self._sent, [], None
        if str(error) != self._problem:
            log.error("cannot reach the jobs", error=str(error))
        self._problem = str(error)

"""A worker's side of the store: claiming jobs and reporting on them."""

import timeit
from collections.abc import Callable, Iterator
from datetime import UTC, datetime
from functools import partial
from typing import Any

import msgspec
from msgspec.structs import replace
from redis import Redis

from hookgate.errors import HookgateError
from hookgate.event import Event, Headers
from hookgate.store.messages import Defer, Exchange, Exchanged, Load, Note, Operation, Settle
from hookgate.store.packing import Payload, read_packed, unpack
from hookgate.store.queue.releases import Release
from hookgate.store.records import StoredEvent, StoredJob
from hookgate.store.redis import keys
from hookgate.store.redis.connection import ask, one_connection, redis_errors
from hookgate.store.redis.scripts import run_script, start_script

_read_reply = msgspec.msgpack.Decoder(Exchanged).decode
_read_events = msgspec.msgpack.Decoder(list[StoredEvent]).decode


class Claim(msgspec.Struct, gc=False):
    """A job that this worker now holds."""

    id: str
    event: StoredEvent
    job: StoredJob
    packed: bytes | None
    """Its payload, unless that is large."""
    details: bytes = b""
    postponed_for: float = 0
    is_spare: bool = False
    trace: str = ""
    """Its event's trace context, once the payload is read."""


class Demand(msgspec.Struct, gc=False):
    """What a worker could take. The fields are Exchange's."""

    room: int
    spare: int = 0
    replies: int = 0
    saturated: dict[str, bool] = {}
    loads: list[Load] = []
    chains: dict[str, int] = {}
    turn: int = 1
    alone: bool = False
    popped: str | None = None


Result = Callable[[], tuple[Exchanged, list[Claim]]]


class Claims:
    def __init__(
        self, redis: Redis, worker: str, release: Release, *, holder: str, lease: float
    ) -> None:
        """`holder` renews the release's lease."""
        self.release = release
        self._redis = redis
        self._worker = worker
        self._holder = holder
        self._lease = lease
        self._calls = 0
        self._last_wake = "0"
        self._is_withdrawn = False
        self._unpacked: dict[str, Payload] = {}  # for an event's other handlers in the same call

    def publish(self) -> None:
        self.release.publish(self._redis, self._holder, self._lease)
        self._is_withdrawn = False

    def exchange(
        self,
        operations: list[Operation],
        demand: Demand | None,
        held: list[Claim] | None = None,
        idle: float = 0,
    ) -> Result:
        """Apply operations, then claim jobs. The function waits for the reply.

        Given `held`, any other job recorded as this worker's goes back to its lane. Redis first
        waits up to `idle` seconds for a wake-up, so that a new job's claim shares its fsync.
        """
        if demand and self._is_withdrawn:  # not by a worker that has begun to stop since
            self.publish()
        self._calls += 1
        details: list[bytes] = []
        sent = [_without_bytes(operation, details) for operation in operations]
        wanted = msgspec.structs.asdict(demand or Demand(0))
        request = Exchange(self._worker, self._calls, self._lease, sent, **wanted)
        request.release = self.release.name if demand else None
        if held is not None:
            request.held = [f"{claim.id}:{claim.job.token}" for claim in held]
        wait = ("XREAD", "BLOCK", round(idle * 1000), "STREAMS", keys.WAKE, self._last_wake)
        result = start_script(self._redis, request, *details, after=wait if idle else ())
        return partial(self._read, result)

    def _read(self, result: Callable[[], Any]) -> tuple[Exchanged, list[Claim]]:
        head, records, payloads, details = result()
        reply = _read_reply(head)
        self._last_wake = reply.last_wake
        if not reply.published:  # its lease ran out, or Redis lost its data
            self._is_withdrawn = reply.more = True
        events = _read_events(b"\xdc" + len(payloads).to_bytes(2) + records)  # an array's header
        claims, details = [], iter(details)
        self._unpacked.clear()
        for position, number in zip(reply.events, reply.numbers, strict=True):
            event, packed = events[position], payloads[position]
            job = event.jobs[0]
            if job.number != number:
                job = next(job for job in event.jobs if job.number == number)
            claim = Claim(keys.job_id(event.name, number), event, job, packed)
            if job.has_details:
                claim.details = next(details) or b""
            if job.postponed:
                claim.postponed_for = (reply.now - job.postponed) / 1e6
            claims.append(claim)
        for position in reply.spare:
            claims[position].is_spare = True
        return reply, claims

    def event(self, claim: Claim) -> Event:
        stored = claim.event
        if not (payload := self._unpacked.get(stored.name)):
            if not (packed := claim.packed or read_packed(self._redis, stored.name)):
                raise HookgateError("the event's body is no longer in Redis")
            payload = unpack(packed)
            if len(stored.jobs) > 1:
                self._unpacked[stored.name] = payload
        claim.packed = None
        claim.trace = payload.trace
        return Event(
            id=stored.id,
            source=stored.source,
            type=stored.type,
            body=payload.body,
            headers=Headers(payload.headers),
            query_string=payload.query,
            unique_id=stored.name,
            tenant=stored.tenant or None,
            received_at=datetime.fromtimestamp(stored.received / 1e6, UTC),
            attempt=claim.job.attempts + 1,
            repeat=stored.is_repeat,
            fetched=stored.fetched,
        )

    def wakeups(self) -> Iterator[str]:
        """Yields an ID whenever there may be something new to claim, until the connection fails."""
        last = b"0"
        with one_connection(self._redis) as connection:
            while True:
                if found := ask(connection, "XREAD", "BLOCK", 2000, "STREAMS", keys.WAKE, last):
                    last = found[0][1][-1][0]
                    yield last.decode()

    def has_answered(self, wakeup: str) -> bool:
        """Whether a call has been made since, so that this one is no news."""
        return _in_order(wakeup) <= _in_order(self._last_wake)

    def round_trip(self) -> float:
        """The seconds that the smallest write takes."""
        write = partial(
            run_script, self._redis, Note([keys.NOTE + "round-trip", "1", "PX", "1000"])
        )
        return min(timeit.repeat(write, number=1, repeat=3))

    def wake_all(self) -> None:
        with redis_errors(self._redis):
            self._redis.xadd(keys.WAKE, {"wake": ""}, maxlen=1, approximate=False)


def _in_order(stream_id: str) -> list[int]:
    return [int(part) for part in stream_id.split("-")]


def _without_bytes(operation: Operation, details: list[bytes]) -> Any:
    """A copy, since the operation may have to be sent again."""
    if type(operation) is Settle and operation.details:
        details.append(operation.details)
        return replace(operation, details=b"", details_at=len(details) - 1)
    if type(operation) is Defer:
        return replace(operation, outcome=_without_bytes(operation.outcome, details))
    return operation

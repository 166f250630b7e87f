"""A stored event as people see it."""

from collections.abc import Mapping
from datetime import UTC, datetime
from typing import Self

import msgspec

from hookgate.store.details import text_of, unpack_details
from hookgate.store.packing import Payload
from hookgate.store.records import StoredEvent, StoredJob
from hookgate.store.redis import keys


class AttemptRecord(msgspec.Struct, frozen=True):
    """A line of a job's history."""

    at: datetime
    seconds: float
    number: int
    """0 for what was no attempt."""
    outcome: str
    """done, failed, rejected, postponed, returned, crashed, collapsed, replaced, held; or why it
    began again: replayed, redelivered, requeued."""
    detail: str
    """A traceback or a destination's reply; for `collapsed`, the ID of the event that ran."""


class HandlerRecord(msgspec.Struct, frozen=True):
    job: str
    handler: str
    """Empty until a worker has routed the event."""
    status: str
    waiting: bool
    """Queued behind a key or a debounce."""
    key: str | None
    cause: str | None
    """Its group of dead letters."""
    attempts: list[AttemptRecord]
    next_attempt_at: datetime | None = None
    """While it is retrying, or waits out a debounce."""
    attempts_left: int | None = None
    """While it is retrying."""

    @classmethod
    def of(cls, id: str, job: StoredJob, packed: bytes) -> Self:
        details = unpack_details(packed)
        attempts = [
            AttemptRecord(moment(s.at), s.duration / 1e6, s.attempt, s.outcome, text_of(s, details))
            for s in job.steps
        ]
        waiting = job.state == "waiting"
        status = "queued" if waiting else job.state
        ahead = moment(job.due) if job.due else None, job.attempts_left or None
        return cls(id, job.handler, status, waiting, job.key, job.cause or None, attempts, *ahead)


class EventRecord(msgspec.Struct, frozen=True):
    id: str
    source: str
    type: str
    status: str
    received_at: datetime
    job: str
    duplicates: int
    last_duplicate_at: datetime | None
    repeat: bool
    fetched: bool
    tenant: str | None
    handlers: list[HandlerRecord]

    @classmethod
    def of(cls, event: StoredEvent, details: Mapping[str, bytes | None]) -> Self:
        """`details` holds the jobs' packed tracebacks, by their IDs."""
        jobs = [job for job in event.jobs if job.handler] or event.jobs
        by_id = {keys.job_id(event.name, job.number): job for job in jobs}
        return cls(
            id=event.id,
            source=event.source,
            type=event.type,
            status=event.status,
            received_at=moment(event.received),
            job=event.name,
            duplicates=event.duplicates,
            last_duplicate_at=moment(event.duplicate_at) if event.duplicate_at else None,
            repeat=event.is_repeat,
            fetched=event.fetched,
            tenant=event.tenant or None,
            handlers=[
                HandlerRecord.of(id, job, details.get(id) or b"") for id, job in by_id.items()
            ],
        )


class Cause(msgspec.Struct, frozen=True):
    """What a group of dead letters has in common."""

    cause: str
    example: str


class WholeEvent(msgspec.Struct, gc=False):
    """All that is kept of an event, to move it from one place to another."""

    event: StoredEvent
    record: bytes
    """The event as it was packed."""
    details: dict[str, bytes] = {}
    """Packed tracebacks, by job."""
    causes: dict[str, Cause] = {}
    """By digest."""
    payload: Payload | None = None


def moment(microseconds: float) -> datetime:
    return datetime.fromtimestamp(int(microseconds) / 1e6, UTC)

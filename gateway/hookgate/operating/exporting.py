"""Events as lines of JSON, with all that is kept of them."""

import base64
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from typing import Annotated, Literal

import msgspec

from hookgate.operating.finding import batches_of, find_page
from hookgate.store.details import text_of, unpack_details
from hookgate.store.history.interface import Query
from hookgate.store.history.naming import Distinction, distinctions_of
from hookgate.store.history.records import Cause, WholeEvent
from hookgate.store.packing import Payload
from hookgate.store.records import Status, StoredJob
from hookgate.store.redis import keys
from hookgate.store.store import Store
from hookgate.telemetry.redaction import redact

EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
BATCH = 50  # events whose bodies are in memory at once
_PAGE_BYTES = 2**22

Time = Annotated[datetime, msgspec.Meta(tz=True)]
Count = Annotated[int, msgspec.Meta(ge=0, lt=10**7)]


class _Part(msgspec.Struct, kw_only=True, omit_defaults=True, forbid_unknown_fields=True):
    pass


class Attempt(_Part, kw_only=True):
    at: Time
    seconds: Annotated[float, msgspec.Meta(ge=0, le=10**9)]
    number: Count
    outcome: str
    detail: str = ""


class Handler(_Part, kw_only=True):
    handler: str
    """Empty until the event is routed."""
    status: Status
    number: Count = 0
    only: str = ""
    key: str | None = None
    failures: Count = 0
    retry_at: Time | None = None
    rejected: bool = False
    death: Cause | None = None
    attempts: list[Attempt] = []


class Line(_Part, kw_only=True):
    format: Literal[1]
    source: Annotated[str, msgspec.Meta(pattern=r"^[A-Za-z0-9_-]{1,64}\Z")]
    id: str
    type: str
    tenant: str | None
    status: Status
    received_at: Time
    changed_at: Time | None = None
    distinct_by: tuple[Distinction, ...] = ()
    duplicates: Annotated[int, msgspec.Meta(ge=0, lt=2**53)] = 0
    last_duplicate_at: Time | None = None
    repeat: bool = False
    fetched: bool = False
    handlers: Annotated[list[Handler], msgspec.Meta(min_length=1)]
    headers: dict[str, str]
    query: str = ""
    body: str | None = None
    body_base64: str | None = None
    """In place of `body`, where that is not UTF-8."""

    @property
    def content(self) -> bytes:
        return (self.body or "").encode() or base64.b64decode(self.body_base64 or "", validate=True)


def export(store: Store, query: Query) -> Iterator[list[bytes]]:
    """Batches of lines, oldest first. Events that arrive meanwhile are left out."""
    for jobs in batches_of(store, query, BATCH):
        found = filter(None, store.history.whole(jobs))
        yield [msgspec.json.encode(line_of(whole)) + b"\n" for whole in found]


def export_page(
    store: Store, query: Query, limit: int, after: int | None, seconds: float
) -> tuple[list[Line], int | None]:
    """Oldest first; and where to go on from, if there may be more."""
    page = find_page(store, query, limit, after, seconds=seconds, oldest_first=True)
    wholes, is_all = wholes_within(store, [event.job for event in page.events])
    if not is_all:  # a cursor is not always a time of arrival, so find it again
        page = find_page(store, query, len(wholes), after, oldest_first=True)
        wholes = [*filter(None, store.history.whole([event.job for event in page.events]))]
    return [*map(line_of, wholes)], page.next


def wholes_within(store: Store, jobs: list[str]) -> tuple[list[WholeEvent], bool]:
    """The first of these events, up to a few megabytes of them; and whether that is all."""
    wholes: list[WholeEvent] = []
    size = 0
    for start in range(0, len(jobs), BATCH):
        for whole in filter(None, store.history.whole(jobs[start : start + BATCH])):
            # A cursor is a time, so it cannot part two that came at the same one.
            if size > _PAGE_BYTES and whole.event.received != wholes[-1].event.received:
                return wholes, False
            wholes.append(whole)
            size += whole.event.size
    return wholes, True


def line_of(whole: WholeEvent) -> Line:
    event, payload = whole.event, whole.payload or Payload({}, b"")
    line = Line(
        format=1,
        source=event.source,
        id=event.id,
        type=event.type,
        tenant=event.tenant or None,
        status=event.status,  # type: ignore[arg-type]
        received_at=_time(event.received),
        changed_at=_time(event.changed) if event.changed else None,
        distinct_by=distinctions_of(event),
        duplicates=event.duplicates,
        last_duplicate_at=_time(event.duplicate_at) if event.duplicate_at else None,
        repeat=event.is_repeat,
        fetched=event.fetched,
        handlers=[_handler(whole, job) for job in event.jobs],
        headers={name: redact(value) for name, value in payload.headers.items()},
        query=redact(payload.query),
    )
    try:
        line.body = payload.body.decode()
    except UnicodeDecodeError:
        line.body_base64 = base64.b64encode(payload.body).decode()
    return line


def _handler(whole: WholeEvent, job: StoredJob) -> Handler:
    details = unpack_details(whole.details.get(keys.job_id(whole.event.name, job.number), b""))
    return Handler(
        handler=job.handler,
        status="queued" if job.state == "waiting" else job.state,  # type: ignore[arg-type]
        number=job.number,
        only=job.only,
        key=job.key,
        failures=job.attempts,
        retry_at=_time(job.due) if job.state == "retrying" else None,
        rejected=job.rejected,
        death=whole.causes.get(job.cause),
        attempts=[
            Attempt(
                at=_time(step.at),
                seconds=step.duration / 1e6,
                number=step.attempt,
                outcome=step.outcome,
                detail=redact(text_of(step, details)),
            )
            for step in job.steps
        ],
    )


def _time(microseconds: int) -> datetime:
    return EPOCH + timedelta(microseconds=microseconds)

"""Reading an export back in. The whole file is checked before anything is stored."""

import codecs
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from datetime import datetime, timedelta
from functools import cache

import msgspec

from hookgate.config.schema import DAY, Config
from hookgate.config.sources import sender_of
from hookgate.errors import ConfigError, HookgateError
from hookgate.operating.access import Actor
from hookgate.operating.auditing import audited
from hookgate.operating.exporting import EPOCH, Handler, Line
from hookgate.senders.names import storable
from hookgate.store.details import Details, pack_details, refer_to
from hookgate.store.history.archive import moving
from hookgate.store.history.matching import END_OF_TIME, FINAL
from hookgate.store.history.naming import name_of
from hookgate.store.history.records import WholeEvent
from hookgate.store.history.retention import Retention
from hookgate.store.packing import Payload, pack, weight_of
from hookgate.store.queue.copies import in_batches
from hookgate.store.records import StoredEvent, StoredJob, StoredStep
from hookgate.store.redis import keys
from hookgate.store.store import Store

_BATCH, _BATCH_BYTES = 200, 2**21
_WORST_FIRST = ("dead", "retrying", "running", "queued", "unhandled", "done")
_read_line = msgspec.json.Decoder(Line).decode


def read_events(lines: Iterable[bytes]) -> Iterator[WholeEvent]:
    """Raises at the first bad line, and names it."""
    for number, text in enumerate(lines, 1):
        if number == 1 and text.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
            raise HookgateError("the file is UTF-16; save it as UTF-8")
        if text := text.removeprefix(codecs.BOM_UTF8).strip():
            try:
                yield whole_event_of(_read_line(text))
            except (ValueError, RecursionError) as error:
                raise HookgateError(f"line {number:,} is not an exported event: {error}") from None


def store_events(
    config: Config, store: Store, actor: Actor, events: Iterable[WholeEvent]
) -> Iterator[Counter[str]]:
    """For each batch, how many were `imported`, `present` already, or `expired`."""
    retention = Retention(config)

    @cache
    def memory_of(source: str) -> float:
        with suppress(ConfigError):
            return sender_of(config, source).remember
        return 7 * DAY

    def is_kept(event: StoredEvent, now: int) -> bool:
        kept = retention.microseconds(event.source, event.status)
        return kept is None or event.changed + kept > now

    store.database.open()
    sized = ((whole, whole.event.size) for whole in events)
    with audited(store, actor, "import") as entry:
        for batch in in_batches(sized, _BATCH, _BATCH_BYTES):
            now = store.history.now()
            kept = [whole for whole in batch if is_kept(whole.event, now)]
            _name_twins(store, kept)
            remember = [
                memory_of(w.event.source) - max(now - w.event.received, 0) / 1e6 for w in kept
            ]
            results = Counter(store.changes.add(kept, remember))
            entry.add(store, results["imported"])
            if store.binding.url:  # no worker need be running, and Redis does not fill
                moving.move(store)
            yield results + Counter(expired=len(batch) - len(kept))


def _name_twins(store: Store, events: list[WholeEvent]) -> None:
    """An event here may have the same ID and another type. Then both are kept."""
    hits = store.history.look_up([whole.event.name for whole in events])
    for whole, hit in zip(events, hits, strict=True):
        event, name = whole.event, whole.event.name
        if hit.status != "missing" and hit.type != event.type:
            is_own = name == name_of(event, ("tenant",))
            event.name = name_of(event, ("tenant", "type") if is_own else ("type",))
            event.twin_of = event.twin_of or name
            whole.record = msgspec.msgpack.encode(event)
            whole.details = {event.name + j.removeprefix(name): d for j, d in whole.details.items()}


def whole_event_of(line: Line) -> WholeEvent:
    if (line.body is None) == (line.body_base64 is None):
        raise ValueError("it must have either `body` or `body_base64`")
    if len({handler.number for handler in line.handlers}) < len(line.handlers):
        raise ValueError("two of its handlers have the same `number`")
    if line.status != min((handler.status for handler in line.handlers), key=_WORST_FIRST.index):
        raise ValueError("its `status` is not that of its handlers")
    body = line.content
    has_ended = line.status in FINAL
    event = StoredEvent(
        name="",
        source=line.source,
        id=storable(line.id),
        type=storable(line.type),
        tenant=line.tenant or "",
        size=len(body),
        weight=weight_of(len(pack(line.headers, body, line.query))),
        receipt="",
        fetched=line.fetched,
        jobs=[],
        received=_microseconds(line.received_at),
        status=line.status,
        changed=_microseconds(line.changed_at or (line.received_at if has_ended else None)),
        duplicates=line.duplicates,
        duplicate_at=_microseconds(line.last_duplicate_at),
        is_repeat=line.repeat,
    )
    event.name, plain_name = name_of(event, line.distinct_by), name_of(event, ())
    event.twin_of = plain_name if event.name != plain_name else ""
    whole = WholeEvent(event, b"", payload=Payload(line.headers, body, line.query))
    for handler in line.handlers:
        _add_job(whole, handler)
    whole.record = msgspec.msgpack.encode(event)
    return whole


def _add_job(whole: WholeEvent, handler: Handler) -> None:
    details: Details = {}
    job = StoredJob(
        state="queued" if handler.status == "running" else handler.status,
        number=handler.number,
        handler=handler.handler,
        only=handler.only,
        attempts=handler.failures,
        due=_microseconds(handler.retry_at) if handler.status == "retrying" else 0,
        rejected=handler.rejected,
        key=handler.key,
    )
    for a in handler.attempts:
        facts = (round(a.seconds * 1e6), a.number, a.outcome, refer_to(a.detail, details))
        job.steps.append(StoredStep(_microseconds(a.at), *facts))
    if job.state == "retrying" and not job.steps:
        raise ValueError("a handler that is retrying has no `attempts`")
    id = keys.job_id(whole.event.name, job.number)
    if details:
        whole.details[id] = pack_details(details)
    if job.state == "dead" and handler.death:
        job.cause = str(job.number)  # Redis works out its group anew
        whole.causes[job.cause] = handler.death
    whole.event.jobs.append(job)


def _microseconds(time: datetime | None) -> int:
    microseconds = (time - EPOCH) // timedelta(microseconds=1) if time else 0
    if not 0 <= microseconds < END_OF_TIME:
        raise ValueError(f"the time {time} is out of range")
    return microseconds

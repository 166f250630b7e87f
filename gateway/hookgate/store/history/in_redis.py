"""The history that Redis keeps. No call holds Redis for long, however many events there are."""

import hashlib
from collections.abc import Iterator, Sequence
from typing import Any

import msgspec
from redis import Redis

from hookgate.handling.patterns import matcher
from hookgate.senders.names import storable
from hookgate.store.history.interface import Hit, Query
from hookgate.store.history.matching import Matcher, hit_of, positions, span
from hookgate.store.history.records import Cause, EventRecord, WholeEvent
from hookgate.store.history.references import References
from hookgate.store.messages import Count, Find
from hookgate.store.packing import Payload, read_packed, unpack
from hookgate.store.records import STATUSES, StoredEvent, StoredSource, read_event
from hookgate.store.redis import keys
from hookgate.store.redis.connection import redis_errors
from hookgate.store.redis.scripts import run_script

_BATCH = 100  # events for one call: about a millisecond
_read_source = msgspec.msgpack.Decoder(StoredSource).decode


class RedisHistory:
    def __init__(self, redis: Redis, references: References) -> None:
        self._redis = redis
        self._references = references

    def get(self, source: str, delivery_id: str, tenant: str = "") -> EventRecord | None:
        name = keys.event_job(source, delivery_id)
        found = filter(None, self.records([name, *self._twins([name])]))
        return next((event for event in found if tenant in ("", event.tenant)), None)

    def records(self, jobs: Sequence[str]) -> list[EventRecord | None]:
        return [EventRecord.of(w.event, w.details) if w else None for w in self.stored(jobs)]

    def stored(self, jobs: Sequence[str]) -> list[WholeEvent | None]:
        """Each job's event and its tracebacks."""
        records = self._values(keys.EVENT, [keys.event_of(job) for job in jobs])
        found = [WholeEvent(read_event(record), record) if record else None for record in records]
        owners = {
            keys.job_id(whole.event.name, job.number): whole
            for whole in filter(None, found)
            for job in whole.event.jobs
            if job.has_details
        }
        for id, packed in zip(owners, self._values(keys.DETAILS, list(owners)), strict=True):
            if packed:
                owners[id].details[id] = packed
        return found

    def whole(self, jobs: Sequence[str]) -> list[WholeEvent | None]:
        found = self.stored(jobs)
        self.complete(list(filter(None, found)))
        return found

    def complete(self, events: Sequence[WholeEvent]) -> None:
        """Adds their payloads and their causes."""
        bodies = self._packed_payloads([whole.event.name for whole in events])
        digests = list({job.cause for whole in events for job in whole.event.jobs if job.cause})
        with redis_errors(self._redis):
            texts = self._redis.hmget(keys.CAUSES, digests) if digests else []
        causes = {
            digest: msgspec.json.decode(text, type=Cause)
            for digest, text in zip(digests, _texts(t or b"" for t in texts), strict=True)
            if text
        }
        for whole in events:
            whole.payload = self._unpacked(whole.event.name, bodies[whole.event.name])
            whole.causes = {j.cause: causes[j.cause] for j in whole.event.jobs if j.cause in causes}

    def has_reference(self, value: str) -> bool:
        return False

    def look_up(self, jobs: Sequence[str]) -> list[Hit]:
        found = zip(jobs, self._events(jobs), strict=True)
        return [hit_of(event.received if event else 0, job, event) for job, event in found]

    def payload(self, event: str) -> Payload | None:
        return self._unpacked(event, None)

    def now(self) -> int:
        with redis_errors(self._redis):
            seconds, microseconds = self._redis.time()
        return seconds * 1_000_000 + microseconds

    def types(self, source: str = "") -> dict[str, list[str]]:
        with redis_errors(self._redis):
            if source:
                sources = [source] if self._redis.sismember(keys.SOURCES, source) else []
            else:
                sources = sorted(_texts(self._redis.smembers(keys.SOURCES)))
            pipeline = self._redis.pipeline(transaction=False)
            for name in sources:
                pipeline.smembers(keys.TYPES + name)
            return dict(zip(sources, map(_texts, pipeline.execute()), strict=True))

    def scan(
        self, query: Query, after: int | None = None, *, oldest_first: bool = False
    ) -> Iterator[tuple[Hit, bool]]:
        if query.ref and query.source and not self._references.has_any(query.source):
            return
        wanted, reads_bodies = Matcher(query, self._references), bool(query.contains or query.ref)
        source_job = f"{query.source}-" if query.source else ""
        for found in self._batches(query, after, oldest_first):
            batch = [_as_of(hit, query) for hit in found]
            fitting = [
                hit.job
                for hit in batch
                if wanted.fits(hit) and (not query.ref or self._references.has_any(hit.source))
            ]
            bodies = self._packed_payloads(fitting if reads_bodies else [])
            for hit in batch:
                if hit.status == "missing":
                    yield hit, hit.job.startswith(source_job) and not reads_bodies
                elif hit.job in bodies:
                    payload = self._unpacked(hit.job, bodies[hit.job])
                    yield (
                        hit,
                        wanted.fits_text(payload) and wanted.fits_reference(hit.source, payload),
                    )
                else:
                    yield hit, hit.job in fitting

    def quick_count(self, query: Query) -> int | None:
        if (
            query.id
            or query.contains
            or query.ref
            or query.tenant
            or query.statuses == ("running",)
        ):
            return None
        if query.as_of and "retrying" in query.statuses:
            return None
        if query == Query(source=query.source, statuses=query.statuses):
            return self._count_by_status(query)
        low, high = span(query)
        indexes = self._indexes(query)
        if query.key or query.cause:
            others = query.source or query.types or query.since or query.until
            implied = ((), ("dead",)) if query.cause else ((),)
            if others or query.statuses not in implied or (query.key and query.cause):
                return None
        elif query.types and any(index.split(":", 4)[4] == "" for index in indexes):
            return None
        total: int = run_script(self._redis, Count(indexes, low, high))
        if ("queued" in query.statuses) == ("running" in query.statuses):
            return total
        if "running" in query.statuses:
            return None
        running = self.scan(msgspec.structs.replace(query, statuses=("running",)))
        return max(total - sum(fits for _, fits in running), 0)

    def _count_by_status(self, query: Query) -> int:
        """From each source's own counts, which is far less to read than its indexes."""
        with redis_errors(self._redis):
            names = [query.source] if query.source else _texts(self._redis.smembers(keys.SOURCES))
            records: Any = names and self._redis.mget(keys.SOURCE + name for name in names)
        sources = map(_read_source, filter(None, records))
        statuses = set(query.statuses or STATUSES)
        return sum(source.counts[status] for source in sources for status in statuses)

    def _batches(self, query: Query, after: int | None, oldest_first: bool) -> Iterator[list[Hit]]:
        first, last, step = positions(query, after, oldest_first)
        if query.id or (query.statuses == ("running",) and not (query.key or query.cause)):
            hits = [hit for hit in self._named(query) if (hit.position - first) * step >= 0]
            yield sorted(hits, key=lambda hit: hit.position * step)
            return
        request = Find(self._indexes(query), first, last, _BATCH, oldest_first)
        while rows := run_script(self._redis, request):
            hits = [
                hit_of(at, job.decode(), packed and read_event(packed)) for at, job, packed in rows
            ]
            yield self._with_jobs_that_fit(hits, query) if query.cause and query.key else hits
            if len(hits) < _BATCH:
                return
            request.first = hits[-1].position + step

    def _named(self, query: Query) -> list[Hit]:
        with redis_errors(self._redis):
            listing = keys.SOURCES if query.id else keys.WATCHED
            sources = [query.source] if query.source else _texts(self._redis.smembers(listing))
        if query.id:
            jobs = [keys.event_job(source, query.id) for source in sources]
            jobs += self._twins(jobs)
        else:
            jobs = [held.partition(":")[0] for held in self._members(keys.RUNNING, sources)]
        hits = {hit.job: hit for hit in self.look_up(jobs) if hit.status != "missing"}
        return self._with_jobs_that_fit(list(hits.values()), query)

    def _with_jobs_that_fit(self, hits: list[Hit], query: Query) -> list[Hit]:
        """For filters that the index in use does not stand for."""
        fits = Matcher(query, self._references).fits_jobs
        events = self._events([hit.job for hit in hits])
        return [hit for hit, event in zip(hits, events, strict=True) if event and fits(event)]

    def _indexes(self, query: Query) -> list[str]:
        if query.cause:
            return [keys.DEAD + query.cause]
        if query.key:
            return [_keyed(query.key)]
        if query.tenant:
            return [
                f"{keys.TENANT_INDEX}{name}:{query.tenant}" for name in self.types(query.source)
            ]
        fits = matcher(query.types or ["*"])
        statuses = {"queued" if s == "running" else s for s in query.statuses or STATUSES}
        if query.as_of and "retrying" in statuses:
            statuses |= {"queued", "dead"}
        kinds = [
            (source, type)
            for source, types in self.types(query.source).items()
            for type in types
            if not type or fits(type)
        ]
        # By status, so that the empty ones are side by side, where find.lua skips them quickly.
        return [f"{keys.INDEX}{s}:{status}:{type}" for status in statuses for s, type in kinds]

    def _packed_payloads(self, names: Sequence[str]) -> dict[str, bytes | None]:
        return dict(zip(names, self._values(keys.BODY, names), strict=True))

    def _unpacked(self, event: str, packed: bytes | None) -> Payload | None:
        packed = packed or read_packed(self._redis, event)
        return unpack(packed) if packed else None

    def _twins(self, names: list[str]) -> list[str]:
        return self._members(keys.TWINS, names)

    def _members(self, prefix: str, names: list[str]) -> list[str]:
        with redis_errors(self._redis):
            return _texts(names and self._redis.zunion([prefix + name for name in names]))

    def _events(self, jobs: Sequence[str]) -> list[StoredEvent | None]:
        found = self._values(keys.EVENT, [keys.event_of(job) for job in jobs])
        return [read_event(packed) if packed else None for packed in found]

    def _values(self, prefix: str, names: Sequence[str]) -> list[bytes | None]:
        """None also for a large body, which is kept in pieces."""
        values: list[bytes | None] = []
        with redis_errors(self._redis):
            for start in range(0, len(names), 5 * _BATCH):
                values += self._redis.mget(prefix + n for n in names[start : start + 5 * _BATCH])  # type: ignore[arg-type]
        return values


def _as_of(hit: Hit, query: Query) -> Hit:
    """A retrying event passes through other statuses, but a bulk action still takes it."""
    if query.as_of and "retrying" in query.statuses and hit.failing_since:
        if hit.failing_since > query.as_of:
            hit.ended = hit.failing_since
        elif not (hit.status == "dead" and hit.ended <= query.as_of):
            hit.status, hit.ended = "retrying", 0
    return hit


def _keyed(key: str) -> str:
    return keys.KEYED + hashlib.sha1(storable(key).encode()).hexdigest()


def _texts(values: object) -> list[str]:
    return [value.decode(errors="replace") for value in values]  # type: ignore[attr-defined]

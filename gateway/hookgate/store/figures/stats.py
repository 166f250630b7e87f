"""Figures about the whole installation, which every process and host has added to."""

import json
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from datetime import datetime
from functools import lru_cache
from typing import Any

import msgspec
from redis import Redis

from hookgate.store.figures.handlers import HandlerStats
from hookgate.store.figures.recent import Period, Recent
from hookgate.store.history.records import moment
from hookgate.store.messages import Backlog, Note, Survey
from hookgate.store.records import STATUSES, Outage, StoredSource
from hookgate.store.redis import keys
from hookgate.store.redis.connection import redis_errors
from hookgate.store.redis.scripts import run_script
from hookgate.store.registry.note_names import catch_up_status

Counts = defaultdict[str, Counter[str]]
"""By source, then by the counter's name."""

_read_source = msgspec.msgpack.Decoder(StoredSource).decode


class Census(msgspec.Struct, frozen=True):
    """What Redis holds of one source."""

    events: dict[str, int] = msgspec.field(default_factory=lambda: dict.fromkeys(STATUSES, 0))
    """By status."""
    paused: bool = False
    weight: int = 0
    """The bytes set aside for its events that are not done."""
    is_refused: bool = False
    """Within the last minute, for having its share of Redis's memory."""

    @property
    def pending(self) -> int:
        return self.events["queued"] + self.events["running"] + self.events["retrying"]


class Wait(msgspec.Struct, frozen=True):
    """Jobs that wait for one handler; or, if that is empty, to be routed."""

    source: str
    handler: str
    jobs: int
    seconds: float
    for_key: bool


class Cause(msgspec.Struct, frozen=True):
    """Dead letters with the same handler and error."""

    digest: str
    source: str
    handler: str
    cause: str
    example: str
    count: int
    first_at: datetime
    last_at: datetime


class Rejection(msgspec.Struct, frozen=True):
    at: datetime
    source: str
    reason: str
    message: str
    request_id: str
    tenant: str = ""
    url: str = ""
    """The path under /hooks/ that the request stood for. No query, which may hold a token."""


class Worker(msgspec.Struct, frozen=True):
    name: str
    host: str
    pid: str
    state: str
    sources: list[str]
    concurrency: int
    running: dict[str, int]
    """By handler, as of its last heartbeat."""
    release: str
    """Empty for a stock worker."""
    is_outdated: bool
    """It is of an earlier hookgate, which can claim nothing from this format."""
    started_at: datetime | None = None


class Memory(msgspec.Struct, frozen=True):
    used: int
    limit: int
    """maxmemory, or else the machine's; 0 if Redis tells neither."""

    @property
    def share(self) -> float:
        return self.used / self.limit if self.limit else 0


class Stats:
    def __init__(self, redis: Redis) -> None:
        self._redis = redis
        self._recent = {
            "hour": Recent(redis, keys.MINUTE, "hour"),
            "day": Recent(redis, keys.HOUR, "day"),
        }
        self.handlers = HandlerStats(redis)

    def sources(self) -> list[str]:
        """Every one that has stored an event, or been paused."""
        with redis_errors(self._redis):
            return sorted(name.decode() for name in self._redis.smembers(keys.SOURCES))  # type: ignore[union-attr]

    def census(self, *names: str) -> dict[str, Census]:
        """Of these sources, or of all that have a record."""
        wanted, found, now = names or self.sources(), {}, self._now()
        with redis_errors(self._redis):
            records = self._redis.mget([keys.SOURCE + name for name in wanted]) if wanted else []
        for name, packed in zip(wanted, records, strict=True):
            source = _read_source(packed) if packed else StoredSource()  # type: ignore[arg-type]
            counts = {status: source.counts[status] for status in STATUSES}
            is_refused = now - source.refused_at < 60e6
            found[name] = Census(counts, source.paused, source.weight, is_refused)
        return found

    def stranded(self, served: list[str]) -> dict[str, int]:
        """Sources other than these that still have events to run, and how many."""
        with redis_errors(self._redis):
            others = {name.decode() for name in self._redis.smembers(keys.WATCHED)} - set(served)  # type: ignore[union-attr]
        census = self.census(*others) if others else {}
        return {name: source.pending for name, source in census.items() if source.pending}

    def waits(self, sources: list[str]) -> list[Wait]:
        """Longest first. Jobs that wait for a key are looked for only in these sources."""
        backlogs = msgspec.msgpack.decode(
            run_script(self._redis, Survey(sources)), type=list[Backlog]
        )
        now = self._now()
        waits = [
            Wait(b.source, b.handler, b.jobs, max(now - b.since, 0) / 1e6, b.for_key)
            for b in backlogs
        ]
        return sorted(waits, key=lambda wait: -wait.seconds)

    def totals(self) -> Counts:
        with redis_errors(self._redis):
            found: Any = self._redis.hgetall(keys.TOTALS)
        return _by_source({field.decode(): int(value) for field, value in found.items()})

    def recent(self, period: Period) -> Counts:
        return _by_source(self._recent[period].sums())

    def series(self, period: Period, wanted: Mapping[str, Iterable[str]]) -> dict[datetime, Counts]:
        """These sources' counters: the last hour by the minute, or the last day by the hour."""
        fields = [f"{source}:{name}" for source, names in wanted.items() for name in names]
        return {at: _by_source(step) for at, step in self._recent[period].series(fields).items()}

    def catch_ups(self, sources: list[str]) -> dict[str, Any]:
        """What catch-up last noted of each, if it has run."""
        names = [keys.NOTE + catch_up_status(source) for source in sources]
        with redis_errors(self._redis):
            notes: Any = names and self._redis.mget(names)
        return {name: json.loads(note) for name, note in zip(sources, notes, strict=True) if note}

    def causes(self) -> list[Cause]:
        """Latest first."""
        with redis_errors(self._redis):
            known: dict[bytes, bytes] = self._redis.hgetall(keys.CAUSES)  # type: ignore[assignment]
            pipeline = self._redis.pipeline(transaction=False)
            for digest in known:
                dead = keys.DEAD + digest.decode()
                pipeline.zcard(dead)
                pipeline.zrange(dead, 0, 0, withscores=True)
                pipeline.zrange(dead, -1, -1, withscores=True)
            found = iter(pipeline.execute())
        causes = [
            Cause(
                digest.decode(),
                **json.loads(facts.decode(errors="replace")),
                count=count,
                first_at=moment(first[0][1]),
                last_at=moment(last[0][1]),
            )
            for (digest, facts), count, first, last in zip(
                known.items(), found, found, found, strict=True
            )
            if count and first and last
        ]
        return sorted(causes, key=lambda cause: cause.last_at, reverse=True)

    def rejections(self) -> list[Rejection]:
        """The recent sample, latest first."""
        with redis_errors(self._redis):
            samples = [json.loads(text) for text in self._redis.lrange(keys.REJECTIONS, 0, -1)]
        return [Rejection(**sample | {"at": moment(sample["at"] * 1e6)}) for sample in samples]

    def workers(self) -> list[Worker]:
        """Those that take our jobs. RQ's own reader would also delete records as it went."""
        fields = ["hostname", "pid", "state", "queues", "concurrency", "death"]
        fields += ["release", "running", "birth"]
        with redis_errors(self._redis):
            names = sorted(self._redis.smembers(keys.WORKERS))
            pipeline = self._redis.pipeline(transaction=False)
            for name in names:
                pipeline.hmget(name, fields)
            found = pipeline.execute()
        workers = []
        for name, values in zip(names, found, strict=True):
            host, pid, state, queues, slots, death, release, running, birth = (
                (v or b"").decode() for v in values
            )
            if (sources := _sources_of(queues)) and not death:
                short = name.decode().split(":", 2)[2]  # type: ignore[union-attr]
                facts = (
                    int(slots or 1),
                    json.loads(running or "{}"),
                    release,
                    bool(slots and not release),
                    datetime.fromisoformat(birth) if birth else None,
                )
                workers.append(Worker(short, host, pid, state, sources, *facts))
        return workers

    def note_ingress(self, *, is_embedded: bool = False) -> None:
        # One inside an application starts with its first delivery, so its silence says nothing.
        seconds = 30 * 86_400 if is_embedded else 15
        run_script(self._redis, Note([keys.INGRESS, "1", "EX", str(seconds)]))

    def has_ingress(self) -> bool:
        with redis_errors(self._redis):
            return bool(self._redis.exists(keys.INGRESS))

    def is_suspended(self) -> bool:
        with redis_errors(self._redis):
            return bool(self._redis.exists(keys.SUSPENDED))

    def destinations_down(self) -> dict[str, datetime]:
        """By handler's name: since when."""
        with redis_errors(self._redis):
            found: dict[bytes, bytes] = self._redis.hgetall(keys.OUTAGES)  # type: ignore[assignment]
        outages = {
            name.decode(): msgspec.msgpack.decode(v, type=Outage)
            for name, v in found.items()
            if not name.startswith(keys.ENDPOINT.encode())  # tenants' are too many to list
        }
        return {name: moment(outage.since) for name, outage in outages.items() if outage.is_down}

    def memory(self) -> Memory:
        with redis_errors(self._redis):
            info = self._redis.info("memory")
        used = info["used_memory"] - info.get("mem_not_counted_for_evict", 0)
        return Memory(used, info.get("maxmemory") or info.get("total_system_memory") or 0)

    def _now(self) -> int:
        with redis_errors(self._redis):
            seconds, microseconds = self._redis.time()
        return seconds * 1_000_000 + microseconds


@lru_cache(8)  # the workers of one release all have the same, and there may be thousands
def _sources_of(queues: str) -> list[str]:
    return [keys.source_of(queue) for queue in queues.split(",") if queue.startswith(keys.ORIGIN)]


def reasons_of(counts: Counter[str]) -> Counter[str]:
    """Rejections by reason."""
    if not counts["rejected"]:
        return Counter()
    parts = ((*name.partition("rejected:"), count) for name, count in counts.items())
    return Counter({reason: count for _, _, reason, count in parts if reason})


def _by_source(fields: dict[str, int]) -> Counts:
    """Adds `rejected`, the sum over its reasons."""
    counts: Counts = defaultdict(Counter)
    for field, value in fields.items():
        source, _, name = field.partition(":")
        counts[source][name] = value
        if name.startswith("rejected:"):
            counts[source]["rejected"] += value
    return counts

"""Handing whole events to a script that may put them into Redis."""

from collections.abc import Iterable, Iterator

import msgspec

from hookgate.store.history.records import Cause, WholeEvent
from hookgate.store.messages import Death
from hookgate.store.packing import CHUNK, Payload, pack
from hookgate.store.redis import keys

_UNKNOWN = Cause("other errors", "other errors")


class Copy(msgspec.Struct):
    """Its numbers are positions in ARGV, since Lua reads no binary data within MessagePack."""

    record: int
    payload: list[int]
    details: dict[str, int]
    deaths: dict[str, Death]
    """This and the last are by job."""


class Copies:
    def __init__(self, events: Iterable[WholeEvent] = ()) -> None:
        self.arguments: list[bytes] = []
        self.by_name = {whole.event.name: self.add(whole) for whole in events}

    def add(self, whole: WholeEvent) -> Copy:
        payload, event = whole.payload or Payload({}, b""), whole.event
        packed = pack(payload.headers, payload.body, payload.query)
        deaths = {}
        for job in event.jobs:
            if job.state == "dead":
                cause = whole.causes.get(job.cause, _UNKNOWN)
                death = Death(cause.cause, cause.example, rejected=job.rejected)
                deaths[keys.job_id(event.name, job.number)] = death
        return Copy(
            self._place(whole.record),
            [self._place(packed[at : at + CHUNK]) for at in range(0, len(packed), CHUNK)],
            {job: self._place(details) for job, details in whole.details.items()},
            deaths,
        )

    def _place(self, data: bytes) -> int:
        self.arguments.append(data)
        return len(self.arguments) + 1  # the request comes first


def in_batches[T](sized: Iterable[tuple[T, int]], most: int, most_bytes: int) -> Iterator[list[T]]:
    """Each item comes with its size. Only the last of a batch takes it past `most_bytes`."""
    batch, total = [], 0
    for item, size in sized:
        batch.append(item)
        total += size
        if len(batch) >= most or total >= most_bytes:
            yield batch
            batch, total = [], 0
    if batch:
        yield batch

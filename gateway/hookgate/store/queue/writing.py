"""The one way that entries are written and confirmed."""

from collections.abc import Iterator, Sequence

import msgspec
from redis.exceptions import NoScriptError, ResponseError

from hookgate.store.messages import Accept, Arrival, Death
from hookgate.store.packing import CHUNK
from hookgate.store.redis import keys
from hookgate.store.redis.dialogue import Dialogue, require_success
from hookgate.store.redis.durability import Proofs, confirmations, require_confirmed
from hookgate.store.redis.linking import script_for
from hookgate.store.redis.scripts import Command, script_command

BATCH_ITEMS = 128  # with BATCH_BYTES, keeps one call to a few milliseconds of Redis's time
BATCH_BYTES = 2**20

_FULL = "error Redis is full for this source, which holds too much of it: see `hookgate stats`"
_REVIEW = Death(
    "held for review",
    "The same signed body came before under another ID. Replay the event to run it.",
    rejected=True,
)


class Entry(msgspec.Struct, gc=False):
    """A delivery, ready for accept.lua."""

    arrival: Arrival
    payload: bytes
    id: str
    type: str


def writing(entries: Sequence[Entry], proofs: Proofs) -> Dialogue[list[str]]:
    """Stores them in order, and confirms it. Returns accept.lua's results, or "error" and why."""
    results: list[str] = []
    for batch in _batches(entries):
        # Redis confirms in order, and a duplicate writes too: so the last batch's confirmation
        # covers the others, and any original that is still unconfirmed.
        is_last = len(results) + len(batch) == len(entries)
        results += yield from _accept(batch, proofs if is_last else Proofs())
    return results


def _batches(entries: Sequence[Entry]) -> Iterator[Sequence[Entry]]:
    start = size = 0
    for number, entry in enumerate(entries):
        if number - start == BATCH_ITEMS or size >= BATCH_BYTES:
            yield entries[start:number]
            start, size = number, 0
        size += len(entry.payload)
    yield entries[start:]


def _accept(entries: Sequence[Entry], proofs: Proofs) -> Dialogue[list[str]]:
    for entry in entries:
        if entry.arrival.chunks:
            yield from _stage(entry)
    command, waits = _command(entries), confirmations(proofs)
    reply, *confirmed = yield [command, *waits]
    if isinstance(reply, NoScriptError):
        reply, *confirmed = yield [("EVAL", script_for(Accept).text, *command[2:]), *waits]
    has_failed = type(reply) is ResponseError and bool(entries)
    require_success(confirmed if has_failed else [reply, *confirmed])
    require_confirmed(proofs, confirmed)  # even so, as it stands for earlier batches too
    if has_failed:
        if len(entries) == 1:
            return [f"error {script_for(Accept).locate(str(reply))}"]
        results = []  # a batch that fails in Lua stores nothing, so each is tried alone
        for entry in entries:
            results += yield from _accept([entry], proofs)
        return results
    return [_FULL if result == b"full" else result.decode() for result in reply]


def _command(entries: Sequence[Entry]) -> Command:
    arrivals = [entry.arrival for entry in entries]
    review = _REVIEW if any(arrival.repeats == "review" for arrival in arrivals) else None
    payloads = [b"" if entry.arrival.chunks else entry.payload for entry in entries]
    return script_command(Accept(arrivals, review), *payloads)


def _stage(entry: Entry) -> Dialogue[None]:
    """Redis may evict the pieces, so accept.lua counts them before it stores the event."""
    key = keys.STAGED + entry.arrival.event.receipt
    for start in range(0, len(entry.payload), CHUNK):
        first: list[Command] = [] if start else [("UNLINK", key)]
        piece = ("RPUSH", key, entry.payload[start : start + CHUNK])
        # A transaction, so that a crash never leaves a piece with no expiry.
        require_success((yield [*first, ("MULTI",), piece, ("EXPIRE", key, 120), ("EXEC",)]))

"""The records that Redis stores, declared once for Python and Lua. They are MessagePack.

Changing one changes the stored format. Lua cannot read MessagePack's binary type, nor keep a nil in
an array, so no record has bytes and no array has None. Times are microseconds on Redis's clock.
"""

from enum import IntEnum
from typing import Any, Literal, get_args

import msgspec

Status = Literal["queued", "running", "retrying", "done", "dead", "unhandled"]
STATUSES: tuple[str, ...] = get_args(Status)


class Record(msgspec.Struct, omit_defaults=True, gc=False):
    """A map, in which Lua sees a field that has its default as nil."""


class Row(msgspec.Struct, array_like=True, gc=False):
    """An array, which is smaller and quicker than a map."""


class Fate(IntEnum):
    """Why only an event's ID is left."""

    EXPIRED = 0
    DISCARDED = 1
    DROPPED = 2
    """Before its retention had ended, as Redis was short of memory."""
    ARCHIVED = 3


class StoredStep(Row):
    """A line of a job's history."""

    at: int = 0
    duration: int = 0
    attempt: int = 0
    outcome: str = ""
    detail: str | int = ""
    """Short text, or the number of a longer one among the job's details."""


class StoredJob(Record):
    state: str
    """A status; or `waiting`, which is queued behind a key or a debounce."""
    number: int = 0
    handler: str = ""
    """Empty for a job that is to route its event: to every handler, or to `only`."""
    only: str = ""
    token: str = ""
    """Of its latest claim."""
    steps: list[StoredStep] = []
    has_details: bool = False
    attempts: int = 0
    attempts_left: int = 0
    """While it is retrying. Only a worker knows its handler's limit."""
    queued_at: int = 0
    """Unless it has waited since its event was received."""
    due: int = 0
    postponed: int = 0
    """Since when nothing but RetryLater has ended its attempts."""
    failing_since: int = 0
    cause: str = ""
    rejected: bool = False
    deferred: Any = None
    """A Settle that takes effect once the process that runs it is gone."""
    crashes: int = 0
    lone_crashes: int = 0

    # These choose its lane.
    replayed: bool = False
    suspect: bool = False
    """It was in several crashes, so it runs in a process of its own."""
    needs_newest: bool = False
    """An older release has its handler, but not for this type."""
    awaited: int = 0
    """Until when a sender waits for its reply."""
    askers: list[tuple[str, str]] = []
    """The mailbox and receipt of each request that does."""

    # The concurrencies and the rates that it counts against while it runs.
    counted: list[str] = []
    rated: list[str] = []

    # While it runs in a chain: the jobs that wait behind it in its worker, or what it waits for.
    followers: list[str] = []
    follows: Literal["", "key", "place"] = ""

    key: str | None = None
    gate: str = ""
    holds: bool = False
    waiters: str = ""
    """The line that it waits in."""
    entered: str = ""
    """The token with which it passed its gate."""

    # For `latest`. The last three are its source's sequence numbers.
    version: float | None = None
    overtaken: bool = False
    since: int = 0
    """Only a run that began after this can stand for it; by default, after its event came."""
    began: int = 0
    tried: int = 0


class StoredEvent(Row):
    name: str
    source: str
    id: str
    type: str
    tenant: str
    size: int
    """Of its body."""
    weight: int
    """The memory that it may come to take."""
    receipt: str
    """Tells a call that we sent twice from a delivery that came twice."""
    fetched: bool
    jobs: list[StoredJob]
    received: int = 0
    sequence: int = 0
    status: str = ""
    changed: int = 0
    """When it took that status; 0 if it has had no other."""
    release: int = 0
    """The rank of the release that routed it."""
    duplicates: int = 0
    duplicate_at: int = 0
    is_repeat: bool = False
    shares_index: bool = False
    twin_of: str = ""
    """The name that its ID alone gives, if it has another: for its tenant, or a second type."""


class StoredSource(msgspec.Struct):
    name: str = ""
    sequence: int = 0
    counts: dict[str, int] = msgspec.field(default_factory=lambda: dict.fromkeys(STATUSES, 0))
    paused: bool = False
    paused_tenants: int = 0
    watched: bool = False
    replies: bool = False
    """Some release has had a `reply` handler for it."""

    weight: int = 0
    """Of its events that are not done."""
    allowance: int = 0
    measured: int = 0
    refused_at: int = 0

    # Its remembered IDs: how many, and the state of their buckets' growth and sweep.
    ids: int = 0
    level: int = 1
    split: int = 0
    swept: int = 0


class Route(msgspec.Struct):
    handler: str
    globs: list[list[str]]
    """Patterns, each split at its stars."""


class Service(Record):
    """What a release says of one of its sources."""

    routes_ahead: bool = False
    """Its events are routed as they come, since one could wait behind another handler's."""


class Limits(Record):
    concurrency: int | None = None
    starts: int | None = None
    window: int | None = None
    is_destination: bool = False
    per_tenant: Limits | None = None
    """For endpoints, these are for each endpoint."""


class Outage(msgspec.Struct):
    """A destination's failures in a row."""

    failures: int
    since: int
    probe_at: int
    is_down: bool


class Run(Record):
    """A `latest` run, as the entity's other events may share it."""

    version: float = 0
    error: str = ""
    delay: float | None = None
    """Set if the run was postponed."""
    began: int = 0
    event_id: str = ""


read_event = msgspec.msgpack.Decoder(StoredEvent).decode

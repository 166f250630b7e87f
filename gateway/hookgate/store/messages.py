"""What each Lua script is asked, and what it answers, declared once for Python and Lua."""

from typing import ClassVar, Literal

import msgspec

from hookgate.store.records import Record, Row, Run, StoredEvent, StoredStep

Repeats = Literal["run", "review", "refuse"]


class Request(msgspec.Struct, gc=False):
    script: ClassVar[str]
    """Its file under lua/, in which this is `request`."""


class Death(Record):
    cause: str
    """What dead letters are grouped by."""
    error: str
    rejected: bool = False
    """A redelivery does not revive it."""


class Arrival(Row):
    event: StoredEvent
    remember: float
    fingerprint: str
    repeats: Repeats
    any_type: bool
    filtered: bool
    """It is not stored, and only uses up its signature."""
    chunks: int
    """How many pieces of its payload were staged, if it is large."""
    mailbox: str = ""
    wait: float = 0
    """Seconds for which a handler's reply is of use in that mailbox."""


class Accept(Request, omit_defaults=True):
    script = "accept"
    entries: list[Arrival]
    review: Death | None = None


class _Operation(Record, tag_field="op"):
    job: str
    token: str


class Settle(_Operation, tag="settle"):
    state: Literal["queued", "retrying", "done", "dead"]
    step: StoredStep | None = None
    delay: float = 0
    postponed: bool = False
    attempts_left: int | None = None
    death: Death | None = None
    run: Run | None = None
    down: bool | None = None
    """For a forward: whether its destination seems to be down."""
    details: bytes = b""
    """The job's packed tracebacks, if they have changed. They travel in ARGV, at `details_at`."""
    details_at: int | None = None
    reply: str | None = None
    """For its sender, packed."""


class Defer(_Operation, tag="defer"):
    """An outcome that takes effect once this process is gone, and the attempt with it."""

    outcome: Settle


class Enter(_Operation, tag="enter"):
    """Asks for a key."""

    gate: str
    key: str
    version: float | None = None
    """Set for `latest`."""
    debounce: float | None = None
    max_wait: float | None = None
    shares_delay: bool = False
    """If another event's newer run was postponed, it is too, with no run of its own."""
    shares_failure: bool = False


Operation = Settle | Defer | Enter


class Load(Row):
    """A lane's runs in one worker."""

    source: str
    handler: str
    replayed: bool
    tenant: str
    runs: int
    spare: int
    """How many spare slots it may take."""


class Exchange(Request, omit_defaults=True):
    script = "exchange"
    worker: str
    number: int
    lease: float
    operations: list[Operation]
    room: int
    release: str | None = None
    """None: claim nothing."""
    spare: int = 0
    """Further room, for lanes that are not slow and handlers that are not `saturated`."""
    replies: int = 0
    """Further room for jobs whose senders are waiting, likewise not for those."""
    saturated: dict[str, bool] = {}
    loads: list[Load] = []
    chains: dict[str, int] = {}
    """By handler: how many followers a job with a key, or a place under a concurrency, may have."""
    turn: int = 1
    """How many jobs of one lane it takes at least, before the next lane has its turn."""
    alone: bool = False
    held: list[str] | None = None
    """If given, any other job that is recorded as this worker's goes back to its lane."""
    popped: str | None = None


class Answer(Record):
    position: int
    word: Literal["go", "waiting", "collapsed", "shared", "stale", "failed"]
    run: Run | None = None


class Exchanged(Record):
    answers: list[Answer]
    events: list[int]
    """For each claimed job, its event's position among those that are sent."""
    numbers: list[int]
    """And its number within that event."""
    spare: list[int]
    """The positions of the claims that used spare room."""
    errors: list[str]
    now: int
    next_timer: float
    suspended: bool
    last_wake: str = "0"
    """The latest wake-up from before this call, and so one that it has answered."""
    published: bool = True
    more: bool = False
    """With more room, it might have claimed more."""
    more_without_room: bool = False
    """Another call has work to do even with no room, such as routing or forwards."""
    unhandled: list[StoredEvent] = []


class Publish(Request, omit_defaults=True):
    script = "publish"
    release: str
    holder: str
    lease: float
    rank: int | None = None
    replying: list[str] = []
    """The sources that have `reply` handlers."""


class Recover(Request):
    script = "recover"
    renew: list[str]
    lease: float
    gone: dict[str, str]
    """Workers, and holders of releases, each with how it ended."""
    release: str | None
    death: Death


class Recovered(Record):
    jobs: list[tuple[str, str]]
    """Taken back after a crash, each with its new state."""
    suspects: int
    """How many jobs wait to run alone, of those that the release could run."""


class Repair(Request):
    script = "repair"
    cursor: str
    thorough: bool


class Expired(Record):
    dropped: int
    more: bool


class Pause(Request):
    script = "pause"
    source: str
    paused: bool
    tenant: str
    """Empty for the whole source."""


class Recall(Request):
    script = "recall"
    source: str
    names: list[str]


class Survey(Request):
    script = "survey"
    sources: list[str]


class Backlog(Record):
    """Jobs that wait for one handler; or, if that is empty, to be routed."""

    source: str
    handler: str
    jobs: int
    since: int
    for_key: bool = False


class Find(Request):
    script = "find"
    indexes: list[str]
    first: int
    last: int
    limit: int
    oldest_first: bool


class Count(Request):
    script = "count"
    indexes: list[str]
    first: int
    last: int


class Note(Request):
    script = "note"
    arguments: list[str]


class AddFigures(Request):
    script = "tally"
    counts: list[tuple[str, str, int]]
    timings: dict[str, float]
    handlers: dict[str, int]
    rejections: list[str]


class Join(Request):
    script = "join"
    name: str | None
    sources: list[str]
    dry_run: bool

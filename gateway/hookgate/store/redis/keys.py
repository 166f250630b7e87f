"""The name of every Redis key but the registry's. A name that ends in `:` or `-` is a prefix.

The Lua scripts read these as `keys.NAME`. Times are microseconds on Redis's clock.
"""

from hookgate.senders.names import digest, storable

# RQ's own keys. Those that end in `-` are followed by a source's name.
JOB = "rq:job:"  # hash: the mirror of a job that has not ended
RESULTS = "rq:results:"  # stream: only a stock worker writes it, when it cannot start a job
QUEUES = "rq:queues"
WORKERS = "rq:workers"
QUEUE_WORKERS = "rq:workers:hookgate-"
QUEUE = "rq:queue:hookgate-"  # new events; + ":class:handler" for the jobs that wait for a handler
RUNNING = "rq:wip:hookgate-"  # "job:token"
SCHEDULED = "rq:scheduled:hookgate-"
DEFERRED = "rq:deferred:hookgate-"  # jobs that wait for a key
FAILED = "rq:failed:hookgate-"  # this and the last are scored below 0, where RQ never sweeps
SUSPENDED = "rq:suspended"
ENDPOINT = "endpoint:"  # starts the handler's name of a job for a tenant's endpoint
DESTINATION = "destination:"  # and of a job for a configured destination
ORIGIN = "hookgate-"  # a queue's name, before its source

# The installation.
FORMAT = "hookgate:format"  # the stored format's version
MIGRATION = "hookgate:migration"  # hash: how far it has come, while one is under way
PROJECT = "hookgate:project"  # hash: whose database this is
PROJECT_SOURCES = "hookgate:project-sources"  # set: every source that it ever configured
SOURCES = "hookgate:source-names"  # set: every source that has a record
SOURCE = "hookgate:source:"  # + source: a StoredSource
WATCHED = "hookgate:watched"  # set: sources that may have live events
TENANT_WEIGHTS = "hookgate:tenant-weights:"  # + source; hash: tenant -> bytes
TENANT_COUNTS = "hookgate:tenant-counts:"  # + source:status (queued, retrying, dead); by events

# Events, live or ended.
EVENT = "hookgate:event:"  # + event: a StoredEvent
BODY = "hookgate:body:"  # + event: a compressed Payload; a list of pieces if it is large
DETAILS = "hookgate:details:"  # + job: its distinct tracebacks, compressed together
STAGED = "hookgate:staged:"  # + receipt: a large payload on its way in; expires
TYPES = "hookgate:event-types:"  # + source; set: types with an index of their own ("": the rest)
INDEX = "hookgate:events:"  # + source:status:type; events by time received; running is in queued
TWINS = "hookgate:twins:"  # + event: those with the same ID, and another type or a tenant
TENANT_INDEX = "hookgate:tenant-events:"  # + source:tenant; its events by time received
KEYED = "hookgate:keyed:"  # + SHA-1 of an entity's key: its events by time received
CAUSES = "hookgate:causes"  # hash: cause's digest -> JSON of source, handler, cause and example
DEAD = "hookgate:dead:"  # + cause's digest: dead jobs by time of death
ENDINGS = "hookgate:endings:"  # + source:status; groups of events by the time they ended
OLDEST = "hookgate:oldest:"  # + status: sources by the time of their oldest ending
LAST_ARRIVAL = "hookgate:last-arrival"  # the highest time given to the latest batch of events
CLOCK_STEPS = "hookgate:clock-steps"  # list: "that time, and the clock's", whenever it stepped back
STEP_SEQUENCES = "hookgate:step-sequences"  # hash: source -> its sequence at the latest step

# The archive.
ARCHIVE = "hookgate:archive:identity"  # hash: which one it is, and how much it holds
COPIED = "hookgate:archive:copied"  # set: events in Redis of which the archive may have a copy

# Remembered IDs.
REDELIVERIES = "hookgate:redeliveries"  # hash: archived event -> duplicates not yet added to it
IDS = "hookgate:ids:"  # + source:bucket; hash
ID_SWEEPS = "hookgate:id-sweeps"  # sources by when their next bucket is to be swept

# Scheduling.
TURN = "hookgate:turn"  # the counter that orders turns
TURNS = "hookgate:flows:"  # + kind: the flows that have work, by turn
PAUSED_FLOWS = "hookgate:paused-flows:"  # + source; set: those that are out of the turns meanwhile
TENANT_TURNS = "hookgate:turns:"  # + flow: its tenants that have work, by turn
LANE = "hookgate:lane:"  # + flow and tenant; list of jobs
PARKED = "hookgate:parked:"  # + source:tenant; set: its lanes that are paused or at a limit
PAUSED_TENANTS = "hookgate:paused-tenants:"  # + source; set
ENDPOINT_ROUTES = "hookgate:endpoint-routes:"  # + tenant; hash: endpoint -> its Route
TIMERS = "hookgate:due"  # sources, gates, tenants and rates, by when to look again
GATE = "hookgate:key:"  # + gate; hash: the job that holds a key, and its lines of waiters
WAITERS = "hookgate:line:"  # + gate:line; jobs by their events' sequence
ENTITY = "hookgate:latest:"  # + gate; hash: a `latest` handler's last runs; expires
RUNS = "hookgate:runs:"  # + handler [+ tenant]; set: the jobs that count against its concurrency
STARTS = "hookgate:starts:"  # + handler [+ tenant]: the starts that count against its rate
OUTAGES = "hookgate:outages"  # hash: destination or endpoint -> its failures in a row
WAKE = "hookgate:wake"  # stream of one entry: added to when there may be something new to claim

# Handlers' replies to senders. Both expire.
REPLY = "hookgate:reply:"  # + event: what its duplicates get
MAILBOX = "hookgate:mailbox:"  # + an ingress's mailbox; list of "receipt reply"

# Workers and their releases.
LEASES = "hookgate:worker-leases"  # workers, and "release@holder", by when they run out
LEASES_CHECKED = "hookgate:leases-checked"
CLAIMED_FROM = "hookgate:claimed-from:"  # + worker; set: sources whose jobs it may hold
RELEASES = "hookgate:releases"  # the live ones, by rank
RELEASE = "hookgate:release:"  # + release; hash: its routing table
LAST_RANK = "hookgate:last-rank"
ALONE = "alone-"  # starts the name of a worker that runs one job at a time, and so is to blame

# Figures and notes.
TOTALS = "hookgate:totals"  # hash: "source:name" -> count
MINUTE = "hookgate:minute:"  # + minutes since 1970: the same counts; expires
HOUR = "hookgate:hour:"  # + hours since 1970
HANDLER_MINUTE = "hookgate:handler-minute:"  # as MINUTE; hash: "figure source handler" -> count
HANDLER_HOUR = "hookgate:handler-hour:"
REJECTIONS = "hookgate:rejections"  # list of JSON, newest first, bounded
NOTE = "hookgate:note:"  # + name: JSON
INGRESS = "hookgate:ingress"  # exists while any ingress runs
LOCK = "hookgate:lock:"  # + name

# Used within one script.
TEMPLATE = "hookgate:template"
NOTHING = "hookgate:nothing"


def event_job(source: str, delivery_id: str, tenant: str = "") -> str:
    """An event's name, which is also its first job's ID. A digest: RQ allows few characters.

    `tenant` is given only where each tenant has IDs of its own.
    """
    text = storable(delivery_id)
    return f"{source}-{digest(tenant + chr(0) + text if tenant else text)}"


def job_id(event: str, number: int) -> str:
    return f"{event}-{number}" if number else event


def event_of(job: str) -> str:
    event, _, last = job.rpartition("-")
    return event if len(last) < 8 else job


def source_of_event(event: str) -> str:
    return event[:-33]


def queue_name(source: str) -> str:
    return ORIGIN + source


def source_of(queue: str) -> str:
    return queue.removeprefix(ORIGIN).partition(":")[0]

"""The registry's Redis keys. A name that ends in `:` is a prefix."""

from hookgate.config.schema import APP
from hookgate.store.redis.keys import ENDPOINT

TENANTS = "hookgate:registry:tenants:"  # + source; hash: tenant -> a sealed Tenant
ENDPOINTS = "hookgate:registry:endpoints:"  # + tenant; hash: name -> a sealed Endpoint
ALL_TENANTS = "hookgate:registry:tenant-hashes"  # set: the keys under TENANTS
ALL_ENDPOINTS = "hookgate:registry:endpoint-hashes"  # set: the keys under ENDPOINTS
KEY_COUNTS = "hookgate:registry:key-counts"  # hash: encryption key's ID -> records sealed with it
CHANGES = "hookgate:registry:changes"  # bounded stream: a record's key and field
CATCH_UP_DUE = "hookgate:registry:catch-up:"  # + source; tenants with a token, by their next run
CATCH_UP_FAILING = "hookgate:registry:catch-up-failing:"  # + source; hash: tenant -> why
BUSIEST = "hookgate:registry:busiest:"  # + source:period; tenants by deliveries; expires

# Who may use the console, and what they did.
TOKENS = "hookgate:registry:tokens"  # hash: a token's SHA-256 -> JSON of a Token
TOKEN_NAMES = "hookgate:registry:token-names"  # hash: name -> its token's SHA-256
SIGNED_OUT = "hookgate:registry:signed-out:"  # + session; expires when that would have
AUDIT = "hookgate:registry:audit"  # JSON of each Change, by position; bounded
TENANTS_AUDIT = "hookgate:registry:tenants-audit"  # the same, for tenants' tokens
UNARCHIVED_AUDIT = "hookgate:registry:unarchived-audit"  # set: positions that the archive lacks
TASK = "hookgate:registry:task:"  # + ID; hash: a bulk action; expires once it has ended
TASK_SAMPLE = "hookgate:registry:task-sample:"  # + ID; list: the first events that it replayed
TASKS = "hookgate:registry:tasks:"  # + the tenant whose token started them, if any; IDs by time
OPEN_TASKS = "hookgate:registry:open-tasks"  # hash: ID -> that tenant, until it has ended


def outage_scope(tenant: str, endpoint: str) -> str:
    """Its field in the hash of outages, as `scope_of_lane` in limits.lua writes it."""
    return f"{ENDPOINT}\n{APP} {tenant}\0{ENDPOINT}{endpoint}"

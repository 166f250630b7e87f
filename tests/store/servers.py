"""Redis servers of several shapes."""

from hookgate.errors import ConfigError, StoreError
from tests.harness import wait_for

NO_CONFIG = ("--rename-command", "CONFIG", "")
NEWER = ["redis8/bin/redis-server", "valkey/bin/valkey-server"]


def stores(project, id):
    try:
        return project.put("shop", "order", id)
    except ConfigError, StoreError:
        return None


def attach_replica(start_redis, primary):
    primary.client.config_set("repl-diskless-sync-delay", 0)
    replica = start_redis("--replicaof", "127.0.0.1", primary.port)
    wait_for(lambda: primary.client.info().get("slave0", {}).get("state") == "online")
    return replica

"""Choosing the proofs that a write is safe, and waiting for them."""

from typing import Any, NamedTuple

from hookgate.errors import ConfigError, HookgateError, StoreError
from hookgate.store.redis import keys
from hookgate.store.redis.scripts import Command
from hookgate.store.redis.server import Ask, ask_if_allowed, check_server, settings_of

_WAIT_MS = 3000  # under the socket timeout, and over `appendfsync everysec`'s worst case
_SMALL_AOF = 16 * 2**20  # Redis first rewrites by itself at 64 MB
_SILENT = 5  # seconds; a working replica reports every second
_SYNCS_FIRST = {"appendfsync": "always", "no-appendfsync-on-rewrite": "no"}
_OR_MEMORY = 'To accept losing events when Redis stops, set durability = "memory" under [redis]'


class Proofs(NamedTuple):
    """What a write has passed by the time that it is acknowledged."""

    disk: bool = False
    waits_for_disk: bool = False
    """Redis may answer before its fsync, so WAITAOF follows each write."""
    replicas: int = 0
    is_hosted: bool = False
    """Its settings cannot be read, so whoever runs hookgate probably cannot edit redis.conf."""

    def __str__(self) -> str:
        replicas = f"{self.replicas} replica{'s' * (self.replicas > 1)}"
        return " and ".join(["disk"] * self.disk + [replicas] * (self.replicas > 0)) or "memory"


def proofs_of(ask: Ask, durability: str, promotable: int | None = None) -> Proofs:
    """Raises unless Redis can give `durability`. `promotable` is Sentinel's count of replicas."""
    info, settings = check_server(ask), settings_of(ask, *_SYNCS_FIRST)
    proofs = Proofs(is_hosted=not settings)
    # The volatile policies evict only keys that expire, and no event depends on one of those.
    policy = info.get("maxmemory_policy", "noeviction")
    if policy != "noeviction" and not policy.startswith("volatile-"):
        raise ConfigError(
            f"Redis may evict stored events (maxmemory-policy is {policy}). "
            + advice(proofs, "maxmemory-policy noeviction")
        )
    if durability == "memory":
        return proofs

    no_replica: HookgateError | None = None
    if durability != "disk":
        try:
            count = _count_replicas(ask, info, proofs)
            if durability == "replica":
                return proofs._replace(replicas=promotable or 1)
            proofs = proofs._replace(replicas=promotable or count)
        except HookgateError as error:
            # Sentinel fails over by itself, which loses what only the old primary's disk has.
            if durability == "replica" or promotable:
                problem = f"a write must reach a replica, but {error}"
                fix = 'To rely on its disk alone, set durability = "disk" under [redis]'
                raise type(error)(f"{problem}. {fix}") from None
            no_replica = type(error)(str(error))  # its traceback would make a cycle of this frame
    try:
        return proofs._replace(disk=True, waits_for_disk=_must_wait(ask, info, settings, proofs))
    except HookgateError as error:
        if proofs.replicas:
            return proofs
        if isinstance(error, StoreError):
            raise
        # A replica that is on its way is no reason to refuse to start.
        kind = type(no_replica or error)
        other = f" A replica would do as well, but {no_replica}." if no_replica else ""
        raise kind(f"Nothing proves that a write is safe: {error}.{other} {_OR_MEMORY}") from None


def confirm(ask: Ask, proofs: Proofs) -> None:
    """Wait until this connection's writes are safe."""
    require_confirmed(proofs, [ask(*command) for command in confirmations(proofs)])


def confirmations(proofs: Proofs) -> list[Command]:
    """The commands that wait for that. They may be sent together with the write."""
    waits: list[Command] = [("WAIT", proofs.replicas, _WAIT_MS)] if proofs.replicas else []
    return [*waits, ("WAITAOF", 1, 0, _WAIT_MS)] if proofs.waits_for_disk else waits


def require_confirmed(proofs: Proofs, replies: list[Any]) -> None:
    if proofs.replicas and (reached := replies[0]) < proofs.replicas:
        raise StoreError(f"Redis confirmed the write on {reached} of {proofs.replicas} replicas")
    if proofs.waits_for_disk and replies[-1][0] < 1:
        raise StoreError(
            "Redis did not confirm the write to its disk, which is stalled or never synced. "
            + faster_disk(proofs)
        )


def slowest_confirmation(ask: Ask, proofs: Proofs) -> float:
    """The seconds that a healthy Redis may take to confirm a write: 1 under `everysec`."""
    if not (proofs.waits_for_disk and proofs.is_hosted):
        return float(proofs.waits_for_disk)
    # With its settings hidden, ask whether writes are synced as soon as they are answered. One may
    # be by chance, just as the second turns, but not several in a row.
    for _ in range(5):
        ask("SET", keys.NOTE + "sync-probe", 1, "PX", 1000)
        if not ask("WAITAOF", 0, 0, 1)[0]:
            confirm(ask, proofs)  # raises if it never syncs at all
            return 1
    return 0


def faster_disk(proofs: Proofs) -> str:
    """How to stop waiting for a late fsync."""
    fix = advice(proofs, *map(" ".join, _SYNCS_FIRST.items()))
    if proofs.replicas:
        return f'{fix}. Or rely on the replica alone: set durability = "replica" under [redis]'
    return fix


def advice(proofs: Proofs, *settings: str) -> str:
    if proofs.is_hosted:  # the first is the one that matters, and the one that hosts offer
        return (
            f"Choose `{settings[0]}` in the host's settings for this Redis, or a plan that has it"
        )
    listed = " and ".join(f"`{setting}`" for setting in settings)
    return (
        f"Put {listed} in redis.conf, and apply it now: redis-cli CONFIG SET {' '.join(settings)}"
    )


def _count_replicas(ask: Ask, info: dict[str, str], proofs: Proofs) -> int:
    """How many a host could promote. Raises with the reason if there is none to wait for."""
    attached = int(info.get("connected_slaves", 0))
    if not attached:
        how = "choose a plan with one" if proofs.is_hosted else "attach one with REPLICAOF"
        raise ConfigError(f"this Redis has no replica: {how}")
    if ask_if_allowed(ask, "WAIT", 0, 1) is None:
        raise ConfigError("this Redis forbids WAIT: allow it, or choose a plan that does")
    described = [info.get(f"slave{number}", "state=online") for number in range(attached)]
    replicas = [dict(field.partition("=")[::2] for field in text.split(",")) for text in described]
    # One that is still copying cannot be promoted. A backup in progress looks the same.
    online = [replica for replica in replicas if replica.get("state", "online") == "online"]
    if info.get("master_repl_offset") != "0":  # it is online, at offset 0, while it loads its copy
        online = [replica for replica in online if replica.get("offset") != "0"]
    if not online:
        raise StoreError("Redis's replica is still copying its data")
    # Never none: the last to fall silent may be cut off from us, and about to be promoted.
    return max(sum(int(replica.get("lag", 0)) < _SILENT for replica in online), 1)


def _must_wait(ask: Ask, info: dict[str, str], settings: dict[str, str], proofs: Proofs) -> bool:
    """Whether the fsync takes a WAITAOF to prove. Raises with the reason if nothing proves it."""
    if info.get("aof_enabled") != "1":
        fix = advice(proofs, "appendonly yes", "appendfsync always")
        raise ConfigError(f"Redis keeps no append-only file. {fix}")
    if _is_starting_aof(info):
        raise StoreError("Redis is still writing its first append-only file")
    if settings == _SYNCS_FIRST:
        return False
    if settings.get("appendfsync") != "no" and ask_if_allowed(ask, "WAITAOF", 0, 0, 1):
        return True
    if proofs.is_hosted:
        raise ConfigError(
            "this Redis offers neither CONFIG GET nor WAITAOF, so nothing can confirm its fsync. "
            "Use Redis 7.2 or later, or allow one of the two"
        )
    raise ConfigError(f"Redis answers before its fsync. {faster_disk(proofs)}")


def _is_starting_aof(info: dict[str, str]) -> bool:
    """After `CONFIG SET appendonly yes`, nothing survives a crash until the first rewrite ends."""
    unfinished = "1" in (info.get("aof_rewrite_in_progress"), info.get("aof_rewrite_scheduled"))
    unfinished |= info.get("aof_last_bgrewrite_status") == "err"
    # A file that was there from the start has no base size either, but is large when rewritten.
    small = int(info.get("aof_current_size", 0)) < _SMALL_AOF
    return unfinished and small and info.get("aof_base_size") == "0"

"""Whose Redis database this is, and which format it holds."""

import threading
import time
from collections.abc import Iterable
from functools import cached_property
from typing import Literal

from redis import Redis

from hookgate.config.schema import Config
from hookgate.errors import ConfigError, HookgateError, StoreError
from hookgate.store.messages import Join, Note
from hookgate.store.redis import keys
from hookgate.store.redis.connection import redis_errors
from hookgate.store.redis.copying import UNFINISHED
from hookgate.store.redis.scripts import run_script
from hookgate.telemetry.logs import log
lazy from hookgate.store.migrations.format1 import Migration

FORMAT_VERSION = 2

State = Literal["empty", "old", "migrating", "migrating history", "current"]
"""Jobs can run from `migrating history` on. Deliveries can be stored from `migrating` on."""


class Database:
    def __init__(self, redis: Redis, config: Config) -> None:
        self._redis = redis
        self._config = config
        self._has_joined = False

    def state(self) -> State:
        """Changes nothing."""
        with redis_errors(self._redis), self._redis.pipeline(transaction=False) as pipeline:
            pipeline.get(keys.FORMAT)
            pipeline.hget(keys.MIGRATION, "phase")
            version, phase = pipeline.execute()
        if version is None or version == b"1":
            return "old" if version else "empty"
        if version == UNFINISHED:
            raise ConfigError(
                "this Redis holds an unfinished copy: run `hookgate copy-redis` again"
            )
        if version != b"%d" % FORMAT_VERSION:
            raise ConfigError(
                f"this Redis holds hookgate's format {version.decode()!r}, and this release reads "
                f"format {FORMAT_VERSION}: upgrade hookgate"
            )
        return (
            "current" if not phase else "migrating history" if phase == b"history" else "migrating"
        )

    def open(self) -> State:
        """For a process that will write: claims the database, and begins any migration due."""
        state = self.state()
        if state == "empty" or not self._has_joined:
            self.require_ours(dry_run=False)
            self._has_joined = True
        if state == "empty":
            run_script(self._redis, Note([keys.FORMAT, str(FORMAT_VERSION), "NX"]))
        elif state == "old":
            self._migration.begin()
        else:
            return state
        return self.state()

    def require_ours(self, *, dry_run: bool = True) -> None:
        config = self._config
        if other := run_script(self._redis, Join(config.project, list(config.sources), dry_run)):
            name, sources = other[0].decode(), ", ".join(sorted(map(bytes.decode, other[1])))
            raise ConfigError(
                f"this Redis database belongs to another project, {name!r} (sources: {sources}). "
                "Give this one a database of its own, as by ending REDIS_URL with /1. If it is the "
                f'same project with new sources, put project = "{name}" at the top of hookgate.toml'
            )

    def require_readable(self) -> None:
        """For a process that only reads, to which events in an older format would seem missing."""
        if (state := self.state()) == "old":
            raise StoreError(
                "this Redis holds an earlier release's format: start `hookgate serve` or "
                "`hookgate worker`, which migrate it"
            )
        if state.startswith("migrating"):
            raise StoreError(f"its events are being migrated: {self._migration.progress()}")

    def migrate_first(self, deliveries: Iterable[tuple[str, str]]) -> None:
        """Migrates what is known of these events' names and fingerprints ahead of the rest."""
        self._migration.bring_forward(list(deliveries))

    def migrate(self) -> None:
        """Until the format is current. One process at a time does the work."""
        while True:
            try:
                if self.open() == "current":
                    return
                self._migration.work()
            except HookgateError:
                pass  # whoever needs Redis says why it cannot be used
            except Exception:
                log.exception("the migration failed, and will go on")
            time.sleep(1)

    def migrate_in_background(self) -> None:
        threading.Thread(target=self.migrate, name="migration", daemon=True).start()

    @cached_property
    def _migration(self) -> Migration:
        return Migration(self._redis, self._config)

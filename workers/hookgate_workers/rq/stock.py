"""Running one job for a stock `rq worker`, through the same dispatcher as our own."""

import os
import threading
import uuid
from contextlib import suppress

from rq import get_current_job

from hookgate.config.loading import load_config
from hookgate.config.schema import REDIS_URLS
from hookgate.errors import HookgateError
from hookgate.store.figures.tally import Tally
from hookgate.store.queue.claims import Claims
from hookgate.store.queue.releases import LOWEST_RANK, Release, lease_name
from hookgate.store.redis.connection import url_of
from hookgate.store.redis.keys import ALONE, source_of
from hookgate.store.store import Store
from hookgate.telemetry import tracing
from hookgate.telemetry.logs import configure_logging
from hookgate_workers.execution.capacity import Capacity
from hookgate_workers.execution.dispatcher import Dispatcher, Watcher
from hookgate_workers.execution.project import Project
from hookgate_workers.rq.private import SettledJob


def run_current_job() -> None:
    job = get_current_job()
    if job is None:
        raise HookgateError("only an RQ worker calls this function")
    if url := url_of(job.connection):
        os.environ.update(dict.fromkeys(REDIS_URLS, url))  # --url wins, also for publish()
    configure_logging()
    config = load_config()
    store = Store(config)
    store.check()
    name, tally, project = ALONE + uuid.uuid4().hex[:12], Tally(store.redis), Project(config, store)
    sources = dict.fromkeys([*project.sources, source_of(job.origin)])
    release = Release(sources, project.routes.handlers, LOWEST_RANK)
    claims = Claims(store.redis, name, release, holder=name, lease=config.workers.lease)
    dispatcher = Dispatcher(project, claims, tally, Capacity(1, alone=True), Watcher(), burst=True)
    claims.publish()
    release_lease, ended = lease_name(release.name, name), threading.Event()

    def keep_leases() -> None:
        while not ended.wait(min(config.workers.lease / 4, 1)):
            with suppress(HookgateError):
                store.upkeep.recover([name, release_lease])

    threading.Thread(target=keep_leases, daemon=True).start()
    try:
        finished = dispatcher.run(popped=job.id)
    finally:
        ended.set()
    job.__class__ = SettledJob
    if spans := tracing.started():
        spans.flush()  # RQ's fork runs nothing at exit
    with suppress(HookgateError):
        tally.flush()
        # A stuck handler ends with RQ's fork, and its outcome applies once the lease runs out.
        gone = [release_lease, name] if finished else [release_lease]
        store.upkeep.recover(gone=dict.fromkeys(gone, "It finished."))
        store.upkeep.tidy()

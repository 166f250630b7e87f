"""A large installation for the operating benchmark to read, stored through the real scripts."""

import json
import multiprocessing
import os
import random
import time
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from types import SimpleNamespace

import msgspec

from hookgate.config.loading import load_config
from hookgate.senders import Delivery
from hookgate.store.details import with_detail
from hookgate.store.figures.handlers import field_of
from hookgate.store.figures.tenants import add_busiest
from hookgate.store.messages import Death, Enter, Settle
from hookgate.store.queue.claims import Demand
from hookgate.store.records import Route, StoredStep
from hookgate.store.redis import keys
from hookgate.store.registry.endpoints import Endpoints, StoredEndpoint
from hookgate.store.store import Store
from tests.console.scenes import claims_of
from tests.harness import SECRET
from tests.tenants.helpers import register, write_all

TYPES = 60  # for each source: about as many as GitHub sends
CAUSES = 20
BATCH = 250
SHARES = {"github": 0.4, "shop": 0.4, "shops": 0.15, "app": 0.05}
HEADERS = {"content-type": "application/json"}
TRACEBACK = "Traceback (most recent call last):\n" + '  File "a.py", line 1\n    f()\n' * 12


def tenant_of(number, tenants):
    """A fifth of the events are the first tenant's."""
    return f"tenant-{number % tenants if number % 5 else 0}"


def fill(project, total, tenants):
    """A tenth dead, a twentieth queued, the rest done; 1 KB each. A fifth have tenants."""
    redis = project.store.redis
    redis.config_set("appendonly", "no")  # only while filling
    os.environ["HOOKGATE_DURABILITY"] = "memory"
    names = [f"tenant-{n}" for n in range(tenants)]
    register(project, "shops", names)
    _add_endpoints(project, names)
    with ProcessPoolExecutor(2, multiprocessing.get_context("spawn")) as pool:
        counts = [round(total * share) for share in SHARES.values()]
        list(pool.map(_fill_source, SHARES, counts, [tenants] * len(counts)))
    redis.delete(keys.RELEASES)
    for start in range(0, min(tenants, 500), 50):
        add_busiest(redis, {"shops": Counter(dict.fromkeys(names[start : start + 50], 100))})
    del os.environ["HOOKGATE_DURABILITY"]
    redis.config_set("appendonly", "yes")


def _add_endpoints(project, tenants):
    """One each. It takes one type in 60, so that its page must search."""
    stored = StoredEndpoint("https://127.0.0.1/hook", ["kind0.action0"], SECRET, "1")
    route = msgspec.msgpack.encode(Route(f"{keys.ENDPOINT}main", [stored.events]))
    records = (
        (tenant, "main", stored, [("HSET", keys.ENDPOINT_ROUTES + tenant, "main", route)])
        for tenant in tenants
    )
    write_all(Endpoints(project.config, project.store.redis), records)


def _fill_source(source, total, tenants):
    store, chance = Store(load_config()), random.Random(1)
    claims = claims_of(SimpleNamespace(store=store), source, source, worker=source)
    padding = json.dumps({f"field_{n}": chance.randbytes(12).hex() for n in range(24)})[1:]
    settled = 0
    for start in range(0, total, BATCH):
        entries = []
        for n in range(start, min(start + BATCH, total)):
            body = f'{{"number": {n}, "customer": "cus_{n}", {padding}'.encode()
            delivery = Delivery(f"evt_{n}", f"kind{n % TYPES // 6}.action{n % 6}", body)
            tenant = tenant_of(n, tenants) if source in ("shops", "app") else ""
            whose = {"tenant": tenant, "own_ids": source == "shops"}
            entries.append(store.intake.entry(source, delivery, HEADERS, 604_800, **whose))
        assert set(store.intake.write(entries)) == {"stored"}
        operations, more = [], start < total * 0.95
        while more:
            reply, claimed = claims.exchange(operations, Demand(BATCH))()
            operations = [op for n, claim in enumerate(claimed, settled) for op in _run(claim, n)]
            settled, more = settled + len(claimed), bool(claimed) and reply.more
        claims.exchange(operations, None)()


def _run(claim, number):
    if number % 1000 == 0:
        yield Enter(claim.id, claim.job.token, claim.id, "customer")
    fails = number % 19 < 2
    step = StoredStep(int(time.time() * 1e6), 10_000, 1, "failed" if fails else "done")
    settle = Settle(claim.id, claim.job.token, "dead" if fails else "done", step)
    if fails:
        error = f"ValueError: cause {chr(97 + number % CAUSES)}"
        settle.death = Death(error, error)
        step.detail, settle.details = with_detail(TRACEBACK + error, b"", [])
    yield settle


def add_busy_day(project, sources):
    """The counts that Redis would hold if each source had had events in every minute of a day."""
    redis = project.store.redis
    counts = {f"{source}:{name}": 3 for source in sources for name in ("accepted", "done")}
    figures = {"attempts": 3, "sum": 30_000, "3": 2, "4": 1}
    of_handlers = {field_of((s, s), name): n for s in sources for name, n in figures.items()}
    for prefix, fields, seconds, steps in (
        (keys.MINUTE, counts, 60, 60),
        (keys.HOUR, counts, 3600, 24),
        (keys.HANDLER_MINUTE, of_handlers, 60, 60),
        (keys.HANDLER_HOUR, of_handlers, 3600, 24),
    ):
        for back in range(steps):
            key = f"{prefix}{redis.time()[0] // seconds - back}"
            redis.hset(key, mapping=fields)
            redis.expire(key, 86_400)

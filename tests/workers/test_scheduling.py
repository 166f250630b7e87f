"""Claims, checked against a model: random sources, handlers, tenants, limits, pauses and turns."""

import itertools
import random
from collections import Counter, defaultdict, deque

import pytest

from hookgate import Router
from hookgate.handling.routing import Routes
from hookgate.store.messages import Load, Settle
from hookgate.store.queue.claims import Claims, Demand
from hookgate.store.queue.releases import Release
from tests.benchmarks.stacks import source_table

SOURCES = [f"s{number}" for number in range(80)]


class Model:
    """A lane is a source, a handler and a tenant. Each holds its events' IDs in order."""

    def __init__(self, project, seed):
        self.project, self.random = project, random.Random(seed)
        choose = self.random.choice
        self.sources = SOURCES[: choose([1, 3, 80])]
        self.tenants = choose([[""], ["", "a", "b"], [f"t{n}" for n in range(choose([20, 700]))]])
        self.handlers, self.limits, router = defaultdict(list), {}, Router()
        for source in self.sources:
            for number in range(choose([1, 1, 2, 5])):
                name = f"{source}.{number}"
                self.handlers[source].append(name)
                self.limits[name] = overall, each = (
                    choose([None, None, 3]),
                    choose([None, None, 1, 2]),
                )
                router.on(source, "push", name=name, concurrency=overall, tenant_concurrency=each)(
                    print
                )
        release = Release(self.sources, Routes(router).handlers)
        self.claims = Claims(project.store.redis, "worker", release, holder="worker", lease=600)
        self.claims.publish()
        self.lanes, self.running, self.paused = defaultdict(deque), [], set()
        self.ids = map(str, itertools.count())

    def put(self):
        choose = self.random.choice
        for _ in range(choose([1, 5, 60])):
            source, tenant, type = choose(self.sources), choose(self.tenants), choose("ppppx")
            ids = list(itertools.islice(self.ids, choose([1, 1, 1, 2, 12])))
            self.project.put(source, "push" if type == "p" else "other", *ids, tenant=tenant)
            for handler in self.handlers[source] if type == "p" else ():
                self.lanes[source, handler, tenant] += ids

    def toggle_pause(self, scope=None):
        choose = self.random.choice
        source, tenant = scope = scope or (choose(self.sources), choose(["", choose(self.tenants)]))
        self.paused ^= {scope}
        self.project.store.changes.set_paused(source, scope in self.paused, tenant=tenant)

    def exchange(self, room, share_ended):
        """Returns whether a worker would call again at once."""
        ended = [one for one in self.running if self.random.random() < share_ended]
        self.running = [one for one in self.running if not any(one is end for end in ended)]
        demand = Demand(room, turn=self.random.choice([1, 2, 8]))
        if self.random.random() < 0.5:
            runs = Counter(map(lane_of, self.running))
            demand.loads = [Load(s, h, False, t, n, 0) for (s, h, t), n in runs.items()]
        state = self.random.choice(["done", "done", "done", "queued"])
        ends = [Settle(one.id, one.job.token, state) for one in ended]
        if state == "queued":  # handed back, to the front and in order
            for one in sorted(ended, key=lambda one: -one.event.sequence):
                self.lanes[lane_of(one)].appendleft(one.event.id)
        reply, claimed = self.claims.exchange(ends, demand)()
        assert not reply.errors and not reply.answers and len(claimed) <= room
        for one in claimed:
            assert self.is_open(lane_of(one), self.runs())
            assert one.event.id == self.lanes[lane_of(one)].popleft()
            self.running.append(one)
        runs = self.runs()
        if not (reply.more or reply.more_without_room):
            assert not [
                lane for lane, ids in self.lanes.items() if ids and self.is_open(lane, runs)
            ]
        return reply.more_without_room or (reply.more and room > 0)

    def runs(self):
        lanes = list(map(lane_of, self.running))
        return Counter(lanes) + Counter(handler for _, handler, _ in lanes)

    def is_open(self, lane, runs):
        source, handler, tenant = lane
        overall, each = self.limits[handler]
        is_full = runs[handler] == overall or (tenant and runs[lane] == each)
        return not (is_full or {(source, ""), (source, tenant)} & self.paused)

    def come_to_rest(self, room):
        assert any(not self.exchange(room, 0) for _ in range(300)), "a busy loop"


def lane_of(claim):
    return claim.event.source, claim.job.handler, claim.event.tenant


@pytest.mark.parametrize("seed", range(6))
def test_each_job_is_claimed_once_in_order_and_none_is_overlooked(project, seed):
    project.configure(sources="".join(map(source_table, SOURCES)))
    model = Model(project, seed)
    choose = model.random.choice
    for _ in range(60):
        step = model.random.random()
        if step < 0.25:
            model.put()
        elif step < 0.35:
            model.toggle_pause()
        elif step < 0.4:
            model.come_to_rest(choose([0, 0, 128]))
        else:
            model.exchange(choose([0, 1, 3, 16, 128, 256]), choose([0, 0.5, 1]))
    for scope in sorted(model.paused):
        model.toggle_pause(scope)
    while model.exchange(128, 1) or model.running:
        pass
    assert not any(model.lanes.values())
    assert not any(census.pending for census in project.store.stats.census().values())

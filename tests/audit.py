"""Run after each test: Redis's records agree with each other, and nothing is left over."""

from collections import Counter

import msgspec

from hookgate.store.records import StoredSource, read_event
from hookgate.store.redis import keys

EXPIRING = (keys.STAGED, keys.ENTITY, keys.MINUTE, keys.HOUR, keys.LOCK, keys.INGRESS)
EXPIRING += (keys.REPLY, keys.MAILBOX)
EXPIRING += (keys.HANDLER_MINUTE, keys.HANDLER_HOUR)
NAMED = {name for constant, name in vars(keys).items() if constant.isupper() and ":" in name}
PREFIXES = tuple(name for name in NAMED - set(EXPIRING) if name.endswith((":", "-")))
LASTING = NAMED - {*EXPIRING, keys.NOTHING} | {"hookgate:paused"}  # shuts 0.1.0 out
OTHERS = ("rq:workers", "rq:worker:", "rq:executions:", "hookgate:registry:")
WORST_FIRST = ["dead", "retrying", "running", "queued", "unhandled", "done"]


def audit(redis):
    names = [name.decode() for name in redis.keys("*")]

    def each(command, of, *arguments):
        pipeline = redis.pipeline(transaction=False)
        for name in of:
            getattr(pipeline, command)(name, *arguments)
        return dict(zip(of, pipeline.execute(), strict=True))

    def under(prefix):
        return [name for name in names if name.startswith(prefix)]

    def after(prefix):
        return {name.removeprefix(prefix) for name in under(prefix)}

    def members(prefix, command="zrange"):
        found = each(command, under(prefix), *(() if command == "smembers" else (0, -1)))
        return [(name, member.decode()) for name, all in found.items() for member in all]

    def listed(prefix, command="zrange"):
        return {member.partition(":")[0] for _, member in members(prefix, command)}

    others = [
        name for name in names if name not in LASTING and not name.startswith(PREFIXES + OTHERS)
    ]
    assert [name for name, ttl in each("ttl", others).items() if ttl == -1] == []

    events = {e.name: e for e in map(read_event, each("get", under(keys.EVENT)).values())}
    jobs = {keys.job_id(e.name, job.number): job for e in events.values() for job in e.jobs}
    live = {id for id, job in jobs.items() if job.state not in ("done", "unhandled")}
    assert after(keys.BODY) == after(keys.EVENT) == set(events)
    assert after(keys.DETAILS) == {id for id, job in jobs.items() if job.has_details}
    assert after(keys.RESULTS) <= live
    assert listed(keys.KEYED) | listed(keys.TWINS) <= set(events)
    mirrored = {name for name, data in each("hget", under(keys.JOB), "data").items() if data}
    assert mirrored == {keys.JOB + id for id in live}

    of_tenants = {name for name, event in events.items() if event.tenant}
    assert listed(keys.TENANT_INDEX) == of_tenants
    assert {
        (*key.split(":")[2:], tenant.decode()): count
        for key in under(keys.TENANT_COUNTS)
        for tenant, count in redis.zrange(key, 0, -1, withscores=True)
    } == Counter(
        (e.source, e.status.replace("running", "queued"), e.tenant)
        for e in events.values()
        if e.tenant and e.status not in ("done", "unhandled")
    )

    queued = listed(keys.QUEUE, "lrange") | listed(keys.LANE, "lrange")
    scheduled, waiting = listed(keys.SCHEDULED), listed(keys.WAITERS)
    assert waiting == listed(keys.DEFERRED) == {id for id, job in jobs.items() if job.waiters}
    places = {
        "queued": queued,
        "running": listed(keys.RUNNING),
        "retrying": scheduled | queued,
        "waiting": scheduled | waiting | queued,
        "dead": (listed(keys.FAILED) | queued) & listed(keys.DEAD),
    }
    for id in live:
        assert id in places[jobs[id].state], f"{id} is {jobs[id].state}, and nothing will find it"
    assert {id for id in listed(keys.DEAD) if jobs[id].state != "dead"} == set()
    assert listed(keys.RUNS, "smembers") == {id for id, job in jobs.items() if job.counted}
    holders = {id.decode() for id in each("hget", under(keys.GATE), "holder").values()} - {""}
    assert holders == {id for id, job in jobs.items() if job.holds}
    assert {jobs[id].state for id in holders} <= {"queued", "running", "waiting"}
    assert {job.state for job in jobs.values() if job.follows} <= {"running"}
    flows = {name.removeprefix(keys.TENANT_TURNS) for name in under(keys.TENANT_TURNS)}
    turns = {name for _, name in members(keys.TURNS)}
    assert turns <= flows <= turns | {name for _, name in members(keys.PAUSED_FLOWS, "smembers")}

    for event in events.values():
        states = ["queued" if job.state == "waiting" else job.state for job in event.jobs]
        assert event.status == min(states, key=WORST_FIRST.index)
    indexed = Counter((name, index.split(":")[3]) for index, name in members(keys.INDEX))
    assert indexed == Counter(
        (e.name, e.status.replace("running", "queued")) for e in events.values()
    )
    logged = {name for _, group in members(keys.ENDINGS) for name in group.split()}
    assert {e.name for e in events.values() if e.status in ("done", "unhandled")} <= logged
    for packed in each("get", under(keys.SOURCE)).values():
        source = msgspec.msgpack.decode(packed, type=StoredSource)
        own = [event for event in events.values() if event.source == source.name]
        assert +Counter(source.counts) == Counter(event.status for event in own)
        assert source.weight == sum(event.weight for event in own if event.status != "done")
        assert source.ids == sum(each("hlen", under(f"{keys.IDS}{source.name}:")).values())

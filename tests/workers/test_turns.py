"""What one call to Redis claims, and how much work it does for that."""

from collections import Counter

import pytest

from hookgate import Router
from hookgate.handling.routing import Routes
from hookgate.store.messages import Exchange, Settle
from hookgate.store.queue.claims import Claims, Demand
from hookgate.store.queue.releases import Release, lease_name
from hookgate.store.redis import keys
from hookgate.store.redis.linking import script_for
from tests.benchmarks.stacks import source_table
from tests.harness import wait_for


def claims_of(project, handlers=1, sources=("github",), worker="worker", patterns=()):
    router = Router()
    for source in sources:
        for number in range(handlers):
            router.on(source, *patterns, name=f"{source}{number}")(print)
    release = Release(list(sources), Routes(router).handlers)
    claims = Claims(project.store.redis, worker, release, holder=worker, lease=600)
    claims.publish()
    return claims


def claim(claims, room, turn=1):
    return claims.exchange([], Demand(room, turn=turn))()[1]


@pytest.mark.parametrize(
    ("handlers", "room", "turn"), [(10, 128, 1), (10, 128, 8), (3, 8, 1), (7, 5, 1), (25, 128, 8)]
)
def test_handlers_stay_within_a_turn_of_each_other(project, handlers, room, turn):
    claims, claimed = claims_of(project, handlers), Counter()
    project.put("github", "push", *range(200))
    for _ in range(12):
        claimed.update(one.job.handler for one in claim(claims, room, turn))
        counts = [claimed[f"github{number}"] for number in range(handlers)]
        assert max(counts) - min(counts) <= turn
    assert claimed.total() == 12 * room


@pytest.mark.parametrize("handlers", [1, 2])
def test_long_turns_still_fill_the_room_from_sources_that_have_one_event_each(project, handlers):
    sources = [f"s{number}" for number in range(60)]
    project.configure(sources="".join(map(source_table, sources)))
    claims = claims_of(project, handlers, sources)
    for source in sources:
        project.put(source, "push", 1)
    assert len(claim(claims, 128, turn=8)) == 60 * handlers


def test_an_event_is_read_once_however_many_of_its_jobs_end(project):
    claims, redis = claims_of(project, 50), project.store.redis
    project.put("github", "push", 1)
    ends = [Settle(one.id, one.job.token, "done") for one in claim(claims, 50)]
    with redis.monitor() as monitor:
        claims.exchange(ends, None)()
        redis.echo("over")
        commands = iter(lambda: monitor.next_command()["command"], "ECHO over")
        reads = "".join(command for command in commands if command.startswith("MGET"))
    assert (len(ends), reads.count(keys.EVENT)) == (50, 1)
    assert project.counts("github") == {"done": 1}


def test_one_call_routes_fewer_events_when_each_has_many_handlers(project):
    claims = claims_of(project, 100)
    project.put("github", "push", *range(300))
    reply, _ = claims.exchange([], Demand(0))()
    assert reply.more_without_room
    assert 295 <= project.store.redis.llen(keys.QUEUE + "github") < 300


def test_a_withdrawn_release_is_published_again_only_by_a_worker_that_wants_jobs(project):
    claims, live = claims_of(project), project.store.stats.handlers.releases
    project.store.upkeep.recover(gone={lease_name(claims.release.name, "worker"): "It stopped."})
    assert not claims.exchange([], Demand(1))()[0].published
    claims.exchange([], None)()
    assert live() == []
    claim(claims, 1)
    assert live() == [claims.release.name]


def test_an_idle_worker_makes_one_call_for_an_event_that_needs_no_handler(project):
    project.worker()
    redis, digest = project.store.redis, script_for(Exchange).digest
    with redis.monitor() as monitor:
        for number in range(20):
            wait_for(lambda: redis.info("clients")["blocked_clients"] == 2)  # with its listener
            project.put("github", "push", number)
            project.wait_status("github", number, "unhandled")
        redis.echo("over")
        commands = iter(lambda: monitor.next_command()["command"], "ECHO over")
        assert 20 <= sum(digest in command for command in commands) < 30


@pytest.mark.parametrize("room", [1, 3, 64])
def test_a_job_behind_many_discarded_ones_does_not_wait_for_the_next_poll(project, room):
    claims = claims_of(project)
    project.put("github", "push", *range(1101))
    ends = []
    while claimed := claim(claims, 128):
        ends += [Settle(one.id, one.job.token, "queued") for one in claimed]
    claims.exchange(ends, None)()
    project.store.changes.discard([keys.event_job("github", str(id)) for id in range(1100)])
    claimed = []
    while not claimed:
        reply, claimed = claims.exchange([], Demand(room))()
        assert claimed or reply.more
    assert claimed[0].event.id == "1100"


def test_one_call_routes_fewer_events_when_many_routes_meet_new_types(project):
    claims = claims_of(project, 1000, patterns=["none.*"])
    for number in range(40):
        project.put("github", f"type{number}", number)
    reply, _ = claims.exchange([], Demand(0))()
    assert reply.more_without_room and 0 < len(reply.unhandled) <= 16


def test_upkeep_reads_no_flows_while_there_is_no_stock_worker(project):
    project.put("github", "push", 1)
    project.store.redis.config_resetstat()
    project.store.upkeep.recover()
    assert "cmdstat_llen" not in project.store.redis.info("commandstats")


def test_a_full_worker_still_reaches_a_source_behind_many_that_wait_for_room(project):
    plain = [f"s{number}" for number in range(100)]
    project.configure(sources="".join(map(source_table, [*plain, "last"])))
    router = Router()
    for name, source in enumerate([*plain, "last", "last"]):  # with two, it is routed ahead
        router.on(source, name=f"h{name}")(print)
    release = Release([*plain, "last"], Routes(router).handlers)
    claims = Claims(project.store.redis, "worker", release, holder="worker", lease=600)
    claims.publish()
    for source in (*plain, "last"):
        project.put(source, "push", *range(9))
    for _ in range(4):
        claim(claims, 0)
    assert project.store.redis.llen(keys.QUEUE + "last") == 0

"""What one call to Redis claims, and how much work it does for that."""

from collections import Counter

import pytest

from hookgate import Router
from hookgate.handling.routing import Routes
from hookgate.store.messages import Settle
from hookgate.store.queue.claims import Claims, Demand
from hookgate.store.queue.releases import Release
from hookgate.store.redis import keys
from tests.benchmarks.stacks import source_table


def claims_of(project, handlers=1, sources=("github",)):
    router = Router()
    for source in sources:
        for number in range(handlers):
            router.on(source, name=f"{source}{number}")(print)
    release = Release(list(sources), Routes(router).handlers)
    claims = Claims(project.store.redis, "worker", release, holder="worker", lease=600)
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
    assert reply.unrouted
    assert 280 <= project.store.redis.llen(keys.QUEUE + "github") < 300

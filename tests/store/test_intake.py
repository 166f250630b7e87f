"""accept.lua's results, and the stored format."""

import gc
import random
from datetime import UTC, datetime

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from rq.utils import utcformat

from hookgate.errors import StoreError
from hookgate.senders import Delivery
from hookgate.senders.names import storable
from hookgate.store.messages import Request
from hookgate.store.queue.claims import Demand
from hookgate.store.queue.writing import BATCH_ITEMS, writing
from hookgate.store.redis import keys
from hookgate.store.redis.connection import one_connection
from hookgate.store.redis.dialogue import converse
from hookgate.store.redis.durability import Proofs
from hookgate.store.redis.linking import link
from tests.console.scenes import claims_of

ANY_TEXT = st.text(st.characters(), min_size=1, max_size=300)


def test_the_format_is_stamped(project, redis_server):
    project.put("github", "push", 1)
    assert redis_server.client.get("hookgate:format") == "2"


def test_an_id_counts_once_for_each_source_also_within_a_batch(project):
    assert project.put("github", "push", 1, 1, 2**63, 2**63 + 1) == [
        *("stored", "duplicate", "stored", "stored")
    ]
    assert project.put("shop", "push", 1) == ["stored"]


def test_one_bad_item_spoils_no_other_and_records_no_id(project, redis_server):
    redis_server.client.set(keys.QUEUE + "shop", "not a list")
    project.audited = False
    intake = project.store.intake
    sources = ("github", "shop", "app")
    entries = [intake.entry(source, Delivery("1", "t", b"{}"), {}, 600) for source in sources]
    assert [result[:6] for result in intake.write(entries)] == ["stored", "error ", "stored"]
    with pytest.raises(StoreError, match="WRONGTYPE"):
        project.put("shop", "t", 1)
    redis_server.client.delete(keys.QUEUE + "shop")
    assert intake.write(entries) == ["stored"] * 3  # as when a reply was lost
    project.handlers("for source in ('github', 'shop', 'app'): router.on(source)(ran)")
    project.drain()
    assert len(project.runs()) == 3


def test_a_source_with_endless_types_has_a_bounded_number_of_indexes(project, redis_server):
    deliveries = [Delivery(str(n), f"type-{n}", b"{}") for n in range(600)]
    project.store.accept("github", deliveries, {}, remember=600)
    project.drain()
    assert len(redis_server.client.keys(keys.INDEX + "*")) == 501
    assert project.event("github", 599).type == "type-599"


@settings(max_examples=60, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(id=ANY_TEXT, type=ANY_TEXT, body=st.binary(max_size=2000))
def test_any_id_type_and_body_come_back(project, redis_server, id, type, body):
    redis_server.client.flushall()
    project.put("github", type, id, data=body)
    event = project.event("github", id)
    assert (event.id, event.type) == (storable(id), storable(type))
    assert project.event("github", event.id) == event
    assert project.store.history.payload(event.job).body == body


def test_one_call_claims_a_bounded_number_of_bytes_in_order(project):
    project.put("github", "push", *range(20), data=bytes(3 * 2**20))
    claims = claims_of(project, "github")
    claimed = [[c.event.id for c in claims.exchange([], Demand(100))()[1]] for _ in range(2)]
    assert claimed == [["0", "1"], ["2", "3"]]


def test_the_scripts_write_times_as_rq_does(redis_server):
    script = link("test", "return require('clock').timestamp(ARGV[2] * 1e6 + ARGV[3])", Request)
    check = redis_server.client.register_script(script.text)
    rng = random.Random(1)
    edges = [datetime(year, 3, 1, tzinfo=UTC).timestamp() for year in (2000, 2027, 2028, 2100)]
    edges += [datetime(year, 1, 1, tzinfo=UTC).timestamp() for year in (2028, 2029)]
    times = [int(edge) - back for edge in edges for back in (0, 1)]
    for seconds in times + [rng.randrange(2**32) for _ in range(500)]:
        moment = datetime.fromtimestamp(seconds, UTC).replace(microsecond=seconds % 999_983)
        assert check(args=[b"\x90", seconds, moment.microsecond]) == utcformat(moment)


def test_an_error_in_the_last_batch_leaves_none_before_it_unconfirmed(project):
    deliveries = (Delivery(str(n), "push", b"{}") for n in range(BATCH_ITEMS + 1))
    entries = [project.store.intake.entry("github", one, {}, 60) for one in deliveries]
    entries[-1].arrival.chunks, entries[-1].payload = 2, b"only one piece"
    with (
        one_connection(project.store.redis) as connection,
        pytest.raises(StoreError, match="0 of 1"),
    ):
        converse(connection, writing(entries, Proofs(replicas=1)))


def test_a_check_leaves_no_cycle_for_the_garbage_collector(project):
    """The ingress makes one every 2 s, and seldom collects."""
    project.store.intake.check()
    gc.collect()
    gc.disable()
    try:
        for _ in range(50):
            project.store.intake.check()
        assert gc.collect() < 50
    finally:
        gc.enable()

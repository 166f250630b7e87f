"""The production profiles are as slow as they claim, and as strict with one stack as another."""

import random
import signal
import socket
import sys
import time

import pytest
from redis import Redis

from tests.benchmarks.load import BenchmarkFailed, Load
from tests.benchmarks.measure import start_ingress
from tests.benchmarks.peer_stacks import STACKS
from tests.benchmarks.posts import github
from tests.benchmarks.profiles import start_redis, start_relay
from tests.harness import wait_for

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the profiles need Linux")


def fastest_ms(call):
    """A busy machine can make a call slower, but not every one of many."""
    times = []
    for _ in range(200):
        began = time.perf_counter()
        call()
        times.append(time.perf_counter() - began)
    return min(times) * 1000


def test_production_has_tls_a_round_trip_of_1_ms_and_a_sync_of_2():
    with start_redis("production") as redis, Redis.from_url(redis.url) as far:
        near = redis.client
        assert redis.url.startswith("rediss://")
        assert fastest_ms(near.ping) < 1 <= fastest_ms(far.ping) < 2
        assert fastest_ms(lambda: near.incr("n")) >= 2
        assert fastest_ms(lambda: far.incr("n")) >= 3


def test_the_relay_delays_bytes_together_and_passes_all_of_them(tmp_path, redis_server):
    value = random.Random(0).randbytes(20_000_000)  # more than the sockets' buffers hold
    with start_relay(tmp_path, redis_server.port, 200_000) as (port, _):
        with socket.create_connection(("127.0.0.1", port)) as link, link.makefile("rb") as replies:
            began = time.monotonic()
            link.sendall(b"*2\r\n$4\r\nECHO\r\n$%d\r\n%b\r\nQUIT\r\n" % (len(value), value))
            first = replies.read(1)
            assert time.monotonic() - began >= 0.2
            assert first + replies.read() == b"$%d\r\n%b\r\n+OK\r\n" % (len(value), value)
            assert time.monotonic() - began < 10  # its 80 reads or more, one after another: 16 s
        socket.create_connection(("127.0.0.1", port)).close()
        wait_for(lambda: len(redis_server.client.client_list()) == 1)


@pytest.mark.usefixtures("node_modules")
@pytest.mark.parametrize(
    ("name", "tuning"),
    [("hookgate", None), ("bullmq", "plain:2"), ("bullmq", "bulk:2"), ("celery", None)],
)
def test_no_stack_acknowledges_what_the_replica_lacks(name, tuning):
    with STACKS[name].fresh("replica") as stack:
        stack.tuning = {"ingress": tuning}
        start_ingress(stack)
        stack.deliver(Load([github(b"{}") for _ in range(8)]))
        stack.beside_redis["replica"].send_signal(signal.SIGSTOP)
        with pytest.raises(BenchmarkFailed, match=r"refused: .50\d: 1"):
            stack.deliver(Load([github(b"{}")]))

"""The Redis that a benchmark runs on: beside it, or as in production.

with start_redis("production") as redis:
    connect_to(redis.url)
"""

import subprocess
import sys
import tempfile
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import NamedTuple

from redis import Redis

from tests.benchmarks.load import BenchmarkFailed
from tests.deploy.certificates import write_certificate
from tests.harness import ROOT, Process, RedisServer, free_port, is_listening, program, wait_for

SCRATCH = ROOT / ".hookgate"  # not the temporary directory, where an fsync may reach no disk
SYNC_MICROSECONDS = 2000
ROUND_TRIP_MICROSECONDS = 1000
PROFILES = {
    "local": "Redis on loopback",
    "production": "Redis with TLS, a 2 ms sync and a 1 ms round trip",
    "replica": "Redis with TLS, a 2 ms sync, a 1 ms round trip and a replica",
}


class Deployment(NamedTuple):
    url: str
    """For what is measured."""
    client: Redis
    """For whoever measures: straight to the primary, with no TLS and no network."""
    processes: dict[str, subprocess.Popen]
    """Those beside the primary: "relay" and "replica", where the profile has them."""


@contextmanager
def scratch():
    SCRATCH.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory(prefix="bench-", dir=SCRATCH) as name:
        yield Path(name)


@contextmanager
def start_redis(profile, *settings):
    """An empty Redis. `settings` are further arguments, such as "--maxmemory", "8mb"."""
    if profile not in PROFILES:
        raise BenchmarkFailed(f"no profile {profile!r}; there are: {' '.join(PROFILES)}")
    if profile != "local" and sys.platform != "linux":
        raise BenchmarkFailed(f"the {profile} profile needs Linux")
    with scratch() as directory, ExitStack() as end:

        def start(name, *more, env=None):
            server = RedisServer(directory / name, *more, *settings, env=env)
            end.callback(server.kill)
            return server

        if profile == "local":
            primary = start("primary")
            yield Deployment(primary.url, primary.client, {})
            return

        library = _compile("slow_disk.c", directory, "-shared", "-fPIC")
        disk = {"LD_PRELOAD": str(library), "SYNC_MICROSECONDS": str(SYNC_MICROSECONDS)}
        certificate, key = write_certificate(directory)
        tls = ["--tls-cert-file", certificate, "--tls-key-file", key, "--tls-auth-clients", "no"]
        tls += ["--tls-ca-cert-file", certificate, "--tls-replication", "yes"]
        tls_port = free_port()
        at_once = "--repl-diskless-sync-delay", 0
        primary = start("primary", "--tls-port", tls_port, *tls, *at_once, env=disk)
        port, relay = end.enter_context(start_relay(directory, tls_port, ROUND_TRIP_MICROSECONDS))
        processes = {"relay": relay}
        if profile == "replica":
            # WAIT asks only that the replica has a write, not that its disk does. With `always`,
            # it would sync after each TLS record of 16 KB, and hold every stack to 8 MB a second.
            following = "--replicaof", "127.0.0.1", port, "--appendfsync", "everysec"
            processes["replica"] = start("replica", *tls, *following, env=disk).process
            wait_for(lambda: _is_replicated(primary.client))
        url = f"rediss://localhost:{port}?ssl_ca_certs={certificate}"
        yield Deployment(url, primary.client, processes)


@contextmanager
def start_relay(directory, server_port, microseconds):
    """A port that leads to `server_port` with that much more round trip, and its process."""
    command = [_compile("relay.c", directory), port := free_port(), server_port, microseconds]
    relay = Process([*map(str, command)], directory / "relay.log")
    try:
        wait_for(lambda: relay.poll() is not None or is_listening(port))
        assert relay.poll() is None, relay.output
        yield port, relay
    finally:
        relay.kill_all()


def _compile(name, directory, *flags):
    source = Path(__file__).with_name(name)
    subprocess.run(
        [program("cc"), "-O2", *flags, "-o", directory / source.stem, source], check=True
    )
    return directory / source.stem


def _is_replicated(client):
    """It writes, since a replica that is still loading confirms an empty history too."""
    *_, reached = client.pipeline(transaction=False).set("x", 1).delete("x").wait(1, 50).execute()
    return reached and client.info("replication")["slave0"]["offset"] > 0

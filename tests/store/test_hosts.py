"""With nothing configured, each shape of managed Redis gives every proof that it has."""

import re
import signal

import pytest

from hookgate.errors import ConfigError, StoreError
from hookgate.operating.health import examine
from tests.chaos.proxy import Proxy
from tests.chaos.sentinels import Sentinels
from tests.harness import program, wait_for
from tests.store.servers import NEWER, NO_CONFIG, attach_replica, stores

NO_DISK = ("--appendonly", "no")
EVERYSEC = ("--appendfsync", "everysec")
SENTRY = '[sources.errors]\nsender = "sentry"\nsecret_env = "SECRET"\n'


@pytest.fixture
def start_host(start_redis):
    """A Redis with CONFIG and CLIENT out of reach, and its replicas."""

    def start(*settings, replicas=0, name=NEWER[1]):
        options = {"program": program(name)}
        usual = ("--maxmemory-policy", "volatile-lru", "--repl-diskless-sync-delay", 0)
        primary = start_redis(*NO_CONFIG, *without("CLIENT"), *usual, *settings, **options)
        address = ("--replicaof", "127.0.0.1", primary.port)
        primary.replicas = [start_redis(*address, **options) for _ in range(replicas)]

        def caught_up():  # one is listed as online, at offset 0, while it still loads its copy
            primary.client.set("x", 1, px=1)
            info = primary.client.info("replication")
            return all(info.get(f"slave{n}", {}).get("offset") for n in range(replicas))

        wait_for(caught_up)
        return primary

    return start


def without(command):
    return ("--rename-command", command, "")


@pytest.mark.parametrize(
    ("settings", "replicas", "name", "proofs"),
    [
        (NO_DISK, 1, "redis-server", "1 replica"),
        (NO_DISK, 2, NEWER[1], "2 replicas"),
        (EVERYSEC, 0, NEWER[1], "disk"),
        (EVERYSEC, 1, NEWER[0], "disk and 1 replica"),
        (without("WAIT"), 1, NEWER[0], "disk"),
        (without("WAITAOF"), 1, NEWER[0], "1 replica"),
    ],
)
def test_each_shape_stores_and_says_how(start_host, open_project, settings, replicas, name, proofs):
    host = start_host(*settings, replicas=replicas, name=name)
    with open_project(host.url) as project:
        assert wait_for(lambda: stores(project, "1"))
        assert examine(project.config, project.store).durability == proofs
        assert f"with durability {proofs}\n" in project.run("check").stdout


@pytest.mark.parametrize(
    ("settings", "replicas", "cause"),
    [
        (NO_DISK, 0, "no append-only file.*no replica: choose a plan"),
        ((*NO_DISK, *without("WAIT")), 1, "forbids WAIT"),
        (without("WAITAOF"), 0, "neither CONFIG GET nor WAITAOF"),
        (("--maxmemory-policy", "allkeys-lru"), 0, "noeviction` in the host's settings"),
    ],
)
def test_a_refusal_advises_only_what_a_host_allows(
    start_host, open_project, settings, replicas, cause
):
    with open_project(start_host(*settings, replicas=replicas).url) as project:
        with pytest.raises(ConfigError, match=cause) as refusal:
            project.put("shop", "order", "1")
        assert not re.search(r"redis\.conf|CONFIG SET|REPLICAOF", str(refusal.value))
        assert project.event("shop", "1") is None


def test_a_replica_is_waited_for_while_it_is_attached(project, redis_server, start_redis):
    project.put("shop", "order", "1")
    replica = attach_replica(start_redis, redis_server)
    wait_for(lambda: project.store.intake.check().replicas)
    project.configure()  # for new connections, whose checks are not up to 2 s old
    replica.process.send_signal(signal.SIGSTOP)
    with pytest.raises(StoreError, match="0 of 1 replicas"):
        project.put("shop", "order", "2")
    replica.kill()
    assert wait_for(lambda: stores(project, "2")) == ["duplicate"]
    assert str(project.store.intake.check()) == "disk"


def test_every_replica_is_waited_for_until_one_has_long_been_silent(start_host, open_project):
    host = start_host(*NO_DISK, replicas=2)
    with open_project(host.url) as project:
        wait_for(lambda: stores(project, "1"))
        host.replicas[0].process.send_signal(signal.SIGSTOP)
        with pytest.raises(StoreError, match="1 of 2 replicas"):
            project.put("shop", "order", "2")
        wait_for(lambda: "1 replica" in examine(project.config, project.store).durability)
        assert wait_for(lambda: stores(project, "2")) == ["duplicate"]


def test_losing_the_only_proof_never_falls_back_to_memory(start_host, open_project):
    host = start_host(*NO_DISK, replicas=1)
    with open_project(host.url) as project:
        wait_for(lambda: stores(project, "1"))
        host.replicas[0].kill()
        wait_for(lambda: host.client.info()["connected_slaves"] == 0)
        project.store.redis.connection_pool.disconnect()
        with pytest.raises(ConfigError, match="no replica"):
            project.put("shop", "order", "2")


def test_a_replica_that_is_still_copying_holds_nothing_up(start_redis, open_project):
    primary = start_redis("--repl-diskless-sync-delay", 600)
    start_redis("--replicaof", "127.0.0.1", primary.port)
    wait_for(lambda: primary.client.info()["connected_slaves"])
    with open_project(primary.url) as project:
        assert project.put("shop", "order", "1") == ["stored"]
        primary.client.config_set("appendonly", "no")
        with pytest.raises(StoreError, match="still copying"):  # so the ingress starts, and waits
            project.store.intake.check()


def test_a_replica_that_is_loading_its_copy_holds_nothing_up(start_redis, open_project):
    primary = start_redis("--repl-diskless-sync-delay", 0)
    replica = start_redis("--key-load-delay", 60_000_000)
    with open_project(primary.url) as project:
        project.put("shop", "order", "1")
        replica.client.replicaof("127.0.0.1", primary.port)
        wait_for(lambda: "online" in str(primary.client.info("replication")))
        primary.client.publish("any", "write")
        project.store.redis.connection_pool.disconnect()
        assert project.put("shop", "order", "2") == ["stored"]


def test_under_sentinel_the_disk_alone_is_not_enough(tmp_path, open_project):
    with Sentinels(tmp_path, replicas=1, sentinels=1) as servers, open_project(servers.url) as p:
        wait_for(lambda: stores(p, "1"))
        primary = servers.primary
        primary.client.config_set("appendonly", "yes", "appendfsync", "always")
        wait_for(lambda: str(p.store.intake.check()) == "disk and 1 replica")
        servers.replicas[0].kill()
        wait_for(lambda: primary.client.info()["connected_slaves"] == 0)
        with pytest.raises(ConfigError, match="must reach a replica"):
            p.store.intake.check()


class Reticent(Proxy):
    """Renames fields of INFO, which to a reader is the same as leaving them out."""

    def _relay(self, source, sink, *rest):
        class Renaming:
            shutdown = source.shutdown

            def recv(self, size):
                fields = rb"(?m)^(role|redis_version|maxmemory_policy|slave\d):"
                return re.sub(fields, lambda found: found[0].upper(), source.recv(size))

        super()._relay(Renaming(), sink, *rest)


def test_an_info_with_no_role_is_not_a_replica(start_host, open_project):
    with Reticent(start_host(replicas=1).port) as proxy, open_project(proxy.url) as project:
        assert "role" not in project.store.redis.info()
        assert wait_for(lambda: stores(project, "1"))
        assert str(project.store.intake.check()) == "disk and 1 replica"
        project.drain()
        assert project.event("shop", "1").status == "unhandled"


@pytest.mark.parametrize(
    ("settings", "fix"),
    [
        (EVERYSEC, "CONFIG SET appendfsync always"),
        ((*EVERYSEC, *NO_CONFIG), "`appendfsync always` in the host's settings"),
        (NO_CONFIG, None),
    ],
)
@pytest.mark.parametrize("name", NEWER)
def test_check_names_the_sources_that_everysec_is_too_slow_for(
    start_redis, open_project, settings, fix, name
):
    with open_project(start_redis(*settings, program=program(name)).url) as project:
        project.configure(SENTRY)
        checked = project.run("check", check=False)
        assert checked.returncode == bool(fix), checked.stdout
        if fix:
            assert "too slow for errors: " in checked.stdout
            assert fix in checked.stdout


def test_a_replica_alone_is_offered_as_the_quicker_proof(start_host, open_project):
    with open_project(start_host(*EVERYSEC, replicas=1).url) as project:
        project.configure(SENTRY)
        assert 'durability = "replica"' in project.run("check", check=False).stdout
        project.run("check", env={"HOOKGATE_DURABILITY": "replica"})


@pytest.mark.parametrize("command", ["COPY", "TIME"])
def test_check_names_a_command_that_scripts_lack(project, redis_server, command):
    redis_server.client.execute_command("ACL", "SETUSER", "default", f"-{command}")
    checked = project.run("check", check=False)
    assert (checked.returncode, f"scripts call {command}" in checked.stdout) == (1, True)

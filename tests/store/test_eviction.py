"""A full Redis with a volatile policy evicts every key that expires, and no promise breaks."""

import os

import pytest
from redis.connection import Connection

from hookgate.errors import StoreError
from hookgate.store.packing import CHUNK
from hookgate.store.redis import keys
from tests.harness import wait_for

HANDLERS = """
    @router.on("shop", "keyed", key=lambda event: "one")
    def keyed(event):
        ran(event)
        hold()

    @router.on("shop", "flaky")
    def flaky(event):
        hold()
        assert event.attempt > 1
        ran(event, size=len(event.body))

    @router.on("shop", "broken", attempts=1)
    def broken(event):
        assert False
"""
# docs/deploying.md says what losing each of these costs.
EVICTABLE = (keys.STAGED, keys.ENTITY, keys.MINUTE, keys.HOUR, keys.LOCK, keys.NOTE, keys.INGRESS)


def expiring(server):
    return {name for name in server.client.scan_iter() if server.client.ttl(name) >= 0}


@pytest.mark.parametrize("policy", ["lru", "random"])
def test_a_full_redis_runs_each_event_once_and_in_order(start_redis, open_project, policy):
    server = start_redis("--maxmemory-policy", f"volatile-{policy}")
    keyed = [f"keyed-{number}" for number in range(10)]
    with open_project(server.url) as project:
        project.handlers(HANDLERS)
        project.put("shop", "keyed", *keyed)
        project.put("shop", "flaky", "large", data=os.urandom(3 * CHUNK))
        project.put("shop", "broken", "broken")
        project.worker()
        project.wait_runs(1)
        project.wait_status("shop", "broken", "dead")
        doomed = expiring(server)
        assert {name for name in doomed if not name.startswith((*EVICTABLE, "rq:worker:"))} == set()

        server.client.config_set("maxmemory", 1)
        wait_for(lambda: not server.client.exists(*doomed))
        assert server.client.info()["evicted_keys"] >= len(doomed) > 0
        with pytest.raises(StoreError, match="full"):
            project.put("shop", "keyed", "refused")
        project.release()
        wait_for(lambda: set(project.counts("shop")) <= {"done", "dead"})

        server.client.config_set("maxmemory", 0)
        wait_for(project.store.stats.workers)
        assert set(project.put("shop", "keyed", *keyed)) == {"duplicate"}
        assert [run["id"] for run in project.runs() if run["id"] != "large"] == keyed
        assert [run["size"] for run in project.runs(id="large")] == [3 * CHUNK]
        assert project.event("shop", "broken").status == "dead"


@pytest.mark.parametrize("after", [1, 4], ids=["the first piece", "all pieces"])
def test_a_body_that_is_evicted_on_its_way_in_is_refused_whole(
    start_redis, open_project, monkeypatch, after
):
    server = start_redis("--maxmemory-policy", "volatile-lru")
    body, real_read, pieces = os.urandom(3 * CHUNK + 1000), Connection.read_response, []

    def read(connection, *arguments, **options):
        reply = real_read(connection, *arguments, **options)
        if reply == [len(pieces) + 1, 1]:  # to the transaction that adds a piece
            pieces.append(reply)
            if len(pieces) == after:
                server.client.config_set("maxmemory", 1)
                wait_for(lambda: not expiring(server))
                server.client.config_set("maxmemory", 0)
        return reply

    with open_project(server.url) as project:
        monkeypatch.setattr(Connection, "read_response", read)
        with pytest.raises(StoreError, match="staged body is gone"):
            project.put("shop", "order", "1", data=body)
        assert project.put("shop", "order", "1", data=body) == ["stored"]


def test_an_evicted_lock_is_known_to_be_lost(start_redis, open_project):
    server = start_redis("--maxmemory-policy", "volatile-ttl")
    with open_project(server.url) as project:
        notes = project.store.notes
        notes.set("progress", 7)
        with notes.lock("job", 600) as lock:
            server.client.config_set("maxmemory", 1)
            wait_for(lambda: not lock.owned())
        assert notes.get("progress") == 7


def test_the_last_state_wins_though_earlier_runs_are_forgotten(start_redis, open_project):
    server = start_redis("--maxmemory-policy", "volatile-lru")
    with open_project(server.url) as project:
        project.handlers("""
            def fetch(event):
                return (HERE / "state").read_text()

            @router.latest("shop", key=lambda event: "one", fetch=fetch)
            def mirror(event, current):
                ran(event, current=current)
                hold(current)
        """)
        state = project.directory / "state"
        state.write_text("first")
        project.release("first")
        project.put("shop", "order", 1)
        project.worker()
        project.wait_status("shop", 1, "done")
        state.write_text("second")
        project.put("shop", "order", 2)
        project.wait_runs(1, current="second")
        state.write_text("last")
        project.put("shop", "order", 3, 4)

        [remembered] = server.client.keys(keys.ENTITY + "*")
        server.client.config_set("maxmemory", 1)
        wait_for(lambda: not server.client.exists(remembered))
        project.release("second")
        project.release("last")
        wait_for(lambda: set(project.counts("shop")) <= {"done"})
        server.client.config_set("maxmemory", 0)
        assert project.runs()[-1]["current"] == "last"

"""Tenants' deliveries, through a real ingress and real workers."""

import json
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from hookgate import HookgateError, tenants
from hookgate.config.sources import receiver_of
from hookgate.senders import sign
from hookgate.store.registry import keys
from tests.harness import free_port, request, wait_for
from tests.tenants.helpers import KEY, post, secret_of, status_of, with_tenants

NEW_KEY = "a-newer-key-that-is-long-enough-to-use"


def add(*names):
    for name in names:
        tenants.put("shops", name, secret=secret_of(name))


def test_a_tenant_cannot_sign_for_another_or_suppress_its_id(project):
    project.handlers("@router.on('shops')\ndef handle(event): ran(event, tenant=event.tenant)")
    ingress = project.serve()
    assert post(project, "acme", "1").status == 404
    add("acme", "zeta")
    assert post(project, "zeta", "1", secret_of("acme")).status == 401
    assert [post(project, name, "1").status for name in ("acme", "zeta", "zeta")] == [200] * 3
    for path in ("/hooks/shops", "/hooks/shops/a%00b", "/hooks/store/acme"):
        assert request(project.port, "POST", path, b"{}").status == 404
    output = project.drain().stdout + ingress.output
    assert sorted(run["tenant"] for run in project.runs()) == ["acme", "zeta"]
    assert '"tenant":"zeta"' in ingress.output
    output += project.run("tenants", "list", "--json").stdout
    files = (path for path in project.directory.parent.rglob("*.aof"))
    stored = b"".join(path.read_bytes() for path in files).decode("latin-1")
    assert "hookgate:registry:tenants:shops" in stored
    assert secret_of("acme") not in output + stored


def test_every_ingress_follows_a_rotation_and_a_removal(project):
    ports = [project.port, free_port()]
    add("acme")
    for port in ports:
        project.serve(port=port)
        assert post(project, "acme", "1", port=port).status == 200
    tenants.put("shops", "acme", secret=["new-secret", secret_of("acme")])
    for port in ports:
        assert post(project, "acme", "2", "new-secret", port=port).status == 200
        assert post(project, "acme", "3", port=port).status == 200

    def all_answer(status, secret):
        changed = time.monotonic()
        for port in ports:
            while True:
                sent = time.monotonic()
                if post(project, "acme", "4", secret, port=port).status == status:
                    break
                assert sent < changed + 2

    tenants.put("shops", "acme", secret="new-secret")
    all_answer(401, secret_of("acme"))
    assert tenants.remove("shops", "acme")
    all_answer(404, "new-secret")


def test_a_removal_takes_hold_though_the_log_of_changes_has_dropped_it(project):
    add("acme")
    project.serve()
    assert post(project, "acme", "1").status == 200
    tenants.remove("shops", "acme")
    project.store.redis.xadd(
        keys.CHANGES, {keys.TENANTS + "shops": "zeta"}, maxlen=1, approximate=False
    )
    wait_for(lambda: post(project, "acme", "2").status == 404, 10)


def test_a_tenants_backlog_does_not_stand_in_front_of_anothers_event(project):
    project.handlers("@router.on('shops')\ndef handle(event): ran(event, tenant=event.tenant)")
    project.put("shops", "push", *range(2000), tenant="noisy")
    for number in range(50):
        project.put("shops", "push", *range(6), tenant=f"quiet{number}")
    project.drain()
    order = [run["tenant"] for run in project.runs()]
    assert (len(order), set(order[1000:])) == (2300, {"noisy"})


def test_unknown_tenants_share_their_calls_to_redis(project, redis_server):
    project.serve()
    began = time.monotonic()
    with ThreadPoolExecutor(32) as pool:
        statuses = set(pool.map(lambda n: post(project, f"nobody{n}", "1").status, range(600)))
    calls = redis_server.client.info("commandstats")["cmdstat_xrevrange"]["calls"]
    assert statuses == {404}
    assert calls <= min(300, 50 * (time.monotonic() - began) + 2)


def test_while_redis_is_away_nobody_is_told_401_or_404(project, redis_server):
    with_tenants(project, sources='[sources.shops]\nsender = "slack"\ntenant = "url"')
    add("acme", "cold")
    project.serve()
    assert post(project, "acme", "1").status == 200
    redis_server.kill()
    cases = [("acme", "wrong"), ("acme", None), ("cold", None), ("nobody", None)]
    with ThreadPoolExecutor(4) as pool:
        replies = list(pool.map(lambda case: post(project, case[0], "2", case[1]), cases))
    assert [reply.status for reply in replies] == [503] * 4
    redis_server.start()
    assert post(project, "cold", "2").status == 200


def test_a_delivery_names_its_tenant_or_none(project):
    project.serve()
    for id, name in enumerate([42, None, "a\x00b\n", {"deep": 1}]):
        assert (
            project.post("store", "push", {"installation": {"id": name}}, id=str(id)).status == 200
        )
    names = [project.event("store", id).tenant for id in range(4)]
    assert (names[0], names[1], names[3]) == ("42", None, None)
    assert names[2].isprintable()
    project.run(
        "send", "store", "push", "--id", "s", "--tenant", "7", env={"PORT": str(project.port)}
    )
    assert project.event("store", "s").tenant == "7"


def test_tenants_share_no_key_and_each_has_its_own_limit_and_pause(project):
    project.handlers("""
        @router.on("shops", "keyed", key=lambda event: "same")
        def keyed(event):
            ran(event, tenant=event.tenant)
            hold()

        @router.on("shops", "limited", tenant_concurrency=2)
        def limited(event):
            ran(event, tenant=event.tenant)
            hold()
    """)
    add("paused")
    project.run("pause", "shops", "--tenant", "paused")
    for name in ("acme", "zeta", "paused"):
        project.put("shops", "keyed", "k1", "k2", tenant=name)
        project.put("shops", "limited", *range(5), tenant=name)
    project.worker("--concurrency", 16)
    project.wait_runs(6)
    found = json.loads(project.run("stats", "--json").stdout)["sources"][0]["tenants"]
    assert (set(found["delayed"]), found["paused"]) == ({"acme", "zeta", "paused"}, ["paused"])
    assert [len(project.runs(tenant=name)) for name in ("acme", "zeta", "paused")] == [3, 3, 0]
    project.release()
    wait_for(lambda: project.counts("shops")["done"] == 14)
    project.run("resume", "shops", "--tenant", "paused")
    wait_for(lambda: project.counts("shops")["done"] == 21)


def test_one_tenants_dead_letters_are_named_replayed_and_discarded(project):
    project.handlers("""
        @router.on("shops")
        def handle(event):
            if not released():
                raise Reject("not yet")
    """)
    project.serve()
    for name in ("acme", "zeta", "kept"):
        add(name)
        assert post(project, name, "1").status == 200
    project.drain()
    wait_for(lambda: project.store.redis.keys(keys.BUSIEST + "*"))
    stats = project.run("stats").stdout
    assert "busiest" in stats
    assert "zeta    failing  1 of handlers.handle: Reject: not yet" in stats
    project.release()
    project.run("events", "replay", "--tenant", "acme", "--yes")
    project.run("events", "discard", "--tenant", "zeta", "--yes")
    project.drain()
    statuses = [status_of(project, "shops", "1", name) for name in ("acme", "zeta", "kept")]
    assert statuses == ["done", None, "dead"]


def test_the_key_is_required_and_can_be_rotated(project):
    project.run("tenants", "put", "shops", "acme", input=secret_of("acme") + "\n")
    for command, key, cause in [
        ("serve", None, "is not set"),
        ("serve", NEW_KEY, "lacks a key"),
        ("worker", NEW_KEY, "lacks a key"),
    ]:
        done = project.run(command, env={"HOOKGATE_ENCRYPTION_KEY": key}, check=False)
        assert done.returncode
        assert f"HOOKGATE_ENCRYPTION_KEY {cause}" in done.stdout + done.stderr
    project.run("tenants", "rekey", env={"HOOKGATE_ENCRYPTION_KEY": f"{NEW_KEY}, {KEY}"})
    project.serve(env={"HOOKGATE_ENCRYPTION_KEY": NEW_KEY})
    assert post(project, "acme", "1").status == 200
    with pytest.raises(HookgateError, match="lacks a key"):
        add("written-with-the-old-key")


def test_a_record_that_is_copied_to_another_tenant_does_not_open(project):
    add("acme")
    redis, key = project.store.redis, keys.TENANTS + "shops"
    redis.hset(key, "zeta", redis.hget(key, "acme"))
    project.serve()
    assert post(project, "zeta", "1", secret_of("acme")).status == 503


@pytest.mark.parametrize(
    ("source", "tenant", "given", "cause"),
    [
        ("shop", "acme", {"secret": "s"}, "no source named"),
        ("shops", "a/b", {"secret": "s"}, "part of its URL"),
        ("shops", 7, {"secret": "s"}, "must be text"),
        ("shops", "acme", {}, "needs a secret"),
        ("shops", "acme", {"secret": " "}, "blank"),
        ("shops", "acme", {"secret": b"s"}, "must be text"),
        ("store", "7", {"secret": "s"}, "only api_token"),
    ],
)
def test_bad_input_names_its_cause(project, source, tenant, given, cause):
    with pytest.raises(HookgateError, match=cause):
        tenants.put(source, tenant, **given)


def test_tenants_have_their_own_secrets_urls_and_verify_tokens(project):
    names = ["discord", "meta", "square"]  # tests/senders has the whole catalogue
    tables = "".join(f'[sources.{n}]\nsender = "{n}"\ntenant = "url"\n' for n in names)
    with_tenants(project, sources=tables, top='public_url = "https://hooks.example.com"')
    project.serve()
    for name in names:
        sender = receiver_of(project.config, name).sender
        public, private = sender.make_secret()
        tenants.put(name, "acme", secret=public, verify_token="acmes-word")
        tenants.put(name, "zeta", secret=sender.make_secret()[0], verify_token="zetas-word")
        signed = sign(sender, private, "a", url=f"https://hooks.example.com/hooks/{name}/acme")
        replies = [
            request(project.port, "POST", f"/hooks/{name}/{tenant}", signed.body, signed.headers)
            for tenant in ("acme", "zeta")
        ]
        assert (name, replies[0].status // 100, replies[1].status) == (name, 2, 401)
    query = "hub.mode=subscribe&hub.verify_token=acmes-word&hub.challenge=123"
    assert request(project.port, "GET", f"/hooks/meta/acme?{query}").text == "123"
    assert request(project.port, "GET", f"/hooks/meta/zeta?{query}").status // 100 == 4

"""Every route, as each kind of caller. A new route is walked as soon as it exists."""

import io
import time
from types import SimpleNamespace

import pytest

from hookgate import endpoints, tenants
from hookgate.console.app import create_app
from hookgate.senders import Delivery
from hookgate.store.redis import keys
from tests.console.clients import API, bearer, every_route, pages_of
from tests.console.scenes import hookgate, settle, snapshot, text_of
from tests.harness import wait_for
from tests.tenants.helpers import LOOPBACK, customer_server, with_tenants

NOBODY = {"Authorization": ""}
SOURCES = """
[sources.shop]
sender = "github"
tenant = "url"

[sources.hidden-source]
sender = "github"
tenant = "url"
"""
SSO = """
[console.oidc]
issuer = "http://127.0.0.1:9"
client_id = "hookgate"
client_secret_env = "SECRET"
viewers = ["*@example.com"]
"""
# Adding to this is a decision: the view must keep a tenant to its own.
FOR_TENANTS = {
    *("get_me", "get_description", "list_events", "get_event", "get_body", "replay_event"),
    *("export_events", "follow_events", "start_task", "preview_task", "list_tasks", "get_task"),
    *("cancel_task", "list_endpoints", "get_endpoint", "put_endpoint", "rotate_endpoint"),
    *("remove_endpoint", "list_attempts"),
}


@pytest.fixture
def scene(project, open_console):
    """Two tenants with the same IDs and keys. `rival` is in all that acme must not see."""
    with_tenants(project, LOOPBACK, SOURCES)
    for tenant in ("rival", "acme"):
        tenants.put("shop", tenant, secret=f"the-secret-of-{tenant}")
        endpoints.put(tenant, "main", url=f"http://127.0.0.1:9/{tenant}?token=of-rival-or-not")
    for id in range(3):
        for tenant in ("acme", "rival"):
            headers = {"x-signature": "rival could be forged with this"}
            project.put("shop", "order", id, data={"of": tenant}, headers=headers, tenant=tenant)
    settle(project, "shop", "dead", error="KeyError: rival", key="customer")
    client = open_console()
    order = {"action": "replay", "filters": {"tenant": "rival", "id": "2"}}
    task = client.post(f"{API}/tasks", json=order).json["id"]
    wait_for(lambda: client.get(f"{API}/tasks/{task}").json["state"] == "finished")
    own, other = (keys.event_job("shop", "0", tenant) for tenant in ("acme", "rival"))
    return SimpleNamespace(client=client, task=task, own=own, other=other)


def walk(client, headers, **names):
    """Each route's reply to a request that would do harm."""
    form = {"status": "dead", "as_of": int(time.time() * 1e6) + 10**7}
    bodies = {
        "start_task": {"action": "replay", "filters": {"tenant": "rival"}},
        "preview_task": {"action": "replay", "filters": {"tenant": "rival"}},
        "put_endpoint": {"url": "http://127.0.0.1:9/stolen"},
    }
    for rule, method, path in every_route(client.application, **names):
        view = rule.endpoint.removeprefix("api.")
        given = {"json": bodies.get(view, {})} if path.startswith(API) else {"data": form}
        yield view, method, client.open(path, method=method, headers=headers, **given)


@pytest.mark.parametrize("has_sso", [False, True])
def test_with_no_credentials_only_health_and_signing_in_answer(scene, project, has_sso):
    project.configure(LOOPBACK + SSO * has_sso, sources=SOURCES)
    client, before = create_app(project.config).test_client(), snapshot(project.store.redis)
    answered = set()
    for view, _, reply in walk(client, NOBODY, job=scene.other, tenant="rival", id=scene.task):
        with reply:
            answered |= {view} if reply.status_code != 401 else set()
    assert answered == {"alive", *(["static", "signin.start", "signin.finish"] if has_sso else [])}
    assert snapshot(project.store.redis) == before


def test_a_viewer_reads_everything_and_changes_nothing(scene, project):
    viewer = bearer("support")
    before, refused = snapshot(project.store.redis), set()
    for view, method, reply in walk(scene.client, viewer, job=scene.own, id=scene.task):
        assert reply.status_code not in (401, 500, 503), view
        if method not in ("GET", "HEAD"):
            assert reply.status_code == 403, view
        elif reply.status_code == 403:
            refused.add(view.removeprefix("rq_dashboard."))
    assert refused <= {"actions.confirm", "delete_job_view", "empty_queue", "compact_queue"}
    assert snapshot(project.store.redis) == before


def test_a_metrics_token_opens_only_the_metrics_even_with_redis_down(scene, redis_server):
    scraper = bearer("prometheus", role="metrics")
    replies = walk(scene.client, scraper, job=scene.own)
    assert {view for view, _, reply in replies if reply.status_code != 403} == {"alive", "metrics"}
    assert "hookgate_redis_up 1.0" in scene.client.get("/metrics", headers=scraper).text
    redis_server.kill()
    assert "hookgate_redis_up 0.0" in scene.client.get("/metrics", headers=scraper).text
    reply = scene.client.get(f"{API}/events", headers=scraper)
    assert (reply.status_code, "127.0.0.1" in reply.text) == (503, False)


def test_a_tenants_token_reaches_nothing_of_another_or_of_the_whole(scene, project):
    acme = bearer("acme", "--tenant", "acme", role="operator")
    before, answered = snapshot(project.store.redis), set()
    for view, _, reply in walk(scene.client, acme, job=scene.other, tenant="rival", id=scene.task):
        assert reply.status_code in ((200, 403, 404) if view in FOR_TENANTS else (200, 403)), view
        assert "rival" not in reply.text and "hidden-source" not in reply.text, view
        answered |= {view} if reply.status_code == 200 else set()
    lists = {"list_events", "export_events", "follow_events", "list_tasks", "list_endpoints"}
    assert answered == {"alive", "get_me", "get_description", *lists}
    assert snapshot(project.store.redis) == before

    for view, method, reply in walk(scene.client, acme, job=scene.own):
        assert "rival" not in reply.text, view
        assert reply.status_code == 403 or view in {"alive", *FOR_TENANTS}, (view, method)


def test_a_tenants_filters_errors_and_cursors_tell_nothing_of_others(scene, project):
    client, acme = scene.client, bearer("acme", "--tenant", "acme")

    def get(path, **parameters):
        return client.get(f"{API}/{path}", query_string=parameters, headers=acme)

    jobs = [keys.event_job("shop", str(id), "acme") for id in range(3)]
    own_times = {str(hit.received) for hit in project.store.history.look_up(jobs)}
    for filters, count in [({}, 3), ({"key": "customer"}, 3), ({"id": "1"}, 1), ({"q": 0}, None)]:
        if count is None:
            assert get("events", **filters).status_code == 400
            continue
        for path in ("events", "export"):
            found = pages_of(client, path, "events", acme, limit=1, **filters)
            assert [event["tenant"] for event in found] == ["acme"] * count
            assert get(path, limit=1, **filters).json["next"] in {None, *own_times}
    assert get("events", contains="rival").json == {"events": [], "next": None}
    assert get("events", source="hidden-source").json == get("events", source="none").json
    assert get("events", cause="a").status_code == get("events", tenant="rival").status_code == 403
    assert get(f"events/{scene.other}").json == get(f"events/shop-{'0' * 32}").json

    cursor = get("feed").json["next"]
    project.put("shop", "order", "new", tenant="rival")
    assert get("feed").json["next"] == get("feed", cursor=cursor).json["next"] == cursor
    project.put("shop", "order", "new", tenant="acme")
    assert [e["tenant"] for e in get("feed", cursor=cursor).json["events"]] == ["acme"]


def test_a_tenant_replays_only_its_own_and_only_what_has_not_succeeded(scene, project):
    client, acme = scene.client, bearer("acme", "--tenant", "acme", role="operator")
    order = {"action": "replay", "filters": {"status": ["dead"]}}
    for more in ({"all": True}, {"handler": "handlers.book"}, {"action": "discard"}):
        assert client.post(f"{API}/tasks", json=order | more, headers=acme).status_code == 403
    erase = order | {"action": "erase"}
    assert client.post(f"{API}/tasks/preview", json=erase, headers=acme).status_code == 403
    replay = f"{API}/events/{scene.own}/replay"
    assert client.post(replay, json={"all": True}, headers=acme).status_code == 403
    assert client.post(f"{API}/tasks/preview", json=order, headers=acme).json["count"] == 3
    task = client.post(f"{API}/tasks", json=order, headers=acme).json["id"]
    wait_for(lambda: client.get(f"{API}/tasks/{task}", headers=acme).json["state"] == "finished")
    assert {e["tenant"] for e in pages_of(client, "events", "events", status="dead")} == {"rival"}
    assert [t["id"] for t in client.get(f"{API}/tasks", headers=acme).json["tasks"]] == [task]


def test_a_tenant_cannot_release_what_is_held_for_review(scene, project):
    client, acme = scene.client, bearer("acme", "--tenant", "acme", role="operator")
    intake = project.store.intake
    for id in ("first", "again"):
        delivery = Delivery(id, "order", b"{}", fingerprint="f" * 32)
        intake.write([intake.entry("shop", delivery, {}, 60, "review", tenant="acme")])
    held = project.wait_status("shop", "again", "dead")
    assert client.post(f"{API}/events/{held.job}/replay", headers=acme).status_code == 403
    order = {"action": "replay", "filters": {"status": ["dead"]}}
    assert client.post(f"{API}/tasks/preview", json=order, headers=acme).json["count"] == 3
    task = client.post(f"{API}/tasks", json=order, headers=acme).json["id"]
    wait_for(lambda: client.get(f"{API}/tasks/{task}").json["state"] == "finished")
    assert client.get(f"{API}/tasks/{task}").json["results"] == {"replayed": 3, "repeat": 1}
    assert client.post(f"{API}/events/{held.job}/replay").json == {"result": "replayed"}


def test_a_tenant_cannot_have_text_hidden_as_if_it_were_its_secret(scene):
    client, acme = scene.client, bearer("acme-portal", "--tenant", "acme", role="operator")
    for text in ("token:acme-portal", scene.other):
        endpoint = {"url": f"http://127.0.0.1:9/?{text}"}
        client.put(f"{API}/tenants/acme/endpoints/main", json=endpoint, headers=acme)
    assert client.get(f"{API}/audit").json["changes"][0]["actor"] == "token:acme-portal"
    assert client.get(f"{API}/events/{scene.other}").json["job"] == scene.other


def test_a_token_for_one_source_does_not_see_the_same_name_in_another(scene, project):
    project.put("hidden-source", "order", 7, tenant="acme")
    client, acme = scene.client, bearer("acme", "--tenant", "acme", "--source", "shop")
    assert {e["source"] for e in pages_of(client, "events", "events", acme)} == {"shop"}
    job = keys.event_job("hidden-source", "7", "acme")
    assert client.get(f"{API}/events/{job}/body", headers=acme).status_code == 404
    assert client.get(f"{API}/endpoints", headers=acme).status_code == 403


def test_a_tenant_manages_its_endpoint_and_sees_its_replies(project, open_console):
    with_tenants(project, LOOPBACK, SOURCES)
    client = open_console()
    made = client.post(f"{API}/tokens", json={"name": "a", "role": "operator", "tenant": "a/b"})
    acme, address = {"Authorization": f"Bearer {made.json['secret']}"}, "tenants/a/b/endpoints/main"
    with customer_server() as customer:
        customer.answer = lambda _: 410
        saved = client.put(f"{API}/{address}", json={"url": customer.url}, headers=acme).json
        assert saved["secret"].startswith("whsec_")
        project.put("app", "order.paid", 1, tenant="a/b")
        project.drain()
    [event] = client.get(f"{API}/events", headers=acme).json["events"]
    assert (event["status"], "HTTP 410" in event["error"]) == ("dead", True)
    assert client.get(f"{API}/{address}", headers=acme).json["state"] == "disabled"
    assert "HTTP 410" in client.get(f"{API}/{address}/attempts", headers=acme).text
    again = client.put(f"{API}/{address}", headers=acme).json
    assert (again["endpoint"]["state"], again["secret"]) == ("enabled", None)
    client.post(f"{API}/events/{event['job']}/replay")
    assert "Replayed by admin" in text_of(client.get(f"/events/{event['job']}"))
    for path in (f"events/{event['job']}", f"{address}/attempts", "export"):
        shown = client.get(f"{API}/{path}", headers=acme).text
        assert ("replayed" in shown, "admin" in shown) == (True, False), path


def test_a_reply_that_quotes_an_endpoints_url_is_stored_without_its_token(project):
    def quote(request):
        request.send_response(410)
        request.send_header("content-length", str(len(request.path)))
        request.end_headers()
        request.wfile.write(request.path.encode())
        request.wfile = io.BytesIO()  # for the server's own reply
        return 410

    with_tenants(project, LOOPBACK)
    with customer_server() as customer:
        customer.answer = quote
        endpoints.put("acme", "main", url=f"{customer.url}/in?token=of-this-url")
        project.put("app", "order.paid", 1, tenant="acme")
        project.drain()
    assert "/in?[secret]" in project.event("app", 1).handlers[0].attempts[0].detail


def test_a_token_is_stored_hashed_and_ends_when_revoked_or_expired(client, project):
    lasting, brief = bearer("ci", role="operator"), bearer("brief", "--expires", "0.5s")
    secret = lasting["Authorization"].split()[1]
    stored = project.store.redis.hgetall("hookgate:registry:tokens")
    shown = hookgate("tokens", "list", "--json").output + hookgate("audit", "--json").output
    assert len(stored) == 2 and secret[4:] not in f"{stored}{shown}"
    assert "already" in hookgate("tokens", "create", "ci", "--role", "viewer", code=1).output
    assert client.get(f"{API}/me", headers=lasting).json["name"] == "token:ci"
    wait_for(lambda: client.get(f"{API}/me", headers=brief).status_code == 401)
    assert "expired" in hookgate("tokens", "list").output

    lasting_access = {"name": "mine", "role": "operator"}
    assert client.post(f"{API}/tokens", json=lasting_access, headers=lasting).status_code == 400
    assert client.delete(f"{API}/tokens/brief", headers=lasting).status_code == 403
    hookgate("tokens", "revoke", "ci")
    assert client.get(f"{API}/me", headers=lasting).status_code == 401
    assert "no token named" in hookgate("tokens", "revoke", "ci", code=1).output


@pytest.mark.parametrize(
    "options",
    [("--tenant", ""), ("--source", "shop"), ("--expires", "soon"), ("--expires", "0s")],
    ids=" ".join,
)
def test_a_mistake_makes_no_wider_token(project, options):
    hookgate("tokens", "create", "ci", "--role", "viewer", *options, code=1)
    assert project.store.tokens.page(0) == ([], 0)

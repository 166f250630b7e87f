"""One set of checks, for `hookgate serve` and for each framework under each server."""

import hashlib
import json
import random
import signal
import socket
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import flask
import pytest
from starlette.applications import Starlette
from starlette.routing import Mount, Route
from starlette.testclient import TestClient

from hookgate import tenants
from hookgate.errors import ConfigError
from hookgate.senders import SENDERS, sign
from hookgate.web import django_view, flask_view, ingress_app, starlette_view
from tests.harness import SECRET, request, wait_for
from tests.ingress.sockets import PUBLIC_URL, connect, source, status_on
from tests.web.hosts import HOSTS, start_host

SOURCES = (
    source("github", "github", 'path = "/in/github"\nmax_body = 4_000_000')
    + source("slack", "slack", 'path = ["/in/slack", "/other"]')
    + source("twilio", "twilio", 'path = "/in/twilio"')
    + source("hasty", "github", 'path = "/in/hasty"\ntime_limit = 0.2')
    + '[sources.shops]\nsender = "shopify"\ntenant = "url"\npath = "/in/shops"\n'
)
UNSET = '[sources.unset]\nsender = "github"\nsecret_env = "NO_SUCH_VARIABLE"\n'
HANDLERS = """
    import hashlib

    @router.on("github")
    @router.on("twilio")
    @router.on("shops")
    def echo(event):
        digest = hashlib.sha256(event.body).hexdigest()
        headers = dict(event.headers)
        ran(event, digest=digest, tenant=event.tenant, query=event.query, headers=headers)

    @router.reply("slack", "view_submission")
    def validate(event):
        return {"response_action": "clear"}
"""


class Shell:
    def __init__(self, project, redis_server, name):
        code, command, self.prefix = HOSTS[name]
        self.project, self.redis, self.name = project, redis_server, name
        self.process = start_host(project, code, command)

    def send(self, path, body, headers, method="POST"):
        return request(self.project.port, method, f"{self.prefix}/{path}", body, headers)

    def post(self, name, type, data=None, *, headers=None, **options):
        signed = self.project.signed(name, type, data, **options)
        return self.send(name, signed.body, signed.headers | (headers or {}))

    def run_of(self, id):
        [run] = self.project.wait_runs(1, id=id)
        return run

    def total(self, name):
        return int(self.redis.client.hget("hookgate:totals", name) or 0)


def a_200_means_stored_byte_for_byte(shell):
    over_djangos_limit = 3_500_000
    for size in (0, 20, 65_536, 65_537, 2**20 + 65_537, over_djangos_limit):
        body = random.Random(size).randbytes(size)
        assert shell.post("github", "push", body, id=f"size-{size}").status == 200
        assert shell.project.event("github", f"size-{size}")
        assert shell.run_of(f"size-{size}")["digest"] == hashlib.sha256(body).hexdigest()


def a_chunked_body_is_whole_or_refused(shell):
    signed = shell.project.signed("github", "push", bytes(200_000), id="chunked")
    pieces = iter([signed.body[:10], signed.body[10:]])
    can_pass_it_on = shell.name != "flask-uvicorn"
    assert shell.send("github", pieces, signed.headers).status == (200 if can_pass_it_on else 411)


def half_a_body_is_not_stored_and_its_retry_is(shell):
    """The half is signed, to stand for a sender whose token does not cover the body."""
    for size in (10, 100_000):
        id, whole = f"cut-{size}", bytes(2 * size)
        half = shell.project.signed("github", "push", whole[:size], id=id)
        fields = half.headers | {"host": "x", "content-length": len(whole)}
        head = "".join(f"{name}: {value}\r\n" for name, value in fields.items())
        with connect(shell.project) as link, suppress(ConnectionError):
            link.sendall(f"POST {shell.prefix}/github HTTP/1.1\r\n{head}\r\n".encode() + half.body)
            link.shutdown(socket.SHUT_WR)
            link.recv(100)
        assert shell.post("github", "push", whole, id=id).status == 200
        assert shell.run_of(id)["digest"] == hashlib.sha256(whole).hexdigest()


def a_body_that_the_host_has_looked_at_is_whole(shell):
    assert shell.post("github", "push", b"{}", headers={"x-read-first": "1"}).status == 200


def headers_and_the_query_are_kept(shell):
    url = "https://hooks.example.com/in/twilio?order=A%2F1&name=Ren%C3%A9e"
    signed = sign(SENDERS["twilio"], SECRET, "message.sent", {"MessageSid": "SM1"}, url=url)
    headers = signed.headers | {"x-author": "山田".encode(), "cookie": "a=hush"}
    assert shell.send(f"twilio?{signed.query}", signed.body, headers).status == 200
    [run] = shell.project.wait_runs(1, query={"order": "A/1", "name": "Renée"})
    assert run["headers"]["content-type"] == signed.headers["content-type"]
    assert run["headers"]["x-author"] == "山田" and "cookie" not in run["headers"]


def copies_at_once_run_once(shell):
    with ThreadPoolExecutor(12) as pool:
        replies = list(pool.map(lambda _: shell.post("github", "push", id="copied"), range(12)))
    assert {reply[:2] for reply in replies} == {(200, "")}
    assert {len(reply.headers.get_all("x-host", "1")) for reply in replies} == {1}
    assert shell.project.wait_status("github", "copied", "done").duplicates == 11
    shell.run_of("copied")


def refusals_name_their_cause_and_are_counted(shell):
    signed = shell.project.signed("github", "push", id="refused")
    forged = shell.send("github", b"{}", signed.headers)
    assert forged[:2] == (401, "the signature does not match: check the secret\n")
    assert forged.headers["content-type"].startswith("text/plain")
    assert shell.post("slack", "message", now=time.time() - 600).status == 401
    with connect(shell.project) as link, ThreadPoolExecutor(1) as pool:
        head = f"POST {shell.prefix}/github HTTP/1.1\r\nhost: x\r\ncontent-length: 4000001\r\n\r\n"
        pool.submit(link.sendall, head.encode() + bytes(4_000_001))  # a server may stop reading
        assert status_on(link) == 413
    assert shell.project.event("github", "refused") is None
    for name in ("github:rejected:bad_signature", "github:rejected:too_large"):
        wait_for(lambda name=name: shell.total(name) == 1)


def a_handshake_and_a_handler_reply(shell):
    challenge = shell.post("slack", "url_verification", {"challenge": "abc"})
    assert json.loads(challenge.text) == {"challenge": "abc"}
    reply = wait_for(lambda: (reply := shell.post("slack", "view_submission")).text and reply)
    assert json.loads(reply.text) == {"response_action": "clear"}
    assert reply.headers["content-type"] == "application/json"


def tenants_are_apart(shell):
    for name in ("acme", "globex"):
        tenants.put("shops", name, secret=f"secret-of-{name}")
    signed = sign(SENDERS["shopify"], "secret-of-acme", "orders/create", id="order")
    sent = {
        t: shell.send(f"shops/{t}", signed.body, signed.headers) for t in ("globex", "x", "acme")
    }
    assert [reply.status for reply in sent.values()] == [401, 404, 200]
    assert shell.run_of("order")["tenant"] == "acme"


def no_redis_means_503_and_it_recovers(shell):
    shell.redis.kill()
    reply = shell.post("hasty", "push", id="outage")
    assert (reply.status, reply.headers["retry-after"]) == (503, "5")
    shell.redis.start()
    wait_for(lambda: shell.post("hasty", "push", id="outage").status == 200)


CHECKS = [
    a_200_means_stored_byte_for_byte,
    a_chunked_body_is_whole_or_refused,
    half_a_body_is_not_stored_and_its_retry_is,
    a_body_that_the_host_has_looked_at_is_whole,
    headers_and_the_query_are_kept,
    copies_at_once_run_once,
    refusals_name_their_cause_and_are_counted,
    a_handshake_and_a_handler_reply,
    tenants_are_apart,
    no_redis_means_503_and_it_recovers,
]


@pytest.mark.parametrize("name", HOSTS)
def test_each_shell_keeps_the_same_promises(project, redis_server, name):
    """One test for all the checks, since starting the servers takes longer than they do."""
    project.set_env(HOOKGATE_ENCRYPTION_KEY=SECRET)
    project.configure(sources=SOURCES + UNSET * (name != "serve"), top=PUBLIC_URL)
    project.handlers(HANDLERS)
    shell = Shell(project, redis_server, name)
    project.worker()
    before = request(project.port, "GET", "/state")
    for check in CHECKS:
        check(shell)
    if name != "serve":
        assert request(project.port, "GET", "/state")[:2] == (200, before.text)
        assert shell.send("unset", b"{}", {}).status == 503
        assert "NO_SUCH_VARIABLE is not set" in shell.process.output
        assert "HOST hookgate INFO delivery source='github' id='copied'" in shell.process.output
    assert shell.send("github", b"{}", {}).status == 401
    shell.process.send_signal(signal.SIGTERM)
    shell.process.wait(30)
    if "uvicorn" not in name:  # which ends by a signal, with no chance to flush
        assert shell.total("github:rejected:missing_header") == 1
    assert SECRET not in shell.process.output


@pytest.mark.parametrize("view", [starlette_view, django_view, flask_view])
def test_a_view_for_no_source_is_refused_at_import(project, view):
    with pytest.raises(ConfigError, match="no source named 'stripe'; the configuration has: git"):
        view("stripe")


def test_a_test_client_with_a_loop_for_each_request_leaves_nothing_behind(project, redis_server):
    client = TestClient(Starlette(routes=[Mount("/in", ingress_app())]))
    for number in range(30):
        signed = project.signed("github", "push", id=str(number))
        assert client.post(
            "/in/hooks/github", content=signed.body, headers=signed.headers
        ).is_success
    assert project.counts("github") == {"queued": 30}
    assert len(redis_server.client.client_list()) < 8


def test_a_redis_url_that_cannot_be_read_is_our_503_in_every_host(project, caplog):
    project.set_env(REDIS_URL="redis://:pass/word@127.0.0.1")
    routes = [Mount("/in", ingress_app()), Route("/v", starlette_view("shop"), methods=["POST"])]
    client, app = TestClient(Starlette(routes=routes)), flask.Flask(__name__)
    app.add_url_rule("/v", view_func=flask_view("shop"))
    for reply in (client.post("/in/hooks/shop"), client.post("/v"), app.test_client().post("/v")):
        assert (reply.status_code, reply.headers["retry-after"]) == (503, "5")
    assert client.get("/in/readyz").status_code == 503
    assert caplog.text.count("REDIS_URL must look like") == 4
    assert "pass/word" not in caplog.text


@pytest.mark.parametrize(
    ("path", "cause"),
    [
        ("stripe", "must be like"),
        ("/a?b=1", "must be like"),
        ("/hooks/github/", "belongs to github"),
        ("/readyz", "belongs to the ingress"),
    ],
)
def test_a_path_that_cannot_work_is_refused(project, path, cause):
    with pytest.raises(ConfigError, match=cause):
        project.configure(f'path = "{path}"')

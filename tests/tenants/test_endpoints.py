"""Tenants' endpoints, through real workers, against servers on loopback."""

import json
import select
import socket
import socketserver
import ssl
import subprocess
import threading

import pytest
from standardwebhooks import Webhook, WebhookVerificationError

from hookgate import HookgateError, endpoints, publish
from tests.harness import program, wait_for
from tests.tenants.helpers import LOOPBACK, customer_server, status_of, with_tenants

ON_DISABLED = "@router.on('app', 'endpoint.disabled')\ndef note(event): ran(event, **event.json)"


def deliver(project, id, status="done", tenant="acme", type="order.paid"):
    publish(type, {"for": tenant}, id, tenant=tenant)
    wait_for(lambda: status_of(project, "app", id, tenant) == status, 20)
    return project.store.history.get("app", id, tenant)


def test_an_event_reaches_its_tenants_matching_endpoints_and_no_others(project, customer):
    secrets = {
        f"/{tenant}/{name}": endpoints.put(
            tenant, name, url=f"{customer.url}/{tenant}/{name}", events=[pattern]
        )
        for tenant in ("acme", "zeta")
        for name, pattern in (("all", "*"), ("orders", "order.*"), ("users", "user"))
    }
    project.worker()
    deliver(project, "1")
    deliver(project, "1", tenant="zeta", type="user.left")
    publish("order.paid", {}, "nobodys")
    project.wait_status("app", "nobodys", "unhandled")
    paths = sorted(path for path, *_ in customer.seen)
    assert paths == ["/acme/all", "/acme/orders", "/zeta/all", "/zeta/users"]
    for path, body, headers in customer.seen:
        assert Webhook(secrets[path]).verify(body, headers) == {"for": path.split("/")[1]}
        with pytest.raises(WebhookVerificationError):
            Webhook(secrets["/acme/users"]).verify(body, headers)
    assert len({headers["webhook-id"] for *_, headers in customer.seen}) == 2


def test_the_list_gives_each_tenant_its_own_endpoints(project):
    made = [(f"t{n:03}", "ab"[n % 2], f"h{n}.example.com", [f"type{n}"]) for n in range(205)]
    made.insert(1, ("t000", "b", "second.example.com", ["*"]))
    for tenant, name, host, events in reversed(made):
        endpoints.put(tenant, name, url=f"https://{host}/", events=events)
    listed = map(json.loads, project.run("endpoints", "list", "--json").stdout.splitlines())
    assert [(e["tenant"], e["name"], e["host"], e["events"]) for e in listed] == made


def test_a_secret_stays_over_a_put_and_overlaps_in_a_rotation(project, customer):
    old = project.run("endpoints", "put", "acme", "main", "--url", customer.url).stdout.strip()
    assert endpoints.put("acme", "main", events=["order"]) == old
    new = endpoints.rotate("acme", "main")
    publish("order.paid", {}, tenant="acme")
    project.drain()
    newest = endpoints.rotate("acme", "main", overlap=0)
    publish("order.paid", {}, tenant="acme")
    project.drain()
    both, alone = (seen[1:] for seen in customer.seen)
    for secret in (old, new):
        Webhook(secret).verify(*both)
        with pytest.raises(WebhookVerificationError):
            Webhook(secret).verify(*alone)
    Webhook(newest).verify(*alone)
    assert newest not in project.run("endpoints", "list", "--json").stdout


@pytest.mark.parametrize(
    ("status", "reason"), [(410, "410"), (500, "every request"), (307, "every request")]
)
def test_it_is_disabled_and_its_events_are_kept_for_replay(project, customer, status, reason):
    with_tenants(project, LOOPBACK + f"retry_for = {60 if status == 410 else 2}")
    project.handlers(ON_DISABLED)
    endpoints.put("acme", "main", url=customer.url)
    customer.answer = lambda request: status
    project.worker()
    deliver(project, "1", "dead")
    [told] = project.wait_runs(1, timeout=10)
    assert (told["tenant"], told["endpoint"], reason in told["reason"]) == ("acme", "main", True)
    assert reason in endpoints.of("acme")[0].disabled
    assert {path for path, *_ in customer.seen} == {"/"}
    customer.seen.clear()
    deliver(project, "2", "dead")
    assert customer.seen == []
    customer.answer = lambda request: 200
    endpoints.put("acme", "main")
    project.run("events", "replay", "--tenant", "acme", "--yes")
    wait_for(lambda: project.counts("app") == {"done": 3})
    assert (len(customer.seen), len(project.runs())) == (2, 1)


def test_one_that_hangs_holds_up_no_other_and_a_removed_one_gets_nothing(project, customer):
    released = threading.Event()
    customer.answer = lambda request: 200 if request.path == "/" or released.wait(60) else 500
    endpoints.put("acme", "hangs", url=customer.url + "/hangs", events=["slow"])
    endpoints.put("acme", "main", url=customer.url, events=["order"])
    for _ in range(20):
        publish("slow", {}, tenant="acme")
    worker = project.worker("--concurrency", 1)
    wait_for(lambda: len(customer.seen) == 8)
    deliver(project, "1")
    assert len(customer.seen) == 9
    assert endpoints.remove("acme", "hangs")
    worker.terminate()
    wait_for(lambda: worker.lines("stopping"))
    released.set()
    worker.wait()
    project.drain()
    assert (project.counts("app"), len(customer.seen)) == ({"done": 21}, 9)


def test_a_worker_with_no_key_does_not_start_once_there_are_endpoints(project, customer):
    endpoints.put("acme", "main", url=customer.url)
    done = project.run("worker", env={"HOOKGATE_ENCRYPTION_KEY": None}, check=False)
    assert "HOOKGATE_ENCRYPTION_KEY is not set" in done.stdout + done.stderr


@pytest.mark.parametrize(
    ("given", "cause"),
    [({"url": None}, "give its url"), ({"events": "order"}, "list"), ({"secret": "a"}, "whsec_")],
)
def test_bad_input_names_its_cause(project, customer, given, cause):
    with pytest.raises(HookgateError, match=cause):
        endpoints.put("acme", "main", **{"url": customer.url} | given)


@pytest.fixture
def secure(project, tmp_path):
    """A customer's server, with a certificate for the name localhost and for no address."""
    key, certificate = tmp_path / "key.pem", tmp_path / "certificate.pem"
    command = [program("openssl"), "req", "-x509", "-newkey", "ed25519", "-nodes"]
    command += ["-subj", "/CN=localhost", "-addext", "subjectAltName=DNS:localhost"]
    subprocess.run([*command, "-keyout", key, "-out", certificate], check=True, capture_output=True)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(certificate, key)
    project.set_env(SSL_CERT_FILE=str(certificate))
    with customer_server(tls) as server:
        yield server


@pytest.fixture
def proxy(secure):
    """Notes where it is asked to go, and leads only to `secure`."""

    class Tunnel(socketserver.BaseRequestHandler):
        def handle(self):
            server.asked.append(self.request.recv(65536).split()[1].decode())
            with socket.create_connection(secure.server_address) as onward:
                self.request.sendall(b"HTTP/1.1 200 OK\r\n\r\n")
                other = {onward: self.request, self.request: onward}
                while data := (ready := select.select(list(other), [], [])[0][0]).recv(65536):
                    other[ready].sendall(data)

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Tunnel) as server:
        server.asked, server.daemon_threads = [], True
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        yield server
        server.shutdown()


@pytest.mark.parametrize("is_proxied", [False, True])
def test_a_name_is_judged_by_its_address_when_it_is_called(project, secure, proxy, is_proxied):
    port = secure.server_port
    if is_proxied:
        project.set_env(https_proxy=f"http://127.0.0.1:{proxy.server_address[1]}")
    endpoints.put("acme", "main", url=f"https://localhost:{port}/in?token=of-the-url")
    publish("order.paid", {}, "allowed", tenant="acme")
    project.drain()
    [(path, _, headers)] = secure.seen
    assert (path, headers.get("Host") or headers["host"]) == (
        "/in?token=of-the-url",
        f"localhost:{port}",
    )
    assert proxy.asked == [f"127.0.0.1:{port}"] * is_proxied

    with_tenants(project)
    if is_proxied:
        project.set_env(https_proxy=f"http://127.0.0.1:{proxy.server_address[1]}")
    worker = project.worker()
    error = deliver(project, "refused", "retrying").handlers[0].attempts[0].detail
    assert "its address is refused" in error
    assert (len(secure.seen), len(proxy.asked)) == (1, is_proxied)
    assert "of-the-url" not in json.dumps(error) + worker.output

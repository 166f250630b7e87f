"""A project with tenants, and a customer's server."""

import os
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from hookgate.config.sources import sender_of
from hookgate.senders import sign
from hookgate.store.registry.keys import KEY_COUNTS
from hookgate.store.registry.tenants import Tenant, Tenants
from tests.harness import request

KEY = "whsec_a2V5LWZvci10ZW5hbnRzLXRoaXJ0eS10d28tYnl0ZXM="
SOURCES = """
[sources.shops]
sender = "github"
tenant = "url"

[sources.store]
sender = "github"
secret_env = "SECRET"
tenant = "body:installation.id"
"""
LOOPBACK = '[endpoints]\nallow = ["127.0.0.1/32"]\n'


def with_tenants(project, more="", sources=SOURCES, **options):
    project.set_env(HOOKGATE_ENCRYPTION_KEY=KEY)
    project.set_env(**{name: "" for name in os.environ if name.lower().endswith("_proxy")})
    project.configure(more, sources=sources, **options)
    return project


def secret_of(tenant):
    return f"the-secret-of-{tenant}"


def register(project, source, names):
    """What `tenants.put` writes, but with many to one sync of the disk."""
    registry = Tenants(project.config, project.store.redis)
    registry.put(source, names[0], secret_of(names[0]))
    write_all(registry, ((source, name, Tenant([secret_of(name)]), ()) for name in names[1:]))


def write_all(registry, records):
    """Each is a group, a name, a new record, and the commands that go with it."""
    pipeline = registry.redis.pipeline()
    for group, name, record, also in records:
        pipeline.hset(registry.prefix + group, name, registry.seal(group, name, record))
        pipeline.sadd(registry.index, registry.prefix + group)
        pipeline.hincrby(KEY_COUNTS, registry.cipher.newest)
        for command in also:
            pipeline.execute_command(*command)
        if len(pipeline) >= 2000:
            pipeline.execute()
    pipeline.execute()


def post(project, tenant, id, secret=None, data=None, port=None):
    sender = sender_of(project.config, "shops")
    signed = sign(sender, secret or secret_of(tenant), "push", data or {"n": id}, id=id)
    path = f"/hooks/shops/{tenant}"
    return request(port or project.port, "POST", path, signed.body, signed.headers)


def status_of(project, source, id, tenant):
    event = project.store.history.get(source, id, tenant)
    return event and event.status


class _Receiving(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_POST(self):
        self.body = self.rfile.read(int(self.headers["content-length"]))
        self.server.seen.append((self.path, self.body, dict(self.headers)))
        self.send_response(self.server.answer(self))
        self.send_header("content-length", str(len(self.server.text)))
        self.send_header("location", "/elsewhere")
        self.end_headers()
        self.wfile.write(self.server.text)

    def log_message(self, *_):
        pass


@contextmanager
def customer_server(tls=None):
    """`seen` holds each request's path, body and headers. The reply is `answer()` and `text`."""
    with ThreadingHTTPServer(("127.0.0.1", 0), _Receiving) as server:
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        server.seen, server.answer, server.text = [], lambda request: 200, b""
        server.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()

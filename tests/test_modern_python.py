"""What recent Pythons allow or do differently, as a user meets it."""

import functools
import textwrap
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Any, TypedDict

import pydantic
import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from hookgate import Router
from hookgate.config.addresses import may_connect
from hookgate.errors import ConfigError
from hookgate.senders import Request
from hookgate.senders.bodies import Reader
from hookgate.senders.templates import View
from hookgate.store.redis.connection import connect, redis_errors, url_of
from hookgate.testing import deliver
from tests.harness import free_port


class Line(pydantic.BaseModel):
    id: int


class Open(TypedDict):
    extra: Any


type Raw = bytes
type Tree = Line | list[Tree]


def received(annotation, body):
    router, got = Router(), []

    @router.on("shop")
    def handle(event, body: annotation):
        got.append(body)

    assert deliver(router, "shop", "order", body).status == "done"
    return got[0]


def test_an_alias_of_bytes_is_the_raw_body():
    assert received(Raw, b"not JSON") == b"not JSON"


def test_an_alias_may_name_itself():
    assert received(Tree, [[{"id": "1"}]]) == [[Line(id=1)]]


def test_a_typed_dict_takes_a_body_nested_deeper_than_python_recurses():
    assert list(received(Open, b'{"extra":' + b"[" * 3000 + b"]" * 3000 + b"}")) == ["extra"]


def test_a_decorated_handlers_model_may_come_after_it():
    router, got = Router(), []

    def passing(function):
        return functools.wraps(function)(lambda *arguments: function(*arguments))

    @router.on("shop")
    @passing
    def handle(event, order: Later):
        got.append(order)

    @dataclass
    class Later:
        id: int

    deliver(router, "shop", "order", {"id": 1})
    assert got == [Later(1)]


def test_the_default_process_pool_runs_a_function_of_the_handlers_module(project):
    project.handlers("""
        from concurrent.futures import ProcessPoolExecutor

        def double(event):
            return 2 * event.json["n"]

        @router.on("github", attempts=1)
        def work(event):
            with ProcessPoolExecutor(1) as pool:
                ran(event, result=pool.submit(double, event).result())
    """)
    project.put("github", "push", 1, data={"n": 2})
    project.drain()
    assert [run["result"] for run in project.runs()] == [4]


@pytest.mark.parametrize("target", ["/hooks", "//hooks?a=1"])
def test_a_signed_path_and_query_are_as_they_were_sent(target):
    view = View(Request(b"", {}), Reader([]), f"https://example.com{target}")
    assert view.text("path_and_query") == target


@pytest.mark.parametrize("host", ["2001:1::1", "2002:7f00:1::", "3fff::1"])
def test_no_special_ipv6_address_is_an_endpoints(host):
    assert not may_connect(host, "https", [])


def write_loose_chain(directory):
    """A CA, and a certificate and key for localhost, short of what RFC 5280 asks for."""
    keys = [ec.generate_private_key(ec.SECP256R1()) for _ in range(2)]
    names = [x509.Name.from_rfc4514_string(name) for name in ("CN=ca", "CN=localhost")]
    extensions = (
        x509.BasicConstraints(True, None),
        x509.SubjectAlternativeName([x509.DNSName("localhost")]),
    )
    validity = datetime.now(UTC) - timedelta(hours=1), datetime.now(UTC) + timedelta(days=1)
    paths = [directory / name for name in ("ca.pem", "redis.pem", "redis.key")]
    pem = serialization.Encoding.PEM
    for path, name, key, extension in zip(paths, names, keys, extensions, strict=False):
        builder = x509.CertificateBuilder(names[0], name, key.public_key(), 1, *validity)
        path.write_bytes(
            builder.add_extension(extension, True).sign(keys[0], hashes.SHA256()).public_bytes(pem)
        )
    form = serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    paths[2].write_bytes(keys[1].private_bytes(pem, *form))
    return paths


def test_a_ca_that_fails_only_the_strict_checks_gets_a_remedy_that_works(tmp_path, start_redis):
    (ca, certificate, key), port = write_loose_chain(tmp_path), free_port()
    files = ("--tls-cert-file", certificate, "--tls-key-file", key)
    start_redis("--tls-port", port, "--tls-auth-clients", "no", *files)
    url = f"rediss://localhost:{port}?ssl_ca_certs={ca}"
    remedy = "ssl_exclude_verify_flags=VERIFY_X509_STRICT"
    with connect(url) as strict, pytest.raises(ConfigError, match=remedy), redis_errors(strict):
        strict.ping()
    # A stock `rq worker` hands its client's settings on as a URL.
    with connect(f"{url}&{remedy}") as lenient, connect(url_of(lenient)) as again:
        assert lenient.ping() and again.ping()


def test_under_gevent_the_applications_own_asyncio_and_deliveries_go_on_together(project):
    signed = project.signed("github", "push", id="1")
    code = f"""
        from gevent import monkey; monkey.patch_all()
        import asyncio, flask, gevent
        from hookgate.web import flask_view

        app = flask.Flask("app")
        app.add_url_rule("/", view_func=flask_view("github"), methods=["POST"])

        def post():
            return app.test_client().post("/", data={signed.body!r}, headers={signed.headers!r})

        async def theirs():
            status = gevent.spawn(post).get(timeout=10).status_code  # blocks within its task
            await asyncio.sleep(0)
            print(status)

        for _ in range(2):  # as our loop starts, and once it runs
            asyncio.run(theirs())
    """
    done = project.run("-c", textwrap.dedent(code), program="python")
    assert (done.stdout, done.stderr) == ("200\n200\n", "")

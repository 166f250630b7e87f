"""With no proxy in front, the ingress bounds what a stranger can make it hold."""

import asyncio
import resource
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, suppress
from functools import partial

import psutil
import pytest
import uvicorn
from starlette.responses import PlainTextResponse
from uvicorn.server import ServerState

from hookgate.ingress import connection
from tests.harness import is_listening, wait_for
from tests.ingress.sockets import HEAD, connect, head_of, status_on

MIB = 2**20
OFFER = (b"connection: Upgrade, HTTP2-Settings", b"upgrade: h2c", b"http2-settings: AAEAAEAA")
CHUNKED = b"transfer-encoding: chunked"


@pytest.fixture
def open_link(project):
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, min(hard, 4096)), hard))
    with ExitStack() as links:
        yield lambda: links.enter_context(connect(project))


def serve_within(project, spare):
    """An ingress whose allocations fail once it has grown by this many bytes."""
    ingress = project.serve()
    for size in (10, 100_000, 2 * MIB):  # so that its threads have started
        assert project.post("github", "push", bytes(size)).status == 200
    process = psutil.Process(ingress.pid)
    cap = process.memory_info().data + spare
    process.rlimit(psutil.RLIMIT_DATA, (cap, cap))
    return ingress


def reasons(ingress):
    return [line["reason"] for line in ingress.lines("refused")]


def is_closed(link):
    with suppress(ConnectionError):
        while link.recv(65_536):
            pass
    return True


def push(link, data, seconds=0.3):
    """As much of it as the ingress will take."""
    link.settimeout(seconds)
    with suppress(TimeoutError, ConnectionError):
        link.sendall(data)


@pytest.mark.parametrize("size", [10, 300_000])
def test_an_offer_to_upgrade_is_declined_and_the_body_kept(project, open_link, size):
    ingress, link = project.serve(), open_link()
    body = b"x" * size
    length = b"content-length: %d" % size
    ways = {
        "length": ([*OFFER, length], body),
        "chunked": ([*OFFER, CHUNKED], b"%x\r\n%s\r\n0\r\n\r\n" % (size, body)),
        "websocket": ([b"connection: upgrade", b"upgrade: websocket", length], body),
        "plain": ([length], body),
    }
    for id, (lines, framed) in ways.items():
        link.sendall(head_of(project.signed("github", "push", body, id=id), *lines) + framed)
        assert status_on(link) == 200
    signed = project.signed("github", "push", body, id="apart")
    link.sendall(head_of(signed, *OFFER, length, b"expect: 100-continue"))
    assert link.recv(100).startswith(b"HTTP/1.1 100")
    link.sendall(body)
    assert status_on(link) == 200
    for id in (*ways, "apart"):
        payload = project.store.history.payload(project.event("github", id).job)
        assert payload.body == body
        assert not payload.headers.keys() & {"upgrade", "http2-settings"}
    assert "warning" not in ingress.output


def test_headers_just_within_the_limits_are_kept_and_trailers_are_not_headers(project, open_link):
    project.serve()
    link, body = open_link(), bytes(100_000)
    lines = [b"x-long: " + b"a" * 60_000, *(b"x-%d: b" % n for n in range(190)), CHUNKED]
    head = head_of(project.signed("github", "push", body, id="1"), *lines)
    link.sendall(head + b"%x\r\n%s\r\n0\r\nx-github-event: forged\r\n\r\n" % (len(body), body))
    assert status_on(link) == 200
    event = project.event("github", 1)
    headers = project.store.history.payload(event.job).headers
    assert (event.type, headers["x-long"], headers["x-189"]) == ("push", "a" * 60_000, "b")


def test_what_is_past_the_limits_or_not_http_gets_a_reply(project, open_link):
    ingress = project.serve()
    for raw, status in [
        (HEAD + b"x: " + b"a" * 70_000 + b"\r\n\r\n", 431),
        (HEAD + b"x: a\r\n" * 201 + b"\r\n", 431),
        (b"POST /hooks/github?" + b"a" * 70_000, 431),
        (b"\x16\x03\x01 a TLS handshake", 400),
        (b"CONNECT 127.0.0.1:1 HTTP/1.1\r\n\r\n", 400),
    ]:
        link = open_link()
        link.sendall(raw)
        assert (status_on(link), is_closed(link)) == (status, True)
    wait_for(lambda: reasons(ingress) == ["headers_too_large"] * 3 + ["malformed_request"] * 2)


def test_only_http_1_0_may_leave_out_the_host_and_a_refusal_names_it(project, open_link):
    project.serve()
    for head, start, end in [
        (b"GET /healthz HTTP/1.0\r\n", b"HTTP/1.1 200", b"alive\n"),
        (b"GET /healthz HTTP/1.1\r\n", b"HTTP/1.1 400", b"one valid Host\n"),
        (HEAD + b"host: y\r\n", b"HTTP/1.1 400", b"one valid Host\n"),
        (b"GET http://[ HTTP/1.1\r\nhost: x\r\n", b"HTTP/1.1 400", b"one valid URL\n"),
    ]:
        (link := open_link()).sendall(head + b"\r\n")
        reply = b"".join(iter(partial(link.recv, 1000), b""))
        assert reply.startswith(start) and reply.endswith(end)


@pytest.mark.parametrize(
    ("start", "unit"),
    [
        (b"POST /", b"a"),
        (HEAD + b"x: ", b"a"),
        (HEAD, b"x: a\r\n"),
        (HEAD + CHUNKED + b"\r\n\r\n0\r\n", b"x: a\r\n"),
        (HEAD + CHUNKED + b"\r\n\r\n0\r\nx: ", b"a"),
        (b"", b"GET /healthz HTTP/1.1\r\nhost: x\r\n\r\n"),
    ],
    ids=["url", "value", "lines", "trailers", "trailer", "pipelined"],
)
def test_a_head_with_no_end_is_cut_off_under_a_cap_on_memory(project, open_link, start, unit):
    ingress, link = serve_within(project, 40 * MIB), open_link()
    with pytest.raises(ConnectionError):
        link.sendall(start)
        for _ in range(160):
            link.sendall(unit * (MIB // len(unit)))
    assert project.post("github", "push").status == 200
    assert "Error" not in ingress.output


def test_a_few_requests_may_be_sent_ahead_of_their_replies(project, open_link):
    ingress = project.serve()
    signed = project.signed("github", "push", id="1")
    raw = head_of(signed, b"content-length: %d" % len(signed.body)) + signed.body
    too_many, few = open_link(), open_link()
    too_many.sendall(raw * 30)
    assert is_closed(too_many)
    few.sendall(raw * 5)
    replies = b""
    while replies.count(b"HTTP/1.1 200") < 5:
        replies += (more := few.recv(1000))
        assert more
    assert "Traceback" not in ingress.output


def test_a_connection_is_closed_once_it_has_been_idle_but_not_while_it_awaits_a_reply(monkeypatch):
    monkeypatch.setattr(connection, "HEAD_SECONDS", 0.5)
    monkeypatch.setattr(connection, "IDLE_SECONDS", 0.1)

    async def slow(scope, receive, send):
        await asyncio.sleep(0.7)  # longer than both
        await PlainTextResponse("late")(scope, receive, send)

    async def read_until_closed():
        config, state = uvicorn.Config(slow, log_config=None), ServerState()
        async with await asyncio.get_running_loop().create_server(
            lambda: connection.Connection(config, state, {}), "127.0.0.1", 0
        ) as server:
            reader, writer = await asyncio.open_connection(*server.sockets[0].getsockname())
            writer.write(b"GET / HTTP/1.1\r\nhost: x\r\n\r\n" * 2)
            with closing(writer):
                return await asyncio.wait_for(reader.read(), 30)

    assert asyncio.run(read_until_closed()).count(b"late") == 2


def test_a_request_left_half_sent_is_closed_and_an_idle_connection_is_not(project, open_link):
    project.serve()
    idle, silent, half, second, unread = (open_link() for _ in range(5))
    for link in (idle, second):
        link.sendall(b"GET /healthz HTTP/1.1\r\nhost: x\r\n")
        assert project.post("github", "push").status == 200  # by now that has been read
        link.sendall(b"\r\n")
        assert status_on(link) == 200
    unread.sendall(b"POST /hooks/nobody HTTP/1.1\r\nhost: x\r\ncontent-length: 99\r\n\r\n")
    assert status_on(unread) == 404
    for link, start in ((half, HEAD), (second, HEAD), (unread, b"a")):
        link.sendall(start)
    assert (status_on(half), status_on(second)) == (408, 408)
    assert all(map(is_closed, (silent, half, second, unread)))
    idle.sendall(b"GET /healthz HTTP/1.1\r\nhost: x\r\n\r\n")
    assert status_on(idle) == 200


def test_more_connections_than_it_has_files_for_keep_no_sender_out(project, open_link):
    command = f"ulimit -n 600 && exec hookgate serve --port {project.port}"
    project.start("-c", command, program="/bin/sh")
    wait_for(lambda: is_listening(project.port))
    for number in range(1000):
        push(open_link(), HEAD + b"content-length: 99\r\n\r\n" * (number % 2))
        if number % 100 == 99:
            assert project.post("github", "push").status == 200


def test_stalled_uploads_hold_up_no_delivery_under_a_cap_on_memory(project, open_link):
    project.configure("[ingress]\nbody_deadline = 600")
    ingress = serve_within(project, 480 * MIB)
    start = HEAD + b"content-length: 25000000\r\n\r\n" + bytes(24_900_000)
    for _ in range(14):
        push(open_link(), start)
    assert project.post("github", "push", bytes(200_000)).status == 200
    assert project.post("github", "push", bytes(20 * MIB)).status == 200
    assert set(wait_for(lambda: reasons(ingress))) == {"busy"}
    assert "Error" not in ingress.output


@pytest.mark.parametrize(("count", "size"), [(2000, 60_000), (400, 900_000), (200, 1_500_000)])
def test_many_stalled_uploads_of_any_size_stay_within_the_budget(project, open_link, count, size):
    project.configure("[ingress]\nbody_deadline = 600\nmax_buffered = 8_000_000")
    ingress = serve_within(project, 200 * MIB)
    start = HEAD + b"content-length: 2000000\r\n\r\n" + bytes(size)
    for _ in range(count):
        push(open_link(), start, 0.05)
    for genuine in (10, 200_000, 3 * MIB):
        assert project.post("github", "push", bytes(genuine)).status == 200
    assert "busy" in reasons(ingress)
    assert "Error" not in ingress.output


def test_authentic_large_bodies_wait_for_room_while_redis_is_slow(project, redis_server):
    project.configure("[ingress]\nmax_buffered = 2_000_000")
    project.serve()
    redis_server.client.client_pause(4000)  # longer than unverified uploads may keep others waiting
    with ThreadPoolExecutor(4) as pool:
        replies = pool.map(lambda n: project.post("github", "push", bytes(3 * MIB + n)), range(4))
    assert [reply.status for reply in replies] == [200] * 4

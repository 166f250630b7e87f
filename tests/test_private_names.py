"""Each private name that we use of a library is still there, in the shape that we expect."""

import inspect
import socket

import pytest
from redis.connection import Connection
from rq import Worker
from rq.job import Job
from rq_dashboard import web

from hookgate.store.redis.private import socket_of


@pytest.mark.parametrize(
    ("owner", "name", "parameters"),
    [
        (Worker, "_install_signal_handlers", ["self"]),
        (Worker, "_shutdown", ["self"]),
        (Worker, "_set_connection", ["self", "connection"]),
        (Worker, "_pubsub_exception_handler", ["self", "exc", "pubsub", "pubsub_thread"]),
        (Job, "_handle_success", ["self", "result_ttl", "pipeline"]),
        (web, "get_queue_registry_jobs_count", ["queue_name", "registry_name", "offset"]),
        (web.job_info, "__wrapped__", ["instance_number", "job_id"]),
    ],
)
def test_a_function(owner, name, parameters):
    assert list(inspect.signature(getattr(owner, name)).parameters)[: len(parameters)] == parameters


def test_rq_notes_when_it_was_asked_to_stop():
    assert "self._shutdown_requested_date = now()" in inspect.getsource(Worker.request_stop)


def test_a_connection_shows_its_socket(redis_server):
    connection = Connection("127.0.0.1", redis_server.port, protocol=2)
    connection.connect()
    with socket_of(connection) as taken:
        assert isinstance(taken, socket.socket)
        taken.sendall(b"PING\r\n")
        assert taken.recv(10) == b"+PONG\r\n"

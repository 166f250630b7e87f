"""A loopback HTTP server that answers from a table of routes and keeps what it was asked."""

import json
import re
import threading
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl


@dataclass
class Call:
    method: str
    path: str
    query: dict
    headers: dict
    body: bytes = b""
    route: str = ""
    reply: Reply | None = None

    @property
    def json(self):
        return json.loads(self.body)


@dataclass
class Reply:
    status: int = 200
    body: object = None
    headers: dict = field(default_factory=dict)


class _Server(ThreadingHTTPServer):
    request_queue_size = 128

    def handle_error(self, request, client_address):
        """Tests kill clients in mid-request."""


class MockApi:
    """`scripted` replies go out first, in turn. `intercept(call)` may answer in a route's place."""

    def __init__(self, prefix=""):
        self.calls = []
        self.scripted = []
        self.intercept = lambda call: None
        self.prefix = prefix
        self._routes = []
        self._server = _Server(("127.0.0.1", 0), self._handler())
        self.url = f"http://127.0.0.1:{self._server.server_port}{prefix}"

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()

    def route(self, method, template, answer):
        """`answer` takes the call, and the values of the template's `{names}`."""
        pattern = re.sub(r"\{\w+\}", "([^/]+)", template.replace("{ref}", "(.+)"))
        self._routes.append((method, re.compile(self.prefix + pattern), template, answer))

    @property
    def paths(self):
        return [call.path for call in self.calls]

    def refuse(self, call):
        """The reply to a request with the wrong credentials."""

    def _answer(self, call):
        if self.scripted:
            return self.scripted.pop(0)
        if reply := self.intercept(call) or self.refuse(call):
            return reply
        for method, pattern, template, answer in self._routes:
            if method == call.method and (found := pattern.fullmatch(call.path)):
                call.route = template
                return answer(call, *found.groups())
        return Reply(404, {"message": "No such route"})

    def _handler(mock):
        class Handler(BaseHTTPRequestHandler):
            protocol_version = "HTTP/1.1"
            disable_nagle_algorithm = True

            def do_GET(self):
                path, _, query = self.path.partition("?")
                headers = {name.lower(): value for name, value in self.headers.items()}
                sent = self.rfile.read(int(headers.get("content-length", 0)))
                call = Call(self.command, path, dict(parse_qsl(query)), headers, sent)
                mock.calls.append(call)
                reply = call.reply = mock._answer(call)
                body = b"" if reply.body is None else reply.body
                body = body if isinstance(body, bytes) else json.dumps(body).encode()
                self.send_response(reply.status)
                for name, value in {**reply.headers, "content-length": len(body)}.items():
                    self.send_header(name, str(value))
                self.end_headers()
                self.wfile.write(body)

            do_POST = do_PUT = do_PATCH = do_DELETE = do_GET

            def log_message(self, *_):
                pass

        return Handler

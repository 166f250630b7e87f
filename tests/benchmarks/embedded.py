"""hookgate in a user's application, replying from a worker, and with tracing on."""

import threading
import timeit
from collections import defaultdict
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from statistics import median

from hookgate.telemetry import tracing
from tests.benchmarks.load import BenchmarkFailed, Load, send
from tests.benchmarks.measure import drain, scaled, start_ingress
from tests.benchmarks.scenarios import accept_for_a_while, unsent
from tests.benchmarks.stacks import Hookgate
from tests.harness import is_listening, wait_for

_UVICORN = "uvicorn host:app --no-access-log --port {}"
_GUNICORN = "gunicorn host:app --no-control-socket --threads 64 --bind 127.0.0.1:{}"
_FASTAPI = "from fastapi import FastAPI\napp = FastAPI()\n"
_DJANGO = """
from django.conf import settings
from django.core.wsgi import get_wsgi_application
from django.urls import path
settings.configure(ROOT_URLCONF=__name__, ALLOWED_HOSTS=["*"])
urlpatterns, app = [path("hooks/github", django_view("github"))], get_wsgi_application()
"""
HOSTS = {
    "Mounted in FastAPI, uvicorn": (_FASTAPI + 'app.mount("", ingress_app())', _UVICORN),
    "The same, with the garbage collector relaxed": (
        _FASTAPI + 'app.mount("", ingress_app())\nimport gc\ngc.freeze()\ngc.set_threshold(50_000)',
        _UVICORN,
    ),
    "`ingress_app()` alone, uvicorn": ("app = ingress_app()", _UVICORN),
    "A route in FastAPI, uvicorn": (
        _FASTAPI + 'app.add_route("/hooks/github", starlette_view("github"), methods=["POST"])',
        _UVICORN,
    ),
    "Flask, gunicorn with 64 threads": (
        "from flask import Flask\napp = Flask(__name__)\n"
        'app.add_url_rule("/hooks/github", view_func=flask_view("github"))',
        _GUNICORN,
    ),
    "Django, gunicorn with 64 threads": (_DJANGO, _GUNICORN),
}
SERVE = "`hookgate serve`"


def run(rounds):
    ingress, worker, replies = defaultdict(list), defaultdict(list), []
    with _collector() as collector:
        on = {"OTEL_EXPORTER_OTLP_ENDPOINT": f"http://127.0.0.1:{collector.server_port}"}
        sampled = on | {"OTEL_TRACES_SAMPLER": "parentbased_traceidratio"}
        sampled["OTEL_TRACES_SAMPLER_ARG"] = "0.01"
        modes = {SERVE: {}, "Tracing, 1% sampled": sampled, "Tracing, all sampled": on}
        for _ in range(rounds):
            for name, env in modes.items():
                exports = collector.exports
                taken, handled = _own(env)
                ingress[name].append(taken)
                worker[name].append(handled)
                if env is on and collector.exports == exports:
                    raise BenchmarkFailed("tracing was on, but no span arrived")
            for name, host in HOSTS.items():
                ingress[name].append(_hosted(*host))
            replies.append(_replies())
    print("| | Ingress, deliveries/s | Of `serve` | Worker, jobs/s |\n|---|---|---|---|")
    for name, rates in ingress.items():
        share = median(rates) / median(ingress[SERVE])
        handled = f"{median(worker[name]):,.0f}" if name in worker else ""
        print(f"| {name} | {median(rates):,.0f} | {share:.0%} | {handled} |")
    p50, p99 = map(median, zip(*replies, strict=True))
    print(f"\nA reply from an idle worker: {p50:.1f} ms at p50, {p99:.1f} ms at p99")
    print(f"Tracing's hooks while it is off: {_hooks_while_off() * 1e9:.0f} ns for an event")


def _hooks_while_off():
    """Too little to show in a rate, so they are timed alone: a forward's, and each event's."""
    code = "origin.get()\nwith call('POST', '') as note_status: note_status(200)"
    return min(timeit.repeat(code, globals=vars(tracing), number=100_000)) / 100_000


def _own(env):
    with Hookgate.fresh() as stack:
        stack.project.env |= env
        taken = accept_for_a_while(stack, start_ingress(stack))["rate"]
        handled = drain(stack, stack.work("parse", 64), len(stack.acknowledged))["rate"]
        stack.check_handled()
        return taken, handled


def _hosted(code, command):
    with Hookgate.fresh() as stack:
        (stack.project.directory / "host.py").write_text(f"from hookgate.web import *\n{code}")
        program, *arguments = command.format(stack.port).split()
        server = stack.project.start(*arguments, program=program)
        wait_for(lambda: is_listening(stack.port))
        return accept_for_a_while(stack, server)["rate"]


def _replies():
    with Hookgate.fresh() as stack:
        stack.project.handlers('router.reply("github")(lambda event: {"size": len(event.json)})')
        stack.project.worker()
        start_ingress(stack)
        load = Load(unsent(stack, scaled(160, 10)), 1, rate=40, keep_bodies=True)
        send(stack.port, load)
        stack.check(load)
        if sum(b'"size"' in body for body in load.bodies.values()) < len(load.posts):
            raise BenchmarkFailed("a reply was not the handler's")
        return load.latency(0.5), load.latency(0.99)


@contextmanager
def _collector():
    class Receiver(BaseHTTPRequestHandler):
        def do_POST(self):
            self.rfile.read(int(self.headers["content-length"]))
            server.exports += 1
            self.send_response(200)
            self.end_headers()

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Receiver) as server:
        server.exports = 0
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()

"""A real Redis, and a user's project whose real processes a test can start, use and kill."""

import http.client
import json
import os
import random
import shutil
import signal
import socket
import subprocess
import sys
import textwrap
import time
from collections import Counter
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import psutil
import pytest
import redis

from hookgate.config.loading import load_config
from hookgate.config.sources import secrets_of, sender_of
from hookgate.senders import Delivery, sign
from hookgate.store.store import Store
from tests.audit import audit

ROOT = Path(__file__).parent.parent
BIN = Path(sys.executable).parent
SECRET = "whsec_dGVzdC1zZWNyZXQtb2YtdGhpcnR5LXR3by1ieXRlcyE="

SOURCES = """
[sources.github]
sender = "github"
secret_env = "SECRET"

[sources.shop]
sender = "timestamped"
secret_env = "SECRET"
"""
QUICK_LEASES = "[workers]\nlease = 5\nstop_within = 3\n"
QUICK_RETRIES = "[retry]\nattempts = 3\nfirst_delay = 0.05\nmax_delay = 0.2\n"

# Every project's handlers start with this. `ran` notes a run; `hold` waits for `Project.release`.
HANDLERS = """\
import asyncio, json, os, time
from pathlib import Path
from hookgate import Event, Reject, RetryLater, Router, publish

router = Router()
HERE = Path(__file__).parent

def ran(event, **more):
    line = {"id": event.id, "attempt": event.attempt, "pid": os.getpid(), "at": time.time(), **more}
    with open(HERE / "runs.jsonl", "ab", buffering=0) as file:
        file.write(json.dumps(line).encode() + b"\\n")

def released(name="go"):
    return (HERE / f"{name}.released").exists()

def hold(name="go"):
    while not released(name):
        time.sleep(0.01)

"""


def wait_for(condition, timeout=60, every=0.02):
    """The condition's first true value."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise AssertionError(f"still {value!r} after {timeout} s")
        time.sleep(every)
    return value


def program(name):
    """A program's path: under .tools if `name` is like "redis8/bin/redis-server", or on PATH."""
    places = os.pathsep.join(
        [os.environ["PATH"], "/usr/sbin", *map(str, ROOT.glob(".tools/*/bin"))]
    )
    found = shutil.which(ROOT / ".tools" / name if "/" in name else name, path=places)
    if not found:
        missing = f"{name} is neither in .tools nor on PATH"
        (pytest.fail if os.environ.get("CI") else pytest.skip)(missing)
    return str(found)


def free_port():
    """Below the range that the kernel gives to clients, so that it stays free over a restart."""
    while True:
        port = random.SystemRandom().randrange(10_000, 32_000)
        with suppress(OSError), socket.create_server(("127.0.0.1", port)):
            return port


def is_listening(port):
    with suppress(OSError), socket.create_connection(("127.0.0.1", port), 1):
        return True
    return False


class RedisServer:
    def __init__(self, directory, *arguments, program="redis-server", port=None, env=None):
        directory.mkdir(parents=True, exist_ok=True)
        self.directory = directory
        self.port = port or free_port()
        self.url = f"redis://127.0.0.1:{self.port}"
        self.command = [program, "--bind", "127.0.0.1", "--port", str(self.port), "--save", ""]
        self.command += ["--dir", str(directory), "--logfile", "redis.log"]
        self.command += ["--appendonly", "yes", "--appendfsync", "always", *map(str, arguments)]
        self.client = redis.Redis.from_url(self.url, protocol=2, decode_responses=True)
        self.env = env
        self.start()

    def start(self):
        self.process = subprocess.Popen(self.command, env=self.env and os.environ | self.env)
        wait_for(self._answers)

    def kill(self):
        self.process.kill()
        self.process.wait()
        self.client.close()

    def _answers(self):
        assert self.process.poll() is None, (self.directory / "redis.log").read_text()
        with suppress(OSError), socket.create_connection(("127.0.0.1", self.port), 1) as link:
            link.sendall(b"PING\r\n")
            return not link.recv(100).startswith(b"-LOADING")
        return False


class SteppedClock:
    """For a server's `env`: a wall clock of its own, which a test can step."""

    def __init__(self, directory):
        if sys.platform != "linux":
            pytest.skip("it preloads a library, as only Linux does")
        library, self._file, self._offset = directory / "clock.so", directory / "clock", 0
        source = Path(__file__).with_name("stepped_clock.c")
        subprocess.run([program("cc"), "-shared", "-fPIC", "-o", library, source], check=True)
        self._file.write_bytes(bytes(8))
        self.env = {"LD_PRELOAD": str(library), "CLOCK_OFFSET": str(self._file)}

    def step(self, seconds):
        self._offset += seconds
        with self._file.open("r+b") as file:
            file.write(self._offset.to_bytes(8, sys.byteorder, signed=True))


class Process(subprocess.Popen):
    """In a process group of its own, with its output in a file."""

    def __init__(self, command, log, **options):
        self.log = log
        with log.open("ab") as output:
            super().__init__(
                command,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                start_new_session=True,
                **options,
            )

    @property
    def output(self):
        return self.log.read_text(errors="replace")

    def lines(self, event=None):
        """Its JSON log lines."""
        whole = self.output.rpartition("\n")[0].splitlines()
        found = [json.loads(line) for line in whole if line.startswith("{")]
        return [line for line in found if event in (None, line["event"])]

    def children(self):
        return psutil.Process(self.pid).children()

    def signal_all(self, number):
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(self.pid, number)

    def stop(self):
        self.terminate()
        return self.wait()

    def kill_all(self):
        self.signal_all(signal.SIGKILL)
        self.wait()


class Reply(NamedTuple):
    status: int
    text: str
    headers: http.client.HTTPMessage


def request(port, method, path, body=None, headers=None, timeout=60):
    connection = http.client.HTTPConnection("127.0.0.1", port, timeout=timeout)
    try:
        connection.request(method, path, body, headers or {})
        reply = connection.getresponse()
        return Reply(reply.status, reply.read().decode(errors="replace"), reply.headers)
    finally:
        connection.close()


class Project:
    """Its variables are set in this process too, so that `store` and `publish` agree with it."""

    def __init__(self, directory, redis_url, monkeypatch=None, *, plain=False):
        directory.mkdir(parents=True, exist_ok=True)
        self.directory = directory
        self.port = free_port()
        self.processes = []
        self.audited = True
        """Turn it off in a test that damages Redis's data on purpose."""
        self.plain = plain
        """Whether `hookgate` runs without rich and OpenTelemetry, as after a plain install."""
        self._monkeypatch = monkeypatch or pytest.MonkeyPatch()
        self.env = {}
        for name in ("PORT", "HOOKGATE_DURABILITY", "HOOKGATE_LOG_FORMAT", "HOOKGATE_REDIS_URL"):
            self._monkeypatch.delenv(name, raising=False)
        config = str(directory / "hookgate.toml")
        self.set_env(REDIS_URL=redis_url, SECRET=SECRET, HOOKGATE_CONFIG=config)
        self.configure()
        self.handlers("")

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for process in self.processes:
            process.kill_all()
            print(f"--- {process.log.name}\n{process.output[-4000:]}")  # shown if the test failed
        if self.audited:
            with suppress(redis.ConnectionError):
                audit(self.store.redis)
        self.store.redis.close()
        self._monkeypatch.undo()

    def set_env(self, **variables):
        self.env |= variables
        for name, value in variables.items():
            self._monkeypatch.setenv(name, value)

    def configure(self, more="", *, sources=SOURCES, retry=QUICK_RETRIES, top=""):
        """`more` follows `sources`, so it can add keys to the last of them, or add tables."""
        parts = ['handlers = "handlers:router"', top, retry, sources, more]
        path = self.directory / "hookgate.toml"
        path.write_text("\n".join(map(textwrap.dedent, parts)))
        self.config = load_config(path)
        self.store = Store(self.config)

    def handlers(self, code):
        (self.directory / "handlers.py").write_text(HANDLERS + textwrap.dedent(code))

    def start(self, *arguments, program="hookgate", env=None):
        log = self.directory / f"{len(self.processes)}-{Path(arguments[0]).name}.log"
        command = [BIN / program, *map(str, arguments)]
        self.processes.append(Process(command, log, **self._context(env, program)))
        return self.processes[-1]

    def run(self, *arguments, program="hookgate", env=None, check=True, input=""):
        command = [BIN / program, *map(str, arguments)]
        context = self._context(env, program)
        done = subprocess.run(
            command, capture_output=True, text=True, input=input, timeout=120, **context
        )
        assert not check or done.returncode == 0, done.stdout + done.stderr
        return done

    def listen(self, port, *arguments, env=None):
        """Start a command that serves on this port, and wait until it does."""
        process = self.start(*arguments, "--port", port, env=env)
        wait_for(lambda: process.poll() is not None or is_listening(port))
        assert process.poll() is None, process.output
        return process

    def serve(self, *arguments, port=None, env=None):
        return self.listen(port or self.port, "serve", *arguments, env=env)

    def worker(self, *arguments, env=None):
        process = self.start("worker", *arguments, env=env)
        wait_for(lambda: process.poll() is not None or process.lines("worker"))
        assert process.lines("worker"), process.output
        return process

    def deploy(self, code, *arguments, env=None):
        """Start a worker of another release, whose handlers are in a folder of their own."""
        folder = self.directory / f"release-{len(self.processes)}"
        folder.mkdir()
        (folder / "hookgate.toml").write_text((self.directory / "hookgate.toml").read_text())
        prelude = HANDLERS.replace("__file__).parent", "__file__).parent.parent")
        (folder / "handlers.py").write_text(prelude + textwrap.dedent(code))
        return self.worker(
            *arguments, env={"HOOKGATE_CONFIG": str(folder / "hookgate.toml"), **(env or {})}
        )

    def drain(self, *arguments):
        """Run a worker until the queues are empty."""
        return self.run("worker", "--burst", *arguments)

    def signed(self, source, type, data=None, **options):
        sender, secret = sender_of(self.config, source), secrets_of(self.config, source)[0]
        return sign(sender, secret, type, data, url=self.config.source_url(source), **options)

    def post(self, source, type, data=None, *, headers=None, port=None, **options):
        """Send a signed delivery to the ingress."""
        signed = self.signed(source, type, data, **options)
        path = f"/hooks/{source}?{signed.query}".rstrip("?")
        return request(
            port or self.port, "POST", path, signed.body, signed.headers | (headers or {})
        )

    def put(self, source, type, *ids, data=None, headers=None, tenant=""):
        """Store events with no ingress. Returns what the store said of each."""
        body = data if isinstance(data, bytes) else json.dumps(data or {}).encode()
        deliveries = [Delivery(str(id), type, body) for id in ids]
        headers = {"content-type": "application/json", **(headers or {})}
        return self.store.accept(
            source, deliveries, headers, remember=604_800, tenant=tenant, own_ids=bool(tenant)
        )

    def event(self, source, id):
        return self.store.history.get(source, str(id))

    def wait_status(self, source, id, status, timeout=60):
        deadline = time.monotonic() + timeout
        while not ((event := self.event(source, id)) and event.status == status):
            assert time.monotonic() < deadline, f"not {status}: {event}"
            time.sleep(0.02)
        return event

    def counts(self, source):
        """How many events have each status."""
        return +Counter(self.store.stats.census(source)[source].events)

    def history(self, source, id, handler=0):
        return [attempt.outcome for attempt in self.event(source, id).handlers[handler].attempts]

    def runs(self, **matching):
        path = self.directory / "runs.jsonl"
        whole = path.read_text().rpartition("\n")[0] if path.exists() else ""
        found = map(json.loads, whole.splitlines())
        return [run for run in found if matching.items() <= run.items()]

    def wait_runs(self, count, timeout=60, **matching):
        wait_for(lambda: len(self.runs(**matching)) >= count, timeout)
        return self.runs(**matching)

    def release(self, name="go"):
        (self.directory / f"{name}.released").touch()

    def _context(self, env, program=None):
        path = f"{BIN}{os.pathsep}{os.environ['PATH']}"
        variables = os.environ | self.env | {"PATH": path, "PYTHONDONTWRITEBYTECODE": ""}
        if self.plain and program == "hookgate":
            folders = [str(ROOT / "tests/plain_install"), variables.get("PYTHONPATH")]
            variables["PYTHONPATH"] = os.pathsep.join(filter(None, folders))
        variables |= env or {}
        return {"cwd": self.directory, "env": {k: v for k, v in variables.items() if v is not None}}

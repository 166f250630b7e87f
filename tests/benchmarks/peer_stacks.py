"""What hookgate is measured against. Their own code is in peers/."""

import json
import re
from pathlib import Path

from tests.benchmarks.load import BenchmarkFailed
from tests.benchmarks.stacks import Hookgate, Released, Stack
from tests.harness import program, request

PEERS = Path(__file__).parent / "peers"


class Peer(Stack):
    def _start(self, program, *arguments):
        """hookgate finds a replica by itself, and waits for it. A peer has to be told to."""
        env = {"REPLICAS": str(int("replica" in self.beside_redis))}
        env |= {"PYTHONPATH": str(PEERS), "NODE_ENV": "production"}
        return self.project.start(*arguments, program=program, env=env)


class BullMQ(Peer):
    name, label = "bullmq", "Fastify + BullMQ"
    tuning = None
    """For the "ingress", and the worker on a "backlog" or "live" traffic: see peers/bullmq.js."""

    def serve(self):
        return self._node("serve", self.tuning["ingress"], self.port)

    def retune_ingress(self, tuning):
        if (reply := request(self.port, "PUT", f"/tuning/{tuning}")).status != 200:
            raise BenchmarkFailed(f"BullMQ could not be tuned to {tuning}: {reply.text}")

    def work(self, handler, concurrency):
        return self._node("work", self.tuning["live"], handler, concurrency)

    def work_backlog(self, handler, concurrency, running=None):
        if running:
            if self.tuning["backlog"] == self.tuning["live"]:
                return running
            running.kill_all()
        return self._node("work", self.tuning["backlog"], handler, concurrency)

    def missing(self, source, ids):
        return self._absent(f"bull:{source}:", ids)

    def done(self):
        return self.redis.zcard("bull:github:completed")

    def _node(self, *arguments):
        return self._start(program("node"), PEERS / "bullmq.js", *arguments)


class Celery(Peer):
    """It keeps no results, which would cost it a write each, so its log says what is done."""

    name, label = "celery", "FastAPI + Celery"
    is_slow = True
    _worker = None

    def serve(self):
        return self._start("uvicorn", "fastapi_celery:app", "--port", self.port)

    def work(self, handler, concurrency):
        alone = "--without-gossip", "--without-mingle", "--without-heartbeat"
        command = "-A", "fastapi_celery:celery", "worker", "--loglevel", "info", *alone
        # As many processes are no faster on a few cores, and take seconds to start.
        pool = "--pool", "threads", "--concurrency", concurrency
        self._worker = self._start("celery", *command, *pool)
        self._read, self._handled = 0, set()
        return self._worker

    def missing(self, source, ids):
        """Ask only while no worker is busy: it takes a task from the queue before it logs it."""
        queued = {json.loads(task)["headers"]["id"] for task in self.redis.lrange("celery", 0, -1)}
        return set(ids) - queued - self._succeeded()

    def done(self):
        return len(self._succeeded())

    def _succeeded(self):
        if not self._worker:
            return set()
        with self._worker.log.open("rb") as log:
            log.seek(self._read)
            lines, _, _ = log.read().rpartition(b"\n")
        self._read += len(lines)
        self._handled.update(re.findall(r"Task parse\[(\S+)\] succeeded", lines.decode()))
        return self._handled


class Textbook(Peer):
    name, label = "textbook", "Textbook RQ"
    is_slow = True
    application = ("textbook:app",)

    def serve(self):
        return self._start("uvicorn", *self.application, "--port", self.port)

    def work(self, handler, concurrency):
        return self._start("rq", "worker", "--url", self.project.env["REDIS_URL"], "github")

    def missing(self, source, ids):
        return self._absent("rq:job:", ids)

    def done(self):
        return self.redis.zcard("rq:finished:github")


class Limit(Textbook):
    name, label = "limit", "Storing nothing"
    application = ("textbook:limit", "--no-access-log")

    def missing(self, source, ids):
        return set()


STACKS = {stack.name: stack for stack in (Hookgate, BullMQ, Celery, Textbook, Limit, Released)}

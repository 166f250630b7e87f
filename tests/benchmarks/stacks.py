"""How every contender is started and questioned, on a fresh Redis; and hookgate as one."""

import io
import sys
from collections import Counter
from contextlib import contextmanager, redirect_stdout

from hookgate.store.redis import keys
from tests import released
from tests.benchmarks.load import BenchmarkFailed, send
from tests.benchmarks.profiles import scratch, start_redis
from tests.harness import Project

# peers/bullmq.js has the same.
HANDLERS = {
    "parse": "def handle(event): len(event.json)",
    "wait": "def handle(event): time.sleep(0.05)",
    "wait_async": "async def handle(event): await asyncio.sleep(0.05)",
    "stamp": """def handle(event):
    now = time.monotonic()
    with open("starts", "a") as file: print(event.id, now, file=file)""",
}


def source_table(name, sender="github", variable="SECRET"):
    return f'[sources.{name}]\nsender = "{sender}"\nsecret_env = "{variable}"\n'


class Stack:
    """Subclasses have `serve`, `work`, `missing` (IDs not stored) and `done` (a count)."""

    is_slow = False
    """Its worker would need minutes for what its ingress accepts in seconds."""

    def __init__(self, project, redis):
        self.project = project
        self.redis = redis
        self.port = project.port
        self.acknowledged = set()
        self.beside_redis = {}
        """The profile's other processes, by name."""

    @classmethod
    @contextmanager
    def fresh(cls, profile="local", *settings):
        """`settings` are further arguments for Redis."""
        with start_redis(profile, *settings) as redis, scratch() as directory:
            project = Project(directory, redis.url)
            project.audited = False
            try:
                stack = cls(project, redis.client)
                stack.beside_redis = redis.processes
                yield stack
            except Exception:
                for process in project.processes:
                    print(f"--- {process.log.name}\n{process.output[-1500:]}", file=sys.stderr)
                raise
            finally:
                with redirect_stdout(io.StringIO()):
                    project.__exit__()

    def work_backlog(self, handler, concurrency, running=None):
        """A worker that suits a long queue: the idle one that is `running`, if that does."""
        return running or self.work(handler, concurrency)

    def deliver(self, load):
        send(self.port, load)
        self.check(load)
        return load

    def check(self, load, *, duplicates=False):
        """Fails unless every request got a 2xx, and was a new event, and is in Redis."""
        self.check_replies(load)
        events = [(post.source, id) for post, *_ in load.replies for id in post.ids]
        expected = len(self.acknowledged) + len(events)
        self.acknowledged.update(events)
        if len(self.acknowledged) < expected and not duplicates:
            raise BenchmarkFailed("the load held duplicates, which cost less than new events")
        if not events:
            raise BenchmarkFailed("the load held no events")
        for source in {source for source, _ in events}:
            if lost := self.missing(source, [id for name, id in events if name == source]):
                raise BenchmarkFailed(f"{len(lost)} got a 2xx but are not stored: {min(lost)}")

    def check_replies(self, load):
        if refused := Counter(status for _, status, *_ in load.replies if status // 100 != 2):
            raise BenchmarkFailed(f"deliveries were refused: {dict(refused)}")

    def check_handled(self):
        """Fails unless as many events are done as got a 2xx, which `check` found to be stored."""
        if (done := self.done()) != len(self.acknowledged):
            raise BenchmarkFailed(f"{len(self.acknowledged)} got a 2xx, but {done} were handled")

    def _absent(self, prefix, ids):
        if self.redis.exists(*(prefix + id for id in ids)) == len(ids):
            return set()
        pipeline = self.redis.pipeline(transaction=False)
        for id in ids:
            pipeline.exists(prefix + id)
        return {id for id, found in zip(ids, pipeline.execute(), strict=True) if not found}


class Hookgate(Stack):
    name, label = "hookgate", "hookgate"

    def __init__(self, project, redis):
        super().__init__(project, redis)
        self.configure()

    def configure(self, more="", sources=None, top=""):
        self.project.configure(more, sources=sources or source_table("github"), retry="", top=top)

    def serve(self):
        return self.project.serve()

    def work(self, handler, concurrency):
        """`handler` is a name in HANDLERS, or code."""
        named = HANDLERS.get(handler)
        self.project.handlers(f"@router.on('github')\n{named}" if named else handler)
        return self.project.start("worker", "--concurrency", concurrency)

    def missing(self, source, ids):
        absent = self._absent(keys.EVENT, [keys.event_job(source, id) for id in ids])
        return {id for id in ids if keys.event_job(source, id) in absent}

    def done(self):
        return self.total("done")

    def total(self, name):
        """One of the figures behind the metrics, over all sources."""
        fields = [f"{source}:{name}" for source in self.project.config.source_names]
        return sum(int(count or 0) for count in self.redis.hmget(keys.TOTALS, fields))


class Released(Hookgate):
    name, label = "0.1.0", "hookgate 0.1.0"

    def __init__(self, project, redis):
        super().__init__(project, redis)
        project.env |= released.installed()

    def missing(self, source, ids):
        absent = self._absent(keys.JOB, [keys.event_job(source, id) for id in ids])
        return {id for id in ids if keys.event_job(source, id) in absent}

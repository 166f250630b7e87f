"""What is sent, who sends it, and the handlers that it reaches."""

import asyncio
import json
import random
import threading
import time
from typing import NamedTuple

import aiohttp
import uvloop

from hookgate.config.sources import sender_of
from hookgate.senders import sign
from tests.harness import SECRET

HANDLERS = """
from contextlib import contextmanager

JOURNAL = os.open(HERE / "journal", os.O_WRONLY | os.O_APPEND | os.O_CREAT)

@contextmanager
def journal(event, handler):
    run = f"{event.id} {handler} {os.getpid()} {time.time()}"
    os.write(JOURNAL, f"{run} began 0\\n".encode())
    yield event.json["pause"]
    failed = event.attempt <= event.json["failures"]
    os.write(JOURNAL, f"{run} {'failed' if failed else 'done'} {time.time()}\\n".encode())
    if failed:
        raise RuntimeError("as planned")

def blocking(name):
    def handle(event):
        with journal(event, name) as pause:
            time.sleep(pause)
    return handle

async def awaiting(event):
    with journal(event, "async") as pause:
        await asyncio.sleep(pause)

def rejecting(event):
    if not (HERE / f"{event.id}.rejected").exists():  # only a replay gets it done
        (HERE / f"{event.id}.rejected").touch()
        raise Reject("as planned")
    blocking("rejecting")(event)

plain, keyed, failing = map(blocking, ("plain", "keyed", "failing"))
for source in ("github", "shop"):
    router.on(source, "plain", "fanned", name="plain")(plain)
    router.on(source, "async", "fanned", name="async")(awaiting)
    router.on(source, "keyed", "fanned", name="keyed", key=lambda e: e.json["key"])(keyed)
    router.on(source, "failing", name="failing")(failing)
    router.on(source, "rejecting", name="rejecting")(rejecting)
"""

# What the newer release adds. It runs for some events only, so `verdict` does not plan on it.
ADDED = "added"
NEWER = (
    HANDLERS
    + """
added = blocking("added")
for source in ("github", "shop"):
    router.on(source, "plain", "fanned", name="added")(added)
"""
)

_TYPES = ["plain"] * 4 + ["async"] * 2 + ["keyed"] * 2 + ["fanned", "failing", "rejecting"]
_SENDERS = 48
_DUPLICATED = 0.1
_LARGE = 0.002  # these reach Redis in pieces
_RUNS_AT_ONCE = 3  # at any rate of deliveries, so that a fault finds handlers running


class Planned(NamedTuple):
    source: str
    type: str
    key: str
    failures: int

    @property
    def handlers(self):
        return ["plain", "async", "keyed"] if self.type == "fanned" else [self.type]


class Senders(threading.Thread):
    """Sends `count` deliveries, and more until `enough` is set. Each is retried until its 2xx."""

    def __init__(self, config, ports, seed, count, rate):
        super().__init__(daemon=True)
        self.enough = threading.Event()
        self.planned = {}
        self.acknowledged = set()
        self.duplicates = self.retries = 0
        self.problems = []
        self._senders = {name: sender_of(config, name) for name in config.sources}
        self._ports, self._count, self._rate = ports, count, rate
        self._random = random.Random(seed)

    def run(self):
        try:
            uvloop.run(self._send_all())
        except Exception as error:
            self.problems.append(f"the senders failed: {error!r}")

    async def _send_all(self):
        self._due = time.monotonic()
        async with aiohttp.ClientSession(timeout=aiohttp.ClientTimeout(30)) as self._session:
            await asyncio.gather(*(self._send_some() for _ in range(_SENDERS)))

    async def _send_some(self):
        while len(self.planned) < self._count or not self.enough.is_set():
            id, signed, copies = self._plan()
            # Time lost in an outage is made up in a burst, as senders' backlogs do.
            self._due = max(self._due, time.monotonic() - 2) + 1 / self._rate
            await asyncio.sleep(self._due - time.monotonic())
            await asyncio.gather(*(self._deliver(id, signed, *copy) for copy in copies))

    def _plan(self):
        choose, number = self._random, len(self.planned)
        id, type = f"d{number}", choose.choice(_TYPES)
        failures = choose.randrange(3) if type == "failing" else 0
        plan = Planned(
            choose.choice(list(self._senders)), type, f"k{choose.randrange(40)}", failures
        )
        self.planned[id] = plan
        padding = choose.randbytes(400_000 if choose.random() < _LARGE else 100).hex()
        pause = choose.uniform(0, 2 * _RUNS_AT_ONCE / self._rate)
        body = {"n": number, "key": plan.key, "failures": failures, "pause": pause, "pad": padding}
        signed = sign(self._senders[plan.source], SECRET, type, json.dumps(body).encode(), id=id)
        copies = [(number, 0)]
        if choose.random() < _DUPLICATED:  # to the other ingress, at once or a little later
            copies.append((number + 1, choose.choice([0, 0.1])))
            self.duplicates += 1
        return id, signed, copies

    async def _deliver(self, id, signed, turn, delay):
        deadline = time.monotonic() + 120
        while time.monotonic() < deadline:
            await asyncio.sleep(delay)
            port = self._ports[turn % len(self._ports)]
            url = f"http://127.0.0.1:{port}/hooks/{self.planned[id].source}"
            try:
                async with self._session.post(url, data=signed.body, headers=signed.headers) as got:
                    text = await got.text()
                if got.status == 200:
                    return self.acknowledged.add(id)
                if got.status != 503:
                    return self.problems.append(f"{id} got {got.status}: {text}")
            except aiohttp.ClientError, TimeoutError:
                pass
            turn, delay = turn + 1, 0.02
            self.retries += 1
        raise TimeoutError(f"{id} was never acknowledged")

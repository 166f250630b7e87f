"""What each feature costs in CPU at a tenth of its usual size, at that size, and at ten times it.

    python -m tests.benchmarks.growth [SCENE...]

A scene builds its input at a size, and yields the name and the call of each case. A ratio near 10
is linear; one far above that grows faster than its input.
"""

import json
import multiprocessing
import random
import resource
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import suppress
from functools import partial
from urllib.parse import urlencode

from hookgate import Router, testing
from hookgate.config.loading import load_config
from hookgate.console.app import create_app
from hookgate.errors import Refused
from hookgate.operating.access import shell_user
from hookgate.operating.tokens import create_token
from hookgate.process.startup import tune_memory
from hookgate.senders import Request
from hookgate.senders.keys import to_base64
from hookgate.senders.payloads import parse_body
from hookgate.store.redis import keys
from tests.benchmarks.filling import add_busy_day, fill
from tests.benchmarks.operating import LOGIN, PASSWORD, SHOPS, fresh_project
from tests.console.scenes import hookgate, make, many_sources
from tests.harness import SOURCES
from tests.senders.sources import Source
from tests.senders.wire import FORM
from tests.tenants.helpers import with_tenants

SCENES = {}
REPEATS, ENOUGH = 3, 0.3  # a case is run again until it has taken so many seconds
CRAFTED = {  # a NaN is only for the slower of the two parsers
    "texts": (b'"",', b"0"),
    "deep arrays": (b"[" * 100 + b"]" * 100 + b",", b"0"),
    "numbers and a NaN": (b"0,", b"NaN"),
}
chance = random.Random(1)


def scene(usual, unit):
    return lambda build: SCENES.setdefault(build.__name__, (build, usual, unit))


def once(call):
    """For a case that changes what it works on."""
    call.repeats = 1
    return call


def commands(*lines):
    """In this process, to leave out Python's start."""
    return [(f"`hookgate {line}`", partial(hookgate, *line.split())) for line in lines]


def pages(project, *paths, **named):
    project.set_env(HOOKGATE_CONSOLE_PASSWORD=PASSWORD)
    client = create_app(project.config).test_client()

    def get(path):
        assert client.get(path, headers=LOGIN).status_code == 200, path

    for name, path in ({f"`GET {path}`": path for path in paths} | named).items():
        get(path)  # which compiles its templates
        yield name, partial(get, path)


def records(count):
    """Of about 100 bytes each."""
    return [
        {"id": chance.randbytes(20).hex(), "n": n, "url": "https://a.example/é b"}
        for n in range(count)
    ]


@scene(500, "sources")
def sources(project, count):
    senders = ("github", "stripe", "shopify", "slack", "zoom")
    table = '[sources.s{0}]\nsender = "{1}"\nsecret_env = "S{0}"\nremember = "40d"\n'
    secrets = (f"S{n}={chance.randbytes(20).hex()}\n" for n in range(count))
    (project.directory / ".env").write_text("".join(secrets))
    project.configure(sources="".join(table.format(n, senders[n % 5]) for n in range(count)))
    project.handlers(f"for n in range({count}): router.on(f's{{n}}', name=f'h{{n}}')(lambda e: 0)")
    add_busy_day(project, list(project.config.sources))
    yield "Loading the configuration", load_config
    for line in ("--help", "check", "events list"):
        yield f"`hookgate {line}`, with its start", partial(project.run, *line.split())
    yield from commands("stats", "handlers")
    yield from pages(
        project, "/", "/?period=day", "/sources/s0", "/handlers", "/metrics", "/api/v1/health"
    )


@scene(2000, "items")
def batches(_, count):
    for name in ("sendgrid", "hubspot", "meta", "microsoft_graph", "adyen"):
        source = Source(name)
        sign = partial(source.signed, data=records(count))
        yield f"Signing a batch of {name}", sign
        yield f"Receiving a batch of {name}", partial(source.receive, sign())


@scene(400, "fields")
def forms(_, count):
    fields = {f"field{n}": f"é {chance.randbytes(40).hex()}" for n in range(count)}
    part = '--b\r\nContent-Disposition: form-data; name="{}"\r\n\r\n{}\r\n'
    multipart = "".join(part.format(*field) for field in fields.items()) + "--b--\r\n"
    twilio = Source("twilio")
    yield "Reading a form", partial(parse_body, urlencode(fields).encode(), FORM["content-type"])
    yield (
        "Reading multipart",
        partial(parse_body, multipart.encode(), "multipart/form-data; boundary=b"),
    )
    yield "Receiving a form of twilio", partial(twilio.receive, twilio.signed(data=fields))


@scene(500, "kB")
def strangers(_, kilobytes):
    """Senders whose proof is in the body must read it before they know who sent it."""

    def refuse(source, body):
        with suppress(Refused):
            source.receive(Request(body, {"content-type": "application/json"}))
            raise AssertionError("it was taken")

    tune_memory()  # as the ingress does
    signature = b'{"object_payload_signature":"%s=","object_payload":[' % (b"A" * 43)
    for name, start in (("microsoft_graph", b'{"value":['), ("treezor", signature)):
        for shape, (item, last) in CRAFTED.items():
            body = start + item * (kilobytes * 1000 // len(item)) + last + b"]}"
            yield f"Refusing {name}, JSON of {shape}", partial(refuse, Source(name), body)


@scene(500, "kB")
def bodies(project, kilobytes):
    body = json.dumps({"lines": records(kilobytes * 10)}).encode()
    make(project, "dead", 1, data=body)
    job, github, braintree = project.event("shop", 1).job, Source("github"), Source("braintree")
    xml = b"<subject>" + b"<a><kind>b</kind></a>" * (kilobytes * 35) + b"</subject><kind>a</kind>"
    signed = braintree.signed(data={"bt_payload": to_base64(xml)})
    yield "Receiving XML of braintree", partial(braintree.receive, signed)
    yield "Signing JSON", partial(github.signed, data=json.loads(body))
    yield from pages(project, **{"An event's page": f"/events/{job}"})
    yield from commands("events show shop 1", "events show shop 1 --json", "events export")
    project.serve()
    (project.directory / "body.json").write_bytes(body)
    send = (
        "send",
        "github",
        "push",
        "--data",
        "@body.json",
        "--url",
        f"http://127.0.0.1:{project.port}",
    )
    yield "`hookgate send`, with its start", partial(project.run, *send)


@scene(20, "handlers of 15 attempts")
def attempts(project, count):
    at, detail = "2027-01-01T00:00:00Z", 'File "a.py", line {}\n' * 20
    tries = [
        {
            "at": at,
            "seconds": 1,
            "number": n,
            "outcome": "failed",
            "detail": detail.replace("{}", str(n)),
        }
        for n in range(15)
    ]
    handlers = [
        {"handler": f"h{n}", "number": n, "status": "dead", "attempts": tries} for n in range(count)
    ]
    event = {"format": 1, "source": "shop", "id": "1", "type": "a", "tenant": None, "body": "{}"}
    event |= {"status": "dead", "received_at": at, "headers": {}, "handlers": handlers}
    hookgate("events", "import", "-", input=json.dumps(event))
    path = f"/events/{project.event('shop', 1).job}"
    yield from pages(project, **{"An event's page": path, "An event in the API": f"/api/v1{path}"})
    yield from commands("events show shop 1")


@scene(2000, "events, and a tenth as many tenants")
def events(project, count):
    with_tenants(project, sources=SOURCES + SHOPS)
    fill(project, count, count // 10)
    yield from pages(project, "/", "/events", "/events?q=nowhere", "/tenants", "/api/v1/endpoints")
    yield from commands(
        "events list --limit 0", "events list --json", "tenants list", "endpoints list"
    )
    file = project.directory / "events.jsonl"
    yield "`hookgate events export`", partial(hookgate, "events", "export", "--output", file)
    for name, call in commands(
        "events replay --status dead --yes", "events erase --since 1d --yes"
    ):
        yield name, once(call)
    yield "`hookgate events import`", once(partial(hookgate, "events", "import", file))


@scene(20, "workers, and 25 times as many sources behind")
def backlog(project, count):
    project.set_env(HOOKGATE_DURABILITY="memory")
    project.store.redis.config_set("appendfsync", "no")
    project.configure("[alerts]\nbacklog_age = 0.001", sources=many_sources(25 * count))
    redis, names = project.store.redis, list(project.config.sources)
    for name in names:
        project.put(name, "push", 1)
    worker = {"queues": ",".join(map(keys.queue_name, names)), "concurrency": 8, "release": "r"}
    for n in range(count):
        running = json.dumps({f"h{chance.randrange(50)}": 1 for _ in range(8)})
        redis.hset(f"rq:worker:{n}", mapping=worker | {"running": running})
        redis.sadd(keys.WORKERS, f"rq:worker:{n}")
    yield from pages(project, "/", "/workers")


@scene(200, "tokens, each with an audit entry")
def tokens(project, count):
    project.store.redis.config_set("appendfsync", "no")
    for n in range(count):
        create_token(project.config, project.store, shell_user(), f"t{n}", "viewer")
    yield from commands("tokens list", "audit --limit 0", "audit --subject t0")
    yield from pages(project, "/audit", "/api/v1/tokens")


@scene(50, "handlers, and 100 deliveries")
def kit(_, count):
    router, data = Router(), records(20)
    for n in range(count):
        router.on("shop", f"kind{n}.*", name=f"h{n}")(lambda event: event.json)
    yield (
        "`testing.deliver`",
        lambda: [testing.deliver(router, "shop", "kind0.a", data) for _ in range(100)],
    )
    yield (
        "`testing.sign`",
        lambda: [testing.sign("stripe", "s", "invoice.paid") for _ in range(100)],
    )


def cpu_seconds(redis):
    """Of this process, of the commands that it has run, and of Redis."""
    children, server = resource.getrusage(resource.RUSAGE_CHILDREN), redis.info("cpu")
    others = (
        children.ru_utime + children.ru_stime + server["used_cpu_user"] + server["used_cpu_sys"]
    )
    return time.process_time() + others


def measure(name, size):
    """Each case's least cost."""
    costs = {}
    with fresh_project() as project:
        for case, call in SCENES[name][0](project, size):
            tries = []
            while len(tries) < getattr(call, "repeats", REPEATS) and sum(tries) < ENOUGH:
                began = cpu_seconds(project.store.redis)
                call()
                tries.append(cpu_seconds(project.store.redis) - began)
            costs[case] = min(tries)
    return costs


def main(names):
    print("| Case | Usual size | A tenth, ms | Usual, ms | Ten times, ms | Ratio |")
    print("|---|---|--:|--:|--:|--:|")
    # A process for each size, so that none finds what another has cached.
    with ProcessPoolExecutor(
        1, multiprocessing.get_context("spawn"), max_tasks_per_child=1
    ) as pool:
        for name in names:
            _, size, unit = SCENES[name]
            small, usual, large = pool.map(measure, [name] * 3, [size // 10, size, size * 10])
            for case in usual:
                costs = " | ".join(f"{each[case] * 1000:,.1f}" for each in (small, usual, large))
                ratio = large[case] / usual[case]
                print(f"| {case} | {size:,} {unit} | {costs} | {ratio:.1f} |", flush=True)


if __name__ == "__main__":
    if set(sys.argv[1:]) - set(SCENES):
        sys.exit(f"The scenes are: {', '.join(SCENES)}")
    main(sys.argv[1:] or SCENES)

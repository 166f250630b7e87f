"""hookgate alone, on many kinds of input. Each group yields (case, figures)."""

import gzip
import json
import time
from concurrent.futures import ThreadPoolExecutor
from statistics import median

from hookgate import publish
from hookgate.config.sources import sender_of
from hookgate.senders import SENDERS, Receiver, sign
from tests.benchmarks import posts, report
from tests.benchmarks.bodies import varied
from tests.benchmarks.load import BenchmarkFailed, Load, send
from tests.benchmarks.measure import (
    CpuMeter,
    accept,
    fill,
    ingress_figures,
    redis_bytes,
    resident_mb,
    say,
    scaled,
    start_ingress,
    wait_done,
    warm_ingress,
)
from tests.benchmarks.nginx import destination_table, start_nginx
from tests.benchmarks.posts import pushes
from tests.benchmarks.stacks import Hookgate, source_table
from tests.harness import wait_for
from tests.mocks.server import MockApi, Reply
from tests.senders import certificates as pki

COLUMNS = {
    "rate": "A second",
    "p50": "p50 ms",
    "p99": "p99 ms",
    "cpu": "Our CPU, µs each",
    "redis_cpu": "Redis CPU, µs each",
    "memory": "Process MB",
    "bytes": "Redis bytes each",
}
BY_ID = 'id = "body:id"'  # each event is looked for afterwards, so its ID must not be random
# One sender for each mechanism: its name, and further keys of its source.
MECHANISMS = {
    "HMAC": ("github", ""),
    "HMAC with a timestamp": ("stripe", ""),
    "Standard Webhooks": ("standard", ""),
    "HMAC of a URL and a form": ("twilio", ""),
    "HMAC of each item's fields": ("adyen", ""),
    "HMAC of a form's field, with XML": ("braintree", BY_ID),
    "HMAC of gzip": ("nylas", ""),
    "A plain hash": ("cloudinary", BY_ID),
    "A batch with IDs in Python": ("meta", 'verify_token_env = "TOKEN"'),
    "A token in a header": ("revenuecat", ""),
    "A token in the query": ("event_grid", ""),
    "A token in the body": ("figma", BY_ID),
    "Basic": ("chargebee", ""),
    "Ed25519": ("discord", ""),
    "ECDSA": ("sendgrid", ""),
    "RFC 9421": ("accessowl", ""),
    "JWT, HS256": ("qstash", ""),
    "JWT, RS256, a fetched key": ("pubsub", 'jwks_url = "{host}"'),
    "RSA, a fetched key": ("paypal", 'key_url = "{host}/{{key_id}}"'),
    "RSA of fields, a fetched key": ("sns", 'key_url = "{host}/{{key_id}}"'),
    "JWS with a chain of certificates": ("app_store", 'root_sha256 = "{root}"'),
}
QUICK_RETRY = "[retry]\nfirst_delay = 0.01\n"
FAILS_ONCE = "if event.attempt == 1: raise OSError('not yet')"
HOT_KEY, MANY_KEYS = "key=lambda e: e.json['ref']", "key=lambda e: e.json['after']"
FETCH = "fetch=lambda e: {}"
TYPED = """
import dataclasses
Push = dataclasses.make_dataclass("Push", [("ref", str), ("after", str)])
@router.on('github')
def handle(event, push: Push): push.ref
"""


def handler(*options, how="on", kind="def", body="event.json['ref']"):
    head = ", ".join(["'github'", *options])
    return f"@router.{how}({head})\n{kind} handle(event, *_):\n    {body}\n"


def ingest(requests, connections=64, **options):
    with Hookgate.fresh() as stack:
        return accept(stack, warm_ingress(stack, 500), Load(requests, connections, **options))


def work_off(stack, requests, code):
    """From resuming to the last event's end: splitting, waiting and retrying all count."""
    fill(stack, requests)
    sources = stack.project.config.sources
    for source in sources:
        stack.project.store.changes.set_paused(source, True)
    worker = stack.work(code, 64)
    wait_for(lambda: worker.lines("worker"))
    meter, began = CpuMeter(stack, worker=worker), time.monotonic()
    for source in sources:
        stack.project.store.changes.set_paused(source, False)
    ended, count = wait_done(stack, len(requests))
    cpu, rate = meter.per(count), count / (ended - began)
    memory = resident_mb(worker)
    return {"rate": rate, "cpu": cpu["worker"], "redis_cpu": cpu["Redis"], "memory": memory}


def handle(requests, code="parse", more=""):
    with Hookgate.fresh() as stack:
        stack.configure(more)
        return work_off(stack, requests, code)


def sizes():
    counts = {200: 15_000, 7700: 15_000, 100_000: 2000, 1_000_000: 200, 25_000_000: 10}
    for size, count in counts.items():
        requests = pushes(scaled(count, 2), size)
        yield f"Ingress, {size:,} B", ingest(requests)
        yield f"Worker, {size:,} B", handle(requests)
    requests = [posts.github(posts.attachment(25_000_000)) for _ in range(scaled(10, 2))]
    yield "Ingress, 25 MB of base64", ingest(requests)
    yield "Worker, 25 MB of base64", handle(requests)


def per_byte():
    """One request at a time, so that memory can be used again, as it cannot in a burst."""
    for megabytes, count in {1: 400, 25: 16}.items():
        requests = pushes(scaled(count, 2), megabytes * 10**6)
        yield f"Ingress, {megabytes} MB, one at a time", ingest(requests, 1)
        yield f"Worker, {megabytes} MB, not parsed", handle(requests, handler(body="event.body"))
        yield f"Worker, {megabytes} MB, a typed payload", handle(requests, TYPED)


def mixed():
    requests = posts.mixed(scaled(10_000))
    yield f"Ingress, {len(posts.examples())} real payloads", ingest(requests)
    yield "Worker, the same", handle(requests, handler(body="event.json"))
    requests = varied(scaled(10_000))
    yield "Ingress, varied", ingest(requests)
    unknown = [post._replace(wire=post.wire.replace(b"GitHub-H", b"Nobody-H")) for post in requests]
    yield "Ingress, varied, with no dictionary", ingest(unknown)


def from_sender(name, more, count, data=None):
    """A key that is fetched comes from a mock, once, before the clock starts."""
    verifying, signing = SENDERS[name].make_secret()
    with Hookgate.fresh() as stack, MockApi() as host:
        host.intercept = lambda call: Reply(200, verifying.encode())
        stack.project.set_env(KEY=verifying, TOKEN="a-verify-token")
        table = f'[sources.{name}]\nsender = "{name}"\n'
        table += "" if SENDERS[name].scheme.key_source else 'secret_env = "KEY"\n'
        table += "".join(f'account = "{one}"\n' for one in SENDERS[name].scheme.accounts)
        more = more.format(host=host.url, root=pki.fingerprint(pki.apple_root(0)))
        stack.configure(more, table, 'public_url = "https://example.com"')
        warm_up, *requests = signed_posts(stack.project.config, name, signing, count + 1, data)
        server = start_ingress(stack)
        stack.deliver(Load([warm_up]))
        return accept(stack, server, Load(requests))


def signed_posts(config, name, secret, count, data):
    """Many IDs are hashes, so a receiver of our own works them out."""
    sender, url, chain = sender_of(config, name), config.source_url(name), pki.apple_chain()
    receiver = Receiver(sender, [secret], url=url, verify_token="a-verify-token")
    for id in map(str, range(10**9, 10**9 + count)):
        request = sign(sender, secret, "message", data, id=id, url=url)
        deliveries, _ = receiver.receive(request, time.time())
        if name == "nylas":
            request.body = gzip.compress(request.body)
            request.headers.pop(sender.scheme.header.lower())
            sender.scheme.seal(request, sender.keys_for(secret)[0][1], 0, "")
        elif name == "app_store":
            claims = json.loads(deliveries[0].body) | {"signedPayload": None}
            request.body = json.dumps({"signedPayload": pki.apple_token(claims, chain)}).encode()
        yield posts.Post.of(name, [delivery.id for delivery in deliveries], request)


def senders():
    for mechanism, (name, more) in MECHANISMS.items():
        yield f"Ingress, {mechanism} ({name})", from_sender(name, more, scaled(3000))


def batch():
    items = [dict(SENDERS["sendgrid"].sample)] * 5000
    yield "Ingress, a SendGrid batch of 5,000", from_sender("sendgrid", "", scaled(4), items)


def connections():
    for count, requests in {1: 2000, 8: 8000, 64: 15_000, 256: 15_000, 1000: 15_000}.items():
        load = pushes(scaled(requests, count))
        yield f"Ingress, connections: {count:,}", ingest(load, count)
    yield "Ingress, a new connection each", ingest(pushes(scaled(8000)), reconnect=True)


def nginx():
    with Hookgate.fresh() as stack:
        server = warm_ingress(stack, 500)
        stack.port = start_nginx(stack.project)
        yield "Ingress, through nginx", accept(stack, server, Load(pushes(scaled(15_000))))


def floods():
    with Hookgate.fresh() as stack:
        server, count = start_ingress(stack), scaled(15_000, 100)
        repeated = stack.deliver(Load(pushes(100))).posts * (count // 100)
        yield "Ingress, duplicates", accept(stack, server, Load(repeated), duplicates=True)
        forged = Load(pushes(count, secret="wrong"))
        yield "Ingress, bad signatures", ingress_figures(stack, server, forged)
        if {status for _, status, *_ in forged.replies} != {401} or stack.total("accepted") != 100:
            raise BenchmarkFailed("a duplicate or a bad signature was taken for an event")
        honest = Load(pushes(scaled(600)), rate=200)
        send(stack.port, honest, beside=Load(forged.posts * 20))
        stack.check(honest)
        waits = {"p50": honest.latency(0.5), "p99": honest.latency(0.99)}
        yield "Ingress, 200 good a second among bad signatures", waits


def sources():
    for count in (50, scaled(500, 60)):
        names = [f"s{n}" for n in range(count)]
        tables = "".join(map(source_table, names))
        requests = [pushes(1, source=names[n % count])[0] for n in range(scaled(15_000))]
        code = "".join(handler().replace("'github'", f"{n!r}, name={n!r}") for n in names)
        with Hookgate.fresh() as stack:
            stack.configure(sources=tables)
            yield f"Ingress, {count} sources", accept(stack, start_ingress(stack), Load(requests))
        with Hookgate.fresh() as stack:
            stack.configure(sources=tables)
            yield f"Worker, {count} sources", work_off(stack, requests, code)


def handlers():
    requests = [posts.github(posts.push_body(), f"t{n % 200}") for n in range(scaled(15_000))]
    code = "".join(handler(f"'t{n}'", f"name='h{n}'") for n in range(200))
    yield "Worker, 200 handlers, one for each event", handle(requests, code)
    yield "Worker, a typed payload", handle(requests, TYPED)
    yield "Worker, async handler", handle(requests, handler(kind="async def"))


def fan_out():
    for width, count in {2: 6000, 10: 2000, 100: 300}.items():
        code = "".join(handler(f"name='h{n}'") for n in range(width))
        yield f"Worker, {width} handlers for each event", handle(pushes(scaled(count)), code)


def ordering():
    cases = {
        "`key=`, one hot key": (2000, handler(HOT_KEY)),
        "`key=`, many keys": (8000, handler(MANY_KEYS)),
        "`latest`, one entity": (8000, handler(HOT_KEY, FETCH, how="latest")),
        "`latest`, many entities": (8000, handler(MANY_KEYS, FETCH, how="latest")),
        "`concurrency=4`": (4000, handler("concurrency=4")),
    }
    for case, (count, code) in cases.items():
        yield f"Worker, {case}", handle(pushes(scaled(count)), code)


def retries():
    requests = pushes(scaled(5000))
    yield "Worker, each event fails once", handle(requests, handler(body=FAILS_ONCE), QUICK_RETRY)


def forwarding():
    with Hookgate.fresh() as stack:
        stack.configure(destination_table(stack.project))
        yield "Worker, forwarding to nginx", work_off(stack, pushes(scaled(6000)), "")


def publishing():
    for threads in (1, 16):
        with Hookgate.fresh() as stack, ThreadPoolExecutor(threads) as pool:
            publish("warm.up", {})
            count = scaled(3000)
            meter, began = CpuMeter(stack), time.monotonic()
            ids = list(pool.map(lambda n: publish("order.paid", {"order": n}), range(count)))
            rate, cpu = count / (time.monotonic() - began), meter.per(count)
            if stack.missing("app", ids):
                raise BenchmarkFailed("a published event is not stored")
        figures = {"rate": rate, "cpu": cpu["generator"], "redis_cpu": cpu["Redis"]}
        yield f"`publish()`, threads: {threads}", figures


def cli():
    with Hookgate.fresh() as stack:
        stack.project.handlers(handler())
        for command in ("--version", "--help", "check", "events list", "worker --burst"):
            times = []
            for _ in range(scaled(5)):
                began = time.monotonic()
                done = stack.project.run(*command.split(), check=False)
                times.append((time.monotonic() - began) * 1000)
            figure = f"exit {done.returncode}" if done.returncode else median(times)
            yield f"`hookgate {command}`", {"p50": figure}


def sizing():
    for size in (200, 7700):
        with Hookgate.fresh() as stack:
            stack.redis.config_set("latency-tracking", "no")  # 24 KB for each command used
            count, empty = scaled(20_000), redis_bytes(stack)
            fill(stack, pushes(count, size))
            used = {"queued event": redis_bytes(stack)}
            worker = stack.work("parse", 64)
            wait_done(stack, count)
            worker.kill_all()
            used["done event"] = redis_bytes(stack)
            stack.configure("[retention]\ndone = 0.001")
            while stack.project.counts("github")["done"]:
                stack.project.store.upkeep.tidy()
            time.sleep(0.5)  # Redis frees and shrinks its tables in the background
            used["remembered ID"] = redis_bytes(stack)
        for state, total in used.items():
            yield f"A {state}, {size:,} B", {"bytes": (total - empty) / count}


def growth():
    for count in (scaled(10_000), scaled(100_000)):
        requests = pushes(count)
        yield f"Ingress, {count:,} deliveries", ingest(requests)
        yield f"Worker, {count:,} queued", handle(requests)
    for count in (scaled(1000), scaled(10_000)):
        yield f"Worker, {count:,} behind one key", handle(pushes(count), handler(HOT_KEY))


GROUPS = {
    group.__name__.replace("_", "-"): group
    for group in (
        *(sizes, per_byte, mixed, senders, batch, connections, nginx, floods, sources, handlers),
        *(fan_out, ordering, retries, forwarding, publishing, cli, sizing, growth),
    )
}


def run(names):
    rows = []
    for name in names or GROUPS:
        for case, figures in GROUPS[name]():
            say(f"{case}: {report.inline(figures)}")
            rows.append([case, *map(figures.get, COLUMNS)])
    report.table(["", *COLUMNS.values()], rows)
    print(
        "One run each. Unless stated: 7.7 KB pushes, 64 connections, one worker at concurrency 64.",
        report.machine(),
    )

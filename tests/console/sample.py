"""A gateway with something on every page.

Its events go through real workers; its earlier minutes' counts are made up. To photograph it:

    PICTURES=/tmp/pictures pytest tests/console/sample.py -o python_functions=photograph

With IDLE_SOURCES=5000 too, the top of `overview-light-1280.png` is the manual's picture.
"""

import json
import math
import os
import random
from collections import Counter
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import urlencode

import pytest

from hookgate import endpoints, publish
from hookgate.operating.running import handler_figures
from hookgate.store.figures.handlers import field_of
from hookgate.store.figures.tally import BUCKETS
from hookgate.store.figures.tenants import add_busiest
from hookgate.store.redis import keys
from tests.console.browser import behind_nginx, chromium
from tests.console.scenes import hookgate, many_sources
from tests.harness import request, wait_for
from tests.tenants.helpers import LOOPBACK, customer_server, register, with_tenants

SOURCES = """
[sources.stripe]
sender = "stripe"
secret_env = "SECRET"

[sources.github]
sender = "github"
secret_env = "SECRET"

[sources.shops]
sender = "shopify"
tenant = "url"
"""
HANDLERS = """
    @router.on("stripe", "invoice.*", name="payments.book_invoice", attempts=1)
    def book_invoice(event):
        return event.json["data"]["object"]["currency"]

    @router.on("stripe", "invoice.paid", name="mail.send_receipt")
    def send_receipt(event):
        if not event.json["data"]["object"]["customer_name"].isascii() and not released():
            raise TimeoutError("the mail server did not answer within 10 s")

    @router.on("shops", "orders/*", name="orders.ship")
    def ship(event):
        if event.type == "orders/cancelled":
            raise Reject(f"order {event.id} has already left the warehouse")

    router.on("github", "push", name="deploys.build", timeout=900)(lambda event: hold("build"))
"""
RATES = {  # a minute, and the bucket of their usual duration
    ("stripe", "payments.book_invoice"): (74, 4),
    ("github", "deploys.build"): (41, 9),
    ("shops", "orders.ship"): (260, 6),
    ("app", "endpoint:"): (120, 7),
}
WORDS = ["amber", "birch", "cedar", "delta", "ember", "fjord", "grove", "harbor", "iris", "juniper"]
TENANTS = [
    f"{a}-{b}-{n}" for n in range(1, 13) for a in WORDS for b in ("books", "coffee", "tools")
]
SSO = """
[console.oidc]
issuer = "{}"
client_id = "hookgate"
client_secret_env = "SECRET"
operators = ["operator@example.com"]
viewers = ["*@example.com"]
"""


@contextmanager
def sample(project, provider, sources=0):
    """Gives each page's path, by a name for it. `sources` is how many idle ones to add."""
    more, retry = LOOPBACK + SSO.format(provider.base_url), "[retry]\nfirst_delay = 900"
    with_tenants(project, more, SOURCES + many_sources(sources), retry=retry)
    project.handlers(HANDLERS)
    with customer_server() as server:
        server.answer = lambda request: int(request.path[1:])
        _add_events(project, server.url)
        project.serve()
        project.worker()
        request(project.port, "POST", "/hooks/stripe", b"{}", {"stripe-signature": "t=1,v1=00"})
        request(project.port, "POST", "/hooks/strpie", b"{}")
        project.post("github", "push", {"ref": "refs/heads/main"})
        wait_for(lambda: not any(project.counts(s)["queued"] for s in ("stripe", "shops", "app")))
        wait_for(lambda: project.counts("app").keys() == {"done", "retrying"})
        wait_for(lambda: handler_figures(project.store, "hour").handlers[0].attempts)
        wait_for(lambda: len(project.store.stats.rejections()) == 2)
        _add_earlier_counts(project.store.redis)
        hookgate("pause", "shops", "--tenant", TENANTS[4])
        project.put("shops", "orders/create", *range(900, 937), tenant=TENANTS[4])
        hookgate("events", "replay", "stripe", invoice_id(9))
        project.wait_status("stripe", invoice_id(9), "dead")
        yield _paths(project)


def invoice_id(number):
    return f"evt_{random.Random(number).randbytes(12).hex()}"


def _add_events(project, url):
    register(project, "shops", TENANTS)
    for n in range(40):
        invoice = {
            "id": f"in_{n:06}",
            "customer": f"cus_{n % 7:04}",
            "customer_name": "山田\u3000太郎 👩‍💻" if n % 13 == 9 else f"Customer {n % 7}",
            "amount_paid": 4900 + 350 * n,
            "lines": [{"description": "Team plan", "quantity": 1 + n % 5, "proration": False}],
        } | ({} if n % 8 == 1 else {"currency": "eur"})
        type = "customer.updated" if n % 11 == 3 else "invoice.paid"
        data = {"id": invoice_id(n), "type": type, "data": {"object": invoice}}
        body = json.dumps(data, ensure_ascii=False).encode()
        project.put("stripe", type, invoice_id(n), data=body, headers={"user-agent": "Stripe/1.0"})
    for n, tenant in enumerate(TENANTS[:9]):
        project.put("shops", "orders/create", *range(10 * n, 10 * n + 3), tenant=tenant)
        project.put("shops", "orders/cancelled", *range(500, 500 + n % 4), tenant=tenant)
    busiest = Counter({tenant: 4200 // (n + 1) for n, tenant in enumerate(TENANTS[:30])})
    add_busiest(project.store.redis, {"shops": busiest})
    endpoints.put(TENANTS[0], "main", url=f"{url}/200")
    endpoints.put(TENANTS[0], "warehouse", url=f"{url}/500", events=["order.shipped"])
    for n in range(6):
        publish("order.paid" if n % 3 else "order.shipped", {"order": n}, tenant=TENANTS[0])


def _add_earlier_counts(redis):
    chance, now, pipeline = random.Random(1), redis.time()[0], redis.pipeline(False)

    def add(key, counts):
        for field, count in (+Counter(counts)).items():
            pipeline.hincrby(key, field, count)
        pipeline.expire(key, 3600)

    for prefix, of_handlers, seconds, steps in (
        (keys.MINUTE, keys.HANDLER_MINUTE, 60, 60),
        (keys.HOUR, keys.HANDLER_HOUR, 3600, 24),
    ):
        for back in range(steps):
            for (source, name), (rate, bucket) in RATES.items():
                swell = 1 + 0.3 * math.sin(back / 5 + rate) + chance.uniform(-0.15, 0.15)
                total = round(rate * seconds / 60 * swell)
                failed = round(total * 0.2) * (source != "github" and 9 < back + rate % 7 < 16)
                counts = {"accepted": total, "duplicate": chance.randrange(total // 15)}
                counts |= {"filtered": total // 4 * (source == "github")}
                counts |= {"done": total, "failed": failed}
                step = now // seconds - back
                add(f"{prefix}{step}", {f"{source}:{k}": n for k, n in counts.items()})
                figures = {
                    "attempts": total + failed,
                    "failed": failed,
                    str(bucket): total + failed,
                }
                figures["sum"] = total * round(0.6e6 * BUCKETS[bucket])
                fields = {field_of((source, name), k): n for k, n in figures.items()}
                add(f"{of_handlers}{step}", fields)
    pipeline.execute()


def _paths(project):
    job = project.event("stripe", invoice_id(9)).job
    cause = next(c.digest for c in project.store.stats.causes() if c.source == "stripe")
    return {
        "overview": "/",
        "sources": "/sources",
        "source": "/sources/stripe",
        "events": "/events",
        "reference": "/events?ref=cus_0002",
        "hidden": f"/events?q={invoice_id(9)}&status=done",
        "group": f"/events?cause={cause}",
        "event": f"/events/{job}",
        "dead": "/dead",
        "confirm": f"/bulk/discard?cause={cause}",
        "rejections": "/rejections",
        "handlers": "/handlers",
        "workers": "/workers",
        "tenants": "/tenants",
        "tenant": f"/tenant?{urlencode({'source': 'app', 'tenant': TENANTS[0]})}",
        "endpoint": f"/endpoint?{urlencode({'tenant': TENANTS[0], 'name': 'warehouse'})}",
        "audit": "/audit",
        "error": "/events/gone",
        "rq-queues": "/rq/",
        "rq-jobs": "/rq/0/view/jobs/hookgate-stripe/failed/8/asc/1",
        "rq-job": f"/rq/0/view/job/{job}",
        "rq-workers": "/rq/0/view/workers",
    }


@pytest.mark.timeout(600)
def photograph(project, provider):
    folder = Path(os.environ["PICTURES"])
    folder.mkdir(exist_ok=True)

    def take(name):
        for scheme, width in (("light", 1280), ("dark", 1280), ("light", 390)):
            browser.look(scheme, width)
            browser.driver.save_screenshot(folder / f"{name}-{scheme}-{width}.png")

    site = sample(project, provider, int(os.environ.get("IDLE_SOURCES", 0)))
    with site as paths, chromium(behind_nginx(project)) as browser:
        browser.open("/")
        take("sign-in")
        browser.sign_in(provider, "operator")
        for name, path in paths.items():
            browser.open(path)
            take(name)
        browser.open("/bulk/replay")
        browser.click("#confirm")
        browser.sees("Finished")
        take("task")
        browser.forget_errors()

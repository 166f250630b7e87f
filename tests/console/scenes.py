"""Events in each state, made through the real scripts with no worker to wait for; and a client."""

import base64
import html
import re
import time

from click.testing import CliRunner

from hookgate import Router
from hookgate.cli import main
from hookgate.handling.routing import Routes
from hookgate.store.details import with_detail
from hookgate.store.messages import Death, Enter, Settle
from hookgate.store.queue.claims import Claims, Demand
from hookgate.store.queue.releases import Release
from hookgate.store.records import StoredStep
from hookgate.store.redis import keys

PASSWORD = "pässword: of the console"
LOGIN = {"Authorization": "Basic " + base64.b64encode(f"admin:{PASSWORD}".encode()).decode()}
MARKUP = "<img src=x id=injected onerror=document.title='ran'><b>x</b>"
CONTROLS = "\x1b]0;title\x07\x1b[2J\x9b31m\r\x00\u202e"


def claims_of(project, source, handler="handlers.book", worker="scene"):
    """A worker's side of the store, for a release with this one handler, or none."""
    router = Router()
    if handler:
        router.on(source, name=handler)(print)
    release = Release([source], Routes(router).handlers)
    claims = Claims(project.store.redis, worker, release, holder=worker, lease=600)
    claims.publish()
    return claims


def settle(project, source, state, error="ValueError: no", handler="handlers.book", key=None):
    """Moves every queued event of this source to `state`."""
    claims, more = claims_of(project, source, state != "unhandled" and handler), True
    while more:
        reply, claimed = claims.exchange([], Demand(200))()
        operations, more = [], reply.more
        for claim in claimed if state != "running" else []:
            if key:
                operations.append(Enter(claim.id, claim.job.token, claim.id, key))
            step = StoredStep(
                int(time.time() * 1e6), 10_000, 1, "done" if state == "done" else "failed"
            )
            outcome = Settle(
                claim.id, claim.job.token, state, step, 3600, death=Death(error, error)
            )
            if state != "done":
                step.detail, outcome.details = with_detail(error, claim.details, claim.job.steps)
            operations.append(outcome)
        claims.exchange(operations, None)()
    project.store.redis.zrem(keys.RELEASES, claims.release.name)
    project.store.redis.delete(keys.RELEASE + claims.release.name)


def make(project, state, *ids, source="shop", type="order.paid", data=None, headers=None, **more):
    """Make any that are to stay queued last."""
    project.put(source, type, *ids, data=data, headers=headers)
    if state != "queued":
        settle(project, source, state, **more)


def many_sources(count):
    return "".join(
        f'[sources.s{n}]\nsender = "github"\nsecret_env = "SECRET"\n' for n in range(count)
    )


def statuses(project, *ids, source="shop"):
    return [(event := project.event(source, id)) and event.status for id in ids]


def hookgate(*arguments, code=0, input=None):
    """The command, in this process."""
    result = CliRunner().invoke(main, list(map(str, arguments)), input, catch_exceptions=False)
    assert result.exit_code == code, result.output
    return result


def text_of(reply):
    return " ".join(html.unescape(re.sub(r"<[^>]*>", " ", reply.text)).split())


def listed(reply):
    """The IDs in a page's list of events."""
    return [html.unescape(id) for id in re.findall(r'<td class="mono dim">(.*)</td>', reply.text)]


def form_of(reply):
    """A page's hidden fields."""
    fields = {}
    for name, value in re.findall(r'<input type="hidden" name="(\w+)" value="([^"]*)"', reply.text):
        fields.setdefault(name, []).append(html.unescape(value))
    return fields


def snapshot(redis):
    return {name: redis.dump(name) for name in redis.scan_iter()}

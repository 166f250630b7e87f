"""What a `reply` handler returns in time is the sender's reply."""

import json
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import pydantic
import pytest
from slack_sdk.models.views import View

from hookgate import Reject, Router
from hookgate.errors import ConfigError
from hookgate.handling.replies import reply_from
from hookgate.handling.routing import Routes
from hookgate.senders import Reply
from hookgate.testing import deliver
from tests.harness import free_port, request, wait_for
from tests.ingress.sockets import PUBLIC_URL, source

# Twilio waits 15 s, so that a busy machine is never late by accident.
SOURCES = source("sms", "twilio") + source("slack", "slack") + source("github", "github")
ANSWER = """
    @router.reply("sms")
    def answer(event):
        ran(event, name="answer")
        if event.json.get("Hold"):
            hold(event.json["Hold"])
        if event.json.get("Fail") and event.attempt == 1:
            raise KeyError("once")
        if not event.json.get("Quiet"):
            return f"<Response><Message>{time.time()}</Message></Response>"
"""


@pytest.fixture
def gateway(project):
    project.configure(sources=SOURCES, top=PUBLIC_URL)
    project.handlers(ANSWER)
    project.ingress = project.serve()
    return project


def text(project, id, **fields):
    return project.post("sms", "message.received", {"MessageSid": id, **fields}, id=id)


def is_answer(reply):
    return reply.status == 200 and "<Message>" in reply.text


def test_the_reply_is_the_handlers_and_a_duplicate_gets_the_same(gateway):
    usual = text(gateway, "before any worker")
    gateway.worker()
    first = text(gateway, "SM1")
    assert is_answer(first) and not is_answer(usual)
    assert first.headers["content-type"] == "text/xml; charset=utf-8"
    assert text(gateway, "SM1").text == first.text
    assert text(gateway, "SM2", Quiet=1)[:2] == usual[:2]
    wait_for(lambda: gateway.counts("sms") == {"done": 3})
    assert len(gateway.runs()) == 3


def test_a_duplicate_at_another_ingress_waits_for_the_same_run(gateway):
    gateway.serve(port=(other := free_port()))
    gateway.worker()
    signed = gateway.signed("sms", "message.received", {"MessageSid": "SM1", "Hold": "go"})
    with ThreadPoolExecutor(2) as pool:
        posts = [
            pool.submit(request, port, "POST", "/hooks/sms", signed.body, signed.headers)
            for port in (gateway.port, other)
        ]
        [run] = gateway.wait_runs(1)
        wait_for(lambda: gateway.event("sms", run["id"]).duplicates)
        gateway.release()
    first, second = (post.result() for post in posts)
    assert is_answer(first) and first.text == second.text and len(gateway.runs()) == 1


def test_a_failure_gives_the_usual_reply_at_once_and_is_retried(gateway):
    gateway.worker()
    reply = text(gateway, "SM1", Fail=1)
    assert reply.status == 200 and not is_answer(reply)
    assert not gateway.ingress.lines("no reply in time")
    id = gateway.wait_runs(2)[0]["id"]
    gateway.wait_status("sms", id, "done")
    assert gateway.history("sms", id) == ["failed", "done"]


def test_a_late_handler_is_not_waited_for_and_still_finishes(gateway):
    gateway.handlers("""
        @router.reply("slack", "view_submission")
        async def late(event):
            await asyncio.to_thread(hold)
            ran(event)
            return {}
    """)
    gateway.worker()
    assert gateway.post("slack", "view_submission")[:2] == (200, "")
    assert gateway.post("slack", "message")[:2] == (200, "")
    [line] = wait_for(lambda: gateway.ingress.lines("no reply in time"))
    assert line["type"] == "view_submission"
    gateway.release()
    gateway.wait_status("slack", gateway.wait_runs(1)[0]["id"], "done")


def test_it_overtakes_a_backlog_and_full_slots_and_leaves_the_others_in_order(gateway):
    gateway.handlers(
        ANSWER
        + """
    @router.on("sms")
    @router.on("github")
    def slow(event):
        hold()
        ran(event, name="slow", source=event.source)
    """
    )
    gateway.put("github", "push", *range(300))
    gateway.worker("--concurrency", 1)
    gateway.put("sms", "message.received", *range(600))
    assert is_answer(text(gateway, "SM1"))
    assert gateway.runs(name="slow") == []
    gateway.release()
    wait_for(lambda: gateway.counts("sms") == {"done": 601})
    ids = [run["id"] for run in gateway.runs(name="slow", source="sms")]
    assert ids[:600] == list(map(str, range(600))) and len(ids) == 601
    assert len(gateway.runs(name="answer")) == 601


def test_a_handler_that_hangs_leaves_slots_for_another_and_its_backlog_goes_last(gateway):
    gateway.handlers(
        ANSWER
        + """
    @router.reply("slack")
    def hang(event):
        hold()
    """
    )
    gateway.worker("--concurrency", 1)
    with ThreadPoolExecutor(12) as pool:
        replies = pool.map(lambda _: gateway.post("slack", "view_submission"), range(12))
    assert {reply[:2] for reply in replies} == {(200, "")}
    assert is_answer(text(gateway, "SM1"))
    gateway.release()
    wait_for(lambda: gateway.counts("slack") == {"done": 12})


def test_nothing_waits_for_a_paused_source_or_a_release_without_the_handler(gateway):
    first = gateway.worker()
    gateway.run("pause", "sms")
    assert not is_answer(text(gateway, "SM1"))
    gateway.run("resume", "sms")
    gateway.deploy('router.on("sms")(ran)')
    assert not is_answer(text(gateway, "SM2"))
    wait_for(lambda: gateway.counts("sms") == {"done": 2})
    assert first.poll() is None and not gateway.ingress.lines("no reply in time")


def test_discarding_an_event_removes_its_reply(gateway, redis_server):
    gateway.worker()
    assert is_answer(text(gateway, "SM1"))
    id = gateway.runs()[0]["id"]
    assert redis_server.client.keys("hookgate:reply:*")
    gateway.run("events", "erase", "--source", "sms", "--yes")
    assert gateway.event("sms", id) is None and not redis_server.client.keys("hookgate:reply:*")


@dataclass
class Options:
    options: list


class Errors(pydantic.BaseModel):
    at: int | None = None


def test_what_may_be_returned():
    twiml = pytest.importorskip("twilio.twiml.messaging_response").MessagingResponse()
    twiml.message("a < b")
    assert b"<Message>a &lt; b</Message>" in reply_from(twiml).body
    view = View(type="modal", title="T", blocks=[{"type": "divider"}])
    assert json.loads(reply_from({"view": view}).body)["view"]["title"]["text"] == "T"
    assert reply_from(Options([1])).body == b'{"options":[1]}'
    assert reply_from(Errors()).body == b'{"at":null}'
    assert dict(reply_from("<b>text</b>").headers)["content-type"].startswith("text/plain")
    assert reply_from(Reply(202, b"x", (("X-A", "1"),))) == Reply(202, b"x", (("x-a", "1"),))
    assert reply_from(Reply(202, "x", {"X-A": " 1"})) == Reply(202, b"x", (("x-a", "1"),))


@pytest.mark.parametrize(
    ("result", "cause"),
    [
        (object(), "no form for a object"),
        (b"raw", "content-type"),
        ("x" * 300_000, "over the limit"),
        (Reply(500), "200 to 299"),
        (Reply(204, b"x"), "cannot have a body"),
        (Reply(200, 5), "bytes-like"),
        (Reply(200, b"", {"x-a: b": "c"}), "that header"),
        (Reply(200, b"", {"Keep-Alive": "timeout=5"}), "that header"),
        (Reply(200, b"", (("x-a", "1\r\nx-b: 2"),)), "that header"),
        (Reply(200, b"", (("Content-Length", "9"),)), "that header"),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 30 else "",
)
def test_what_may_not(result, cause):
    with pytest.raises(Reject, match=cause):
        reply_from(result)


def test_only_one_handler_replies():
    router = Router()
    router.reply("slack", "/deploy", name="a")(lambda event: 1)
    router.reply("slack", name="b")(lambda event: 2)
    assert [handler.replies for handler in Routes(router).match("slack", "/deploy")] == [
        True,
        False,
    ]
    assert deliver(router, "slack", "/deploy").reply.body == b"1"
    router.reply("slack", "/deploy", name="c")(lambda event: 3)
    with pytest.raises(ConfigError, match="a and c both reply to '/deploy'"):
        Routes(router)

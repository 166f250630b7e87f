"""Traces, as the real SDK sends them to an OTLP receiver."""

import pytest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.proto.trace.v1.trace_pb2 import Span, Status

from tests.harness import SECRET, request, wait_for
from tests.web.hosts import UVICORN, start_host

pytestmark = pytest.mark.full_install

PRIVATE = "a-private-word"
HANDLERS = """
    from opentelemetry import trace

    @router.latest("github", key=lambda event: 1, fetch=lambda event: {})
    def mirror(event, current):
        if event.attempt == 1:
            raise KeyError(event.json["note"])
        with trace.get_tracer("mine").start_as_current_span("own work"):
            event.api.post("/" + event.json["note"] + "/api")
            publish("mirrored", event.json, id="next")

    @router.on("app")
    async def follow(event):
        ran(event)
"""


@pytest.fixture
def collector(project, service):
    """Calling it gives the spans so far, each with its service's name."""
    service.answer = lambda request: (200, {}, b"")
    project.env |= {"OTEL_EXPORTER_OTLP_ENDPOINT": service.url, "OTEL_BSP_SCHEDULE_DELAY": "50"}

    def spans():
        exports = [seen["body"] for seen in service.seen if seen["path"] == "/v1/traces"]
        return [
            (attributes(of_service.resource)["service.name"], span)
            for export in map(ExportTraceServiceRequest.FromString, exports)
            for of_service in export.resource_spans
            for of_scope in of_service.scope_spans
            for span in of_scope.spans
        ]

    return spans


def attributes(owner):
    return {a.key: getattr(a.value, a.value.WhichOneof("value")) for a in owner.attributes}


def outline(spans, parent=b""):
    below = [span for _, span in spans if span.parent_span_id == parent]
    return sorted((span.name, outline(spans, span.span_id)) for span in below)


def test_one_trace_runs_from_the_request_through_all_that_follows(project, service, collector):
    project.configure(f"""
        [sources.github.api]
        base_url = "{service.url}"
        token_env = "SECRET"

        [destinations.onward]
        url = "{service.url}/{PRIVATE}"
        secret_env = "SECRET"
        events = {{ app = ["*"] }}
    """)
    project.handlers(HANDLERS)
    project.serve()
    worker = project.worker()
    assert (
        project.post("github", "push", {"note": PRIVATE, "pad": "x" * 100_000}, id="1").status
        == 200
    )
    spans = wait_for(lambda: len(found := collector()) == 12 and found)

    published = ("send app", [("process app", []), ("process app", [("POST", [])])])
    attempts = (
        [("fetch github", [])],
        [("fetch github", []), ("own work", [("POST", []), published])],
    )
    sent = ("send github", [("process github", below) for below in attempts])
    assert outline(spans) == [("POST /hooks/{source}", [sent])]
    assert len({span.trace_id for _, span in spans}) == 1
    assert {name for name, _ in spans} == {"hookgate-ingress", "hookgate-worker"}

    by_name = {span.name: span for _, span in spans}
    send = by_name["send github"]
    assert send.kind == Span.SPAN_KIND_PRODUCER
    assert attributes(send) == {
        "messaging.system": "hookgate",
        "messaging.operation.name": "send",
        "messaging.operation.type": "send",
        "messaging.destination.name": "github",
        "messaging.message.id": "1",
        "hookgate.event.type": "push",
        "hookgate.outcome": "stored",
    }
    failed, done = (span for _, span in spans if span.name == "process github")
    assert failed.kind == Span.SPAN_KIND_CONSUMER and failed.links[0].span_id == send.span_id
    assert failed.status.code == Status.STATUS_CODE_ERROR != done.status.code
    assert attributes(failed)["error.type"] == "KeyError"
    assert attributes(done)["messaging.destination.subscription.name"] == "handlers.mirror"

    [forward] = [seen for seen in service.seen if seen["path"] == f"/{PRIVATE}"]
    [post] = [
        s for _, s in spans if s.name == "POST" and s.parent_span_id != by_name["own work"].span_id
    ]
    assert f"-{post.trace_id.hex()}-{post.span_id.hex()}-" in forward["headers"]["traceparent"]
    assert attributes(post)["http.response.status_code"] == 200
    assert worker.lines("attempt")[0]["trace_id"] == send.trace_id.hex()
    assert PRIVATE not in str(spans) and SECRET not in str(spans)


def test_a_proxys_trace_is_continued_and_a_refusal_sends_nothing(project, collector):
    ingress = project.serve(env={"OTEL_SERVICE_NAME": "edge", "OTEL_BSP_SCHEDULE_DELAY": "600000"})
    parent = {"traceparent": f"00-{'ab' * 16}-{'cd' * 8}-01"}
    assert request(project.port, "POST", f"/hooks/{PRIVATE}", b"{}", parent).status == 404
    ingress.stop()  # which must flush
    [(name, span)] = collector()
    assert (name, span.trace_id.hex(), span.parent_span_id.hex()) == ("edge", "ab" * 16, "cd" * 8)
    assert attributes(span)["http.response.status_code"] == 404 and PRIVATE not in str(span)


def test_a_hosts_own_provider_and_span_are_used(project, collector):
    code = """
from flask import Flask
from opentelemetry import trace
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor

provider = TracerProvider(resource=Resource({"service.name": "shop"}))
provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter()))
trace.set_tracer_provider(provider)
app = Flask(__name__)
traced = trace.get_tracer("host").start_as_current_span("view")
app.add_url_rule("/hooks/github", view_func=traced(flask_view("github")))
"""
    start_host(project, code, UVICORN + "app --interface wsgi")
    project.handlers('router.on("github")(ran)')
    assert project.post("github", "push").status == 200
    project.run("worker", "--burst", "--serializer", "json", "--url", project.env["REDIS_URL"],
                "hookgate-github", program="rq")  # fmt: skip
    spans = wait_for(lambda: len(found := collector()) == 3 and found)
    assert outline(spans) == [("view", [("send github", [("process github", [])])])]
    assert [name for name, span in spans if span.name == "send github"] == ["shop"]


@pytest.mark.parametrize(
    "env", [{"OTEL_EXPORTER_OTLP_ENDPOINT": None}, {"OTEL_SDK_DISABLED": "true"}]
)
def test_nothing_is_imported_while_it_is_off(project, collector, env):
    project.handlers("""
        import sys
        TRACING = {"opentelemetry.sdk.trace", "hookgate.telemetry.spans"}
        router.on("github")(lambda event: ran(event, loaded=not TRACING.isdisjoint(sys.modules)))
    """)
    project.put("github", "push", 1)
    project.run("worker", "--burst", env=env)
    assert project.runs(loaded=False)


def test_an_exporter_that_is_missing_stops_no_delivery(project):
    ingress = project.serve(env={"OTEL_TRACES_EXPORTER": "nonesuch"})
    assert project.post("github", "push").status == 200
    assert ingress.lines("cannot export traces")[0]["exporter"] == "nonesuch"

"""Every span, named as in https://opentelemetry.io/docs/specs/semconv/messaging/messaging-spans/

No span holds a body, header, query or error message, any of which may hold a secret.
"""

from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from typing import Any
from urllib.parse import urlsplit

from opentelemetry import propagate, trace
from opentelemetry.context import Context
from opentelemetry.trace import Link, Span, SpanKind, StatusCode
from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

from hookgate.errors import RetryLater
from hookgate.telemetry.tracing import origin

Attributes = dict[str, Any]

_W3C = TraceContextTextMapPropagator()
_METHODS = ("POST", "PUT", "GET", "HEAD", "OPTIONS")
_QUIET = {"record_exception": False, "set_status_on_exception": False}


class Spans:
    def __init__(self, provider: trace.TracerProvider) -> None:
        self._provider = provider
        self._tracer = provider.get_tracer("hookgate")

    def of_requests(self, take: Callable[..., Awaitable[Any]]) -> Callable[..., Awaitable[Any]]:
        """Wraps `Ingress.take`. A host that traces its requests has made the outer span already."""

        async def sending(source: str, *request: Any) -> Any:
            with self._sending(source):  # ended by `note_stored`, or never exported
                return await take(source, *request)

        async def traced(
            source: str, tenant: str, method: str, headers: dict[str, str], *rest: Any
        ) -> Any:
            if trace.get_current_span().get_span_context().is_valid:
                return await sending(source, tenant, method, headers, *rest)
            known = method if method in _METHODS else "_OTHER"
            facts = {"http.request.method": known, "http.route": "/hooks/{source}"}
            parent = propagate.extract(headers)
            with self._span(f"{known} /hooks/{{source}}", SpanKind.SERVER, facts, parent) as span:
                reply = await sending(source, tenant, method, headers, *rest)
                _note_status(span, reply.status, is_error=reply.status >= 500)
                return reply

        return traced

    def note_stored(self, events: list[tuple[str, str]], results: list[str]) -> None:
        """Ends the span of a request or of `publish`. Each event is its ID and its type."""
        span = trace.get_current_span()
        if len(events) == 1:
            span.set_attributes(_of_event(*events[0]) | {"hookgate.outcome": results[0]})
        elif events:
            span.set_attribute("messaging.batch.message_count", len(events))
        if events:
            span.end()

    @contextmanager
    def of_publishing(self, source: str) -> Iterator[None]:
        with self._sending(source) as span:
            try:
                yield
            except Exception as error:
                _note_error(span, type(error).__qualname__)
                span.end()
                raise

    @contextmanager
    def of_attempt(self, stored: str, line: dict[str, Any]) -> Iterator[None]:
        """`stored` is the event's trace context, and `line` the attempt's log line."""
        parent, state = stored.partition(" ")[::2]
        context = _W3C.extract({"traceparent": parent, "tracestate": state}, Context())
        creation = trace.get_current_span(context).get_span_context()
        facts = _messaging("process", line["source"]) | _of_event(line["id"], line["type"])
        facts["messaging.destination.subscription.name"] = line["handler"]
        facts |= {f"hookgate.{name}": line[name] for name in ("attempt", "tenant") if name in line}
        links = [Link(creation)] if creation.is_valid else []
        name = f"process {line['source']}"
        with self._span(name, SpanKind.CONSUMER, facts, context, links) as span:
            line["trace_id"] = trace.format_trace_id(span.get_span_context().trace_id)
            yield

    @contextmanager
    def of_fetch(self, source: str) -> Iterator[None]:
        with self._span(f"fetch {source}", SpanKind.INTERNAL, {}):
            yield

    @contextmanager
    def of_call(
        self, method: str, url: str, carrier: dict[str, str] | None = None
    ) -> Iterator[Callable[[int], None]]:
        parts = urlsplit(url)  # of which the path, too, may hold a token
        facts = {"http.request.method": method, "server.address": parts.hostname or ""}
        facts["server.port"] = parts.port or (443 if parts.scheme == "https" else 80)  # type: ignore[assignment]
        with self._span(method, SpanKind.CLIENT, facts) as span:
            if carrier is not None:
                carrier.pop("tracestate", None)  # the sender's, which belongs with its traceparent
                _W3C.inject(carrier)
            yield lambda status: _note_status(span, status, is_error=status >= 400)

    def flush(self) -> None:
        if flush := getattr(self._provider, "force_flush", None):
            flush(2000)

    @contextmanager
    def _sending(self, source: str) -> Iterator[Span]:
        facts = _messaging("send", source)
        span = self._tracer.start_span(f"send {source}", kind=SpanKind.PRODUCER, attributes=facts)
        with trace.use_span(span, **_QUIET):
            carrier: dict[str, str] = {}
            _W3C.inject(carrier)
            token = origin.set(" ".join(carrier.values()))
            try:
                yield span
            finally:
                origin.reset(token)

    @contextmanager
    def _span(
        self,
        name: str,
        kind: SpanKind,
        facts: Attributes,
        parent: Context | None = None,
        links: list[Link] | None = None,
    ) -> Iterator[Span]:
        span = self._tracer.start_span(name, parent, kind, facts, links)
        with trace.use_span(span, end_on_exit=True, **_QUIET):
            try:
                yield span
            except RetryLater:
                span.set_attribute("hookgate.outcome", "postponed")
                raise
            except BaseException as error:
                _note_error(span, type(error).__qualname__)
                raise


def _messaging(operation: str, source: str) -> Attributes:
    return {
        "messaging.system": "hookgate",
        "messaging.operation.name": operation,
        "messaging.operation.type": operation,
        "messaging.destination.name": source,
    }


def _of_event(id: str, type: str) -> Attributes:
    return {"messaging.message.id": id, "hookgate.event.type": type}


def _note_status(span: Span, status: int, *, is_error: bool) -> None:
    span.set_attribute("http.response.status_code", status)
    if is_error:
        _note_error(span, str(status))


def _note_error(span: Span, kind: str) -> None:
    span.set_attribute("error.type", kind)
    span.set_status(StatusCode.ERROR)

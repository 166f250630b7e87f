"""Whether tracing is on. While it is off, we import nothing of OpenTelemetry."""

import os
import sys
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from contextvars import ContextVar
from importlib.util import find_spec
from typing import TYPE_CHECKING

from hookgate.telemetry.logs import log

if TYPE_CHECKING:
    from hookgate.telemetry.spans import Spans

origin: ContextVar[str] = ContextVar("origin", default="")
"""The trace context to store with any event that is made now."""

_ASKING = (
    "OTEL_EXPORTER_OTLP_ENDPOINT",
    "OTEL_EXPORTER_OTLP_TRACES_ENDPOINT",
    "OTEL_TRACES_EXPORTER",
)
_UNTRACED = nullcontext(lambda _status: None)

_spans: "Spans | None" = None
_has_warned = False


def start(service: str, *, is_ours: bool) -> "Spans | None":
    """Uses the project's own tracer provider if it has set one, or else the OTEL_* variables.

    Only in a process that `is_ours` does our provider become the global one.
    """
    global _spans, _has_warned
    if _spans or os.environ.get("OTEL_SDK_DISABLED", "").strip().lower() == "true":
        return _spans
    api = sys.modules.get("opentelemetry.trace")
    provider = api and api.get_tracer_provider()
    if api and isinstance(provider, api.ProxyTracerProvider | api.NoOpTracerProvider):
        provider = None
    exporters = os.environ.get("OTEL_TRACES_EXPORTER", "").strip()
    if not provider and exporters != "none" and any(map(os.environ.get, _ASKING)):
        if find_spec("opentelemetry") and find_spec("opentelemetry.sdk"):
            from hookgate.telemetry.exporting import provider_for

            provider = provider_for(service, exporters or "otlp", is_global=is_ours)
        elif is_ours and not _has_warned:
            _has_warned = True
            log.warning("tracing is off", fix="install hookgate with its extra otel")
    if provider:
        from hookgate.telemetry.spans import Spans

        _spans = Spans(provider)
    return _spans


def started() -> "Spans | None":
    return _spans


def call(
    method: str, url: object, carrier: dict[str, str] | None = None
) -> AbstractContextManager[Callable[[int], None]]:
    """Around a request of ours. Gives a function to note its status. `carrier` gets the context."""
    return _spans.of_call(method, str(url), carrier) if _spans else _UNTRACED

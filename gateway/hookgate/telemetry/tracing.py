"""Whether tracing is on. While it is off, we import nothing of OpenTelemetry."""

import os
import sys
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from contextvars import ContextVar
from functools import cache
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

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

_spans: Spans | None = None


def start(service: str, *, is_ours: bool) -> Spans | None:
    """Uses the project's own tracer provider if it has set one, or else the OTEL_* variables.

    Only in a process that `is_ours` does our provider become the global one.
    """
    global _spans
    if _spans or _is_disabled():
        return _spans
    api = sys.modules.get("opentelemetry.trace")
    provider = api and api.get_tracer_provider()
    if api and isinstance(provider, api.ProxyTracerProvider | api.NoOpTracerProvider):
        provider = None
    if provider := provider or _provider_from_variables(service, is_ours):
        from hookgate.telemetry.spans import Spans

        _spans = Spans(provider)
    return _spans


@cache
def _is_disabled() -> bool:
    return os.environ.get("OTEL_SDK_DISABLED", "").strip().lower() == "true"


@cache  # every `publish` asks
def _provider_from_variables(service: str, is_ours: bool) -> Any:
    exporters = os.environ.get("OTEL_TRACES_EXPORTER", "").strip()
    if exporters == "none" or not any(map(os.environ.get, _ASKING)):
        return None
    if find_spec("opentelemetry") and find_spec("opentelemetry.sdk"):
        from hookgate.telemetry.exporting import provider_for

        return provider_for(service, exporters or "otlp", is_global=is_ours)
    if is_ours:
        log.warning("tracing is off", fix="install hookgate with its extra otel")
    return None


def started() -> Spans | None:
    return _spans


def call(
    method: str, url: object, carrier: dict[str, str] | None = None
) -> AbstractContextManager[Callable[[int], None]]:
    """Around a request of ours. Gives a function to note its status. `carrier` gets the context."""
    return _spans.of_call(method, str(url), carrier) if _spans else _UNTRACED

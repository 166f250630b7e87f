"""OpenTelemetry's SDK, set up from its standard variables."""

import os
from importlib.metadata import entry_points

from opentelemetry import trace
from opentelemetry.sdk.resources import OTELResourceDetector, Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor

from hookgate.telemetry.logs import log

_PROTOCOLS = ("OTEL_EXPORTER_OTLP_TRACES_PROTOCOL", "OTEL_EXPORTER_OTLP_PROTOCOL")


def provider_for(service: str, exporters: str, *, is_global: bool) -> TracerProvider:
    """A mistake here is logged and not raised: it must stop no delivery."""
    named = Resource.create({"service.name": service}).merge(OTELResourceDetector().detect())
    provider = TracerProvider(resource=named)
    for name in map(str.strip, exporters.split(",")):
        if name == "otlp":
            is_grpc = next(filter(None, map(os.environ.get, _PROTOCOLS)), "").strip() == "grpc"
            name = "otlp_proto_grpc" if is_grpc else "otlp_proto_http"
        try:
            exporter = entry_points(group="opentelemetry_traces_exporter")[name].load()()
            provider.add_span_processor(BatchSpanProcessor(exporter))
        except Exception as error:
            cause = "it is not installed" if isinstance(error, KeyError) else repr(error)
            log.error("cannot export traces", exporter=name, error=cause)
    if is_global:
        trace.set_tracer_provider(provider)
    return provider

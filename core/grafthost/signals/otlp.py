"""Hands finished spans to OpenTelemetry's SDK. Only a host that traces imports this."""

import json
import os
from collections.abc import Callable, Iterable
from datetime import datetime
from importlib.metadata import version
from typing import Any

from opentelemetry import trace
from opentelemetry.context import Context
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.resources import OTELResourceDetector, Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor
from opentelemetry.sdk.trace.id_generator import IdGenerator
from opentelemetry.sdk.trace.sampling import Decision
from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

from grafthost.common.text import harmless, shortened
from grafthost.errors import GraftError
from grafthost.settings.signals import TraceSettings
from grafthost.signals.spans import Span, trace_id

MAX_CHARACTERS = 1000
MAX_CONTENT_CHARACTERS = 16_000
SAMPLE = Decision.RECORD_AND_SAMPLE
PATH = "/v1/traces"


class Exporter:
    """For one thread at a time."""

    def __init__(self, settings: TraceSettings, redact: Callable[[Any, str], Any]) -> None:
        protocol = os.environ.get("OTEL_EXPORTER_OTLP_TRACES_PROTOCOL") or os.environ.get(
            "OTEL_EXPORTER_OTLP_PROTOCOL"
        )
        if protocol == "grpc" and not settings.endpoint:
            raise GraftError(
                "traces go over HTTP, not gRPC: set `traces.endpoint` to the collector's HTTP "
                "port, which is usually 4318"
            )
        asked = os.environ.get("OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT", "").lower()
        self._with_content = settings.content or asked in ("true", "span_only", "span_and_event")
        self._redact = redact
        self._ids = _GivenIds()
        release = version("grafthost")
        service = Resource.create({"service.name": "graft", "service.version": release})
        self._provider = TracerProvider(
            resource=service.merge(OTELResourceDetector().detect()),
            id_generator=self._ids,
            shutdown_on_exit=False,
        )
        exporter = OTLPSpanExporter(
            settings.endpoint and settings.endpoint.rstrip("/").removesuffix(PATH) + PATH,
            headers={name: value.get_secret_value() for name, value in settings.headers.items()},
        )
        self._provider.add_span_processor(BatchSpanProcessor(exporter))
        self._tracer = self._provider.get_tracer("grafthost", release)

    def export(self, team: str, owner: str, traceparent: str | None, spans: Iterable[Span]) -> None:
        """Into the trace that `traceparent` names, or else into the owner's own."""
        outside = TraceContextTextMapPropagator().extract(
            {"traceparent": traceparent or ""}, Context()
        )
        caller = trace.get_current_span(outside).get_span_context()
        id = self._ids.trace = caller.trace_id or trace_id(owner)
        if self._provider.sampler.should_sample(outside, id, owner).decision is not SAMPLE:
            return
        for span in spans:
            self._ids.span = span.id
            started = self._tracer.start_span(
                self._clean(team, span.name, MAX_CHARACTERS),
                _inside(id, span.parent) if span.parent else outside,
                trace.SpanKind[span.kind],
                self._attributes(team, span),
                start_time=_nanoseconds(span.start),
            )
            if span.error:
                why = span.explanation if self._with_content else None
                started.set_status(trace.StatusCode.ERROR, self._clean(team, why, MAX_CHARACTERS))
            started.end(_nanoseconds(max(span.start, span.end)))

    def close(self) -> None:
        self._provider.shutdown()

    def _attributes(self, team: str, span: Span) -> dict[str, Any]:
        given = self._clean(team, span.attributes | {"error.type": span.error}, MAX_CHARACTERS)
        for name, value in span.content.items() if self._with_content else ():
            if value is not None:
                given[name] = json.dumps(self._clean(team, value, MAX_CONTENT_CHARACTERS))
        return {name: value for name, value in given.items() if value is not None}

    def _clean(self, team: str, value: Any, limit: int) -> Any:
        return _fitted(self._redact(value, team), limit)


class _GivenIds(IdGenerator):
    trace = span = 0

    def generate_trace_id(self) -> int:
        return self.trace

    def generate_span_id(self) -> int:
        return self.span


def _inside(id: int, parent: int) -> Context:
    sampled = trace.TraceFlags(trace.TraceFlags.SAMPLED)
    span = trace.NonRecordingSpan(trace.SpanContext(id, parent, False, sampled))
    return trace.set_span_in_context(span, Context())


def _fitted(value: Any, limit: int) -> Any:
    if isinstance(value, dict):
        return {name: _fitted(each, limit) for name, each in value.items()}
    if isinstance(value, list):
        return [_fitted(each, limit) for each in value]
    return harmless(shortened(value, limit)) if isinstance(value, str) else value


def _nanoseconds(time: datetime) -> int:
    return round(time.timestamp() * 1e6) * 1000

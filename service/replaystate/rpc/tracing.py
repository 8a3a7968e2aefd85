"""Spans over OTLP. Imported only when tracing is on.

The SDK's own OTEL_* variables set the sampler, resource attributes, headers and certificates.
"""

from collections.abc import Mapping
from importlib.metadata import version

from opentelemetry.exporter.otlp.proto.grpc.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.resources import OTELResourceDetector, Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor
from opentelemetry.trace import Span, SpanKind, StatusCode
from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

from replaystate import replay
from replaystate.rpc.counting import label

# Collectors take 4 MiB a message by default, and a character may need four bytes.
MAX_REASONING_CHARACTERS = 120_000
_SPANS_WITH_REASONING_PER_BATCH = 8


class Tracing:
    def __init__(self, endpoint: str, *, export_reasoning: bool) -> None:
        self._export_reasoning = export_reasoning
        service = {"service.name": "replaystate", "service.version": version("replaystate")}
        resource = Resource.create(service).merge(OTELResourceDetector().detect())
        self._provider = TracerProvider(resource=resource, shutdown_on_exit=False)
        self._provider.add_span_processor(
            BatchSpanProcessor(
                OTLPSpanExporter(endpoint, timeout=5),
                max_export_batch_size=_SPANS_WITH_REASONING_PER_BATCH if export_reasoning else None,
            )
        )
        self._tracer = self._provider.get_tracer("replaystate")
        self._propagator = TraceContextTextMapPropagator()

    def start(self, method: str, metadata: Mapping[str, str | bytes]) -> Span:
        """Start a call's span, as a child of the caller's `traceparent` if it sent one."""
        return self._tracer.start_span(
            method,
            self._propagator.extract(metadata),
            SpanKind.SERVER,
            {"rpc.system.name": "grpc", "rpc.method": method},
        )

    def describe_prepare(self, span: Span, prepared: replay.Prepared, *, observed: bool) -> None:
        _describe_target(span, prepared.target)
        span.set_attribute("replaystate.observed", observed)
        span.set_attribute("replaystate.repairs", len(prepared.repairs))
        for (action, reason), count in prepared.counts.items():
            name = ".".join(label(value) for value in (action, reason) if value)
            span.set_attribute(f"replaystate.turns.{name}", count)

    def describe_capture(self, span: Span, captured: replay.Captured) -> None:
        _describe_target(span, captured.target)
        reasoning = captured.reasoning
        span.set_attribute("replaystate.reasoning_length", len(reasoning))
        if self._export_reasoning and reasoning:
            span.set_attribute("llm.reasoning_content", reasoning[:MAX_REASONING_CHARACTERS])

    def describe_recovery(self, span: Span, recovery: replay.Recovery) -> None:
        _describe_target(span, recovery.target)
        span.set_attribute("replaystate.verdict", label(recovery.verdict))
        span.set_attribute("replaystate.rejection", recovery.rejection)

    def end(self, span: Span, tenant: str, code: str, reason: str) -> None:
        span.set_attributes({"replaystate.tenant": tenant, "rpc.response.status_code": code})
        if code != "OK":
            span.set_attributes({"error.type": code, "replaystate.error_reason": reason})
            span.set_status(StatusCode.ERROR)
        span.end()

    def close(self) -> None:
        """Send the spans that are still queued."""
        self._provider.shutdown()


def _describe_target(span: Span, target: replay.Resolved) -> None:
    span.set_attribute("replaystate.wire", target.origin.wire)
    span.set_attribute("replaystate.provider", target.profile.provider)

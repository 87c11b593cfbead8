"""The OpenTelemetry SDK, set up from OTEL_*.

The providers are not the global ones: those are the application's, and a run's spans need ids
that any process can work out.
"""

import atexit
import hashlib
import threading
from collections import OrderedDict
from contextvars import ContextVar
from datetime import datetime
from importlib.metadata import entry_points
from typing import Any

from opentelemetry import trace
from opentelemetry.context import Context
from opentelemetry.sdk.metrics import MeterProvider
from opentelemetry.sdk.metrics.export import MetricsData, PeriodicExportingMetricReader
from opentelemetry.sdk.resources import SERVICE_NAME, Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor
from opentelemetry.sdk.trace.id_generator import RandomIdGenerator
from opentelemetry.sdk.trace.sampling import Decision, Sampler
from opentelemetry.trace import NonRecordingSpan, SpanContext, TraceFlags

from smythe_temporal.runtime.telemetry import exporters_of, setting
from smythe_temporal.runtime.telemetry.metrics import RunMetrics, TemporalMetrics
from smythe_temporal.spec.errors import BadInput

NAME = "smythe-temporal"
# Where OTEL_BSP_* is silent. A killed worker loses what it has not sent, and fan-outs are wide.
BATCHING = {
    "schedule_delay_millis": ("bsp_schedule_delay", 250),
    "max_queue_size": ("bsp_max_queue_size", 20_000),
}
_OTLP = {"http/protobuf": "otlp_proto_http", "grpc": "otlp_proto_grpc"}
REMEMBERED = 50_000

_chosen: ContextVar[SpanContext | None] = ContextVar("chosen", default=None)


class Pipeline:
    """This process's tracer and meters, with their exporters."""

    def __init__(self) -> None:
        resource = Resource.create()
        if str(resource.attributes[SERVICE_NAME]).startswith("unknown_service"):
            resource = resource.merge(Resource({SERVICE_NAME: NAME}))
        span_exporters, metric_exporters = exporters("traces"), exporters("metrics")

        self._traces = TracerProvider(
            resource=resource, id_generator=ChosenIds(), shutdown_on_exit=False
        )
        batching: dict[str, Any] = {
            option: value for option, (name, value) in BATCHING.items() if not setting(name)
        }
        for exporter in span_exporters:
            self._traces.add_span_processor(BatchSpanProcessor(exporter, **batching))
        self.spans = Spans(self._traces.get_tracer(NAME), self._traces.sampler)

        readers = [PeriodicExportingMetricReader(exporter) for exporter in metric_exporters]
        self._meters = MeterProvider(readers, resource, shutdown_on_exit=False)
        self.metrics = RunMetrics(self._meters.get_meter(NAME))
        self.temporal = TemporalMetrics(self._meters.get_meter("temporalio")) if readers else None

        capture = setting("instrumentation_genai_capture_message_content").lower()
        self.captures_content = capture in ("true", "span_only", "span_and_event")
        atexit.register(self.close)

    def close(self) -> None:
        """Sends what is left."""
        atexit.unregister(self.close)
        self._traces.shutdown()
        if self.temporal:
            self.temporal.stop()
        self._meters.shutdown()


def unanswered() -> list[str]:
    """Sends each exporter an empty batch, and gives the signals of those that failed."""
    empty = {"traces": [], "metrics": MetricsData([])}
    return [
        signal
        for signal, batch in empty.items()
        if any(each.export(batch).name != "SUCCESS" for each in exporters(signal))
    ]


def exporters(signal: str) -> list[Any]:
    """Makes the exporters that OTEL_* asks for, of traces or of metrics."""
    return [_exporter(signal, name) for name in exporters_of(signal)]


def _exporter(signal: str, name: str) -> Any:
    if name == "otlp":
        protocol = setting(f"exporter_otlp_{signal}_protocol") or setting("exporter_otlp_protocol")
        name = _OTLP.get(protocol or "http/protobuf", protocol)
    for found in entry_points(group=f"opentelemetry_{signal}_exporter", name=name):
        return found.load()()
    raise BadInput(
        f"No OpenTelemetry exporter of {signal} named {name!r} is installed. Use `otlp` over "
        "http/protobuf, or for grpc: pip install opentelemetry-exporter-otlp-proto-grpc"
    )


class ChosenIds(RandomIdGenerator):
    """Gives a span the ids that `Spans.start` has chosen, and any other span random ones."""

    def generate_trace_id(self) -> int:
        return chosen.trace_id if (chosen := _chosen.get()) else super().generate_trace_id()

    def generate_span_id(self) -> int:
        return chosen.span_id if (chosen := _chosen.get()) else super().generate_span_id()


class Spans:
    """Makes spans whose ids follow from the run, so that all processes and replays agree."""

    def __init__(self, tracer: trace.Tracer, sampler: Sampler) -> None:
        self.tracer, self._sampler = tracer, sampler
        self._seen: OrderedDict[int, None] = OrderedDict()
        self._lock = threading.Lock()

    def of_run(self, token: str, epoch: int) -> SpanContext:
        """Returns the context of a run's own span.

        Hashed, because samplers take the id for random and some bits of a UUID are not.
        """
        trace_id = int.from_bytes(hashlib.sha256(token.encode()).digest()[:16])
        decision = self._sampler.should_sample(Context(), trace_id, "run").decision
        sampled = decision is Decision.RECORD_AND_SAMPLE
        flags = TraceFlags(TraceFlags.SAMPLED if sampled else TraceFlags.DEFAULT)
        return SpanContext(trace_id, id_of(token, epoch), True, flags)

    def is_new(self, id: int) -> bool:
        """Tells whether this process sees the span for the first time.

        A workflow task that fails is run again, and Temporal does not call that a replay.
        """
        with self._lock:
            new = id not in self._seen
            self._seen[id] = None
            if len(self._seen) > REMEMBERED:
                self._seen.popitem(last=False)
            return new

    def start(
        self, name: str, own: SpanContext, parent: SpanContext | None, **options: Any
    ) -> trace.Span:
        """Starts a span that has the ids of `own`."""
        token = _chosen.set(own)
        try:
            return self.tracer.start_span(name, under(parent), **options)
        finally:
            _chosen.reset(token)


def under(parent: SpanContext | None) -> Context:
    """Returns the context in which a new span is a child of `parent`."""
    return trace.set_span_in_context(NonRecordingSpan(parent), Context()) if parent else Context()


def with_id(context: SpanContext, span_id: int) -> SpanContext:
    """Returns the context of another span of the same trace."""
    return SpanContext(context.trace_id, span_id, True, context.trace_flags)


def id_of(*parts: object) -> int:
    """Returns the span id that these parts always give."""
    return int.from_bytes(hashlib.sha256(repr(parts).encode()).digest()[:8]) or 1


def nanoseconds(moment: datetime) -> int:
    """Returns the moment as OpenTelemetry counts time."""
    return round(moment.timestamp() * 1e6) * 1000


def mark_failed(span: trace.Span, kind: str, message: str | None = None) -> None:
    """Marks the span with an error of this kind."""
    span.set_attribute("error.type", kind)
    span.set_status(trace.StatusCode.ERROR, message)

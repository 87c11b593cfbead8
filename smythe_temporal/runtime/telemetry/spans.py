"""Spans whose ids follow from the run, so that every process, and every replay, agrees on them."""

import hashlib
import threading
from collections import OrderedDict
from contextvars import ContextVar
from datetime import datetime
from typing import Any

from opentelemetry import trace
from opentelemetry.context import Context
from opentelemetry.sdk.trace.id_generator import RandomIdGenerator
from opentelemetry.sdk.trace.sampling import Decision, Sampler
from opentelemetry.trace import NonRecordingSpan, SpanContext, TraceFlags

REMEMBERED = 50_000
Attributes = dict[str, Any]

_chosen: ContextVar[SpanContext | None] = ContextVar("chosen", default=None)


class ChosenIds(RandomIdGenerator):
    def generate_trace_id(self) -> int:
        return chosen.trace_id if (chosen := _chosen.get()) else super().generate_trace_id()

    def generate_span_id(self) -> int:
        return chosen.span_id if (chosen := _chosen.get()) else super().generate_span_id()


class Spans:
    def __init__(self, tracer: trace.Tracer, sampler: Sampler) -> None:
        self.tracer, self._sampler = tracer, sampler
        self._seen: OrderedDict[int, None] = OrderedDict()
        self._lock = threading.Lock()

    def of_run(self, token: str, epoch: int) -> SpanContext:
        """Hashed, because samplers take the id for random and some bits of a UUID are not."""
        trace_id = int.from_bytes(hashlib.sha256(token.encode()).digest()[:16])
        decision = self._sampler.should_sample(Context(), trace_id, "run").decision
        sampled = decision is Decision.RECORD_AND_SAMPLE
        flags = TraceFlags(TraceFlags.SAMPLED if sampled else TraceFlags.DEFAULT)
        return SpanContext(trace_id, id_of(token, epoch), True, flags)

    def is_new(self, id: int) -> bool:
        """A workflow task that fails is run again, and Temporal does not call that a replay."""
        with self._lock:
            new = id not in self._seen
            self._seen[id] = None
            if len(self._seen) > REMEMBERED:
                self._seen.popitem(last=False)
            return new

    def start(
        self, name: str, own: SpanContext, parent: SpanContext | None, **options: Any
    ) -> trace.Span:
        token = _chosen.set(own)
        try:
            return self.tracer.start_span(name, under(parent), **options)
        finally:
            _chosen.reset(token)


def under(parent: SpanContext | None) -> Context:
    return trace.set_span_in_context(NonRecordingSpan(parent), Context()) if parent else Context()


def with_id(context: SpanContext, span_id: int) -> SpanContext:
    return SpanContext(context.trace_id, span_id, True, context.trace_flags)


def id_of(*parts: object) -> int:
    return int.from_bytes(hashlib.sha256(repr(parts).encode()).digest()[:8]) or 1


def nanoseconds(moment: datetime) -> int:
    return round(moment.timestamp() * 1e6) * 1000


def mark_failed(span: trace.Span, kind: str, message: str | None = None) -> None:
    span.set_attribute("error.type", kind)
    span.set_status(trace.StatusCode.ERROR, message)

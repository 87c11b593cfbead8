"""Spend, tokens and open gates, and the Temporal SDK's own metrics, through one exporter."""

import threading
from collections.abc import Callable, Iterable, Mapping
from typing import Any, TypeVar

from opentelemetry.metrics import CallbackOptions, Meter, Observation
from temporalio.runtime import (
    BUFFERED_METRIC_KIND_COUNTER,
    BUFFERED_METRIC_KIND_GAUGE,
    BufferedMetric,
    MetricBuffer,
    MetricBufferDurationFormat,
)

from smythe_temporal.runtime.telemetry.attributes import final_charge, what_is_called
from smythe_temporal.spec.journal import Outcome, Ticket
from smythe_temporal.spec.request import OWN_QUEUE, is_own_queue
from smythe_temporal.spec.state import RunState
from smythe_temporal.spec.steps import Step

T = TypeVar("T")

TENANT = "smythe.tenant"
TOKEN_BUCKETS = [4**power for power in range(14)]
SECOND_BUCKETS = [0.01 * 2**power for power in range(17)]


class RunMetrics:
    """The instruments for spend, tokens, durations, ended runs and open gates."""

    def __init__(self, meter: Meter) -> None:
        self._cost = meter.create_counter("smythe.cost", "{USD}", "What runs were charged.")
        self._runs = meter.create_counter("smythe.runs.ended", "{run}", "Runs that ended.")
        self._tokens = meter.create_histogram(
            "gen_ai.client.token.usage",
            "{token}",
            explicit_bucket_boundaries_advisory=TOKEN_BUCKETS,
        )
        self._seconds = meter.create_histogram(
            "gen_ai.client.operation.duration",
            "s",
            explicit_bucket_boundaries_advisory=SECOND_BUCKETS,
        )
        self.open_gates: dict[str, int] = {}
        """By tenant, as last counted."""
        meter.create_observable_gauge(
            "smythe.gates.open", [self._observe_gates], "{gate}", "Gates that wait for a person."
        )

    def count_step(self, tenant: str, ticket: Ticket, step: Step[Any], outcome: Outcome) -> None:
        """Records the cost, tokens and time of a step that has ended."""
        called = what_is_called(step)
        attributes = called | {TENANT: tenant}
        if usd := final_charge(ticket, outcome):
            confirmed = {"smythe.cost.confirmed": outcome.cost_usd is not None}
            self._cost.add(float(usd), attributes | confirmed)
        if usage := outcome.usage:
            self._tokens.record(usage.input_tokens, attributes | {"gen_ai.token.type": "input"})
            self._tokens.record(usage.output_tokens, attributes | {"gen_ai.token.type": "output"})
        if called:
            error = {} if outcome.status == "ok" else {"error.type": outcome.status}
            self._seconds.record(outcome.seconds, attributes | error)

    def count_run(self, state: RunState) -> None:
        """Records that a run has ended."""
        self._runs.add(1, {TENANT: state.tenant, "smythe.run.status": state.status})

    def _observe_gates(self, _: CallbackOptions) -> Iterable[Observation]:
        return [Observation(count, {TENANT: tenant}) for tenant, count in self.open_gates.items()]


class TemporalMetrics:
    """Forwards the SDK's metrics. Its core could export them, but would not read OTEL_*."""

    def __init__(self, meter: Meter) -> None:
        self._meter = meter
        self._buffer = MetricBuffer(200_000, MetricBufferDurationFormat.SECONDS)
        self._recorders: dict[str, Callable[..., None]] = {}
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._forward, name="smythe-metrics", daemon=True)

    def start(self, attach: Callable[[MetricBuffer], T]) -> T:
        """Has `attach` make a runtime of the buffer, and only then begins to read that."""
        runtime = attach(self._buffer)
        self._thread.start()
        return runtime

    def stop(self) -> None:
        """Forwards what is left, and stops."""
        self._stopping.set()
        if self._thread.is_alive():
            self._thread.join()

    def _forward(self) -> None:
        last = False
        while not last:
            last = self._stopping.wait(1)
            for update in self._buffer.retrieve_updates():
                if (name := update.metric.name) not in self._recorders:
                    self._recorders[name] = self._recorder(update.metric)
                self._recorders[name](update.value, _few(update.attributes))

    def _recorder(self, metric: BufferedMetric) -> Callable[..., None]:
        about = (metric.name, metric.unit or "", metric.description or "")
        if metric.kind == BUFFERED_METRIC_KIND_COUNTER:
            return self._meter.create_counter(*about).add
        if metric.kind == BUFFERED_METRIC_KIND_GAUGE:
            return self._meter.create_gauge(*about).set
        buckets = SECOND_BUCKETS if metric.unit in ("s", "duration") else None
        return self._meter.create_histogram(
            *about, explicit_bucket_boundaries_advisory=buckets
        ).record


def _few(attributes: Mapping[str, Any]) -> Mapping[str, Any]:
    """Each attached run has a queue of its own, which must not become a time series."""
    if is_own_queue(str(attributes.get("task_queue"))):
        return {**attributes, "task_queue": f"{OWN_QUEUE}*"}
    return attributes

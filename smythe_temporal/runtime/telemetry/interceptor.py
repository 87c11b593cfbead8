"""Where telemetry meets Temporal: a run's start, its workflow and each of its activities."""

import asyncio
import json
import time
from collections.abc import Mapping
from contextlib import suppress
from functools import partial
from typing import Any, NoReturn

from opentelemetry import trace
from opentelemetry.context import Context
from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator
from temporalio import activity, client, worker, workflow
from temporalio.api.common.v1 import Payload
from temporalio.exceptions import ActivityError, ApplicationError

from smythe_temporal.engine.dispatcher import outcome_of
from smythe_temporal.runtime.telemetry.attributes import RUN, content_of, cost_of, describe, masked
from smythe_temporal.runtime.telemetry.export import Pipeline, mark_failed, under
from smythe_temporal.runtime.telemetry.run_trace import Handover, RunTrace, StartedStep
from smythe_temporal.spec.carry import Carry
from smythe_temporal.spec.journal import Outcome, Ticket
from smythe_temporal.spec.lifecycle import FollowBatch
from smythe_temporal.spec.request import WORKFLOW_TYPE
from smythe_temporal.storage.values import Store
from smythe_temporal.tools.spec import ToolStep

PARENT, HANDOVER = "smythe-parent", "smythe-spans"
SHOWABLE = "showable"
"""In the parent header, which is not encrypted: a flag for each part of the node's path."""
_W3C = TraceContextTextMapPropagator()


class Telemetry(client.Interceptor, worker.Interceptor):
    """Given to a client, it serves that client's workers too."""

    def __init__(self, pipeline: Pipeline, store: Store) -> None:
        self._pipeline, self._store = pipeline, store

    def intercept_client(self, next: client.OutboundInterceptor) -> client.OutboundInterceptor:
        return _TracedClient(next, self._pipeline)

    def intercept_activity(
        self, next: worker.ActivityInboundInterceptor
    ) -> worker.ActivityInboundInterceptor:
        return _TracedActivity(next, self._pipeline, self._store)

    def workflow_interceptor_class(
        self, input: worker.WorkflowInterceptorClassInput
    ) -> type[worker.WorkflowInboundInterceptor]:
        class Workflow(_Workflow):
            pipeline = self._pipeline

        return Workflow


class _TracedClient(client.OutboundInterceptor):
    def __init__(self, next: client.OutboundInterceptor, pipeline: Pipeline) -> None:
        super().__init__(next)
        self._spans = pipeline.spans

    async def start_workflow(self, input: client.StartWorkflowInput) -> Any:
        # Read first, since sealing replaces the arguments.
        start, given = time.time_ns(), next(iter(input.args), None)
        handle = await super().start_workflow(input)
        if input.workflow == WORKFLOW_TYPE:
            journal = given.journal if isinstance(given, Carry) else None
            token = (journal and journal.token) or handle.first_execution_run_id or ""
            run = self._spans.of_run(token, journal.epoch if journal else 0)
            # A run may outlast its caller by weeks, so it has its own trace, linked to theirs.
            caller = trace.get_current_span().get_span_context()
            self._spans.tracer.start_span(
                "resume" if journal and journal.epoch else "start",
                under(run),
                trace.SpanKind.CLIENT,
                {RUN: input.id},
                [trace.Link(caller)] if caller.is_valid else [],
                start,
            ).end()
        return handle


class _Workflow(worker.WorkflowInboundInterceptor):
    pipeline: Pipeline

    def init(self, outbound: worker.WorkflowOutboundInterceptor) -> None:
        self._outbound = _Outbound(outbound)
        super().init(self._outbound)

    async def execute_workflow(self, input: worker.ExecuteWorkflowInput) -> Any:
        run, handover = workflow.instance(), None
        with suppress(KeyError, ValueError):
            handover = Handover.model_validate_json(input.headers[HANDOVER].data)
        spans = self._outbound.spans = RunTrace(self.pipeline, run.live, handover)
        run.live.on_mark = spans.node_changed
        try:
            return await super().execute_workflow(input)
        finally:
            if run.live.ending and not (state := run.status()).is_open:
                spans.run_ended(state)


class _Outbound(worker.WorkflowOutboundInterceptor):
    spans: RunTrace

    def start_activity(self, input: worker.StartActivityInput) -> workflow.ActivityHandle[Any]:
        is_a_step = input.args and isinstance(input.args[0], Ticket)
        launch = self.spans.step_started(*input.args) if is_a_step else None
        carrier: dict[str, Any] = {}
        if launch:
            carrier[SHOWABLE] = self.spans.naming.showable(launch.ticket.node)
        _W3C.inject(carrier, under(launch.parent if launch else self.spans.run))
        input.headers = _with(input.headers, PARENT, json.dumps(carrier))
        handle = super().start_activity(input)
        if launch:
            handle.add_done_callback(partial(self._land, launch))
        return handle

    def continue_as_new(self, input: worker.ContinueAsNewInput) -> NoReturn:
        input.headers = _with(input.headers, HANDOVER, self.spans.handover().model_dump_json())
        super().continue_as_new(input)

    def _land(self, launch: StartedStep, handle: asyncio.Future[Outcome]) -> None:
        if handle.cancelled():
            self.spans.step_lost(launch, Outcome.lost())
        elif (error := handle.exception()) is None:
            self.spans.step_ended(launch, handle.result())
        elif isinstance(error, ActivityError):
            self.spans.step_lost(launch, outcome_of(error))


class _TracedActivity(worker.ActivityInboundInterceptor):
    def __init__(
        self, next: worker.ActivityInboundInterceptor, pipeline: Pipeline, store: Store
    ) -> None:
        super().__init__(next)
        self._pipeline, self._store = pipeline, store

    async def execute_activity(self, input: worker.ExecuteActivityInput) -> Any:
        if PARENT not in input.headers:  # a worker with no telemetry scheduled it
            return await super().execute_activity(input)
        span = self._start(input)
        # Current, so that spans made by a user's tool fall under it.
        with trace.use_span(span, record_exception=False, set_status_on_exception=False):
            try:
                result = await super().execute_activity(input)
            except Exception as error:
                kind = error.type if isinstance(error, ApplicationError) else None
                if kind != FollowBatch.waiting:  # or each poll would pass for an error
                    self._fail(span, kind or type(error).__name__, str(error))
                    span.end()
                raise
        # A cancelled step never gets here. The workflow, which charges it, sends its span.
        end = time.time_ns()
        if isinstance(result, Outcome):
            await self._account(span, input, result)
        span.end(end)
        return result

    def _start(self, input: worker.ExecuteActivityInput) -> trace.Span:
        info = activity.info()
        run_id = info.workflow_id or ""
        name, kind = info.activity_type.removeprefix("smythe."), trace.SpanKind.INTERNAL
        attributes: dict[str, Any] = {RUN: run_id}
        carrier = json.loads(input.headers[PARENT].data)
        if isinstance(ticket := input.args[0], Ticket):
            node = masked(ticket.node, carrier.get(SHOWABLE, ()))
            name, kind, attributes = describe(run_id, node, input.args[1])
        parent = _W3C.extract(carrier, Context())
        return self._pipeline.spans.tracer.start_span(name, parent, kind, attributes)

    async def _account(
        self, span: trace.Span, input: worker.ExecuteActivityInput, outcome: Outcome
    ) -> None:
        ticket, step = input.args
        span.set_attributes(cost_of(ticket, outcome))
        if outcome.status != "ok":
            self._fail(span, outcome.status, outcome.error)
        elif isinstance(step, ToolStep) and outcome.result.get("is_error"):
            mark_failed(span, "tool_error")
        if self._pipeline.captures_content and span.is_recording():
            values = self._store.of(activity.info().workflow_id or "")
            span.set_attributes(await content_of(step, outcome, values))

    def _fail(self, span: trace.Span, kind: str, message: str) -> None:
        """A message may quote a prompt, a reply or a tool's secret."""
        mark_failed(span, kind, message if self._pipeline.captures_content else None)


def _with(headers: Mapping[str, Payload], name: str, text: str) -> Mapping[str, Payload]:
    return {**headers, name: Payload(metadata={"encoding": b"json/plain"}, data=text.encode())}

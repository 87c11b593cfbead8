"""The spans of a run and of its nodes, made inside the workflow.

Each is sent whole when it ends. Until then it is only an id and a start, which replay rebuilds
on any worker. Nothing here issues a command, so telemetry can be turned on or off mid-run.
"""

from collections import Counter
from dataclasses import dataclass
from typing import Any

from opentelemetry.trace import Span, SpanContext
from temporalio import workflow

from smythe_temporal.engine.run_state import LiveRun
from smythe_temporal.runtime.telemetry.attributes import OPERATION, RUN, Naming, cost_of, describe
from smythe_temporal.runtime.telemetry.export import (
    Pipeline,
    id_of,
    mark_failed,
    nanoseconds,
    with_id,
)
from smythe_temporal.runtime.telemetry.metrics import TENANT
from smythe_temporal.spec.base import Model
from smythe_temporal.spec.journal import Outcome, Ticket
from smythe_temporal.spec.state import RunState
from smythe_temporal.spec.steps import ModelStep, Step


class OpenSpan(Model):
    """The span of a node that has not ended."""

    id: int
    parent: int
    start: int
    revision: int
    earlier_usd: float
    is_agent: bool = False
    from_journal: bool = False
    """So far it has only run through what it did before a resume, which has its spans."""


class Handover(Model):
    """What continue-as-new carries. Headers are not encrypted, so nodes go by a hash."""

    version: int = 1
    start: int
    nodes: dict[int, OpenSpan] = {}


@dataclass
class StartedStep:
    """A step in flight, with what its span needs if no worker sends one."""

    ticket: Ticket
    step: Step[Any]
    id: int
    parent: SpanContext
    start: int


class RunTrace:
    """The spans of one execution and of its nodes."""

    def __init__(self, pipeline: Pipeline, live: LiveRun, handover: Handover | None) -> None:
        info, journal = workflow.info(), live.journal
        self._spans, self._metrics, self._live = pipeline.spans, pipeline.metrics, live
        self.naming = Naming(journal, pipeline.captures_content)
        self._token = journal.token or info.first_execution_run_id
        self.run = self._spans.of_run(self._token, journal.epoch)
        handover = handover or Handover(start=nanoseconds(info.workflow_start_time))
        self._start = handover.start
        carried = ((path, handover.nodes.get(id_of(path))) for path in journal.nodes)
        self._open = {path: span for path, span in carried if span}
        self._uses: Counter[object] = Counter()

    def handover(self) -> Handover:
        """Returns what the next execution needs to end the open spans."""
        return Handover(start=self._start, nodes={id_of(p): s for p, s in self._open.items()})

    def node_changed(self, path: str) -> None:
        """Opens or ends a node's span, as its new status asks."""
        record, span = self._live.journal.nodes[path], self._open.get(path)
        if span and span.revision != record.revision:
            self._close(path, "withdrawn")
        elif span and record.status not in ("pending", "running", "waiting"):
            self._close(path, record.status)
        elif not span and record.status in ("running", "waiting"):
            self._open[path] = OpenSpan(
                id=self._new_id(path),
                parent=self._context_of(path.rpartition("/")[0]).span_id,
                start=workflow.time_ns(),
                revision=record.revision,
                earlier_usd=float(record.cost_usd),
                from_journal=bool(record.steps or record.gates),
            )
        if (span := self._open.get(path)) and (record.status == "waiting" or not span.from_journal):
            self._at_work(path)

    def step_started(self, ticket: Ticket, step: Step[Any]) -> StartedStep:
        """Notes that a step has been scheduled under its node."""
        if isinstance(step, ModelStep) and (span := self._open.get(ticket.node)):
            span.is_agent = True
        self._at_work(ticket.node)
        id = self._new_id((ticket.node, ticket.key))
        return StartedStep(ticket, step, id, self._context_of(ticket.node), workflow.time_ns())

    def step_ended(self, launch: StartedStep, outcome: Outcome) -> bool:
        """Counts a step in the metrics unless it was counted before, and tells whether it did."""
        if news := self._is_news(launch.id):
            self._metrics.count_step(self._live.plan.tenant, launch.ticket, launch.step, outcome)
        return news

    def step_lost(self, launch: StartedStep, outcome: Outcome) -> None:
        """Counts a step that no worker reported on, and sends the span that none has."""
        if self.step_ended(launch, outcome):
            node = self.naming.node(launch.ticket.node)
            name, kind, attributes = describe(self._live.id, node, launch.step)
            own = with_id(self.run, launch.id)
            span = self._spans.start(name, own, launch.parent, kind=kind, start_time=launch.start)
            span.set_attributes(attributes | cost_of(launch.ticket, outcome))
            _end(span, outcome.status)

    def run_ended(self, state: RunState) -> None:
        """Ends the spans that are still open, and then the run's own."""
        for path in list(self._open):
            self._close(path, "unfinished")
        if not self._is_news(self.run.span_id):
            return
        self._metrics.count_run(state)
        epoch = self._live.journal.epoch
        first = self._spans.of_run(self._token, 0) if epoch else None
        span = self._spans.start("invoke_workflow", self.run, first, start_time=self._start)
        span.set_attributes(
            {
                OPERATION: "invoke_workflow",
                RUN: state.id,
                TENANT: state.tenant,
                "smythe.run.status": state.status,
                "smythe.run.resumes": epoch,
                "smythe.run.cost_usd": float(state.cost_usd),
            }
        )
        for made in state.decisions:
            if (at := nanoseconds(made.at)) >= self._start:
                about = {
                    "smythe.gate": self.naming.gate(made.gate),
                    "smythe.decision": made.decision,
                }
                span.add_event("decision", about, at)
        _end(span, state.status if state.status in ("failed", "over_budget") else None)

    def _close(self, path: str, status: str) -> None:
        opened = self._open.pop(path)
        if opened.from_journal or not self._is_news(opened.id):
            return
        own, parent = with_id(self.run, opened.id), with_id(self.run, opened.parent)
        shown = self.naming.node(path)
        name = f"{'invoke_agent' if opened.is_agent else 'node'} {shown}"
        span = self._spans.start(name, own, parent, start_time=opened.start)
        if opened.is_agent:
            span.set_attributes({OPERATION: "invoke_agent", "gen_ai.agent.name": shown})
        usd = float(self._live.journal.nodes[path].cost_usd) - opened.earlier_usd
        span.set_attributes(
            {
                RUN: self._live.id,
                "smythe.node.id": shown,
                "smythe.node.status": status,
                "smythe.node.revision": opened.revision,
                "smythe.node.cost_usd": round(usd, 10),
            }
        )
        _end(span, status if status == "failed" else None)

    def _at_work(self, path: str) -> None:
        while path:
            if path in self._open:
                self._open[path].from_journal = False
            path = path.rpartition("/")[0]

    def _context_of(self, path: str) -> SpanContext:
        """The node's span, or else that of the nearest node above it that is open."""
        while path and path not in self._open:
            path = path.rpartition("/")[0]
        return with_id(self.run, self._open[path].id) if path else self.run

    def _new_id(self, subject: object) -> int:
        self._uses[subject] += 1
        return id_of(workflow.info().original_execution_run_id, subject, self._uses[subject])

    def _is_news(self, id: int) -> bool:
        return not workflow.unsafe.is_replaying() and self._spans.is_new(id)


def _end(span: Span, failure: str | None) -> None:
    if failure:
        mark_failed(span, failure)
    span.end(workflow.time_ns())

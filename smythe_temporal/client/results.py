"""What a run produced, and the trace of its nodes and steps."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime
from decimal import Decimal
from typing import Any, Literal, TypeVar, overload

from pydantic import TypeAdapter
from pydantic_core import to_json

from smythe_temporal.client.status import describe
from smythe_temporal.runtime.connection import Connection
from smythe_temporal.spec.coverage import Quotes
from smythe_temporal.spec.errors import BadInput, SmytheError, did_you_mean
from smythe_temporal.spec.gaps import Gap
from smythe_temporal.spec.gates import OpenGate
from smythe_temporal.spec.graph import ExecutionGraph
from smythe_temporal.spec.graph_file import parse_graph
from smythe_temporal.spec.journal import Outcome
from smythe_temporal.spec.node import DOCS_NODE, PLAN_NODE, RESULTS_NODE, SYNTHESIS_NODE, Node
from smythe_temporal.spec.prices import Usage
from smythe_temporal.spec.provider import Image
from smythe_temporal.spec.references import schema_at
from smythe_temporal.spec.request import Plan
from smythe_temporal.spec.schemas import json_or_text
from smythe_temporal.spec.state import NodeState, RunFailed, RunState
from smythe_temporal.storage.values import Values
from smythe_temporal.worker.history import Execution, HistoryReader, StepEvents
from smythe_temporal.worker.long_texts import restore
from smythe_temporal.worker.temporal_calls import unless_gone
from smythe_temporal.worker.transcripts import image_of

T = TypeVar("T")


@dataclass(frozen=True)
class Span:
    """One entry of a run's trace: the time, cost and tokens of a node, or of one of its steps."""

    kind: Literal["node", "step"]
    node: str
    name: str
    """A node's id, or what a step did: `model`, `tool`, `activity`…"""
    status: str
    started_at: datetime
    ended_at: datetime | None
    cost_usd: float
    model: str | None = None
    input_tokens: int = 0
    output_tokens: int = 0


@dataclass(frozen=True)
class SwarmResult:
    """What a completed run produced, with its cost, its trace and what it did not do."""

    output: str
    total_cost_usd: float
    execution_id: str
    graph: ExecutionGraph = field(repr=False)
    """As it ran, with each node's agent and model filled in."""
    trace: list[Span] = field(repr=False)
    outputs: dict[str, str] = field(repr=False)
    """By node."""
    images: dict[str, list[Image]] = field(repr=False)
    """By node."""
    state: RunState = field(repr=False)
    gaps: list[Gap] = field(default_factory=list)
    """What the output lacks: skipped nodes and unread files. Empty when nothing is missing."""
    quotes: Quotes = field(default_factory=Quotes)
    """How the output's citations fared in their check."""
    _written: Sequence[Node] = field(default=(), repr=False, compare=False)

    @overload
    def value(self, node: str) -> Any: ...
    @overload
    def value(self, node: str, as_type: type[T]) -> T: ...

    def value(self, node: str, as_type: Any = None) -> Any:
        """Returns a node's output as its JSON value, or else as text. It is None if there is none.

        It is an instance of `as_type`, or of the pydantic model that is the node's `output_schema`.
        """
        node_named(self.state, node)
        if (text := self.outputs.get(node)) is None:
            return None
        schema = schema_at(self._written or self.graph.nodes, node)
        as_type = as_type or getattr(schema, "model", None)
        value = json_or_text(text)
        return TypeAdapter(as_type).validate_json(to_json(value)) if as_type else value


async def result_of(
    connection: Connection, state: RunState, written: Sequence[Node] = ()
) -> SwarmResult:
    """Reads the result of a run that has ended, or raises `RunFailed` unless it completed.

    `written` is the graph's nodes as this process gave them, with their pydantic models.
    """
    if state.status != "completed":
        raise RunFailed(state)
    values = connection.store.of(state.id)
    executions = await executions_of(connection, state.id)
    plan = executions[-1].carry.journal.plan if executions else None
    nodes = {node.id: node for node in state.nodes}
    return SwarmResult(
        output=await values.text(state.output or ""),
        total_cost_usd=float(state.cost_usd),
        execution_id=state.id,
        graph=await _graph_of(state, plan, values),
        trace=trace_of(state, executions),
        outputs={
            node.id: await values.join((each.output or "" for each in sources), "\n\n")
            for node in state.nodes
            if (sources := _sources(nodes, node))
        },
        images=await images_of(state, values),
        state=state,
        gaps=state.gaps,
        quotes=state.quotes,
        _written=written,
    )


async def images_of(state: RunState, values: Values) -> dict[str, list[Image]]:
    """Reads the images that the run's nodes made, by node."""
    drawn = [node for node in state.nodes if node.images]
    return {node.id: [await image_of(values, each) for each in node.images] for node in drawn}


async def _graph_of(state: RunState, plan: Plan | None, values: Values) -> ExecutionGraph:
    planned = next((node.output for node in state.nodes if node.id == PLAN_NODE), None)
    if planned and not (plan and plan.stop_after == "routing"):
        return parse_graph(await values.text(planned))
    return await graph_of(plan, values) if plan else ExecutionGraph()


async def graph_of(plan: Plan, values: Values) -> ExecutionGraph:
    """Returns a graph that would run as this plan does."""
    plan = await restore(plan, values)
    agents = [agent.model_copy(update={"name": name}) for name, agent in plan.agents.items()]
    inputs = {name: await values.text(value) for name, value in plan.values.items()}
    return plan.graph.model_copy(update={"agents": agents, "inputs": inputs})


def sources_of(state: RunState, node_id: str) -> list[NodeState]:
    """Returns the nodes whose outputs stand for this one's: itself, and those that it hands on."""
    node = node_named(state, node_id)
    if node.status != "completed":
        why = node.error or node.reason or ""
        raise BadInput(f"Node {node_id!r} has no output: it is {node.status}. {why}")
    return _sources({each.id: each for each in state.nodes}, node)


def node_named(state: RunState, node_id: str) -> NodeState:
    """Returns one of the run's nodes, or raises `BadInput`."""
    nodes = {node.id: node for node in state.nodes}
    if node_id not in nodes:
        hint = did_you_mean(node_id, nodes) or " `smythe-temporal status` lists its nodes."
        raise BadInput(f"The run {state.id!r} has no node {node_id!r}.{hint}")
    return nodes[node_id]


def last_outputs(state: RunState) -> list[NodeState]:
    """Returns the nodes that hold the run's output, or else the furthest that it has come to."""
    nodes = {node.id: node for node in state.nodes}
    done = [x for x in state.nodes if x.status == "completed" and "/" not in x.id]
    passed = {DOCS_NODE, PLAN_NODE, RESULTS_NODE, *(id for node in done for id in node.depends_on)}
    last = [node for node in done if node.id not in passed]
    last = [node for node in last if node.id == SYNTHESIS_NODE] or last
    return list({each.id: each for node in last for each in _sources(nodes, node)}.values())


def _sources(nodes: dict[str, NodeState], node: NodeState) -> list[NodeState]:
    return [each for id in [*node.hands_on, node.id] if (each := nodes[id]).output is not None]


async def shown_at(connection: Connection, state: RunState, gate: OpenGate) -> str:
    """Returns all that a gate asks about, as text."""
    values = connection.store.of(state.id)
    outputs = {node.id: node.output for node in state.nodes}
    if any(id not in outputs for id in gate.about):
        raise SmytheError(
            "The run's history cannot be read by this release, so what the gate asks about "
            "cannot be shown. Use the version of smythe-temporal that its worker has."
        )
    sections = [(id, outputs.get(id) or "(no output)") for id in gate.about]
    sections += [(gate.gate, gate.details)] if gate.details else []
    return "\n".join([f"── {name} ──\n{await values.text(text)}\n" for name, text in sections])


async def executions_of(
    connection: Connection, run_id: str, requests: bool = False
) -> list[Execution]:
    """Reads the run's executions, oldest first, as far back as Temporal keeps them."""
    reader = HistoryReader(connection.client, run_id, requests)
    found: list[Execution] = []
    latest = await describe(connection, run_id)
    wanted = latest and latest.run_id
    with unless_gone():
        while wanted:
            found.append(await reader.execution(wanted))
            wanted = found[-1].carry.journal.earlier_execution
    return _with_recoveries_in_place(found[::-1])


def _with_recoveries_in_place(executions: list[Execution]) -> list[Execution]:
    """A lost step takes the outcome that its receipt gave, and the step that read it goes."""
    by_receipt: dict[str, StepEvents] = {}
    for execution in executions:
        for id, step in list(execution.steps.items()):
            if not step.ticket.recovers:
                by_receipt[step.ticket.receipt] = step
            elif lost := by_receipt.get(step.ticket.receipt):
                del execution.steps[id]
                if step.outcome:
                    lost.outcome, lost.ended_at = step.outcome, step.ended_at
    return executions


def trace_of(state: RunState, executions: list[Execution]) -> list[Span]:
    """Returns a span for each node that took a step, followed by those of its steps."""
    steps: dict[str, list[Span]] = defaultdict(list)
    for execution in executions:
        if not state.is_open or execution is not executions[-1]:
            execution.settled()
        for step in execution.steps.values():
            steps[step.ticket.node].append(_step_span(step))
    statuses = {node.id: node.status for node in state.nodes}
    return [
        span
        for node, spans in steps.items()
        for span in [_node_span(node, statuses.get(node, "pending"), spans), *spans]
    ]


def _step_span(step: StepEvents) -> Span:
    outcome = step.outcome or Outcome(status="ok", cost_usd=Decimal(0))
    usage = outcome.usage or Usage()
    return Span(
        kind="step",
        node=step.ticket.node,
        name=step.activity.removeprefix("smythe."),
        status=outcome.status if step.outcome else "running",
        started_at=step.scheduled_at,
        ended_at=step.ended_at,
        cost_usd=float(step.ticket.charge(outcome)),
        model=outcome.model,
        input_tokens=usage.input_tokens,
        output_tokens=usage.output_tokens,
    )


def _node_span(node: str, status: str, steps: list[Span]) -> Span:
    return Span(
        kind="node",
        node=node,
        name=node,
        status=status,
        started_at=steps[0].started_at,
        ended_at=max((step.ended_at for step in steps if step.ended_at), default=None),
        cost_usd=sum(step.cost_usd for step in steps),
        model=next((step.model for step in reversed(steps) if step.model), None),
        input_tokens=sum(step.input_tokens for step in steps),
        output_tokens=sum(step.output_tokens for step in steps),
    )

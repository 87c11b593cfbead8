"""A span for each node and each step, read from history."""

from collections import defaultdict
from dataclasses import dataclass
from datetime import datetime
from decimal import Decimal
from typing import Literal

from temporalio.service import RPCError, RPCStatusCode

from smythe_temporal.client.status import describe
from smythe_temporal.runtime.connection import Connection
from smythe_temporal.spec.journal import Outcome
from smythe_temporal.spec.prices import Usage
from smythe_temporal.spec.state import RunState
from smythe_temporal.worker.history import Execution, HistoryReader, StepEvents


@dataclass(frozen=True)
class Span:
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


async def executions_of(
    connection: Connection, run_id: str, requests: bool = False
) -> list[Execution]:
    """Oldest first, as far back as Temporal keeps them."""
    reader = HistoryReader(connection.client, run_id, requests)
    found: list[Execution] = []
    latest = await describe(connection, run_id)
    wanted = latest and latest.run_id
    while wanted:
        try:
            found.append(await reader.execution(wanted))
        except RPCError as error:
            if error.status != RPCStatusCode.NOT_FOUND:
                raise
            break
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
    """Each node that took a step, followed by its steps."""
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
        cost_usd=float(step.ticket.reserved_usd if outcome.cost_usd is None else outcome.cost_usd),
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

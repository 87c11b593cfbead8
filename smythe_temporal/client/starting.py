"""Starts a graph by name from a company's own workflow, or from a Schedule."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from decimal import Decimal
from typing import Any, TypedDict, Unpack

from pydantic_core import to_json
from temporalio import workflow
from temporalio.api.common.v1 import Payload
from temporalio.client import ScheduleActionStartWorkflow
from temporalio.common import RawValue

from smythe_temporal.spec.coverage import Quotes
from smythe_temporal.spec.gaps import Gap
from smythe_temporal.spec.payloads import ANY_RUN, REQUEST, USE
from smythe_temporal.spec.request import SHARED_QUEUE, WORKFLOW_TYPE
from smythe_temporal.spec.state import RunState, WholeState


class _Options(TypedDict, total=False):
    inputs: Mapping[str, Any]
    docs: str
    model: str
    max_budget_usd: Decimal | float | str
    max_concurrency: int | None
    tenant: str
    name: str


@dataclass(frozen=True)
class ChildResult:
    """What a run gives its parent workflow: whole texts, its cost and what it did not do."""

    output: str
    total_cost_usd: float
    execution_id: str
    gaps: list[Gap]
    """What the output lacks: skipped nodes and unread files. Empty when nothing is missing."""
    quotes: Quotes
    outputs: dict[str, str] = field(repr=False)
    """By node, for the nodes that are inside no other."""
    state: RunState = field(repr=False)


async def execute_child(
    graph: str,
    *,
    id: str | None = None,
    task_queue: str = SHARED_QUEUE,
    **options: Unpack[_Options],
) -> ChildResult:
    """Runs a graph by name as a child of the calling workflow, and returns its result.

    It raises Temporal's `ChildWorkflowError` if the run does not complete.
    """
    result: RawValue = await workflow.execute_child_workflow(
        WORKFLOW_TYPE,
        _request(graph, options, REQUEST),
        id=id or f"{graph}-{workflow.uuid4().hex[:16]}",
        task_queue=task_queue,
        result_type=RawValue,
        # A run that was terminated would not settle its cost, or write its record.
        parent_close_policy=workflow.ParentClosePolicy.REQUEST_CANCEL,
    )
    state = WholeState.model_validate_json(result.payload.data)
    return ChildResult(
        output=str(state.output),
        total_cost_usd=float(state.cost_usd),
        execution_id=state.id,
        gaps=state.gaps,
        quotes=state.quotes,
        outputs=state.outputs,
        state=state,
    )


def schedule_action(
    graph: str,
    *,
    id: str | None = None,
    task_queue: str = SHARED_QUEUE,
    **options: Unpack[_Options],
) -> ScheduleActionStartWorkflow:
    """Returns the action of a Temporal Schedule that runs a graph by name.

    Each run's id is `id`, or else the graph's name, followed by the time.
    """
    request = _request(graph, options, ANY_RUN)
    return ScheduleActionStartWorkflow(
        WORKFLOW_TYPE, request, id=id or graph, task_queue=task_queue
    )


def _request(graph: str, options: _Options, use: bytes) -> RawValue:
    """The run checks it. An error here would wedge the parent, where a failed child does not."""
    data = to_json({"workflow": graph, **options})
    return RawValue(Payload(metadata={"encoding": b"json/plain", USE: use}, data=data))

"""The state of runs. Nothing here needs a worker."""

import asyncio
import logging
from collections import Counter
from decimal import Decimal

from temporalio.client import (
    WorkflowExecution,
    WorkflowExecutionDescription,
    WorkflowFailureError,
)
from temporalio.client import WorkflowExecutionStatus as Status
from temporalio.exceptions import ApplicationError
from temporalio.service import RPCError, RPCStatusCode

from smythe_temporal.client.older_states import add_missing_gaps
from smythe_temporal.client.stalled import why_stalled
from smythe_temporal.runtime.connection import Connection
from smythe_temporal.runtime.preview import preview
from smythe_temporal.spec.carry import Carry, NewerRun
from smythe_temporal.spec.errors import BadInput
from smythe_temporal.spec.request import WORKFLOW_TYPE, resume_command
from smythe_temporal.spec.state import (
    FINAL_STATE_MEMO,
    REPEAT_MEMO,
    SUMMARY_MEMO,
    RunState,
    RunStatus,
)
from smythe_temporal.storage.errors import MissingKey, StoreError
from smythe_temporal.worker.history import HistoryReader

log = logging.getLogger(__name__)


class UnknownRun(BadInput):
    def __init__(self, run_id: str) -> None:
        super().__init__(f"There is no run {run_id!r}. See them with: smythe-temporal list")


async def describe(connection: Connection, run_id: str) -> WorkflowExecutionDescription | None:
    """The run's latest execution, if Temporal has one."""
    try:
        run = await connection.client.get_workflow_handle(run_id).describe()
    except RPCError as error:
        if error.status not in (RPCStatusCode.NOT_FOUND, RPCStatusCode.INVALID_ARGUMENT):
            raise
        return None
    if run.workflow_type != WORKFLOW_TYPE:
        raise BadInput(f"The id {run_id!r} belongs to a {run.workflow_type} workflow. Use another.")
    if not await _counts(connection, run):
        quoted = run_id.replace("\\", "\\\\").replace("'", "\\'")
        query = f"WorkflowId = '{quoted}' AND ExecutionStatus != 'ContinuedAsNew'"
        listed = connection.client.list_workflows(query)
        others = [each async for each in listed if each.run_id != run.run_id]
        for each in sorted(others, key=lambda each: each.start_time, reverse=True):
            if await _counts(connection, each):
                handle = connection.client.get_workflow_handle(run_id, run_id=each.run_id)
                return await handle.describe()
        return None if _is_a_repeat(run) else run
    return await describe(connection, run_id) if run.status == Status.CONTINUED_AS_NEW else run


async def _counts(connection: Connection, run: WorkflowExecution) -> bool:
    """Neither a second submission of the id nor a stranger's takes the run's place."""
    return not _is_a_repeat(run) and await connection.admission.is_owners(run.id, run.run_id)


def _is_a_repeat(run: WorkflowExecution) -> bool:
    return REPEAT_MEMO in run.raw_info.memo.fields


async def state_of(connection: Connection, run_id: str) -> RunState:
    run = await describe(connection, run_id)
    if run is None:
        record = await connection.store.of(run_id).read_record()
        if record is None:
            raise UnknownRun(run_id)
        state = record.state
    elif run.status == Status.RUNNING:
        state = await _open_state(connection, run)
        # The worker of a run that has just ended is gone too.
        if state.stalled and (now := await describe(connection, run_id)) and now.close_time:
            return await state_of(connection, run_id)
    else:
        state = await _closed_state(connection, run) or await _rebuilt_state(connection, run)
    await add_missing_gaps(connection, state)
    if state.output is not None:
        state.output = await connection.store.of(run_id).text(state.output)
    return state


async def list_runs(connection: Connection, status: RunStatus | None = None) -> list[RunState]:
    """Newest first, without nodes, outputs or decisions."""
    is_open = status in ("running", "waiting")
    which = "= 'Running'" if is_open else "!= 'ContinuedAsNew'"
    query = f"WorkflowType = '{WORKFLOW_TYPE}' AND ExecutionStatus {which}"
    found = [run async for run in connection.client.list_workflows(query) if not _is_a_repeat(run)]
    newest = {run.id: run for run in sorted(found, key=lambda run: run.start_time)}
    states, unreadable = [], Counter[str]()
    for run in reversed(newest.values()):
        try:
            states.append(await summary_of(connection, run))
        except MissingKey as error:
            unreadable[str(error)] += 1
    for reason, count in unreadable.items():
        log.warning("Runs left out of the list: %d. %s", count, reason)
    return [state for state in states if status in (None, state.status)]


async def summary_of(connection: Connection, run: WorkflowExecution) -> RunState:
    state = RunState(id=run.id, started_at=run.start_time, tenant="")  # unreadable: nobody's
    try:
        memo: RunState | None = await run.memo_value(SUMMARY_MEMO, None, type_hint=RunState)
        state = memo or await _summary_at_start(connection, run)
    except MissingKey:
        raise
    except (ValueError, StoreError, RPCError, NewerRun):
        pass
    # The memo of a run that was ended from outside is stale, so Temporal's word wins.
    if run.status == Status.RUNNING or not state.is_open:
        return state
    return state.ended("failed" if run.status == Status.FAILED else "cancelled", None)


async def _summary_at_start(connection: Connection, run: WorkflowExecution) -> RunState:
    """A run has no memo until a worker has checked it."""
    handle = connection.client.get_workflow_handle(run.id, run_id=run.run_id)
    first = await anext(handle.fetch_history_events(page_size=1))
    return (await HistoryReader(connection.client, run.id).input_of(first)).journal.view(run.id)


async def previewed(carry: Carry, run: WorkflowExecution) -> RunState:
    """The state that follows from a journal, with the decisions that wait for a worker taken in."""
    return await asyncio.to_thread(lambda: preview(carry, run.id, run.task_queue).state())


async def _open_state(connection: Connection, run: WorkflowExecutionDescription) -> RunState:
    summary = await summary_of(connection, run)  # first, since it tells of a missing key
    try:
        execution = await HistoryReader(connection.client, run.id).execution(run.run_id)
    except NewerRun as error:
        summary.stalled = str(error)
        return summary
    state = await previewed(execution.left_open(), run)
    working = {step.ticket.node for step in execution.in_flight}
    for node in state.nodes:
        node.status = "running" if node.id in working and node.status == "pending" else node.status
    unpaid = (step.ticket for step in execution.in_flight if not step.ticket.recovers)
    state.reserved_usd = sum((ticket.reserved_usd for ticket in unpaid), Decimal(0))
    state.stalled = await why_stalled(connection, run)
    return state


async def _closed_state(
    connection: Connection, run: WorkflowExecutionDescription
) -> RunState | None:
    state: RunState | None = None
    if run.status == Status.CANCELED:
        state = await run.memo_value(FINAL_STATE_MEMO, None, type_hint=RunState)
    elif run.status in (Status.COMPLETED, Status.FAILED):
        handle = connection.client.get_workflow_handle(
            run.id, run_id=run.run_id, result_type=RunState
        )
        try:
            state = await handle.result(follow_runs=False)
        except WorkflowFailureError as error:
            if isinstance(error.cause, ApplicationError) and error.cause.details:
                state = RunState.model_validate(error.cause.details[0])
    return state


async def _rebuilt_state(connection: Connection, run: WorkflowExecutionDescription) -> RunState:
    """A terminated run had no chance to write its state down."""
    reader = HistoryReader(connection.client, run.id)
    events = await reader.events(run.run_id)
    state = await previewed((await reader.read(events)).settled(), run)
    reason = events[-1].workflow_execution_terminated_event_attributes.reason
    error = f"It was ended from outside{f' ({reason})' if reason else ''}."
    error += f" To go on: {resume_command(run.id, run.task_queue)}"
    return state.ended("cancelled", error)

"""The state of runs, and why one is not moving. Nothing here needs a worker."""

import asyncio
import re
import shlex
from collections.abc import Sequence
from contextlib import suppress
from decimal import Decimal

from google.protobuf.timestamp_pb2 import Timestamp
from temporalio.api.enums.v1 import PendingActivityState, PendingWorkflowTaskState, TaskQueueType
from temporalio.api.taskqueue.v1 import TaskQueue
from temporalio.api.workflow.v1 import PendingActivityInfo
from temporalio.api.workflowservice.v1 import DescribeTaskQueueRequest, DescribeTaskQueueResponse
from temporalio.client import (
    WorkflowExecution,
    WorkflowExecutionDescription,
    WorkflowFailureError,
)
from temporalio.client import WorkflowExecutionStatus as Status
from temporalio.exceptions import ApplicationError
from temporalio.service import RPCError, RPCStatusCode

from smythe_temporal.client import workers
from smythe_temporal.client.quotes import check_quotes, checks_at, room_of
from smythe_temporal.documents.spec import count_quotes
from smythe_temporal.engine.workflow import NO_VALUE
from smythe_temporal.nodes.map.spec import item_id
from smythe_temporal.runtime.connection import Connection
from smythe_temporal.runtime.encryption import message_of
from smythe_temporal.runtime.preview import preview
from smythe_temporal.spec.carry import Carry, NewerRun
from smythe_temporal.spec.errors import BadInput
from smythe_temporal.spec.lifecycle import FollowBatch, Notify
from smythe_temporal.spec.request import SHARED_QUEUE, WORKFLOW_TYPE, is_own_queue, resume_command
from smythe_temporal.spec.state import (
    FINAL_STATE_MEMO,
    REPEAT_MEMO,
    SUMMARY_MEMO,
    NodeState,
    RunState,
)
from smythe_temporal.spec.steps import Pulse
from smythe_temporal.storage.errors import MissingKey, StoreError
from smythe_temporal.storage.values import Values
from smythe_temporal.worker.history import HistoryReader
from smythe_temporal.worker.temporal_calls import literal

SCHEDULED = PendingActivityState.PENDING_ACTIVITY_STATE_SCHEDULED
UNTAKEN_S = 5
"""A live worker takes a task sooner than this."""
URGENCY = [
    "failed",
    "rejected",
    "waiting",
    "running",
    "skipped",
    "pending",
    "completed",
    "not_needed",
]


class UnknownRun(BadInput):
    """Neither Temporal nor the store has a run of this id."""

    def __init__(self, run_id: str) -> None:
        super().__init__(f"There is no run {run_id!r}. See them with: smythe-temporal list")


async def describe(connection: Connection, run_id: str) -> WorkflowExecutionDescription | None:
    """Returns the run's latest execution, if Temporal has one."""
    try:
        run = await connection.client.get_workflow_handle(run_id).describe()
    except RPCError as error:
        if error.status not in (RPCStatusCode.NOT_FOUND, RPCStatusCode.INVALID_ARGUMENT):
            raise
        return None
    if run.workflow_type != WORKFLOW_TYPE:
        raise BadInput(f"The id {run_id!r} belongs to a {run.workflow_type} workflow. Use another.")
    if not await _counts(connection, run):
        query = f"WorkflowId = {literal(run_id)} AND ExecutionStatus != 'ContinuedAsNew'"
        listed = connection.client.list_workflows(query)
        others = [each async for each in listed if each.run_id != run.run_id]
        for each in sorted(others, key=lambda each: each.start_time, reverse=True):
            if await _counts(connection, each):
                handle = connection.client.get_workflow_handle(run_id, run_id=each.run_id)
                return await handle.describe()
        return None if is_a_repeat(run) else run
    return await describe(connection, run_id) if run.status == Status.CONTINUED_AS_NEW else run


async def _counts(connection: Connection, run: WorkflowExecution) -> bool:
    """Neither a second submission of the id nor a stranger's takes the run's place."""
    return not is_a_repeat(run) and await connection.admission.is_owners(run.id, run.run_id)


def is_a_repeat(run: WorkflowExecution) -> bool:
    """Whether the execution only answered a second submission of its id."""
    return REPEAT_MEMO in run.raw_info.memo.fields


async def wait_for_the_task_under_way(connection: Connection, run_id: str) -> None:
    """A signal stays out of history until that task ends, or times out if its worker has died."""

    async def started_at() -> int:
        run = await describe(connection, run_id)
        return run.raw_description.pending_workflow_task.started_time.ToNanoseconds() if run else 0

    first = await started_at()
    while first and await started_at() == first:
        await asyncio.sleep(0.05)


async def state_of(connection: Connection, run_id: str) -> RunState:
    """Returns the whole state of a run, open or closed, or raises `UnknownRun`."""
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


async def summary_of(connection: Connection, run: WorkflowExecution) -> RunState:
    """Returns a run's state without its nodes. It is cheap, since it comes from the memo."""
    state = RunState(id=run.id, started_at=run.start_time, tenant="")  # unreadable: nobody's
    try:
        memo: RunState | None = await run.memo_value(SUMMARY_MEMO, None, type_hint=RunState)
        # A run has no memo until a worker has checked it.
        state = memo or (await input_of(connection, run)).journal.view(run.id)
    except MissingKey:
        raise
    except (ValueError, StoreError, RPCError, NewerRun):
        pass
    # The memo of a run that was ended from outside is stale, so Temporal's word wins.
    if run.status == Status.RUNNING or not state.is_open:
        return state
    return state.ended("failed" if run.status == Status.FAILED else "cancelled", None)


async def input_of(connection: Connection, run: WorkflowExecution) -> Carry:
    """Returns what the execution was started with."""
    handle = connection.client.get_workflow_handle(run.id, run_id=run.run_id)
    first = await anext(handle.fetch_history_events(page_size=1))
    return await HistoryReader(connection.client, run.id).input_of(first)


async def preview_state(
    carry: Carry, run: WorkflowExecution, values: Values | None = None
) -> RunState:
    """Returns the state that a journal gives, with the votes that wait for a worker taken in."""
    return await asyncio.to_thread(lambda: preview(carry, run.id, run.task_queue, values).state())


async def _open_state(connection: Connection, run: WorkflowExecutionDescription) -> RunState:
    summary = await summary_of(connection, run)  # first, since it tells of a missing key
    try:
        execution = await HistoryReader(connection.client, run.id).execution(run.run_id)
    except NewerRun as error:
        summary.stalled = str(error)
        return summary
    state = await preview_state(execution.left_open(), run, connection.store.of(run.id))
    working = {step.ticket.node for step in execution.in_flight}
    working |= {call.node for call in execution.carry.journal.batching.calls.values()}
    for node in state.nodes:
        node.status = "running" if node.id in working and node.status == "pending" else node.status
    unpaid = (step.ticket for step in execution.in_flight if not step.ticket.recovers)
    state.reserved_usd += sum((ticket.reserved_usd for ticket in unpaid), Decimal(0))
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
    state = await preview_state(
        (await reader.read(events)).settled(), run, connection.store.of(run.id)
    )
    reason = events[-1].workflow_execution_terminated_event_attributes.reason
    error = f"It was ended from outside{f' ({reason})' if reason else ''}."
    error += f" To go on: {resume_command(run.id, run.task_queue)}"
    return state.ended("cancelled", error)


async def why_stalled(connection: Connection, run: WorkflowExecutionDescription) -> str | None:
    """Returns why an open run is not moving and what would help, or None if it is moving."""
    described = run.raw_description
    pending = [a for a in described.pending_activities if a.activity_type.name != Notify.activity]
    outside = [a for a in pending if not a.activity_type.name.startswith("smythe.")]
    pending = [a for a in pending if a.activity_type.name.startswith("smythe.")]
    if await _has_no_worker(connection, run, pending):
        if is_own_queue(run.task_queue):
            command = resume_command(run.id, run.task_queue)
            return f"No worker is running it. With any --app that it had, run: {command}"
        queue = [] if run.task_queue == SHARED_QUEUE else ["--task-queue", run.task_queue]
        return (
            f"No worker is taking its tasks from the queue {run.task_queue!r}: none is up, or all "
            f"are full. Start one: smythe-temporal {shlex.join(['worker', *queue])}"
        )
    if described.pending_workflow_task.attempt > 1 and (
        why := await _task_failure(connection, run)
    ):
        return f"Its workflow task keeps failing. {why}"
    for activity in pending:
        if trouble := await _trouble(connection, activity):
            return trouble
    untaken = {a.activity_options.task_queue.name: a for a in outside if a.state == SCHEDULED}
    for name, activity in untaken.items():
        steps = await _queue(connection, name, TaskQueueType.TASK_QUEUE_TYPE_ACTIVITY)
        if _is_neglected(steps, activity.scheduled_time):
            return (
                f"No worker is taking the activity {activity.activity_type.name!r} from the queue "
                f"{name!r}. Start the one that has it."
            )
    return None


async def _has_no_worker(
    connection: Connection, run: WorkflowExecutionDescription, pending: list[PendingActivityInfo]
) -> bool:
    tasks, steps = await asyncio.gather(
        _queue(connection, run.task_queue, TaskQueueType.TASK_QUEUE_TYPE_WORKFLOW),
        _queue(connection, run.task_queue, TaskQueueType.TASK_QUEUE_TYPE_ACTIVITY),
    )
    task = run.raw_description.pending_workflow_task
    is_scheduled = task.state == PendingWorkflowTaskState.PENDING_WORKFLOW_TASK_STATE_SCHEDULED
    if is_scheduled and _is_neglected(tasks, task.scheduled_time):
        return True
    # While some of its steps run, the others only wait their turn.
    if all(each.state == SCHEDULED for each in pending) and any(
        _is_neglected(steps, each.scheduled_time) for each in pending
    ):
        return True
    # Temporal goes on listing a dead worker for minutes.
    seen = [each.identity for each in [*steps.pollers, *tasks.pollers]]
    return not workers.any_alive(connection.settings, run.task_queue, seen)


async def _queue(
    connection: Connection, name: str, kind: TaskQueueType.ValueType
) -> DescribeTaskQueueResponse:
    request = DescribeTaskQueueRequest(
        namespace=connection.client.namespace,
        task_queue=TaskQueue(name=name),
        task_queue_type=kind,
        report_stats=True,
    )
    return await connection.client.workflow_service.describe_task_queue(request)


def _is_neglected(queue: DescribeTaskQueueResponse, scheduled: Timestamp) -> bool:
    """Tasks have long been waiting, and nobody has asked for one since this one came.

    All of these times are the server's, so the client's clock does not matter.
    """
    polls = (each.last_access_time.ToNanoseconds() for each in queue.pollers)
    waited_s = queue.stats.approximate_backlog_age.ToTimedelta().total_seconds()
    return waited_s > UNTAKEN_S and max(polls, default=0) < scheduled.ToNanoseconds()


async def _trouble(connection: Connection, activity: PendingActivityInfo) -> str | None:
    if activity.state == SCHEDULED:
        failure = activity.last_failure
        is_polling = failure.application_failure_info.type == FollowBatch.waiting
        if failure.HasField("application_failure_info") and not is_polling:
            why = await message_of(connection.client.data_converter, failure)
            return f"A step is waiting to be tried again: {why}"
        return None
    beats = activity.heartbeat_details.payloads
    pulses = []
    with suppress(ValueError):  # any client can write a heartbeat
        pulses = await connection.client.data_converter.decode(beats, [Pulse]) if beats else []
    for pulse in pulses:
        if pulse.trouble:
            return f"A step is waiting for the store: {pulse.trouble}"
        if pulse.held:
            return f"A step is waiting to be sent: {pulse.held}"
        if pulse.frozen:
            process = re.sub(r"\(.*\)", "", pulse.frozen).partition("/")[0]
            return (
                f"A step is waiting for the worker {process}, which has its call and stands still. "
                "Let that process go on, or kill it to have the call given up."
            )
    return None


async def _task_failure(connection: Connection, run: WorkflowExecutionDescription) -> str | None:
    for event in reversed(await HistoryReader(connection.client, run.id).events(run.run_id)):
        if event.HasField("workflow_task_completed_event_attributes"):
            break
        failure = event.workflow_task_failed_event_attributes.failure
        if why := await message_of(connection.client.data_converter, failure):
            seal = connection.seals.known.get(run.id)
            if NO_VALUE[:12] in why or "Nondeterminism" in why or (seal and seal.key.id in why):
                return "A worker of another release takes its tasks. Stop the older workers."
            return why[:500].rstrip(".") + "."
    return None


async def add_missing_gaps(connection: Connection, state: RunState) -> None:
    """Completes a stored state in place, from its nodes and its documents' index."""
    for gate in state.waiting_for if state.coverage else []:
        if gate.kind == "approval" and gate.quotes is None:
            gate.quotes = count_quotes(await checks_at(connection, state, gate))
            state.count_quotes_at_gates()
    # A record leaves defaults out, so a state that has no gaps may come here too, to no effect.
    if "gaps" in state.model_fields_set or any(node.file for node in state.nodes):
        return
    async with room_of(connection, state) as room:
        if room:
            files = {item_id(file.name): file.name for file in room.files() if file.chars}
            for node in state.nodes:
                parent, _, id = node.id.rpartition("/")
                node.file = files.get(id.partition("~")[0]) if parent else None
            output = await connection.store.of(state.id).text(state.output or "")
            state.quotes = count_quotes((await check_quotes(room, output))[1])
    state.find_gaps({node.id: node for node in state.nodes}, state.coverage)


def most_urgent(nodes: Sequence[NodeState], limit: int) -> list[NodeState]:
    """Returns the nodes that most need attention, up to the limit, in their own order."""
    ranked = sorted(nodes, key=lambda node: URGENCY.index(node.status))
    chosen = {node.id for node in ranked[:limit]}
    return [node for node in nodes if node.id in chosen]

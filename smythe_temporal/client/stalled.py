"""Why an open run is not moving, from what only Temporal knows."""

import asyncio
import shlex
from contextlib import suppress

from google.protobuf.timestamp_pb2 import Timestamp
from temporalio.api.enums.v1 import PendingActivityState, PendingWorkflowTaskState, TaskQueueType
from temporalio.api.taskqueue.v1 import TaskQueue
from temporalio.api.workflow.v1 import PendingActivityInfo
from temporalio.api.workflowservice.v1 import DescribeTaskQueueRequest, DescribeTaskQueueResponse
from temporalio.client import WorkflowExecutionDescription

from smythe_temporal.client import ownership
from smythe_temporal.engine.workflow import NO_VALUE
from smythe_temporal.runtime.connection import Connection
from smythe_temporal.runtime.encryption import message_of
from smythe_temporal.spec.lifecycle import Notify
from smythe_temporal.spec.request import SHARED_QUEUE, is_own_queue, resume_command
from smythe_temporal.spec.steps import Pulse
from smythe_temporal.worker.history import HistoryReader

SCHEDULED = PendingActivityState.PENDING_ACTIVITY_STATE_SCHEDULED
UNTAKEN_S = 5
"""A live worker takes a task sooner than this."""


async def why_stalled(connection: Connection, run: WorkflowExecutionDescription) -> str | None:
    described = run.raw_description
    pending = [a for a in described.pending_activities if a.activity_type.name != Notify.activity]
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
    return not ownership.any_alive(connection.settings, run.task_queue, seen)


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
        if activity.last_failure.HasField("application_failure_info"):
            why = await message_of(connection.client.data_converter, activity.last_failure)
            return f"A step is waiting to be tried again: {why}"
        return None
    beats = activity.heartbeat_details.payloads
    pulses = []
    with suppress(ValueError):  # any client can write a heartbeat
        pulses = await connection.client.data_converter.decode(beats, [Pulse]) if beats else []
    return next(
        (f"A step is waiting for the store: {p.trouble}" for p in pulses if p.trouble), None
    )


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

"""Why an open run is not moving, from what only Temporal knows."""

import shlex
from datetime import UTC, datetime

from google.protobuf.timestamp_pb2 import Timestamp
from temporalio.api.enums.v1 import PendingActivityState, PendingWorkflowTaskState, TaskQueueType
from temporalio.api.taskqueue.v1 import TaskQueue
from temporalio.api.workflow.v1 import PendingActivityInfo
from temporalio.api.workflowservice.v1 import DescribeTaskQueueRequest
from temporalio.client import WorkflowExecutionDescription

from smythe_temporal.client import ownership
from smythe_temporal.engine.workflow import NO_VALUE
from smythe_temporal.runtime.connection import Connection
from smythe_temporal.runtime.encryption import message_of
from smythe_temporal.spec.chores import Notify
from smythe_temporal.spec.request import SHARED_QUEUE, is_own_queue, resume_command
from smythe_temporal.spec.steps import Pulse
from smythe_temporal.steps.history import HistoryReader

UNTAKEN_S = 5
"""A live worker takes a task, or sends a heartbeat, sooner than this."""
UNSEEN_S = 90
"""A live worker renews its poll every minute."""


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
    task = run.raw_description.pending_workflow_task
    scheduled = task.state == PendingWorkflowTaskState.PENDING_WORKFLOW_TASK_STATE_SCHEDULED
    if scheduled and task.attempt == 1 and _age(task.original_scheduled_time) > UNTAKEN_S:
        return True
    if any(_is_neglected(activity) for activity in pending):
        return True
    request = DescribeTaskQueueRequest(
        namespace=connection.client.namespace,
        task_queue=TaskQueue(name=run.task_queue),
        task_queue_type=TaskQueueType.TASK_QUEUE_TYPE_ACTIVITY,
    )
    queue = await connection.client.workflow_service.describe_task_queue(request)
    # Temporal goes on listing a dead worker for minutes.
    seen = [each.identity for each in queue.pollers if _age(each.last_access_time) < UNSEEN_S]
    return not ownership.any_alive(connection.settings, run.task_queue, seen)


def _is_neglected(activity: PendingActivityInfo) -> bool:
    if activity.state == PendingActivityState.PENDING_ACTIVITY_STATE_SCHEDULED:
        due = (activity.scheduled_time, activity.next_attempt_schedule_time)
    else:
        due = (activity.last_started_time, activity.last_heartbeat_time)
    return min(map(_age, due)) > UNTAKEN_S


async def _trouble(connection: Connection, activity: PendingActivityInfo) -> str | None:
    if activity.state == PendingActivityState.PENDING_ACTIVITY_STATE_SCHEDULED:
        if activity.last_failure.HasField("application_failure_info"):
            why = await message_of(connection.client.data_converter, activity.last_failure)
            return f"A step is waiting to be tried again: {why}"
        return None
    beats = activity.heartbeat_details.payloads
    pulses = await connection.client.data_converter.decode(beats, [Pulse]) if beats else []
    return next(
        (f"A finished step cannot be saved: {p.trouble}" for p in pulses if p.trouble), None
    )


async def _task_failure(connection: Connection, run: WorkflowExecutionDescription) -> str | None:
    for event in reversed(await HistoryReader(connection.client, run.id).events(run.run_id)):
        if event.HasField("workflow_task_completed_event_attributes"):
            break
        failure = event.workflow_task_failed_event_attributes.failure
        if why := await message_of(connection.client.data_converter, failure):
            if NO_VALUE[:12] in why or "Nondeterminism" in why:
                return "A worker of another release takes its tasks. Stop the older workers."
            return why[:500].rstrip(".") + "."
    return None


def _age(timestamp: Timestamp) -> float:
    return (datetime.now(UTC) - timestamp.ToDatetime(UTC)).total_seconds()

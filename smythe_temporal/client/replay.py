"""The state of an open run with no worker: the workflow's own code, run here over its history."""

import asyncio
from collections.abc import Sequence
from typing import Any

from temporalio import workflow
from temporalio.api.enums.v1 import EventType
from temporalio.api.history.v1 import HistoryEvent
from temporalio.client import WorkflowHistory
from temporalio.worker import (
    ExecuteWorkflowInput,
    Interceptor,
    Replayer,
    WorkflowInboundInterceptor,
    WorkflowInterceptorClassInput,
)

from smythe_temporal.engine.workflow import SmytheRun
from smythe_temporal.runtime.connection import Connection, runtime
from smythe_temporal.runtime.identity import build_id
from smythe_temporal.runtime.shelter import sheltered
from smythe_temporal.spec.state import RunState


async def replayed_state(
    connection: Connection, run_id: str, events: Sequence[HistoryEvent]
) -> RunState | None:
    """None when the history does not replay, as after a change to the engine."""
    if not any(event.HasField("workflow_task_started_event_attributes") for event in events):
        events = [*events, _first_task_start(events)]
    instances: list[SmytheRun] = []

    class Catch(WorkflowInboundInterceptor):
        async def execute_workflow(self, input: ExecuteWorkflowInput) -> Any:
            instances.append(workflow.instance())
            return await super().execute_workflow(input)

    class Catcher(Interceptor):
        def workflow_interceptor_class(self, input: WorkflowInterceptorClassInput) -> type[Catch]:
            return Catch

    replayer = Replayer(
        workflows=[SmytheRun],
        namespace=connection.client.namespace,
        data_converter=connection.client.data_converter,
        interceptors=[Catcher()],
        runtime=runtime(),
        build_id=build_id(),
    )
    history = WorkflowHistory(run_id, events)
    for _ in range(2):  # the SDK takes a pause of two seconds on a busy machine for a deadlock
        # A replay that is cancelled half-way never ends, and keeps the process from exiting.
        replay = sheltered(replayer.replay_workflow(history, raise_on_replay_failure=False))
        result = await asyncio.shield(replay)
        if instances and not result.replay_failure:
            # The engine changes no state when its tasks are cancelled, so eviction left it intact.
            return instances[-1].books.state()
    return None


def _first_task_start(events: Sequence[HistoryEvent]) -> HistoryEvent:
    """An execution that no worker has touched may still have carried nodes and gates over."""
    event = HistoryEvent(
        event_id=len(events) + 1,
        event_time=events[-1].event_time,
        event_type=EventType.EVENT_TYPE_WORKFLOW_TASK_STARTED,
    )
    scheduled = (
        e.event_id for e in events if e.HasField("workflow_task_scheduled_event_attributes")
    )
    event.workflow_task_started_event_attributes.scheduled_event_id = next(scheduled, 0)
    return event

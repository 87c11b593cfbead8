"""A run's events, from any process, across its executions and up to its end."""

from collections.abc import AsyncGenerator
from contextlib import aclosing, suppress

from temporalio.client import WorkflowExecutionStatus
from temporalio.service import RPCError

from smythe_temporal.client.status import describe, state_of
from smythe_temporal.client.watching import Cursor, Watch
from smythe_temporal.runtime.connection import Connection
from smythe_temporal.spec.events import RunEvent
from smythe_temporal.worker.history import HistoryReader, StepEvents

LAST = 2**62
"""Stands for the closing event of a run."""
SIGNAL = "watch"


async def events_of(
    connection: Connection, run_id: str, after: str | None = None
) -> AsyncGenerator[RunEvent, None]:
    async with aclosing(events_and_steps(connection, run_id, after)) as everything:
        async for each in everything:
            if isinstance(each, RunEvent):
                yield each


async def events_and_steps(
    connection: Connection, run_id: str, after: str | None = None, live: bool = True
) -> AsyncGenerator[RunEvent | StepEvents, None]:
    """Also each step, as it starts and as it ends. Without `live`, replies come only whole."""
    cursor, run = Cursor.of(after), await describe(connection, run_id)
    live = live and run is not None and run.status == WorkflowExecutionStatus.RUNNING
    if run and live and not await _is_watched(connection, run_id, run.run_id):
        with suppress(RPCError):  # it may have closed since
            await connection.client.get_workflow_handle(run_id).signal(SIGNAL)
    told = False
    execution = run and (cursor.execution or run.raw_info.first_run_id or run.run_id)
    while execution and cursor.position[0] != LAST:
        if execution != cursor.execution:
            cursor = Cursor(execution=execution)
        watch = Watch(connection, run_id, cursor, live)
        async with aclosing(watch.events()) as events:
            async for event in events:
                yield event
        execution, told = watch.continued_as, watch.tells_of_nodes
    state = await state_of(connection, run_id)
    nodes = [] if told else [RunEvent(type="node", node=n.id, text=n.status) for n in state.nodes]
    summary = state.model_dump(mode="json", exclude={"nodes", "coverage"})
    if cursor.position[0] == LAST and cursor.position[1] == LAST:
        return
    done = cursor.position[1] if cursor.position[0] == LAST else 0
    for number, event in enumerate(nodes[done:], done + 1):
        cursor.position = (LAST, number)
        yield cursor.stamp(event)
    cursor.position = (LAST, LAST)
    yield cursor.stamp(RunEvent(type="end", text=state.status, data=summary))


async def _is_watched(connection: Connection, run_id: str, execution: str) -> bool:
    """Each signal lengthens the history, so only the first watcher sends one."""
    handle = connection.client.get_workflow_handle(run_id, run_id=execution)
    history = handle.fetch_history_events()
    carry = await HistoryReader(connection.client, run_id).input_of(await anext(history))
    if carry.journal.watched or (isinstance(carry.request, dict) and carry.request.get("stream")):
        return True
    async for event in history:
        if event.workflow_execution_signaled_event_attributes.signal_name == SIGNAL:
            return True
    return False

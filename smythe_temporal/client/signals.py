"""Sends a run events, and pauses it. Neither needs a worker."""

import asyncio
import shlex
from datetime import UTC, datetime
from typing import Any

from temporalio.client import WorkflowExecutionStatus as Status

from smythe_temporal.client.status import describe, state_of, wait_for_the_task_under_way
from smythe_temporal.runtime.connection import Connection
from smythe_temporal.runtime.preview import waits_of
from smythe_temporal.spec.carry import SignalName
from smythe_temporal.spec.errors import BadInput
from smythe_temporal.spec.request import resume_command
from smythe_temporal.spec.state import RunState
from smythe_temporal.spec.waits import Send
from smythe_temporal.worker.history import HistoryReader
from smythe_temporal.worker.temporal_calls import unless_gone


async def send(connection: Connection, run_id: str, sent: Send) -> RunState:
    """Sends an event, unless the run would ignore it, and returns the state after it."""
    sent.as_json()
    if run := await describe(connection, run_id):
        carry = (await HistoryReader(connection.client, run_id).execution(run.run_id)).left_open()
        waits = await asyncio.to_thread(waits_of, carry)
        # A sender that tries again is told the same, even if its first try ended the run.
        if not waits.accept(sent, datetime.now(UTC)):
            return await state_of(connection, run_id)
        if run.status == Status.RUNNING and await _signal(connection, run_id, "send", sent):
            return await state_of(connection, run_id)
    state = await state_of(connection, run_id)
    advice = f" First: {resume_command(run_id, run.task_queue)}" if run else ""
    raise BadInput(
        f"The run {run_id!r} has ended as {state.status}, so it takes no event."
        + ("" if state.status == "completed" else advice)
    )


async def pause(connection: Connection, run_id: str) -> RunState:
    """Has the run start nothing more until it is resumed, and returns its state."""
    if await describe(connection, run_id) and await _signal(connection, run_id, "pause", {}):
        return await state_of(connection, run_id)
    state = await state_of(connection, run_id)
    raise BadInput(
        f"The run {run_id!r} has ended as {state.status}, so there is nothing to pause. "
        f"To see it: smythe-temporal status {shlex.quote(run_id)}"
    )


async def _signal(connection: Connection, run_id: str, name: SignalName, argument: Any) -> bool:
    """False if the run has closed."""
    with unless_gone():
        await connection.client.get_workflow_handle(run_id).signal(name, argument)
        await wait_for_the_task_under_way(connection, run_id)
        return True
    return False

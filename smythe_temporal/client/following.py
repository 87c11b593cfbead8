"""Watches a run until it closes."""

import asyncio
import logging
import shlex
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from datetime import timedelta

from temporalio.client import (
    WorkflowExecutionStatus,
    WorkflowFailureError,
    WorkflowQueryFailedError,
)
from temporalio.service import RPCError, RPCStatusCode

from smythe_temporal.client.stalled import why_stalled
from smythe_temporal.client.status import describe, state_of, summary_of
from smythe_temporal.runtime.connection import Connection
from smythe_temporal.spec.state import Progress, RunState

FASTEST_POLL_S, SLOWEST_POLL_S = 0.2, 1.0
STALL_CHECK_S = 2.0
GATE_CHECK_S = 5.0
OUTAGE_S = 60
_PASSING = (
    RPCStatusCode.UNKNOWN,
    RPCStatusCode.UNAVAILABLE,
    RPCStatusCode.CANCELLED,
    RPCStatusCode.DEADLINE_EXCEEDED,
)

log = logging.getLogger(__name__)


async def final_state(connection: Connection, run_id: str) -> RunState:
    """Waits for the run to close, through short outages of the server."""
    down_since = None
    while True:
        try:
            run = await describe(connection, run_id)
            down_since = None
            if run is None or run.status != WorkflowExecutionStatus.RUNNING:
                return await state_of(connection, run_id)
            with suppress(WorkflowFailureError):
                await connection.client.get_workflow_handle(run_id).result()
        except RPCError as error:
            down_since = down_since or time.monotonic()
            if error.status not in _PASSING or time.monotonic() - down_since > OUTAGE_S:
                raise
            await asyncio.sleep(1)


@asynccontextmanager
async def telling_of_gates(connection: Connection, run_id: str) -> AsyncIterator[None]:
    """Logs each gate that stays open, for a caller that would otherwise wait without a word."""

    async def tell() -> None:
        told: set[str] = set()
        while True:
            await asyncio.sleep(GATE_CHECK_S)
            with suppress(RPCError):
                run = await describe(connection, run_id)
                for gate in (await summary_of(connection, run)).waiting_for if run else ():
                    if gate.gate not in told:
                        told.add(gate.gate)
                        how = shlex.join(["smythe-temporal", "approve", run_id, gate.gate])
                        log.warning(
                            "The run waits. %s To go on: %s (or reject)", gate.question, how
                        )

    telling = asyncio.create_task(tell())
    try:
        yield
    finally:
        telling.cancel()


async def changes(connection: Connection, run_id: str) -> AsyncIterator[RunState]:
    """States, each with only the nodes that changed since the one before. It never ends."""
    handle = connection.client.get_workflow_handle(run_id)
    state, cursor, pause = RunState(id=run_id), "", FASTEST_POLL_S
    stalled, checked_at = None, time.monotonic()
    while True:
        state, first = state.model_copy(update={"nodes": []}), not cursor
        with suppress(RPCError, WorkflowQueryFailedError):
            progress = await handle.query(
                "progress", cursor, result_type=Progress, rpc_timeout=timedelta(seconds=3)
            )
            state, cursor = progress.state, progress.cursor
        if time.monotonic() - checked_at > STALL_CHECK_S:
            stalled, checked_at = await _stalled(connection, run_id), time.monotonic()
        state.stalled = stalled
        yield state
        # A query takes a turn from the workflow, and nobody can read a run that moves that fast.
        readable = 0 < len(state.nodes) <= 3 / FASTEST_POLL_S * pause or first
        pause = (
            FASTEST_POLL_S if readable else min(pause * (3 if state.nodes else 1.2), SLOWEST_POLL_S)
        )
        await asyncio.sleep(pause)


async def _stalled(connection: Connection, run_id: str) -> str | None:
    try:
        run = await describe(connection, run_id)
        is_open = run and run.status == WorkflowExecutionStatus.RUNNING
        return await why_stalled(connection, run) if run and is_open else None
    except RPCError as error:
        return f"Temporal does not answer: {error.message}"

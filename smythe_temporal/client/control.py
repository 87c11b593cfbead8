"""Waits for runs, decides their gates, and cancels them."""

import asyncio
import getpass
import logging
import shlex
import time
from collections.abc import AsyncIterator, Iterator
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from datetime import UTC, datetime

from temporalio.client import (
    WorkflowExecutionStatus,
    WorkflowFailureError,
)
from temporalio.client import WorkflowExecutionStatus as Status
from temporalio.service import RPCError, RPCStatusCode

from smythe_temporal.client import workers
from smythe_temporal.client.start import local_worker
from smythe_temporal.client.status import (
    describe,
    preview_state,
    state_of,
    summary_of,
    wait_for_the_task_under_way,
)
from smythe_temporal.client.toolbox import default_toolbox
from smythe_temporal.runtime.catalogue import closing_activities
from smythe_temporal.runtime.connection import Connection
from smythe_temporal.spec.carry import Signal
from smythe_temporal.spec.errors import BadInput
from smythe_temporal.spec.gates import Decision, OpenGate, Vote, objection
from smythe_temporal.spec.request import is_own_queue
from smythe_temporal.spec.state import RunState
from smythe_temporal.worker.history import HistoryReader
from smythe_temporal.worker.temporal_calls import unless_gone

CANCEL_PATIENCE_S, BATCH_PATIENCE_S = 15, 20 * 60
GATE_CHECK_S = 5.0
OUTAGE_S = 60
_PASSING = (
    RPCStatusCode.UNKNOWN,
    RPCStatusCode.UNAVAILABLE,
    RPCStatusCode.CANCELLED,
    RPCStatusCode.DEADLINE_EXCEEDED,
)


log = logging.getLogger(__name__)


def this_user() -> str:
    """Returns the name of this account, in which a decision is made by default."""
    try:
        return getpass.getuser()
    except (KeyError, OSError):
        raise BadInput("This account has no name. Say who decides with --by NAME.") from None


async def decide(connection: Connection, run_id: str, vote: Vote) -> RunState:
    """Sends a decision that can count, and returns the state after it."""
    before = await state_of(connection, run_id)
    if reason := objection(gate := open_gate(before, vote.gate), vote):
        raise BadInput(reason)
    vote = vote.model_copy(update={"shown": gate.shown})
    if vote.has_edits or vote.decision == "revise":
        await _rehearse(connection, run_id, vote)
    await send(connection, run_id, vote)
    await wait_for_the_task_under_way(connection, run_id)
    after = await state_of(connection, run_id)
    made = [each for each in after.decisions[len(before.decisions) :] if each.gate == vote.gate]
    sent = (vote.decision, vote.by, vote.comment, vote.value)
    if all((each.decision, each.by, each.comment, each.value) != sent for each in made):
        raise BadInput(f"The decision did not count. {_why_not(before, after, made)}")
    return after


async def _rehearse(connection: Connection, run_id: str, vote: Vote) -> None:
    """Has a copy of the run judge the vote, so that one which it would refuse is never sent."""
    if run := await describe(connection, run_id):
        carry = (await HistoryReader(connection.client, run_id).execution(run.run_id)).left_open()
        now = datetime.now(UTC)
        carry.inbox.append(Signal(name="decide", args=[vote.model_dump()], at=now))
        state = await preview_state(carry, run, connection.store.of(run_id))
        if refused := [each for each in state.ignored_decisions if each.at == now]:
            raise BadInput(refused[-1].reason)


def _why_not(before: RunState, after: RunState, made: list[Decision]) -> str:
    if made and all(gate.gate != made[-1].gate for gate in after.waiting_for):
        return f"{made[-1].by} decided first: {made[-1].decision}."
    refused = [each for each in after.ignored_decisions if each not in before.ignored_decisions]
    return refused[-1].reason if refused else f"The run is {after.status}. See its status."


async def send(connection: Connection, run_id: str, vote: Vote) -> None:
    """Signals a vote to the run, without waiting to see whether it counts."""
    with unless_gone():
        await connection.client.get_workflow_handle(run_id).signal("decide", vote)
        return
    raise BadInput(f"The run {run_id!r} has just ended, so no gate is open.")


async def cancel(connection: Connection, run_id: str) -> RunState:
    """Cancels the run. It returns once that has closed, or with the reason why it cannot yet."""
    run = await describe(connection, run_id)
    if run is None or run.status != Status.RUNNING:
        return await state_of(connection, run_id)
    await connection.client.get_workflow_handle(run_id).cancel()
    patience_s = CANCEL_PATIENCE_S
    async with AsyncExitStack() as stack:
        if not workers.any_alive(connection.settings, run.task_queue, []):
            if is_own_queue(run.task_queue):  # nobody else would ever close it
                empty = default_toolbox(connection.settings)
                closer = local_worker(
                    connection, empty, run.task_queue, 0, None, closing_activities
                )
                await stack.enter_async_context(closer)
                if (await summary_of(connection, run)).batches:
                    log.warning("Waiting for its batches to be cancelled, which may take minutes.")
                    patience_s = BATCH_PATIENCE_S
            elif (state := await state_of(connection, run_id)).stalled:
                return state
        with suppress(TimeoutError):
            return await asyncio.wait_for(final_state(connection, run_id), patience_s)
    return await state_of(connection, run_id)


def open_gate(state: RunState, name: str) -> OpenGate:
    """Returns the open gate of this name, or raises `BadInput` naming those that are open."""
    for gate in state.waiting_for:
        if gate.gate == name:
            return gate
    if name in state.expired_gates:
        again = f"To ask again: {shlex.join(['smythe-temporal', 'resume', state.id])}"
        raise BadInput(f"The gate {name!r} has expired with no decision. {again}")
    names = ", ".join(gate.gate for gate in state.waiting_for[:10])
    instead = f"Open now: {names}." if names else f"The run is {state.status}, with none open."
    raise BadInput(f"No gate named {name!r} is open. {instead}")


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
async def logging_open_gates(connection: Connection, run_id: str) -> AsyncIterator[None]:
    """Logs each gate, wait or pause that lasts, for a caller that would otherwise hear nothing."""

    async def tell() -> None:
        told: set[str] = set()
        while True:
            await asyncio.sleep(GATE_CHECK_S)
            with suppress(RPCError):
                run = await describe(connection, run_id)
                for line in _holdups(await summary_of(connection, run)) if run else ():
                    if line not in told:
                        told.add(line)
                        log.warning("%s", line)

    telling = asyncio.create_task(tell())
    try:
        yield
    finally:
        telling.cancel()


def _holdups(state: RunState) -> Iterator[str]:
    if state.status == "paused":
        yield f"The run is paused. To go on: smythe-temporal resume {shlex.quote(state.id)}"
    for gate in state.waiting_for:
        yield f"The run waits. {gate.question} To go on: {gate.command(state.id)} (or reject)"
    for batch in state.batches:
        if batch.id and not batch.is_collected:
            yield f"The run {state.id} waits. {batch.title} may take up to 24 hours."
    for wait in state.waits:
        yield f"In the run {state.id}, {wait}"

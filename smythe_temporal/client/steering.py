"""Decides gates, and cancels and deletes runs."""

import asyncio
import getpass
import shlex
from contextlib import AsyncExitStack, suppress

from temporalio.api.common.v1 import WorkflowExecution
from temporalio.api.workflowservice.v1 import DeleteWorkflowExecutionRequest
from temporalio.client import WorkflowExecutionStatus as Status
from temporalio.service import RPCError, RPCStatusCode

from smythe_temporal.client import ownership, trust
from smythe_temporal.client.following import final_state
from smythe_temporal.client.launching import working_on
from smythe_temporal.client.reading import UnknownRun, describe, state_of
from smythe_temporal.planning.registry import Registry
from smythe_temporal.runtime.connection import Connection
from smythe_temporal.spec.errors import BadInput
from smythe_temporal.spec.gates import OpenGate, Vote, objection
from smythe_temporal.spec.request import is_own_queue
from smythe_temporal.spec.state import RunState
from smythe_temporal.steps.catalogue import closing_activities
from smythe_temporal.steps.exchange import Exchange
from smythe_temporal.steps.models import Models
from smythe_temporal.steps.toolbox import Toolbox
from smythe_temporal.storage.errors import MissingKey

PATIENCE_S = 15
DELETION_S = 90


def this_user() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):
        raise BadInput("This account has no name. Say who decides with --by NAME.") from None


async def decide(connection: Connection, run_id: str, vote: Vote) -> RunState:
    """Sends a decision that can count, and returns the state after it."""
    before = await state_of(connection, run_id)
    if reason := objection(gate := open_gate(before, vote.gate), vote):
        raise BadInput(reason)
    await send(connection, run_id, vote.model_copy(update={"shown": gate.shown}))
    await _wait_for_the_task_under_way(connection, run_id)
    after = await state_of(connection, run_id)
    refused = [each for each in after.ignored_decisions if each not in before.ignored_decisions]
    if refused and len(after.decisions) == len(before.decisions):
        raise BadInput(f"The decision did not count. {refused[-1].reason}")
    return after


async def _wait_for_the_task_under_way(connection: Connection, run_id: str) -> None:
    """A signal stays out of history until that task ends, or times out if its worker has died."""

    async def started_at() -> int:
        run = await describe(connection, run_id)
        return run.raw_description.pending_workflow_task.started_time.ToNanoseconds() if run else 0

    first = await started_at()
    while first and await started_at() == first:
        await asyncio.sleep(0.05)


async def send(connection: Connection, run_id: str, vote: Vote) -> None:
    try:
        await connection.client.get_workflow_handle(run_id).signal("decide", vote)
    except RPCError as error:
        if error.status == RPCStatusCode.NOT_FOUND:
            raise BadInput(f"The run {run_id!r} has just ended, so no gate is open.") from None
        raise


async def cancel(connection: Connection, run_id: str) -> RunState:
    """Returns once the run has closed, or with the reason why it cannot yet."""
    run = await describe(connection, run_id)
    if run is None or run.status != Status.RUNNING:
        return await state_of(connection, run_id)
    await connection.client.get_workflow_handle(run_id).cancel()
    async with AsyncExitStack() as stack:
        if not ownership.any_alive(connection.settings, run.task_queue, []):
            if is_own_queue(run.task_queue):  # nobody else would ever close it
                exchange = Exchange(connection.settings.database)
                empty = Toolbox(models=Models(), registry=Registry(), exchange=exchange)
                closer = working_on(connection, empty, run.task_queue, 0, None, closing_activities)
                await stack.enter_async_context(closer)
            elif (state := await state_of(connection, run_id)).stalled:
                return state
        with suppress(TimeoutError):
            return await asyncio.wait_for(final_state(connection, run_id), PATIENCE_S)
    return await state_of(connection, run_id)


async def delete(connection: Connection, run_id: str) -> None:
    values = connection.store.of(run_id)
    run = await describe(connection, run_id)
    if run is None and await values.read_record() is None:
        raise UnknownRun(run_id)
    if run and run.status == Status.RUNNING:
        raise BadInput(
            f"The run {run_id!r} is still open. First: smythe-temporal cancel {shlex.quote(run_id)}"
        )
    with suppress(MissingKey):
        if run and run.status == Status.COMPLETED and await values.read_record() is None:
            raise BadInput(
                f"The store {connection.store.location} has no record of {run_id!r}, so its values "
                "would be left behind. Set SMYTHE_STORE as its workers had it."
            )
    if run:
        await _delete_history(connection, run_id, run.run_id)
    await values.delete()
    await asyncio.to_thread(_forget_outcome, connection, run_id)
    trust.forget(connection.settings, run_id)
    ownership.forget(connection.settings, ownership.own_queue(run_id))


def _forget_outcome(connection: Connection, run_id: str) -> None:
    from smythe_temporal.memory.outcomes import Outcomes

    Outcomes(connection.settings.database()).forget(run_id)


async def _delete_history(connection: Connection, run_id: str, latest: str) -> None:
    client = connection.client
    quoted = run_id.replace("\\", "\\\\").replace("'", "\\'")
    listed = [run.run_id async for run in client.list_workflows(f"WorkflowId = '{quoted}'")]
    for execution in [*(each for each in listed if each != latest), latest]:
        request = DeleteWorkflowExecutionRequest(
            namespace=client.namespace,
            workflow_execution=WorkflowExecution(workflow_id=run_id, run_id=execution),
        )
        try:
            await client.workflow_service.delete_workflow_execution(request)
        except RPCError as error:
            if error.status != RPCStatusCode.NOT_FOUND:
                raise
    # Temporal deletes in the background, and the id is not free until it has.
    with suppress(TimeoutError):
        async with asyncio.timeout(DELETION_S):
            while await describe(connection, run_id):
                await asyncio.sleep(0.2)


def open_gate(state: RunState, name: str) -> OpenGate:
    for gate in state.waiting_for:
        if gate.gate == name:
            return gate
    names = ", ".join(gate.gate for gate in state.waiting_for[:10])
    instead = f"Open now: {names}." if names else f"The run is {state.status}, with none open."
    raise BadInput(f"No gate named {name!r} is open. {instead}")

"""Deletes runs."""

import asyncio
import shlex
from contextlib import suppress

from temporalio.api.common.v1 import WorkflowExecution
from temporalio.api.workflowservice.v1 import DeleteWorkflowExecutionRequest
from temporalio.client import WorkflowExecutionStatus as Status
from temporalio.service import RPCError, RPCStatusCode

from smythe_temporal.client import ownership, trust
from smythe_temporal.client.reading import UnknownRun, describe
from smythe_temporal.runtime.connection import Connection
from smythe_temporal.spec.errors import BadInput
from smythe_temporal.storage.errors import MissingKey

DELETION_S = 90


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

"""The queries that list runs, and the ways to ask Temporal about one that may be gone."""

from collections.abc import Iterator
from contextlib import contextmanager

from temporalio.client import Client
from temporalio.service import RPCError, RPCStatusCode

from smythe_temporal.spec.request import WORKFLOW_TYPE

ALL_RUNS = f"WorkflowType = '{WORKFLOW_TYPE}' AND ExecutionStatus != 'ContinuedAsNew'"
OPEN_RUNS = f"WorkflowType = '{WORKFLOW_TYPE}' AND ExecutionStatus = 'Running'"


def literal(text: str) -> str:
    """Returns the text in quotes, as a value in a query."""
    return "'" + text.replace("\\", "\\\\").replace("'", "\\'") + "'"


@contextmanager
def unless_gone() -> Iterator[None]:
    """Leaves the block quietly if Temporal does not have the execution that it asks about."""
    try:
        yield
    except RPCError as error:
        if error.status != RPCStatusCode.NOT_FOUND:
            raise


async def has_history(client: Client, run_id: str, execution: str | None = None) -> bool:
    """Tells whether Temporal has this execution of the run, or by default any."""
    with unless_gone():
        await client.get_workflow_handle(run_id, run_id=execution).describe()
        return True
    return False

from temporalio.client import WorkflowHistory
from temporalio.worker import Replayer

from smythe_temporal.nodes.workflow import SmytheRun
from smythe_temporal.runtime.connection import runtime


async def history_bytes(connection, run_id, skip_input=False):
    """Of the run's latest execution."""
    history = await connection.client.get_workflow_handle(run_id).fetch_history()
    return sum(event.ByteSize() for event in history.events[7 if skip_input else 0 :])


async def replay(connection, run_id, events, **options):
    """Raises unless the history replays."""
    converter = connection.client.data_converter
    replayer = Replayer(
        workflows=[SmytheRun], data_converter=converter, runtime=runtime(), **options
    )
    await replayer.replay_workflow(WorkflowHistory(run_id, events))

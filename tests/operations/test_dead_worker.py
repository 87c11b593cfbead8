import pytest
from temporalio.api.taskqueue.v1 import TaskQueue
from temporalio.api.workflowservice.v1 import PollWorkflowTaskQueueRequest

from tests.support.graphs import gate, graph, waiting_at


@pytest.mark.slow
async def test_a_decision_shows_even_if_a_worker_died_holding_a_task(swarm, connection, run_id):
    async with swarm.worker():
        work = graph(gate("one"), gate("two", ["one"]))
        handle = await swarm.start_async(work, id=run_id, detach=True)
        await waiting_at(handle, "one")
    await connection.client.get_workflow_handle(run_id).signal("wake_up")
    queue = TaskQueue(name=swarm.task_queue)
    taken = PollWorkflowTaskQueueRequest(namespace="default", task_queue=queue)
    assert (await connection.client.workflow_service.poll_workflow_task_queue(taken)).task_token
    state = await handle.approve("one")
    assert [each.gate for each in state.waiting_for] == ["two"]

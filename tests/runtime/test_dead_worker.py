import asyncio

import pytest
from temporalio.api.taskqueue.v1 import TaskQueue
from temporalio.api.workflowservice.v1 import PollWorkflowTaskQueueRequest

from tests.support.graphs import eventually, gate, graph, node, waiting_at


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


@pytest.mark.parametrize("shown", [None, "", "another text"])
async def test_a_gate_that_no_worker_has_opened_yet_takes_only_a_decision_on_its_text(
    swarm, sim, connection, run_id, shown
):
    saw_it = shown is None
    async with swarm.worker():
        work = graph(node("a", sim={"hold": 0}), gate("ok", ["a"]), gate("next", ["ok"]))
        handle = await swarm.start_async(work, id=run_id, detach=True)
        await eventually(lambda: sim.calls)
        asyncio.get_running_loop().call_later(1.5, sim.release)  # while the worker drains
    if saw_it:
        await handle.approve("ok")
        assert (await handle.approve("next")).decisions[0].gate == "ok"
    else:
        vote = {"gate": "ok", "decision": "approve", "by": "eager", "shown": shown}
        await connection.client.get_workflow_handle(run_id).signal("decide", vote)
    async with swarm.worker():
        state = await (handle.wait() if saw_it else waiting_at(handle, "ok"))
    assert (len(state.decisions), len(state.ignored_decisions)) == ((2, 0) if saw_it else (0, 1))

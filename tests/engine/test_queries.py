"""A query can bring the SDK events early, so that a run fails to replay. It still goes on."""

import asyncio
import random
from contextlib import suppress

import pytest
from temporalio.api.common.v1 import WorkflowExecution
from temporalio.api.workflowservice.v1 import ResetStickyTaskQueueRequest
from temporalio.service import RPCError

from tests.support.graphs import graph, node


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(3))
async def test_a_run_under_queries_that_bring_whole_histories(swarm, sim, connection, run_id, seed):
    draw = random.Random(seed).random
    nodes = [
        node(f"n{line}-{n}", [f"n{line}-{n - 1}"] if n else [], {"sleep": draw() / 15})
        for line in range(6)
        for n in range(8)
    ]
    handle = await swarm.start_async(graph(*nodes, max_concurrency=4), id=run_id)
    client, execution = connection.client, WorkflowExecution(workflow_id=run_id)
    unstick = ResetStickyTaskQueueRequest(namespace=client.namespace, execution=execution)

    async def pester():
        while True:
            with suppress(RPCError):
                await client.get_workflow_handle(run_id).query("status")
                await client.workflow_service.reset_sticky_task_queue(unstick)
            await asyncio.sleep(draw() / 10)

    pests = [asyncio.create_task(pester()) for _ in range(3)]
    try:
        state = await asyncio.wait_for(handle.wait(), 240)
    finally:
        for each in pests:
            each.cancel()
    assert state.status == "completed" and len(sim.calls) == len(nodes)

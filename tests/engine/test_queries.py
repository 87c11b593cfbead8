"""However a run is queried, its history replays."""

import asyncio
import random
from contextlib import suppress

import pytest
from temporalio.api.common.v1 import WorkflowExecution
from temporalio.api.workflowservice.v1 import ResetStickyTaskQueueRequest
from temporalio.bridge.proto.workflow_activation import WorkflowActivation
from temporalio.bridge.proto.workflow_completion import WorkflowActivationCompletion
from temporalio.service import RPCError

from smythe_temporal.client.history import HistoryReader
from smythe_temporal.client.replay import replayed_state
from smythe_temporal.runtime.query_guard import DROPPED, Guard
from tests.support.graphs import graph, node


def activation(job, at, replaying):
    return WorkflowActivation(jobs=[{job: {}}], timestamp={"seconds": at}, is_replaying=replaying)


def task(at, replaying=False):
    return activation("resolve_activity", at, replaying)


def query(at):
    return activation("query_workflow", at, True)


@pytest.mark.parametrize(
    ("before", "is_dropped"),
    [
        pytest.param([task(1), task(1, True), query(1), query(1)], True, id="ahead"),
        pytest.param([task(1), task(1, True), query(1), task(2, True)], True, id="was ahead"),
        pytest.param([task(1), query(1)], False, id="cached"),
        pytest.param([task(1, True), task(2, True), query(2)], False, id="replayed for a query"),
        pytest.param([task(1, True), task(1, True)], False, id="a clock that stood still"),
    ],
)
def test_only_a_run_that_a_query_took_ahead_is_dropped(before, is_dropped):
    guard = Guard(lambda _: WorkflowActivationCompletion(successful={}))
    assert all(guard(each).HasField("successful") for each in before)
    assert guard(task(3)).failed.failure.message == DROPPED * is_dropped
    assert guard(activation("remove_from_cache", 0, False)).HasField("successful")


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
    events = await HistoryReader(connection, run_id).events()
    failures = {each.workflow_task_failed_event_attributes.failure.message for each in events}
    assert not [each for each in failures if "Nondeterminism" in each]
    assert await replayed_state(connection, run_id, events[:-1])

"""`status` says that a run has no worker only when it has none."""

import asyncio

import pytest
from temporalio.api.taskqueue.v1 import TaskQueue
from temporalio.api.workflowservice.v1 import PollWorkflowTaskQueueRequest

from smythe_temporal import Swarm
from smythe_temporal.client import status as status_module
from smythe_temporal.client.status import describe
from tests.support.graphs import eventually, graph, node


async def test_a_clients_clock_that_is_ahead_changes_nothing(swarm, sim, connection, run_id):
    handle = await swarm.start_async(graph(node("a", sim={"hold": 0})), id=run_id)
    await eventually(lambda: sim.calls)
    run = await describe(connection, run_id)
    (step,) = run.raw_description.pending_activities
    for time in (step.scheduled_time, step.last_started_time, step.last_heartbeat_time):
        time.seconds = max(time.seconds - 3600, 0)
    assert await status_module.why_stalled(connection, run) is None
    sim.release()
    await handle.wait()


async def test_steps_that_wait_for_a_busy_worker_are_no_stall(home, sim, monkeypatch):
    monkeypatch.setenv("SMYTHE_WORKER_SLOTS", "2")
    monkeypatch.setattr(status_module, "UNTAKEN_S", 0.2)
    handle = await Swarm().start_async(graph(*(node(id, sim={"hold": 0}) for id in "abcd")))
    await eventually(lambda: len(sim.calls) == 2)
    await asyncio.sleep(1)
    assert (await handle.status()).stalled is None and len(sim.calls) == 2
    sim.release()
    await handle.wait()


@pytest.mark.slow
async def test_a_dead_worker_that_temporal_still_lists_is_seen_through(
    swarm, connection, run_id, monkeypatch
):
    monkeypatch.setattr(status_module, "UNTAKEN_S", 0.5)
    service = connection.client.workflow_service
    poll = PollWorkflowTaskQueueRequest(
        namespace="default", task_queue=TaskQueue(name=swarm.task_queue), identity="1@elsewhere"
    )
    with pytest.raises(TimeoutError):
        await asyncio.wait_for(service.poll_workflow_task_queue(poll), 0.5)
    await asyncio.sleep(0.5)
    handle = await swarm.start_async(graph(node("a")), id=run_id, detach=True)
    assert (await handle.status()).stalled is None

    async def said():
        return (await handle.status()).stalled

    assert "No worker" in await eventually(said, 15)

"""What a run costs in Temporal Cloud's Actions: `python -m benchmarks.actions`.

It counts the starts, activities, timers and signals in a real history, and the heartbeats that the
SDK's own metrics say were sent to the server.
"""

import asyncio
import os
import tempfile
from collections import Counter
from pathlib import Path

from temporalio import activity
from temporalio.client import Client
from temporalio.runtime import MetricBuffer, Runtime, TelemetryConfig
from temporalio.worker import Worker

from smythe_temporal import Swarm
from smythe_temporal.runtime import embedded
from tests.support.graphs import node
from tests.support.product import environment, kill_all_in
from tests.support.simulator import Simulator

BILLED_EVENTS = {
    "workflow_execution_started_event_attributes": "starts",
    "activity_task_scheduled_event_attributes": "activities",
    "timer_started_event_attributes": "timers",
    "workflow_execution_signaled_event_attributes": "signals",
}


@activity.defn
async def idle() -> None:
    """The plugin runs beside a worker, which must have something to do."""


async def count(address, calls, seconds, heartbeat_s):
    os.environ["SMYTHE_HEARTBEAT_S"] = str(heartbeat_s)
    id, metrics = f"actions-{calls}-{seconds}-{heartbeat_s}", MetricBuffer(1_000_000)
    runtime = Runtime(telemetry=TelemetryConfig(metrics=metrics))
    plugin = Swarm(task_queue=id).plugin()
    client = await Client.connect(address, runtime=runtime, plugins=[plugin])
    nodes = [node(f"n{n}", sim={"sleep": seconds}) for n in range(calls)]
    request = {"graph": {"nodes": nodes}, "max_concurrency": calls, "max_budget_usd": "none"}
    async with Worker(client, task_queue=f"{id}-idle", activities=[idle]):
        await asyncio.sleep(3)  # a worker that is starting signals the runs that wait for it
        run = await client.start_workflow("SmytheRun", request, id=id, task_queue=id)
        await run.result()
    kinds = [event.WhichOneof("attributes") async for event in run.fetch_history_events()]
    actions = Counter(BILLED_EVENTS[kind] for kind in kinds if kind in BILLED_EVENTS)
    actions["heartbeats"] = sum(
        update.value
        for update in metrics.retrieve_updates()
        if update.metric.name == "temporal_request"
        and update.attributes["operation"] == "RecordActivityTaskHeartbeat"
    )
    return actions


async def main(home):
    simulator = Simulator()
    os.environ.update(environment(home, simulator))
    (home / "server").mkdir()
    lease = embedded.join(home / "server")
    lease.stand()
    try:
        await asyncio.sleep(3)
        for seconds in (5, 30):
            for heartbeat_s in (2, 10):
                actions = await count(f"{embedded.HOST}:{lease.port}", 50, seconds, heartbeat_s)
                case = f"50 calls of {seconds} s, a heartbeat every {heartbeat_s} s"
                print(f"{case}: {actions.total()} Actions, {dict(actions)}", flush=True)
    finally:
        simulator.close()
        kill_all_in(home)
        lease.release()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        asyncio.run(main(Path(folder)))

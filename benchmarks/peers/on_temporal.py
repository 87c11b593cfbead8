"""A plain loop over the graph, on a dev server with stock settings or those in TEMPORAL_TUNING."""

import asyncio
import os
import socket
import subprocess
from contextlib import suppress
from datetime import timedelta

import job
from temporalio import activity, workflow
from temporalio.client import Client
from temporalio.common import WorkflowIDConflictPolicy
from temporalio.worker import Worker

TUNING = os.environ.get("TEMPORAL_TUNING", "").split()


@activity.defn
async def step(id: str, inputs: list[str]) -> str:
    return await job.answer(id, inputs)


@workflow.defn(sandboxed=False)
class Run:
    @workflow.run
    async def run(self) -> None:
        steps, slots = {}, asyncio.Semaphore(job.CONCURRENCY)

        async def one(id):
            inputs = [await steps[each] for each in job.NODES[id]["depends_on"]]
            async with slots:
                limit = timedelta(seconds=30)
                return await workflow.execute_activity(
                    step, args=[id, inputs], start_to_close_timeout=limit
                )

        for id in job.NODES:
            steps[id] = asyncio.create_task(one(id))
        await asyncio.gather(*steps.values())


async def connected(port):
    while True:
        with suppress(RuntimeError):
            return await Client.connect(f"127.0.0.1:{port}")
        await asyncio.sleep(0.1)


async def main(port):
    client, join = await connected(port), WorkflowIDConflictPolicy.USE_EXISTING
    eager = {"max_eager_activity_reservations_per_workflow_task": 64} if TUNING else {}
    async with Worker(client, task_queue="bench", workflows=[Run], activities=[step], **eager):
        await client.execute_workflow(
            Run.run, id="run", task_queue="bench", id_conflict_policy=join
        )


with socket.create_server(("127.0.0.1", 0)) as probe:
    port = probe.getsockname()[1]
options = ["--ip=127.0.0.1", f"--port={port}", "--headless", "--db-filename=temporal.db"]
options += TUNING
with subprocess.Popen([os.environ["TEMPORAL_BINARY"], "server", "start-dev", *options]) as server:
    try:
        asyncio.run(main(port))
    finally:
        server.kill()

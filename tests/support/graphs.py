"""Short ways to write graphs, and to wait for a run."""

import asyncio
import inspect
import json
import time
from pathlib import Path

from smythe_temporal import ExecutionGraph
from smythe_temporal.client.status import describe

ROOT = Path(__file__).parents[2]
DATA = ROOT.parent / "shared" / "data"


def persona(id, **script):
    return "SIM" + json.dumps({"id": id, **script})


def node(id, depends_on=(), sim=None, agent=None, **keys):
    """An agent node whose replies the simulator takes from `sim`."""
    agent = {"name": id, "persona": persona(id, **(sim or {})), **(agent or {})}
    return {"id": id, "label": f"Do {id}", "depends_on": list(depends_on), "agent": agent, **keys}


def gate(id, depends_on=(), **keys):
    return {"id": id, "kind": "approval", "label": "Go on?", "depends_on": list(depends_on), **keys}


def graph(*nodes, **keys):
    return ExecutionGraph.model_validate({"nodes": list(nodes), **keys})


def statuses(state):
    if isinstance(state, dict):
        return {each["id"]: each["status"] for each in state["nodes"]}
    return {each.id: each.status for each in state.nodes}


async def finish(swarm, work, **options):
    """The final state, however the run ends."""
    return await asyncio.wait_for((await swarm.start_async(work, **options)).wait(), 120)


async def resumed(swarm, id, budget=None):
    return await asyncio.wait_for((await swarm.reopen(id, budget)).wait(), 120)


async def eventually(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while True:
        value = condition()
        if value := await value if inspect.isawaitable(value) else value:
            return value
        assert time.monotonic() < deadline, f"not true after {seconds} s"
        await asyncio.sleep(0.03)


def until(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, f"not true after {seconds} s"
        time.sleep(0.03)
    return value


async def waiting_at(handle, *gates):
    """The state, once exactly these gates are open and any worker has caught up with it.

    `status` runs a task ahead of the worker, and misses the signals sent while one is under way.
    """

    async def settled_at():
        async with handle.connection() as connection:
            run = await describe(connection, handle.id)
        return not run.raw_description.HasField("pending_workflow_task") and run.history_length

    async def reached():
        before, state = await settled_at(), await handle.status()
        assert state.is_open, state.error or state.status
        if sorted(each.gate for each in state.waiting_for) != sorted(gates):
            return None
        return (state.stalled or (before and before == await settled_at())) and state

    return await eventually(reached)

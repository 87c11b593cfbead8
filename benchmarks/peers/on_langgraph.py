import asyncio
import operator
from functools import partial
from typing import Annotated, TypedDict

import job
from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver
from langgraph.graph import START, StateGraph


class State(TypedDict):
    outputs: Annotated[dict, operator.or_]


async def step(id, state):
    inputs = [state["outputs"][each] for each in job.NODES[id]["depends_on"]]
    return {"outputs": {id: await job.answer(id, inputs)}}


async def main():
    builder = StateGraph(State)
    for id in job.NODES:
        builder.add_node(id, partial(step, id))
    for id, node in job.NODES.items():
        needs = node["depends_on"] or [START]
        builder.add_edge(needs if len(needs) > 1 else needs[0], id)
    config = {
        "configurable": {"thread_id": "run"},
        "max_concurrency": job.CONCURRENCY,
        "recursion_limit": len(job.NODES) + 10,
    }
    async with AsyncSqliteSaver.from_conn_string("langgraph.db") as saver:
        start = None if await saver.aget(config) else {"outputs": {}}
        await builder.compile(checkpointer=saver).ainvoke(start, config, durability="sync")


asyncio.run(main())

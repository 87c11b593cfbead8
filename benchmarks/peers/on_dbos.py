"""Recovery needs steps to start in a fixed order, so all start at once and wait their turn."""

import asyncio

import job
from dbos import DBOS, SetWorkflowID

DBOS(config={"name": "bench", "system_database_url": "sqlite:///dbos.db", "log_level": "ERROR"})


@DBOS.step()
async def step(id, steps, slots):
    inputs = [await steps[each] for each in job.NODES[id]["depends_on"]]
    async with slots:
        return await job.answer(id, inputs)


@DBOS.workflow()
async def run():
    steps, slots = {}, asyncio.Semaphore(job.CONCURRENCY)
    for id in job.NODES:
        steps[id] = asyncio.ensure_future(step(id, steps, slots))
    await asyncio.gather(*steps.values())


async def main():
    DBOS.launch()
    with SetWorkflowID("run"):
        await run()


asyncio.run(main())

"""The order of a run: read the documents and plan, run the graph, merge its outputs."""

from smythe_temporal.engine.scheduler import Scheduler
from smythe_temporal.spec.base import digest
from smythe_temporal.spec.graph import SynthesisStrategy
from smythe_temporal.spec.journal import Journal
from smythe_temporal.spec.lifecycle import Lesson
from smythe_temporal.spec.node import DOCS_NODE, PLAN_NODE, SYNTHESIS_NODE, Node
from smythe_temporal.spec.values import Input, fill

NODES_IN_A_LESSON = 40


async def run_graph(scheduler: Scheduler) -> list[Input]:
    plan = scheduler.live.plan

    async def run_one(id: str, inputs: list[Input]) -> list[Input]:
        return await scheduler.expand(None, [Node(id=id)], inputs, {})

    if plan.docs is not None and not plan.stop_after:
        await run_one(DOCS_NODE, [])
    if not plan.graph.nodes:
        planned = await run_one(PLAN_NODE, [])
        if plan.stop_after:
            return planned
    outputs = await scheduler.expand(None, plan.graph.nodes, [], {})
    merges = plan.graph.synthesis == SynthesisStrategy.LLM_MERGE
    return await run_one(SYNTHESIS_NODE, outputs) if merges and len(outputs) > 1 else outputs


def lesson_of(journal: Journal) -> Lesson | None:
    plan = journal.plan
    if not plan or not plan.graph.goal or plan.stop_after:
        return None
    records = journal.nodes.values()
    return Lesson(
        key=digest(journal.token)[:32],
        goal=fill(plan.graph.goal, plan.values),
        topology=list(plan.graph.topology),
        shape=[
            " <- ".join(filter(None, (node.id, ", ".join(node.depends_on[:10]))))
            for node in plan.graph.nodes[:NODES_IN_A_LESSON]
        ],
        kinds=[node.kind for node in plan.graph.nodes[:NODES_IN_A_LESSON]],
        model=next((node.model for node in plan.graph.nodes if node.model), plan.graph.model),
        model_nodes=sum(record.model is not None for record in records),
        revisions=[comment[:300] for record in records for comment in record.feedback][:10],
    )

"""A model merges the outputs of the graph's last nodes."""

from smythe_temporal.engine.context import Context, Done
from smythe_temporal.nodes.agent import prompts
from smythe_temporal.nodes.map.reducing import reduce
from smythe_temporal.spec.node import Node


async def run(context: Context) -> Done:
    merger = Node(id="merge", label=prompts.MERGE, model=context.plan.merge_model)
    return Done(hands_on=await context.attempts(lambda: reduce(context, merger, context.inputs)))

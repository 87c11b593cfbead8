"""Nodes inside a node: written out, or planned from a goal when their turn comes."""

from smythe_temporal.engine.context import Context, Done
from smythe_temporal.engine.failures import NodeFailure
from smythe_temporal.planning.workflow import brief_for, planned
from smythe_temporal.spec.node import FailurePolicy, walk
from smythe_temporal.spec.values import fill


async def run(context: Context) -> Done:
    nodes = context.node.nodes

    async def attempt() -> Done:
        nonlocal nodes
        if not nodes:
            brief = brief_for(context, fill(context.node.goal, context.values), _depth(context))
            nodes = (await planned(context, "p", brief, context.inputs)).nodes
            if any(node.kind == "approval" for node in walk(nodes)):
                _forbid_skipping(context)
        return Done(hands_on=await context.expand(nodes, context.inputs))

    return await context.attempts(attempt)


def _forbid_skipping(context: Context) -> None:
    """To skip a node that holds a gate would let its dependents run with no decision.

    The first check does this for the gates that are written out. A map's item has no dependents.
    """
    for each in context.lineage:
        above = each.parent.node.kind if each.parent else None
        is_needed = above == "subgraph" or (
            not above and each.siblings.has_dependents(each.node.id)
        )
        if is_needed and each.node.failure_policy == FailurePolicy.SKIP:
            each.node = each.node.model_copy(update={"failure_policy": FailurePolicy.HALT})


def _depth(context: Context) -> int:
    """How many levels of planning may follow this one."""
    planners = [each.node for each in context.lineage if each.node.goal]
    depth = min(node.max_depth - level for level, node in enumerate(planners, 1))
    if depth < 0:
        raise NodeFailure("It would plan deeper than max_depth. Raise that.", permanent=True)
    return depth

"""One agent over more inputs than its model can take: in groups, then over the groups' results."""

import re
from collections.abc import Sequence
from typing import Any

from smythe_temporal.engine.context import Context
from smythe_temporal.nodes.agent import prompts
from smythe_temporal.nodes.agent.condensing import in_stages, space_for_inputs
from smythe_temporal.nodes.spec import ModelNode
from smythe_temporal.spec.values import Input

REDUCER = "reduce"


def is_reducer(path: str) -> bool:
    """Whether the node is a map's `reduce`, or one of its stages."""
    return bool(re.search(rf"/{REDUCER}(-\d+-\d+)?$", path))


async def reduce(
    context: Context[Any], node: ModelNode, inputs: Sequence[Input], shared: Sequence[Input] = ()
) -> list[Input]:
    """Runs `node` over `inputs`, in stages if they do not fit. Every call gets `shared`."""
    space = space_for_inputs(context, node, shared)
    whole = node.unskippable()  # a stage that was skipped would drop a whole group, unseen
    stage = whole.model_copy(update={"label": prompts.PARTIAL + node.label, "coverage": False})
    inputs = await in_stages(context, stage, inputs, space, shared)
    return await context.expand([node], [*shared, *inputs])

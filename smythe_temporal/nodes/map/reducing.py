"""One agent over more inputs than its model can take: in groups, then over the groups' results."""

import re
from collections.abc import Sequence
from itertools import count
from typing import Any

from smythe_temporal.engine.context import Context
from smythe_temporal.engine.together import together
from smythe_temporal.nodes.agent import prompts
from smythe_temporal.nodes.agent.briefing import fixed_parts
from smythe_temporal.nodes.spec import ModelNode
from smythe_temporal.spec.steps import DEFAULT_MAX_TOKENS, IMAGE_TOKENS, bytes_in
from smythe_temporal.spec.values import Input, size_of

REDUCER = "reduce"
UNKNOWN_CONTEXT_TOKENS = 32_000
USEFUL_CONTEXT_TOKENS = 200_000
"""Past this, prices rise and answers get worse."""
BYTES_PER_TOKEN = 2
"""Prose has about four, but tables of figures come close to this."""


def is_reducer(path: str) -> bool:
    """Whether the node is a map's `reduce`, or one of its stages."""
    return bool(re.search(rf"/{REDUCER}(-\d+-\d+)?$", path))


def space_for_inputs(context: Context[Any], node: ModelNode, shared: Sequence[Input]) -> int:
    """In bytes, beside what every call of this node carries anyway."""
    prices = [context.plan.prices.get(model) for model in node.models] or [None]
    window = min((price and price.context_tokens) or UNKNOWN_CONTEXT_TOKENS for price in prices)
    window = min(window, USEFUL_CONTEXT_TOKENS)
    # Sending an answer back for its quotes puts a second one into the context.
    replies = min((node.max_tokens or DEFAULT_MAX_TOKENS) * (1 + node.cite), window // 2)
    taken = sum(map(size_of, fixed_parts(context.plan, context.values, node, node.label))) + sum(
        map(_weight, shared)
    )
    return max((window - replies) * BYTES_PER_TOKEN - taken, 1000)


async def reduce(
    context: Context[Any], node: ModelNode, inputs: Sequence[Input], shared: Sequence[Input] = ()
) -> list[Input]:
    """Runs `node` over `inputs`, in stages if they do not fit. Every call gets `shared`."""
    space = space_for_inputs(context, node, shared)
    for level in count(1):
        groups = _groups(inputs, space, least=1 if level == 1 else 2)
        if len(groups) <= 1:
            break
        stage = {"label": prompts.PARTIAL + node.label, "coverage": False}
        whole = node.unskippable()  # a stage that was skipped would drop a whole group, unseen
        parts = [
            context.expand(
                [whole.model_copy(update={**stage, "id": f"{node.id}-{level}-{number}"})],
                [*shared, *group],
            )
            for number, group in enumerate(groups, 1)
        ]
        inputs = [output for outputs in await together(parts) for output in outputs]
    return await context.expand([node], [*shared, *inputs])


def _groups(inputs: Sequence[Input], space: int, least: int) -> list[list[Input]]:
    groups: list[list[Input]] = []
    used = 0
    for each in inputs:
        if not groups or (used + _weight(each) > space and len(groups[-1]) >= least):
            groups.append([])
            used = 0
        groups[-1].append(each)
        used += _weight(each)
    return groups


def _weight(each: Input) -> int:
    return bytes_in(each) + len(each.images) * IMAGE_TOKENS * BYTES_PER_TOKEN

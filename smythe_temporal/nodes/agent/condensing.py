"""More inputs than a model can read at once: agents take them in groups, and then their results."""

from collections.abc import Mapping, Sequence
from itertools import count
from typing import Any

from smythe_temporal.engine.context import Context
from smythe_temporal.engine.together import together
from smythe_temporal.nodes.agent import prompts
from smythe_temporal.nodes.agent.briefing import fixed_parts
from smythe_temporal.nodes.spec import ModelNode
from smythe_temporal.spec.node import DEFAULT_KIND, Node, kinds
from smythe_temporal.spec.request import Plan
from smythe_temporal.spec.steps import IMAGE_TOKENS, bytes_in
from smythe_temporal.spec.values import Input, Value, size_of

CONDENSER = "condense-"
UNKNOWN_CONTEXT_TOKENS = 32_000
USEFUL_CONTEXT_TOKENS = 200_000
"""Past this, prices rise and answers get worse."""
BYTES_PER_TOKEN = 2
"""Prose has about four, but tables of figures come close to this."""
OVERLAP_BYTES = 400
"""Of the parts of one long input, so that a sentence on a border is whole in one of them."""


def space_for_inputs(
    context: Context[Any], node: ModelNode, shared: Sequence[Input], window: int | None = None
) -> int:
    """In bytes, beside what every call of this node carries anyway."""
    return space_in(context.plan, context.values, node, shared, window)


def space_in(
    plan: Plan,
    values: Mapping[str, Value],
    node: ModelNode,
    shared: Sequence[Input] = (),
    window: int | None = None,
) -> int:
    """Does what `space_for_inputs` does, before there is a run."""
    prices = [plan.prices.get(model) for model in node.models] or [None]
    listed = min((price and price.context_tokens) or UNKNOWN_CONTEXT_TOKENS for price in prices)
    window = min(window or listed, USEFUL_CONTEXT_TOKENS)
    # Sending an answer back for its quotes puts a second one into the context.
    replies = min(node.longest_reply(plan) * (1 + bool(node.cite)), window // 2)
    taken = sum(map(size_of, fixed_parts(plan, values, node, node.label)))
    return max((window - replies) * BYTES_PER_TOKEN - taken - weight(shared), 1000)


def weight(inputs: Sequence[Input]) -> int:
    """The space that inputs take, in bytes."""
    return sum(bytes_in(x) + len(x.images) * IMAGE_TOKENS * BYTES_PER_TOKEN for x in inputs)


async def in_stages(
    context: Context[Any],
    stage: Node,
    inputs: Sequence[Input],
    space: int,
    shared: Sequence[Input] = (),
) -> Sequence[Input]:
    """Runs copies of `stage` over groups of `inputs`, then of their outputs, until one is left."""
    for level in count(1):
        groups = _groups(inputs, space, least=1 if level == 1 else 2)
        if len(groups) <= 1:
            break
        copies = (stage.model_copy(update={"id": f"{stage.id}-{level}-{n}"}) for n in count(1))
        parts = [context.expand([next(copies)], [*shared, *group]) for group in groups]
        inputs = [output for outputs in await together(parts) for output in outputs]
    return inputs


def may_be_condensed(context: Context[ModelNode]) -> list[Input]:
    """The node's inputs, but for what a reviewer must see whole, and those that are missing."""
    parent, node = context.parent, context.node
    is_a_stage = parent and isinstance(parent.node, ModelNode) and node.id.startswith(CONDENSER)
    if is_a_stage or node.draws:
        return []
    whole = context.outputs_of(node.reads) if node.review and node.reads else []
    return [each for each in context.inputs if each.text is not None and each not in whole]


async def condensed(
    context: Context[ModelNode], number: int, inputs: Sequence[Input], window: int | None
) -> Sequence[Input]:
    """Returns notes on the inputs that fit the window. Child nodes write them."""
    node = context.node
    # The children of a conversation that goes on are kept, so new ones need other ids.
    prefix = f"{context.record.revision}." if context.record.conversation else ""
    window = window or UNKNOWN_CONTEXT_TOKENS
    own: dict[str, Any] = {
        **node.manner,
        "id": f"{CONDENSER}{prefix}{number}",
        "label": prompts.CONDENSE + node.instruction,
        "model": node.model or context.plan.agent(node.team[0]).model,
        "fallback_models": node.fallback_models,
        "max_tokens": window // 4 if window < UNKNOWN_CONTEXT_TOKENS else None,
        "timeout_s": node.timeout_s,
        "cite": bool(node.cite),
    }
    stage = kinds()[DEFAULT_KIND].model_construct(**own)
    assert isinstance(stage, ModelNode)
    # The model has found them too long, whatever they seem to weigh.
    space = min(space_for_inputs(context, stage, (), window), 2 * weight(inputs) // 3)
    parts = [part for each in inputs for part in _parts(each, space)]
    return await in_stages(context, stage, parts, space)


def _parts(whole: Input, space: int) -> list[Input]:
    size = size_of(whole.text or "")
    if size <= space:
        return [whole]
    starts = range(0, size - OVERLAP_BYTES, space - OVERLAP_BYTES)
    return [
        Input(
            source=f"{whole.source} (part {number} of {len(starts)})",
            text=whole.text,
            span=(start, min(start + space, size)),
            images=() if start else whole.images,
        )
        for number, start in enumerate(starts, 1)
    ]


def _groups(inputs: Sequence[Input], space: int, least: int) -> list[list[Input]]:
    groups: list[list[Input]] = []
    used = 0
    for each in inputs:
        if not groups or (used + weight([each]) > space and len(groups[-1]) >= least):
            groups.append([])
            used = 0
        groups[-1].append(each)
        used += weight([each])
    return groups

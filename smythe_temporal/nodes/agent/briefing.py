"""The first message to an agent: the goal, the inputs, any feedback, then the instruction."""

from smythe_temporal.engine.context import Context
from smythe_temporal.nodes.agent import prompts
from smythe_temporal.nodes.agent.citing import coverage_for
from smythe_temporal.spec.node import ITEM, Node
from smythe_temporal.spec.steps import Part, bytes_in
from smythe_temporal.spec.values import Value, fill

WORTH_CACHING_BYTES = 4096


def opening(context: Context) -> list[Part]:
    """The first message, or the next one for an agent that goes on from its conversation."""
    instruction = fill(context.node.instruction, context.values)
    if earlier := context.record.conversation:
        comments = [*prompts.feedback(_comments(context)[0], None), prompts.HAS_ACTED]
        if earlier.inputs == context.task_hash:
            return comments
        return [*context.inputs, *comments, *instruction]
    above = context.lineage[:0:-1]
    aims = [fill(each.node.goal, each.values) for each in above if each.node.goal]
    return [
        *prompts.briefing(context.plan.graph, context.values, aims),
        *coverage_for(context),
        *context.inputs,
        *prompts.feedback(*_comments(context)),
        *([prompts.HAS_ACTED] if context.is_redoing else []),
        *instruction,
    ]


def fixed_parts(context: Context, child: Node, label: str) -> list[Value]:
    """What every call of `child` carries, whatever its inputs and its item."""
    persona = context.plan.agent(child.agent).persona if child.agent else ""
    values = {**context.values, ITEM: ""}
    briefing = prompts.briefing(context.plan.graph, values)
    return [*fill(persona + label, values), *prompts.rules(child), *briefing]


def shared_parts(context: Context, prompt: list[Part], system: list[Value]) -> int:
    """How many parts come before a map's item, if they are long enough for a prompt cache."""
    item = context.values.get(ITEM)
    if not context.parent or context.parent.node.kind != "map" or item not in prompt:
        return 0
    count = prompt.index(item)
    return count if sum(map(bytes_in, [*system, *prompt[:count]])) >= WORTH_CACHING_BYTES else 0


def _comments(context: Context) -> tuple[list[str], Value | None]:
    """A comment on a map or a subgraph is meant for the agents inside it."""
    comments = [comment for each in context.lineage for comment in each.record.feedback]
    return comments, None if context.node.reviews else context.record.earlier_output

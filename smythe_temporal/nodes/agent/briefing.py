"""The first message to an agent: the goal, the inputs, any feedback, then the instruction."""

from collections.abc import Mapping

from smythe_temporal.engine.context import Context
from smythe_temporal.nodes.agent import prompts
from smythe_temporal.nodes.spec import ITEM, ModelNode
from smythe_temporal.spec.base import digest
from smythe_temporal.spec.caching import WORTH_CACHING_BYTES, is_long
from smythe_temporal.spec.node import DOCS_NODE
from smythe_temporal.spec.request import Plan
from smythe_temporal.spec.steps import Part, bytes_in
from smythe_temporal.spec.values import Input, Ref, Value, fill, placeholders


def opening(context: Context[ModelNode]) -> list[Part]:
    """The first message, or the next one for an agent that goes on from its conversation."""
    instruction = fill(context.node.instruction, context.values)
    if earlier := context.record.conversation:
        comments = [*prompts.feedback(_comments(context)[0], None), prompts.HAS_ACTED]
        if earlier.inputs == context.task_hash:
            return comments
        return [*context.inputs, *comments, *instruction]
    above = context.lineage[:0:-1]
    aims = [fill(each.node.brief, each.values) for each in above if each.node.brief]
    return [
        *prompts.briefing(context.plan.graph, context.plan.values, aims),
        *_coverage(context),
        *context.inputs,
        *prompts.feedback(*_comments(context)),
        *([prompts.HAS_ACTED] if context.is_redoing else []),
        *instruction,
    ]


def system_prompt(persona: str, values: Mapping[str, Value], node: ModelNode) -> list[Value]:
    """The persona, and the rules that the node's keys add."""
    return [*fill(persona, values), *(f"\n\n{rule}" for rule in node.rules)]


def fixed_parts(
    plan: Plan, values: Mapping[str, Value], node: ModelNode, label: str
) -> list[Value]:
    """What every call of a node carries, whatever its inputs and its item."""
    values = {**values, ITEM: ""}
    system = system_prompt(node.persona(plan) + label, values, node)
    return [*system, *prompts.briefing(plan.graph, plan.values)]


def shared_parts(context: Context[ModelNode], prompt: list[Part], system: list[Value]) -> int:
    """How many parts come before a map's item, if they are long enough for a prompt cache."""
    item = context.values.get(ITEM)
    if not context.is_item or len(context.siblings.nodes) == 1 or item not in prompt:
        return 0
    count = prompt.index(item)
    return count if sum(map(bytes_in, [*system, *prompt[:count]])) >= WORTH_CACHING_BYTES else 0


def cache_basis(node: ModelNode, plan: Plan) -> str:
    """Equal for the nodes whose requests begin alike, up to their first message."""
    own = node.model, node.persona(plan), node.rules, node.output_schema, node.effort
    return digest(own, node.has_tools(plan) and node.id)


def read_again(context: Context[ModelNode]) -> list[Ref]:
    """The long values in the node's instruction that a dependent is sure to ask about next."""
    node, plan = context.node, context.plan
    long = {x: v for x in placeholders(node.label) if is_long(v := context.names.get(x, ""))}
    names = {
        name
        for each in (context.siblings.dependents_of(node.id) if long else [])
        if isinstance(each, ModelNode) and each.depends_on == [node.id] and not each.when
        if cache_basis(each, plan) == cache_basis(node, plan)
        for name in placeholders(each.label)
    }
    return [value for name, value in long.items() if name in names]


def _coverage(context: Context[ModelNode]) -> list[Part]:
    """What an agent that searches the documents is told of them."""
    text = context.records[DOCS_NODE].output if context.node.docs else None
    return [Input(source="coverage of the documents", text=text)] if text else []


def _comments(context: Context[ModelNode]) -> tuple[list[str], Value | None]:
    """A comment on a map or a subgraph is meant for the agents inside it."""
    comments = [comment for each in context.lineage for comment in each.record.feedback]
    return comments, None if context.node.review else context.record.earlier_output

"""A person decides whether the inputs go on, or a map's item does."""

from smythe_temporal.engine.context import Context, Done
from smythe_temporal.engine.releases import began_since_0_1_1
from smythe_temporal.spec.base import digest
from smythe_temporal.spec.gates import Question
from smythe_temporal.spec.node import ITEM
from smythe_temporal.spec.values import preview


async def run(context: Context) -> Done:
    node = context.node
    text = preview(node.instruction, context.values)
    question = Question(
        name=context.path,
        kind="approval",
        text=text,
        about=[each.source for each in context.inputs],
        shown=digest(text, [(each.source, each.text, each.images) for each in context.inputs]),
        approvers=node.approvers,
        quorum=node.quorum,
        timeout_s=node.timeout_s,
    )
    is_an_item = context.parent and context.parent.node.each and began_since_0_1_1(context.plan)
    if is_an_item:
        question.details = context.values[ITEM]
        question.shown = digest(question.shown, question.details)
    await context.attempts(lambda: context.gate("approval", question))
    return Done(question.details) if is_an_item else Done(hands_on=context.inputs)

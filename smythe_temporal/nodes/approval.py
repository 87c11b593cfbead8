"""A person decides whether the inputs go on, or a map's item does."""

from smythe_temporal.documents.spec import CheckQuotes
from smythe_temporal.engine.context import Context, Done
from smythe_temporal.engine.together import together
from smythe_temporal.spec.base import digest
from smythe_temporal.spec.coverage import Quotes
from smythe_temporal.spec.gates import Question
from smythe_temporal.spec.node import DOCS, ITEM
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
    is_an_item = context.parent and context.parent.node.each
    if is_an_item:
        question.details = context.values[ITEM]
        question.shown = digest(question.shown, question.details)

    async def attempt() -> None:
        question.quotes = await _count_quotes(context, question)
        await context.gate("approval", question)

    await context.attempts(attempt)
    return Done(question.details) if is_an_item else Done(hands_on=context.inputs)


async def _count_quotes(context: Context, question: Question) -> Quotes | None:
    """Counted here, since an activity's result or a person's comment has had no check."""
    if (room := context.room) is None:
        return Quotes()
    if context.record.gates and not context.record.steps:
        return None  # it was asked with no count, and a decision may be on its way
    is_a_document = context.parent and context.parent.node.over == DOCS
    texts = [*(each.text for each in context.inputs), None if is_a_document else question.details]
    checked = await together(
        context.step(f"quotes{number}", CheckQuotes(room=room, text=text))
        for number, text in enumerate(texts)
        if text
    )
    return sum((each.quotes for each in checked if each.quotes), Quotes())

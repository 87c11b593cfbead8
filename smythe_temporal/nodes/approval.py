"""A person decides whether the inputs go on, or a map's item does."""

from decimal import Decimal
from typing import Any, Literal, Self

from smythe_temporal.documents.spec import CheckQuotes
from smythe_temporal.documents.workflow import room_of
from smythe_temporal.engine.context import Context, Done
from smythe_temporal.engine.together import together
from smythe_temporal.nodes.spec import (
    ITEM,
    DecidedNode,
)
from smythe_temporal.spec.base import digest
from smythe_temporal.spec.coverage import Quotes
from smythe_temporal.spec.edits import EditorsApproval
from smythe_temporal.spec.gates import GateKind, Question
from smythe_temporal.spec.request import Plan
from smythe_temporal.spec.values import preview


class ApprovalNode(DecidedNode):
    """A person decides whether the inputs go on, or a map's item does."""

    kind: Literal["approval"]

    needs_slot = False
    is_a_gate = True

    def worst_case(self, plan: Plan, reads: int) -> tuple[Decimal, int]:
        return Decimal(0), reads

    def waived(self, context: Context[Self]) -> Done:
        return Done(context.values[ITEM]) if context.is_item else Done(hands_on=context.inputs)

    async def run(self, context: Context[Self]) -> Done:
        question = question_of(context, "approval", self.approvers)
        question.quorum = self.quorum
        editor = _editors_approval(context)

        async def attempt() -> None:
            if editor:
                question.edited_by, question.quotes = editor.by, editor.quotes
            else:
                await context.reuse_edits()
                question.quotes = await _count_quotes(context, question)
            await context.gate("approval", question)

        if not (editor and question.panel.is_met_by([editor.by])):
            await context.attempts(attempt)
        return Done(question.details) if context.is_item else Done(hands_on=context.inputs)


def question_of(context: Context[Any], kind: GateKind, approvers: list[str]) -> Question:
    """What a node asks of a person: its label, about its inputs and its item."""
    text = preview(context.node.instruction, context.values)
    question = Question(
        name=context.path,
        kind=kind,
        text=text,
        about=[each.source for each in context.inputs],
        shown=digest(text, [(each.source, each.text, each.images) for each in context.inputs]),
        approvers=approvers,
        timeout_s=context.node.timeout_s,
    )
    if context.is_item:
        question.details = context.values[ITEM]
        question.shown = digest(question.shown, question.details)
    return question


def _editors_approval(context: Context[ApprovalNode]) -> EditorsApproval | None:
    """The vote that came with an edit, unless some input has been written again since."""
    approval, inputs = context.record.approval, context.inputs
    shown = digest([(each.source, each.text, each.images) for each in inputs])
    return approval if approval and approval.by and approval.inputs == shown else None


async def _count_quotes(context: Context[ApprovalNode], question: Question) -> Quotes | None:
    """Counted here, since an activity's result or a person's comment has had no check."""
    if (room := room_of(context)) is None:
        return Quotes()
    if context.record.gates and not context.record.steps:
        return None  # it was asked with no count, and a decision may be on its way
    is_a_document = context.record.file is not None
    texts = [*(each.text for each in context.inputs), None if is_a_document else question.details]
    checked = await together(
        context.step(f"quotes{number}", CheckQuotes(room=room, text=text))
        for number, text in enumerate(texts)
        if text
    )
    return sum((each.quotes for each in checked if each.quotes), Quotes())

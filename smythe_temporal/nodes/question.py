"""A person supplies a value."""

import json
from collections.abc import Collection, Iterator
from decimal import Decimal
from typing import Literal, Self

from smythe_temporal.engine.context import Context, Done
from smythe_temporal.nodes.approval import question_of
from smythe_temporal.spec.answers import MAX_ANSWER_BYTES
from smythe_temporal.spec.base import Names, digest
from smythe_temporal.spec.errors import Mistake, Place
from smythe_temporal.spec.node import Node
from smythe_temporal.spec.request import Plan
from smythe_temporal.spec.schemas import OutputSchema, json_or_text, schema_mistake
from smythe_temporal.spec.steps import Join
from smythe_temporal.spec.values import INLINE_BYTES, size_of


class QuestionNode(Node):
    """A person is shown the inputs, and supplies the value that is the node's output."""

    kind: Literal["question"]
    output_schema: OutputSchema | None = None
    """A JSON Schema that the answer must satisfy. Left out, the answer is any text."""
    approvers: Names = []
    """The only people who may answer. Anyone, when left out."""

    needs_slot = False
    is_a_gate = True

    def mistakes(self, inputs: Collection[str], at: Place) -> Iterator[Mistake]:
        if self.output_schema is not None and (wrong := schema_mistake(self.output_schema)):
            yield Mistake((*at, "output_schema"), f"This is not a usable JSON Schema: {wrong}")

    def worst_case(self, plan: Plan, reads: int) -> tuple[Decimal, int]:
        return Decimal(0), MAX_ANSWER_BYTES

    async def run(self, context: Context[Self]) -> Done:
        question = question_of(context, "question", self.approvers)
        question.output_schema = self.output_schema
        question.shown = digest(question.shown, self.output_schema)

        async def attempt() -> Done:
            value = (await context.gate("question", question)).value
            # A text such as 123 keeps its quotation marks, or a condition would read a number.
            is_prose = self.output_schema is None and json_or_text(value) == value
            text = value if is_prose else json.dumps(value, ensure_ascii=False)
            if size_of(text) > INLINE_BYTES:
                return Done((await context.step("answer", Join(pieces=[text]))).text)
            return Done(text)

        return await context.attempts(attempt)

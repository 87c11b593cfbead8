"""One of the company's own Temporal activities."""

import json
from collections.abc import Collection, Iterator
from contextlib import suppress
from decimal import Decimal
from typing import Any, Literal, Self

from smythe_temporal.engine.consent import Effect
from smythe_temporal.engine.context import Context, Done
from smythe_temporal.engine.failures import NodeFailure
from smythe_temporal.nodes.activity.spec import ActivityStep
from smythe_temporal.nodes.reviewing import (
    ReviewingNode,
    act_on,
    has_nothing_to_review,
    under_review,
)
from smythe_temporal.nodes.spec import ActingNode
from smythe_temporal.spec.compiler import Compiler
from smythe_temporal.spec.errors import BadInput, Mistake, Place
from smythe_temporal.spec.request import DEFAULT_MAX_TOKENS, Plan
from smythe_temporal.spec.tools import Declaration
from smythe_temporal.spec.values import Value, placeholders


class ActivityNode(ReviewingNode, ActingNode):
    """One of the company's own Temporal activities runs, with the arguments given."""

    kind: Literal["activity"]
    activity: str | None = None
    """The name of a function or Temporal activity that the worker was given."""
    args: list[Any] | dict[str, Any] = []
    """Its arguments, by position or name. `${id}` is an input or a dependency's output."""
    idempotent: bool = False
    """It is safe to run again when nobody knows whether it finished."""
    read_only: bool = False
    """It changes nothing, so it may also run again after a revision."""

    reads_its_label = False

    @property
    def texts(self) -> dict[str, list[str]]:
        return {**super().texts, "args": _strings_in(self.args)}

    def mistakes(self, inputs: Collection[str], at: Place) -> Iterator[Mistake]:
        yield from super().mistakes(inputs, at)
        if not self.activity:
            yield Mistake(at, f"Node {self.id!r} needs `activity`: the name of the one to run.")
        for name in sorted({*inputs} & {*self.depends_on}):
            yield Mistake((*at, "args"), f"{name!r} is both an input and a node. Rename one.")

    def verify(self, compiler: Compiler) -> None:
        compiler.require_activity(self.id, self.activity or "", self.args)
        if self.reviews and not self._declaration(compiler.plan).read_only:
            raise BadInput(
                f"Node {self.id!r} reviews, so it runs again for each draft and must change "
                f"nothing. If that is so, declare {self.activity} with @tool(read_only=True)."
            )

    @property
    def remarks(self) -> list[str]:
        return list(filter(None, [self.kind, self.reviews and f"reviews {self.reviews}"]))

    def worst_case(self, plan: Plan, reads: int) -> tuple[Decimal, int]:
        return Decimal(0), DEFAULT_MAX_TOKENS + (reads if self.reviews else 0)

    async def run(self, context: Context[Self]) -> Done:
        if has_nothing_to_review(context):
            return Done(hands_on=under_review(context))
        names = [name for text in _strings_in(self.args) for name in placeholders(text)]
        declared = self._declaration(context.plan)
        request = ActivityStep(
            name=self.activity or "",
            args=self.args,
            values={name: _value_of(name, context) for name in names},
            json_values=[name for name, field in context.fields.items() if field.is_json],
            idempotency_key=context.idempotency_key(),
            idempotent=declared.idempotent,
            read_only=declared.read_only,
            gives_a_verdict=bool(self.reviews),
        )
        effect = Effect("call", request.name, _as_shown(request), declared)

        async def call() -> Value:
            text = (await context.step("call", request, effect)).text
            return _verdict(request.name, str(text)) if self.reviews else text

        text = await context.attempts(call)
        return await act_on(context, text) if self.reviews else Done(text)

    def _declaration(self, plan: Plan) -> Declaration:
        """What the worker says of the activity, with what the graph may add."""
        own, trusted = plan.activities.get(self.activity or "", Declaration()), not plan.untrusted
        return Declaration(
            read_only=own.read_only or (trusted and self.read_only),
            idempotent=own.idempotent or (trusted and self.idempotent),
            needs_approval=own.needs_approval or self.panel is not None,
            approvers=own.approvers,
        )


def _verdict(name: str, result: str) -> str:
    """Only `true` approves: a string such as "no" would pass a test of truth."""
    with suppress(ValueError):
        said = json.loads(result)
        if isinstance(said, dict) and isinstance(said.get("approved"), bool):
            feedback = said.get("feedback") or ""
            if isinstance(feedback, str) and (said["approved"] or feedback.strip()):
                return json.dumps({**said, "feedback": feedback}, ensure_ascii=False)
    raise NodeFailure(
        f'{name} reviews, so it must return {{"approved": true}} or '
        f'{{"approved": false, "feedback": "what to change"}}. It returned: {result[:200]}'
    )


def _as_shown(request: ActivityStep) -> list[Value]:
    """Each value stands apart from the arguments, so that its text cannot pass for one of them."""
    shown: list[Value] = [json.dumps(request.args, ensure_ascii=False)]
    for name, pieces in request.values.items():
        shown += [f"\n\n${{{name}}} is:\n", *(["missing"] if pieces is None else pieces)]
    return shown


def _value_of(name: str, context: Context[ActivityNode]) -> list[Value] | None:
    if name in context.fields or name not in context.node.depends_on:
        return [context.values[name]]
    texts = [each.text for each in context.outputs_of(name) if each.text is not None]
    return [piece for text in texts for piece in ("\n\n", text)][1:] or None


def _strings_in(value: Any) -> list[str]:
    if isinstance(value, dict):
        value = list(value.values())
    if isinstance(value, list):
        return [text for item in value for text in _strings_in(item)]
    return [value] if isinstance(value, str) else []

"""One of the company's own Temporal activities."""

import json
from collections.abc import Collection, Iterator
from decimal import Decimal
from typing import Any, Literal, Self

from smythe_temporal.engine.consent import Effect
from smythe_temporal.engine.context import Context, Done
from smythe_temporal.nodes.activity.spec import ActivityStep
from smythe_temporal.nodes.spec import (
    ActingNode,
)
from smythe_temporal.spec.compiler import Compiler
from smythe_temporal.spec.errors import Mistake, Place
from smythe_temporal.spec.request import DEFAULT_MAX_TOKENS, Plan
from smythe_temporal.spec.tools import Declaration
from smythe_temporal.spec.validation import unknown_inputs
from smythe_temporal.spec.values import Value, placeholders


class ActivityNode(ActingNode):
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

    def mistakes(self, inputs: Collection[str], at: Place) -> Iterator[Mistake]:
        yield from super().mistakes(inputs, at)
        if not self.activity:
            yield Mistake(at, f"Node {self.id!r} needs `activity`: the name of the one to run.")
        yield from unknown_inputs(
            _strings_in(self.args), {*inputs, *self.depends_on}, (*at, "args")
        )
        for name in sorted({*inputs} & {*self.depends_on}):
            yield Mistake((*at, "args"), f"{name!r} is both an input and a node. Rename one.")

    def verify(self, compiler: Compiler) -> None:
        compiler.require_activity(self.id, self.activity or "", self.args)

    def worst_case(self, plan: Plan, reads: int) -> tuple[Decimal, int]:
        return Decimal(0), DEFAULT_MAX_TOKENS

    async def run(self, context: Context[Self]) -> Done:
        names = [name for text in _strings_in(self.args) for name in placeholders(text)]
        declared = _declaration(context)
        request = ActivityStep(
            name=self.activity or "",
            args=self.args,
            values={name: _value_of(name, context) for name in names},
            idempotency_key=context.idempotency_key(),
            idempotent=declared.idempotent,
            read_only=declared.read_only,
        )
        effect = Effect("call", request.name, _as_shown(request), declared)
        output = await context.attempts(lambda: context.step("call", request, effect))
        return Done(output.text)


def _declaration(context: Context[ActivityNode]) -> Declaration:
    """What the worker says of the activity, with what the graph may add."""
    node, trusted = context.node, not context.plan.untrusted
    own = context.plan.activities.get(node.activity or "", Declaration())
    return Declaration(
        read_only=own.read_only or (trusted and node.read_only),
        idempotent=own.idempotent or (trusted and node.idempotent),
        needs_approval=own.needs_approval or node.panel is not None,
        approvers=own.approvers,
    )


def _as_shown(request: ActivityStep) -> list[Value]:
    """Each value stands apart from the arguments, so that its text cannot pass for one of them."""
    shown: list[Value] = [json.dumps(request.args, ensure_ascii=False)]
    for name, pieces in request.values.items():
        shown += [f"\n\n${{{name}}} is:\n", *(["missing"] if pieces is None else pieces)]
    return shown


def _value_of(name: str, context: Context[ActivityNode]) -> list[Value] | None:
    if name not in context.node.depends_on:
        return [context.values[name]]
    texts = [each.text for each in context.outputs_of(name) if each.text is not None]
    return [piece for text in texts for piece in ("\n\n", text)][1:] or None


def _strings_in(value: Any) -> list[str]:
    if isinstance(value, dict):
        value = list(value.values())
    if isinstance(value, list):
        return [text for item in value for text in _strings_in(item)]
    return [value] if isinstance(value, str) else []

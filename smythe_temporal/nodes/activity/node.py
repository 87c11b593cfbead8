"""One of the company's own Temporal activities."""

import json
from collections.abc import Collection, Iterator
from contextlib import suppress
from decimal import Decimal
from typing import Any, Literal, Self

from pydantic import Field

from smythe_temporal.engine.consent import Effect
from smythe_temporal.engine.context import Context, Done
from smythe_temporal.engine.failures import NodeFailure
from smythe_temporal.nodes.activity.spec import ActivityStep, FillArguments
from smythe_temporal.nodes.reviewing import (
    ReviewingNode,
    act_on,
    has_nothing_to_review,
    under_review,
)
from smythe_temporal.nodes.spec import ActingNode
from smythe_temporal.spec.calls import OutsideCall, OwnCall
from smythe_temporal.spec.compiler import Compiler
from smythe_temporal.spec.errors import BadInput, Mistake, Place
from smythe_temporal.spec.references import schema_of
from smythe_temporal.spec.request import DEFAULT_MAX_TOKENS, Plan
from smythe_temporal.spec.steps import Join
from smythe_temporal.spec.tools import Declaration
from smythe_temporal.spec.values import INLINE_BYTES, Value, placeholders, size_of


class ActivityNode(ReviewingNode, ActingNode):
    """One of the company's own Temporal activities runs, with the arguments given."""

    kind: Literal["activity"]
    activity: str | None = None
    """The name of a function that the worker was given, or of an activity on `task_queue`."""
    args: list[Any] | dict[str, Any] = []
    """Its arguments, by position or name. `${id}` is an input or a dependency's output."""
    idempotent: bool = False
    """It is safe to run again when nobody knows whether it finished."""
    read_only: bool = False
    """It changes nothing, so it may also run again after a revision."""
    task_queue: str | None = Field(default=None, pattern=r"\S", max_length=255)
    """The queue of a Temporal worker of yours that has the activity, in any language."""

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
        if not self.task_queue:
            compiler.require_activity(self.id, self.activity or "", self.args)
        elif not compiler.plan.may_name_queues:
            raise BadInput(
                f"Node {self.id!r} cannot call the queue {self.task_queue!r}: only a graph that is "
                "run attached, or is in the worker's Swarm(graphs=[…]), may name a task_queue. "
                "Give the graph to the worker, and run it by name."
            )
        elif compiler.is_sealed:
            raise BadInput(
                f"Node {self.id!r} calls the queue {self.task_queue!r}, but a sealed run takes no "
                "result from another worker. Set TEMPORAL_ADDRESS to that worker's cluster, or "
                "keep `smythe-temporal server` running, and start a new run."
            )
        if self.reviews and not self._declaration(compiler.plan).read_only:
            raise BadInput(
                f"Node {self.id!r} reviews, so it runs again for each draft and must change "
                f"nothing. If that is so, declare it `read_only`, on the node or with @tool."
            )

    @property
    def remarks(self) -> list[str]:
        return list(
            filter(None, [self.kind, self.task_queue, self.reviews and f"reviews {self.reviews}"])
        )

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
            json_values=[name for name in names if _is_json(name, context)],
            idempotency_key=context.idempotency_key(),
            idempotent=declared.idempotent,
            read_only=declared.read_only,
            gives_a_verdict=bool(self.reviews),
        )
        effect = Effect("call", request.name, _as_shown(request), declared)

        async def call() -> Value:
            step = await _outside(context, request, self.task_queue) if self.task_queue else request
            text = (await context.step("call", step, effect)).text
            return _verdict(request.name, str(text)) if self.reviews else text

        text = await context.attempts(call)
        if self.reviews:
            return await act_on(context, text)
        if self.task_queue and size_of(text) > INLINE_BYTES:  # or every later step would copy it
            text = (await context.step("result", Join(pieces=[text]))).text
        return Done(text)

    def _declaration(self, plan: Plan) -> Declaration:
        """What the worker says of the activity, with what the graph may add."""
        own, trusted = plan.activities.get(self.activity or "", Declaration()), not plan.untrusted
        own = Declaration() if self.task_queue else own  # which only shares its name
        return Declaration(
            read_only=own.read_only or (trusted and self.read_only),
            idempotent=own.idempotent or (trusted and self.idempotent),
            needs_approval=own.needs_approval or self.panel is not None,
            approvers=own.approvers,
        )


async def _outside(
    context: Context[ActivityNode], request: ActivityStep, queue: str
) -> OutsideCall:
    """Its worker cannot read the store, so a step of ours fills in the arguments."""
    call = OutsideCall(queue=queue, **{key: getattr(request, key) for key in OwnCall.model_fields})
    if "${" in json.dumps(request.args):
        call.args = (await context.step("arguments", FillArguments(call=request))).args
    return call


def _is_json(name: str, context: Context[ActivityNode]) -> bool:
    """On another queue no annotation says how to read a whole output, so its node must."""
    if name in context.fields:
        return context.fields[name].is_json
    if not (context.node.task_queue and name in context.node.depends_on):
        return False
    siblings = context.siblings.by_id
    if schema := schema_of(siblings[name], siblings):
        return schema.get("type") != "string"
    return isinstance(siblings[name], ActivityNode)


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
    if name not in context.node.depends_on:
        return [context.values[name]]
    texts = [each.text for each in context.outputs_of(name) if each.text is not None]
    if texts and name in context.fields:
        return [context.values[name]]
    return [piece for text in texts for piece in ("\n\n", text)][1:] or None


def _strings_in(value: Any) -> list[str]:
    if isinstance(value, dict):
        value = list(value.values())
    if isinstance(value, list):
        return [text for item in value for text in _strings_in(item)]
    return [value] if isinstance(value, str) else []

"""One of the company's own Temporal activities."""

import json

from smythe_temporal.engine.consent import Effect
from smythe_temporal.engine.context import Context, Done
from smythe_temporal.nodes.activity.spec import ActivityStep
from smythe_temporal.spec.tools import Declaration
from smythe_temporal.spec.validation import strings_in
from smythe_temporal.spec.values import Value, placeholders


async def run(context: Context) -> Done:
    node = context.node
    names = [name for text in strings_in(node.args) for name in placeholders(text)]
    declared = _declaration(context)
    request = ActivityStep(
        name=node.activity or "",
        args=node.args,
        values={name: _value_of(name, context) for name in names},
        idempotency_key=context.idempotency_key(),
        idempotent=declared.idempotent,
        read_only=declared.read_only,
    )
    effect = Effect("call", request.name, _as_shown(request), declared)
    output = await context.attempts(lambda: context.step("call", request, effect))
    return Done(output.text)


def _declaration(context: Context) -> Declaration:
    """What the worker says of the activity, with what the graph may add."""
    node, trusted = context.node, not context.plan.untrusted
    own = context.plan.activities.get(node.activity or "", Declaration())
    return Declaration(
        read_only=own.read_only or (trusted and node.read_only),
        idempotent=own.idempotent or (trusted and node.idempotent),
        needs_approval=own.needs_approval or node.asks_first,
        approvers=own.approvers,
    )


def _as_shown(request: ActivityStep) -> list[Value]:
    """Each value stands apart from the arguments, so that its text cannot pass for one of them."""
    shown: list[Value] = [json.dumps(request.args, ensure_ascii=False)]
    for name, pieces in request.values.items():
        shown += [f"\n\n${{{name}}} is:\n", *(["missing"] if pieces is None else pieces)]
    return shown


def _value_of(name: str, context: Context) -> list[Value] | None:
    if name not in context.node.depends_on:
        return [context.values[name]]
    texts = [each.text for each in context.outputs_of(name) if each.text is not None]
    return [piece for text in texts for piece in ("\n\n", text)][1:] or None

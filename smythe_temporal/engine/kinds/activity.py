"""One of the company's own Temporal activities."""

from smythe_temporal.engine.context import Context, Done
from smythe_temporal.spec.mistakes import strings_in
from smythe_temporal.spec.steps import ActivityStep
from smythe_temporal.spec.values import Value, placeholders


async def run(context: Context) -> Done:
    node = context.node
    names = [name for text in strings_in(node.args) for name in placeholders(text)]
    request = ActivityStep(
        name=node.activity or "",
        args=node.args,
        values={name: _value_of(name, context) for name in names},
        idempotency_key=context.idempotency_key(),
        idempotent=node.idempotent,
        read_only=node.read_only,
    )
    output = await context.attempts(lambda: context.step("call", request))
    return Done(output.text)


def _value_of(name: str, context: Context) -> list[Value] | None:
    if name not in context.node.depends_on:
        return [context.values[name]]
    texts = [each.text for each in context.outputs_of(name) if each.text is not None]
    return [piece for text in texts for piece in ("\n\n", text)][1:] or None

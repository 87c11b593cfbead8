"""`merge`, `transform` and `think`: tools that work on texts by key, and change nothing."""

from collections.abc import Collection

from smythe_temporal.engine.context import Context
from smythe_temporal.nodes.agent import prompts
from smythe_temporal.nodes.spec import ModelNode
from smythe_temporal.spec.steps import Join, ModelStep
from smythe_temporal.spec.values import Input
from smythe_temporal.tools.engine_tools import Gather, Merge, Think, Transform
from smythe_temporal.tools.workflow import Tooling


def offer_text_tools(
    context: Context[ModelNode], tooling: Tooling, models: list[str], names: Collection[str]
) -> None:
    """Adds those of the three that `names` holds. `gather` comes with the two that give keys."""
    texts = tooling.texts

    async def merge(key: str, asked: Merge) -> str:
        pieces = [piece for name in asked.keys for piece in ("\n\n", texts.get(name))]
        return texts.announce((await context.step(key, Join(pieces=pieces[1:]))).text)

    async def transform(key: str, asked: Transform) -> str:
        text = Input(source=asked.key, text=texts.get(asked.key))
        prompt = [text, prompts.TRANSFORM, asked.instruction]
        request = ModelStep(prompt=prompt, **context.node.manner)
        request.batch = bool(request.batch)  # it is part of a tool loop
        return texts.announce((await context.ask(key, request, models)).text)

    async def think(key: str, asked: Think) -> str:
        return "Noted, with your correction." if asked.self_correction else "Noted."

    if gives_keys(names):
        tooling.add(Gather, tooling.gather)
        texts.values.update({each.source: each.text for each in context.inputs if each.text})
    if "merge" in names:
        tooling.add(Merge, merge)
    if "transform" in names:
        tooling.add(Transform, transform)
    # A model that thinks has no use for it, and may refuse to write its reasoning out.
    if "think" in names and not any(map(context.plan.thinks, models)):
        tooling.add(Think, think)


def gives_keys(names: Collection[str]) -> bool:
    """Whether an agent with these tools works on texts by key, and so may answer with one."""
    return "merge" in names or "transform" in names

"""A model answers the node's instruction."""

from smythe_temporal.engine.context import Context, Done
from smythe_temporal.engine.failures import StepFailure
from smythe_temporal.planning import prompts
from smythe_temporal.spec.steps import ModelStep, Output
from smythe_temporal.spec.values import fill


async def run(context: Context) -> Done:
    node, graph = context.node, context.plan.graph
    agent = context.plan.agents.get(node.agent_id or "")
    request = ModelStep(
        model="",
        system=fill(agent.persona, context.values) if agent else [],
        prompt=prompts.task(graph, node, context.values, context.inputs, context.record),
        max_tokens=node.max_tokens,
        output_schema=node.output_schema,
    )
    output = await context.attempts(lambda: ask(context, "t0", request))
    return Done(output.text, output.images)


async def ask(context: Context, key: str, request: ModelStep) -> Output:
    """Tries the node's models in order, while each is rejected or stays busy."""
    *preferred, last = enumerate(context.node.models)

    async def call(number: int, model: str) -> Output:
        update = {"model": model, "price": context.plan.prices[model]}
        return await context.step(f"{key}/m{number}", request.model_copy(update=update))

    for number, model in preferred:
        try:
            return await call(number, model)
        except StepFailure as failure:
            if failure.outcome.status not in ("rejected", "busy"):
                raise
    return await call(*last)

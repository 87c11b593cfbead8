"""A model answers the node's instruction, with whatever tools its agent has."""

from collections.abc import Collection, Iterator
from decimal import Decimal
from functools import partial
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator

from smythe_temporal.engine.context import Context, Done
from smythe_temporal.memory.spec import NodeMemory
from smythe_temporal.memory.workflow import MemorySteps
from smythe_temporal.nodes.agent import prompts
from smythe_temporal.nodes.agent.briefing import fixed_parts, opening, read_again, shared_parts
from smythe_temporal.nodes.agent.citing import CheckedAnswer, with_mending
from smythe_temporal.nodes.agent.conversation import Conversation, closing, speaker_for
from smythe_temporal.nodes.agent.delegation import Delegation, Delegator
from smythe_temporal.nodes.reviewing import (
    ReviewingNode,
    act_on,
    has_nothing_to_review,
    under_review,
)
from smythe_temporal.nodes.spec import (
    AgentOrName,
    ModelNode,
)
from smythe_temporal.spec.agents import AgentProfile
from smythe_temporal.spec.base import AnySpelling, Names
from smythe_temporal.spec.compiler import Compiler
from smythe_temporal.spec.errors import BadInput, Mistake, Place
from smythe_temporal.spec.node import name_of
from smythe_temporal.spec.provider import ImageSize
from smythe_temporal.spec.request import Plan
from smythe_temporal.spec.steps import FRAMING_TOKENS, Output
from smythe_temporal.spec.validation import unknown_inputs
from smythe_temporal.spec.values import placeholders, size_of
from smythe_temporal.tools.workflow import KeyedTexts


def _switch(value: Any) -> Any:
    word = str(value).lower()
    return (
        {} if word in ("true", "yes", "on") else None if word in ("false", "no", "off") else value
    )


class AgentNode(ReviewingNode, ModelNode):
    """A model answers the instruction, with whatever tools its agent has."""

    kind: Literal["agent"] = "agent"
    agent: AgentOrName | None = None
    """An agent written out, or the name of one."""
    required_capabilities: Names = []
    """With no `agent`, picks the one that has all of these and the fewest others."""
    output: Annotated[Literal["text", "image"], AnySpelling] = "text"
    """What the model is asked for: `text` or `image`."""
    image_size: ImageSize | None = None
    """For an image: its pixels, as in `1536x1024`, or its aspect ratio, as in `"16:9"`."""
    delegate: Annotated[
        Delegation | None, BeforeValidator(_switch, json_schema_input_type=Delegation | bool | None)
    ] = None
    """The agent may split its task into sub-tasks, which may split again."""
    memory: Annotated[
        NodeMemory | None, BeforeValidator(_switch, json_schema_input_type=NodeMemory | bool | None)
    ] = None
    """The agent recalls what its tenant's runs have learned, and adds to it."""

    @property
    def team(self) -> list[AgentProfile | str]:
        return [self.agent] if self.agent else []

    @property
    def agent_id(self) -> str | None:
        return name_of(self.agent) if self.agent else None

    @property
    def agent_names(self) -> list[str]:
        return [self.agent_id or self.id]

    @property
    def remarks(self) -> list[str]:
        return list(filter(None, [self.agent_id, self.reviews and f"reviews {self.reviews}"]))

    @property
    def draws(self) -> bool:
        return self.output == "image"

    @property
    def rules(self) -> list[str]:
        reviewing = [prompts.REVIEWING.format(self.reviews)] if self.reviews else []
        return [*super().rules, *[prompts.DELEGATING] * bool(self.delegate), *reviewing]

    def persona(self, plan: Plan) -> str:
        return plan.agent(self.agent).persona if self.agent else ""

    def mistakes(self, inputs: Collection[str], at: Place) -> Iterator[Mistake]:
        if self.memory:
            names = [self.memory.sub_tenant_id or "", self.memory.session_id or ""]
            yield from unknown_inputs(names, inputs, (*at, "memory"))
        yield from super().mistakes(inputs, at)
        if self.reviews and (self.output_schema or self.coverage):
            text = "A reviewer's output is its verdict. Remove the other form."
            yield Mistake((*at, "reviews"), text)
        if self.draws and (self.output_schema or self.reviews or self.cite):
            text = "An image is no JSON, verdict or cited text. Use two nodes."
            yield Mistake((*at, "output"), text)
        if self.image_size and not self.draws:
            yield Mistake((*at, "image_size"), "Only an image has a size. Add `output: image`.")

    def compiled(self, compiler: Compiler) -> Self:
        fallbacks = [compiler.model(each) for each in self.fallback_models]
        agent = compiler.agent(self.agent) if self.agent else None
        if agent is None and self.required_capabilities:
            agent = compiler.best_agent(self.required_capabilities)
        key = agent.name if agent else None
        while key and agent and compiler.plan.agents.setdefault(key, agent) != agent:
            key += f" ({self.id})"
        model = compiler.model(self.model, agent.model if agent else None)
        return self.model_copy(update={"agent": key, "model": model, "fallback_models": fallbacks})

    def verify(self, compiler: Compiler) -> None:
        for model in self.models if self.draws else ():
            if not compiler.draws(model):
                raise BadInput(
                    f"Node {self.id!r} asks for an image, which {model} cannot make. "
                    "Give it an openai: or gemini: image model."
                )

    def worst_case(self, plan: Plan, reads: int) -> tuple[Decimal, int] | None:
        if self.has_tools(plan) or self.delegate:
            return None
        own = fixed_parts(plan, plan.values, self, self.instruction)
        fields = sum(name not in plan.values for name in placeholders(self.label))
        tokens = FRAMING_TOKENS + reads * (1 + fields) + sum(map(size_of, own))
        writes = self.longest_reply(plan)
        prices = filter(None, (plan.prices[model] for model in self.models))
        cost = max((with_mending(self, plan, x, tokens) for x in prices), default=Decimal(0))
        return cost, writes + (reads if self.reviews else 0)

    async def run(self, context: Context[Self]) -> Done:
        if has_nothing_to_review(context):
            return Done(hands_on=under_review(context))
        agent = context.plan.agent(self.agent) if self.agent else None
        speaker = speaker_for(context, agent, KeyedTexts(context))
        if self.memory and context.record.conversation:
            # Reasoning that was signed under a system prompt with other memories is dropped.
            speaker.name += f"+{context.record.revision}"
        prompt = opening(context)
        speaker.request.image_size = self.image_size
        speaker.request.shared_parts = shared_parts(context, prompt, speaker.request.system)
        speaker.request.read_again = read_again(context)
        if self.reviews:
            speaker.request.output_schema, speaker.request.inline = prompts.VERDICT, True
        delegator = self.delegate and Delegator(context, speaker, self.delegate)
        conversation = Conversation(context, prompt, goes_on=bool(self.cite))
        memory = self.memory and MemorySteps(context, self.memory, speaker, conversation)

        async def said() -> Output:
            output = await conversation.answer(speaker)
            assert output
            return output

        async def reply() -> Output:
            return await (memory.without_blocks(said) if memory else said())

        answer = CheckedAnswer(context, conversation, reply)
        async with closing([speaker]):
            output = await context.attempts(
                partial(memory.around, answer.get) if memory else answer.get
            )
        if self.reviews:
            return await act_on(context, output.text)
        saved = conversation.saved(speaker, has_acted=bool(delegator and delegator.has_acted))
        return Done(output.text, output.images, conversation=saved)

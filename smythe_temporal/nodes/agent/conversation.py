"""A model and its tools, turn by turn. A new attempt goes on from the last good turn."""

from collections.abc import AsyncIterator, Callable, Iterable
from contextlib import asynccontextmanager
from dataclasses import dataclass

from smythe_temporal.engine.context import Context
from smythe_temporal.engine.failures import NodeFailure
from smythe_temporal.engine.together import together
from smythe_temporal.nodes.agent import prompts
from smythe_temporal.nodes.agent.briefing import system_prompt
from smythe_temporal.nodes.spec import ModelNode
from smythe_temporal.spec.agents import AgentProfile
from smythe_temporal.spec.journal import SavedConversation
from smythe_temporal.spec.steps import ModelStep, Output, Part, ToolReturn, ToolUse, Transcript
from smythe_temporal.tools.workflow import KeyedTexts, Tooling


@dataclass
class Speaker:
    """One agent in a conversation, with its models and its tools."""

    name: str
    request: ModelStep
    """All that is the same in each of its turns."""
    models: list[str]
    tooling: Tooling


def speaker_for(
    context: Context[ModelNode], agent: AgentProfile | None, texts: KeyedTexts
) -> Speaker:
    """Returns the speaker that an agent, or no agent, is on this node."""
    node = context.node
    request = ModelStep(
        system=system_prompt(agent.persona if agent else "", context.values, node),
        max_tokens=node.max_tokens,
        output="image" if node.draws else "text",
        output_schema=node.output_schema,
    )
    model = node.model or (agent.model if agent else None) or ""
    name = agent.name if agent else "agent"
    return Speaker(name, request, [model, *node.fallback_models], Tooling(context, agent, texts))


@asynccontextmanager
async def closing(speakers: Iterable[Speaker]) -> AsyncIterator[None]:
    """Ends their sessions once the node has an answer or has failed."""

    async def close() -> None:
        for number, speaker in enumerate(speakers):
            await speaker.tooling.close(f"s{number}")

    try:
        yield
    except NodeFailure:
        await close()
        raise
    await close()


class Conversation:
    """The turns of one node so far, and what is yet to be sent."""

    def __init__(
        self, context: Context[ModelNode], prompt: list[Part], goes_on: bool = False
    ) -> None:
        """With `goes_on`, there may be more to say after an answer."""
        self._context, self._goes_on = context, goes_on
        self._unsent = prompt
        earlier = context.record.conversation
        self._transcript: Transcript | None = earlier.transcript if earlier else None
        self._calls: list[ToolUse] = []
        self._results: dict[int, ToolReturn] = {}
        self._turn = 0

    def preface(self, *parts: Part) -> None:
        """Puts these before all else in the next message."""
        self._unsent = [*parts, *self._unsent]

    def say(self, *parts: Part) -> None:
        """Adds these to the next message."""
        self._unsent = [*self._unsent, *parts]

    def saved(self, speaker: Speaker, has_acted: bool = False) -> SavedConversation | None:
        """What to go on from after a revision, if there are side effects not to repeat."""
        record = self._context.record
        if not self._transcript or not (has_acted or record.acted or record.conversation):
            return None
        return SavedConversation(
            transcript=self._transcript,
            speaker=speaker.name,
            inputs=self._context.task_hash,
            shelf=speaker.tooling.texts.values,
        )

    async def answer(
        self, speaker: Speaker, over: Callable[[], bool] = lambda: False
    ) -> Output | None:
        """The first reply with no tool call, or None once a round of calls has made `over` true."""
        limit = self._context.node.max_tool_iterations
        for rounds in range(limit + 1):
            await self._make_calls(speaker.tooling)
            if over():
                return None
            reply = await self._reply(speaker, [prompts.LAST_ROUND] if rounds == limit else [])
            if not reply.calls:
                return reply
        raise NodeFailure(
            f"It was still calling tools after {limit} rounds. Raise max_tool_iterations."
        )

    async def _reply(self, speaker: Speaker, also: list[str]) -> Output:
        key, tooling = f"t{self._turn}", speaker.tooling
        offered = await tooling.open(key)
        update = {
            **offered,
            "system": [*speaker.request.system, *tooling.notes],
            "speaker": speaker.name if self._goes_on or offered["toolsets"] else None,
            "transcript": self._transcript,
            "results": [self._results[number] for number in range(len(self._calls))],
            "prompt": [*self._unsent, *tooling.notices, *also],
            "shared_parts": 0 if self._transcript else speaker.request.shared_parts,
        }
        request = speaker.request.model_copy(update=update)
        reply = await self._context.ask(key, request, speaker.models)
        self._transcript, self._calls, self._results = reply.transcript, reply.calls, {}
        self._unsent, tooling.notices = [], []
        self._turn += 1
        return reply

    async def _make_calls(self, tooling: Tooling) -> None:
        async def call(number: int, use: ToolUse) -> None:
            self._results[number] = await tooling.call(f"t{self._turn}/c{number}", use)

        if left := [each for each in enumerate(self._calls) if each[0] not in self._results]:
            await together(call(*each) for each in left)

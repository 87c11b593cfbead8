"""A model and its tools, turn by turn. A new attempt goes on from the last good turn."""

from collections.abc import AsyncIterator, Callable, Iterable
from contextlib import asynccontextmanager
from dataclasses import dataclass

from smythe_temporal.engine.context import Context
from smythe_temporal.engine.failures import NodeFailure, StepFailure
from smythe_temporal.engine.together import together
from smythe_temporal.nodes.agent import condensing, prompts
from smythe_temporal.nodes.agent.briefing import system_prompt
from smythe_temporal.nodes.agent.text_tools import gives_keys, offer_text_tools
from smythe_temporal.nodes.spec import ModelNode
from smythe_temporal.spec.agents import AgentProfile
from smythe_temporal.spec.journal import Outcome, SavedConversation
from smythe_temporal.spec.steps import (
    WORTH_MOVING_BYTES,
    ModelStep,
    MoveResults,
    Output,
    Part,
    ToolReturn,
    ToolUse,
    Transcript,
    moved_note,
)
from smythe_temporal.spec.values import Input, size_of
from smythe_temporal.tools.engine_tools import Gather
from smythe_temporal.tools.workflow import KeyedTexts, Tooling

MAX_FITS = 6
"""How often one turn is shortened, at most."""


@dataclass
class Speaker:
    """One agent in a conversation, with its models and its tools."""

    name: str
    request: ModelStep
    """All that is the same in each of its turns."""
    models: list[str]
    tooling: Tooling
    answers_by_key: bool
    """An answer that is only a key stands for the text under it."""


def speaker_for(
    context: Context[ModelNode], agent: AgentProfile | None, texts: KeyedTexts
) -> Speaker:
    """Returns the speaker that an agent, or no agent, is on this node."""
    node = context.node
    request = ModelStep(
        system=system_prompt(agent.persona if agent else "", context.values, node),
        output="image" if node.draws else "text",
        output_schema=node.output_schema,
        **node.manner,
    )
    model = node.model or (agent.model if agent else None) or ""
    name = agent.name if agent else "agent"
    models, tools = [model, *node.fallback_models], agent.tools if agent else []
    tooling = Tooling(context, agent, texts)
    offer_text_tools(context, tooling, models, tools)
    if answers_by_key := gives_keys(tools):
        request.system.append(f"\n\n{prompts.KEYS}")
    return Speaker(name, request, models, tooling, answers_by_key)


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
        self._turn = self._fits = self._condensings = 0
        self._inputs = condensing.may_be_condensed(context)
        self._too_long: Outcome | None = None
        """What said so of the next turn, until that has been shortened."""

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
                if speaker.answers_by_key:
                    reply.text = speaker.tooling.texts.resolved(reply.text)
                return reply
        raise NodeFailure(
            f"It was still calling tools after {limit} rounds. Raise max_tool_iterations."
        )

    async def _reply(self, speaker: Speaker, also: list[str]) -> Output:
        """Takes the next turn, shortening the conversation for as long as it is too long."""
        tooling, may_shrink = speaker.tooling, bool(self._inputs or self._transcript)
        while True:
            if too_long := self._too_long:
                may_shrink = await self._shorten(speaker, too_long.context_tokens)
                self._too_long, self._fits = None, self._fits + 1
                if too_long.sent and not may_shrink:
                    raise StepFailure(too_long)
            request = await self._request(speaker, also)
            request.may_shrink = may_shrink
            try:
                reply = await self._context.ask(self._key(self._fits), request, speaker.models)
                break
            except StepFailure as failure:
                if failure.outcome.cause != "too_long" or not may_shrink:
                    raise
                self._too_long = failure.outcome
        self._transcript, self._calls, self._results = reply.transcript, reply.calls, {}
        self._unsent, tooling.notices = [], []
        self._turn, self._fits = self._turn + 1, 0
        return reply

    def _key(self, fits: int) -> str:
        return f"t{self._turn}/fit{fits}" if fits else f"t{self._turn}"

    async def _request(self, speaker: Speaker, also: list[str]) -> ModelStep:
        tooling = speaker.tooling
        offered = await tooling.open(f"t{self._turn}")
        update = {
            **offered,
            "system": [*speaker.request.system, *tooling.notes],
            "speaker": speaker.name if self._goes_on or offered["toolsets"] else None,
            "transcript": self._transcript,
            "results": [self._results[number] for number in range(len(self._calls))],
            "prompt": [*self._unsent, *tooling.notices, *also],
            "shared_parts": 0 if self._transcript or self._fits else speaker.request.shared_parts,
        }
        return speaker.request.model_copy(update=update)

    async def _shorten(self, speaker: Speaker, window: int | None) -> bool:
        """Takes the first way of making room that is open. False if none is."""
        if self._fits >= MAX_FITS:
            return False
        tooling = speaker.tooling
        if await self._move_old_results(tooling.texts, window) or self._move_new(tooling.texts):
            tooling.add(Gather, tooling.gather)
            return True
        return await self._condense_inputs(speaker, window)

    async def _move_old_results(self, texts: KeyedTexts, window: int | None) -> bool:
        if not self._transcript:
            return False
        # A byte for each token is about a quarter of the window, so that this is seldom needed.
        keep = window or condensing.USEFUL_CONTEXT_TOKENS
        request = MoveResults(transcript=self._transcript, keep_bytes=keep)
        moved = await self._context.step(self._key(self._fits + 1), request)
        self._transcript = moved.transcript
        texts.values.update(moved.results)
        return bool(moved.results)

    def _move_new(self, texts: KeyedTexts) -> bool:
        """Of results that the model has yet to read, the later half."""
        long = [
            n for n in sorted(self._results) if size_of(self._results[n].text) > WORTH_MOVING_BYTES
        ]
        for number in long[(len(long) + 1) // 2 :]:
            result = self._results[number]
            note = moved_note(texts.put(result.text), size_of(result.text))
            self._results[number] = result.model_copy(update={"text": note})
        return len(long) > 1

    async def _condense_inputs(self, speaker: Speaker, window: int | None) -> bool:
        given = set(self._inputs)
        inputs = [part for part in self._unsent if isinstance(part, Input) and part in given]
        # Where they are a small part of the request, that would cost money and not help.
        if 4 * condensing.weight(inputs) < (await self._request(speaker, [])).input_bound() + 4000:
            return False
        notes = await condensing.condensed(self._context, self._condensings + 1, inputs, window)
        if list(notes) == inputs:
            return False
        first = self._unsent.index(inputs[0])
        rest = [part for part in self._unsent[first:] if part not in given]
        told = [] if self._condensings else [prompts.CONDENSED.format(len(inputs))]
        self._unsent = [*self._unsent[:first], *told, *notes, *rest]
        self._inputs, self._condensings = list(notes), self._condensings + 1
        return True

    async def _make_calls(self, tooling: Tooling) -> None:
        async def call(number: int, use: ToolUse) -> None:
            if use.malformed:
                told = ToolReturn(
                    call_id=use.id, name=use.name, text=prompts.NOT_JSON, is_error=True
                )
            else:
                told = await tooling.call(f"t{self._turn}/c{number}", use)
            self._results[number] = told

        if left := [each for each in enumerate(self._calls) if each[0] not in self._results]:
            await together(call(*each) for each in left)

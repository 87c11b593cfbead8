"""Agents pass one conversation between them, along the edges that the node allows."""

import re
from collections.abc import Collection, Iterator
from functools import partial
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field

from smythe_temporal.engine.context import Context, Done
from smythe_temporal.engine.failures import NodeFailure
from smythe_temporal.nodes.agent import prompts
from smythe_temporal.nodes.agent.briefing import opening
from smythe_temporal.nodes.agent.citing import CheckedAnswer
from smythe_temporal.nodes.agent.conversation import Conversation, Speaker, closing, speaker_for
from smythe_temporal.nodes.spec import (
    TeamNode,
)
from smythe_temporal.spec.errors import BadInput, Mistake, Place, did_you_mean
from smythe_temporal.spec.steps import Output
from smythe_temporal.tools.engine_tools import Handoff, handoff_spec
from smythe_temporal.tools.workflow import KeyedTexts

END_MARKER = "FINISHED"


def _edge(value: Any) -> Any:
    if isinstance(value, dict) and value.keys() == {"from", "to"}:
        return value["from"], value["to"]
    return re.split(r"\s*(?:->|→)\s*", value.strip()) if isinstance(value, str) else value


Edge = Annotated[
    tuple[str, str], BeforeValidator(_edge, json_schema_input_type=tuple[str, str] | str)
]


class HandoffNode(TeamNode):
    """Agents pass one conversation between them, until one of them answers."""

    kind: Literal["handoff"]
    entry: str | None = None
    """The agent that starts. The first, when left out."""
    edges: list[Edge] | None = None
    """Who may hand over to whom. Anyone to anyone, when left out."""
    max_turns: int = Field(default=20, ge=1, le=1000)
    """Turns of agents in one attempt. Each handoff starts one."""

    def mistakes(self, inputs: Collection[str], at: Place) -> Iterator[Mistake]:
        yield from super().mistakes(inputs, at)
        names = self.agent_names
        places: list[tuple[Place, str | None]] = [(("entry",), self.entry)]
        places += [(("edges", n), name) for n, edge in enumerate(self.edges or ()) for name in edge]
        for place, name in places:
            if name is not None and name not in names:
                hint = did_you_mean(name, names) or " Add it to `agents`."
                yield Mistake((*at, *place), f"{name!r} is not one of this node's agents.{hint}")

    async def run(self, context: Context[Self]) -> Done:
        relay = Relay(context)
        answer = CheckedAnswer(context, relay.conversation, relay.answer)
        async with closing(relay.speakers.values()):
            output = await context.attempts(answer.get)
        return Done(output.text, conversation=relay.conversation.saved(relay.speaker))


class Relay:
    """The agents of one handoff node, and whose turn it is."""

    def __init__(self, context: Context[HandoffNode]) -> None:
        self._context, node, texts = context, context.node, KeyedTexts(context)
        team = {agent.name: agent for agent in map(context.plan.agent, node.agents)}
        self.speakers = {name: speaker_for(context, agent, texts) for name, agent in team.items()}
        for name, speaker in self.speakers.items():
            speaker.request.end_marker = END_MARKER
            allowed = [
                to for to in team if to != name and (node.edges is None or (name, to) in node.edges)
            ]
            if allowed:
                spec = handoff_spec({to: team[to].capabilities for to in allowed})
                speaker.tooling.add(Handoff, partial(self._hand_over, allowed), spec)
        self.conversation = Conversation(context, opening(context), goes_on=True)
        self._next: str | None = None
        self._message = ""
        earlier = context.record.conversation
        self._show([earlier.speaker if earlier else node.entry or next(iter(team))])

    @property
    def speaker(self) -> Speaker:
        """The agent whose turn it is."""
        return self.speakers[self._route[-1]]

    async def answer(self) -> Output:
        """Takes turns until an agent answers instead of handing over."""
        limit = self._context.node.max_turns
        for _ in range(limit):
            if self._next:
                self.conversation.say(prompts.taking_over(self._route[-1], self._next))
                self._show([*self._route, self._next])
                self._next = None
            if output := await self.conversation.answer(self.speaker, lambda: bool(self._next)):
                # An agent that only says that it is over leaves the last message as the result.
                if not (output.text or self._message):
                    self.conversation.say(prompts.SAY_THE_ANSWER)
                    continue
                return Output(text=output.text or self._message)
        raise NodeFailure(
            f"No agent answered within {limit} turns: {' → '.join(self._route[-12:])}. "
            "Tell one of them when to answer, or raise max_turns."
        )

    async def _hand_over(self, allowed: list[str], key: str, asked: Handoff) -> str:
        if self._next:
            raise BadInput(f"Refused: you have already handed over to {self._next}.")
        if asked.target_agent not in allowed:
            raise BadInput(f"Refused: you may hand over only to {', '.join(allowed)}.")
        self._next, self._message = asked.target_agent, asked.message
        return f"Handed over to {self._next}."

    def _show(self, route: list[str]) -> None:
        self._route = route
        self._context.show_route(route)

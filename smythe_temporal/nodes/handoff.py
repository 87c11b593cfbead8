"""Agents pass one conversation between them, along the edges that the node allows."""

from functools import partial

from smythe_temporal.engine.context import Context, Done
from smythe_temporal.engine.failures import NodeFailure
from smythe_temporal.nodes.agent import prompts
from smythe_temporal.nodes.agent.briefing import opening
from smythe_temporal.nodes.agent.citing import CheckedAnswer
from smythe_temporal.nodes.agent.conversation import Conversation, Speaker, closing, speaker_for
from smythe_temporal.spec.errors import BadInput
from smythe_temporal.spec.steps import Output
from smythe_temporal.tools.engine_tools import Handoff, handoff_spec
from smythe_temporal.tools.workflow import Shelf

END_MARKER = "FINISHED"


async def run(context: Context) -> Done:
    relay = Relay(context)
    answer = CheckedAnswer(context, relay.conversation, relay.answer)
    async with closing(relay.speakers.values()):
        output = await context.attempts(answer.get)
    return Done(output.text, conversation=relay.conversation.saved(relay.speaker))


class Relay:
    def __init__(self, context: Context) -> None:
        self._context, node, shelf = context, context.node, Shelf(context)
        team = {agent.name: agent for agent in map(context.plan.agent, node.agents)}
        self.speakers = {name: speaker_for(context, agent, shelf) for name, agent in team.items()}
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
        self._context.run.live.mark(self._context.path, "running").route = route

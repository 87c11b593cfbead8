"""Agents bid for the node's task. The next in line replaces a winner that fails."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from typing import Any, Literal, Self

from pydantic import Field

from smythe_temporal.engine import consent
from smythe_temporal.engine.context import Context, Done
from smythe_temporal.engine.failures import NodeFailure
from smythe_temporal.market.bidding import call_for_bids, profile_of
from smythe_temporal.market.spec import (
    DEFAULT_BUDGET,
    MAX_BIDDERS,
    PERSON,
    AuctionResult,
    Grade,
    MarketPolicy,
    Work,
)
from smythe_temporal.market.terms import next_in_line
from smythe_temporal.market.winners import Winners
from smythe_temporal.nodes.agent.briefing import opening
from smythe_temporal.nodes.spec import AgentOrName, TeamNode
from smythe_temporal.spec.agents import AgentProfile
from smythe_temporal.spec.base import digest
from smythe_temporal.spec.compiler import Compiler
from smythe_temporal.spec.errors import BadInput, Mistake, Place
from smythe_temporal.spec.gates import Panel, Question
from smythe_temporal.spec.node import Node, name_of
from smythe_temporal.spec.prices import require_prices
from smythe_temporal.spec.validation import unknown_inputs

REASONS_SHOWN = 5


class AuctionNode(TeamNode):
    """Agents bid for the task. The next in line replaces a winner that fails."""

    kind: Literal["auction"]
    category: str | None = Field(default=None, max_length=200)
    """Reputation is kept by category. The first word of the label, when left out."""
    market: MarketPolicy | None = None
    """The rules of the auction, with its `budget_per_task`."""
    judge: AgentOrName | None = None
    """Grades the winners: an agent that does not bid, an activity, or `person`."""
    grade: Grade | None = None
    """Given to every answer, in place of a judge's."""
    kwargs: dict[str, Any] = {}
    """Passed as they stand to the bidders that are Python callables."""

    @property
    def team(self) -> list[AgentProfile | str]:
        return [*self.agents, *filter(None, [self.judge])]

    @property
    def panel(self) -> Panel | None:
        """With a person as its judge, `approvers` are that gate's."""
        return super().panel if self.needs_approval or self.judge != PERSON else None

    @property
    def step_timeout_s(self) -> None:
        """Each winner gets all of `timeout_s`, or one that used it up would leave the next none."""

    def hands_on(self, child: Node) -> bool:
        return True

    def mistakes(self, inputs: Collection[str], at: Place) -> Iterator[Mistake]:
        yield from super().mistakes(inputs, at)
        yield from unknown_inputs([self.category or ""], inputs, (*at, "category"))
        if len(self.agents) > MAX_BIDDERS:
            text = f"An auction may have {MAX_BIDDERS:,} agents. Name fewer."
            yield Mistake((*at, "agents"), text)
        if self.judge and name_of(self.judge) in self.agent_names:
            text = "An agent may not judge its own work. Name another judge."
            yield Mistake((*at, "judge"), text)
        if self.judge and self.grade:
            yield Mistake((*at, "grade"), "Both `judge` and `grade` give a grade. Remove one.")
        if (self.approvers or self.quorum) and self.judge != PERSON and not self.needs_approval:
            needed = f"`judge: {PERSON}` or `needs_approval: true`"
            yield Mistake(at, f"`approvers` and `quorum` need {needed}.")

    def compiled(self, compiler: Compiler) -> Self:
        node = super().compiled(compiler)
        if self.judge and self.judge != PERSON:
            node.judge = self._member(self.judge, None, compiler)
        return node

    def _member(
        self, given: AgentProfile | str, model: str | None, compiler: Compiler
    ) -> AgentProfile | str:
        has = compiler.has_activity if given == self.judge else compiler.has_callable
        is_a_function = isinstance(given, str) and has(given) and not compiler.has_agent(given)
        return given if is_a_function else super()._member(given, model, compiler)

    def verify(self, compiler: Compiler) -> None:
        plan, models = compiler.plan, [*self.fallback_models]
        for agent in self.agents:
            if profile := profile_of(plan, agent):
                models.append(profile.model or "")
            elif not compiler.has_callable(name_of(agent)):
                raise BadInput(
                    f"Node {self.id!r} needs the agent {agent!r}, which this worker was not given. "
                    "Pass it in Market([…]), and name that Market's `swarm` with "
                    "--app MODULE:SWARM."
                )
        if self.market and self.market.budget_per_task != DEFAULT_BUDGET:
            require_prices([model for model in models if not plan.prices.get(model)])
        if self.judge and self.judge != PERSON and not profile_of(plan, self.judge):
            compiler.require_activity(self.id, name_of(self.judge), ["task", "answer"])

    async def run(self, context: Context[Self]) -> Done:
        task = Task()
        return await context.attempts(lambda: _attempt(context, task))


@dataclass
class Task:
    """What one attempt leaves to the next."""

    attempt: int = 0
    epoch: int | None = None
    left: float = 0
    """Of `budget_per_task`, which each resume renews."""
    half_done: list[str] = field(default_factory=list)


async def _attempt(context: Context[AuctionNode], task: Task) -> Done:
    request = call_for_bids(context.plan, context.node, context.values, opening(context))
    task.attempt += 1
    if task.epoch != (epoch := context.epoch_of("bids")):
        task.epoch, task.left = epoch, request.policy.budget_per_task
    request.policy = request.policy.model_copy(update={"budget_per_task": task.left})
    held = await context.step("bids", request)
    auction, at_work = held.auction, Winners(context, held, task.attempt)
    winners, places = auction.winner_ids, len(auction.winners)
    works: list[Work] = []
    output = None
    while winners:
        if task.half_done:
            question = _start_again(context, task, winners)
            declared = map(at_work.declaration_of, task.half_done)
            gate = await consent.ask_to_repeat(context, f"again/{winners[0]}", question, declared)
            if gate.verdict == "revise":
                return Done(gate.comment)
        route = [*(work.agent_id for work in works), *winners]
        context.show_route(route)
        counted = await at_work.award(winners, task.left, [w for w in works if not w.error])
        works, output = [*works, *counted.works], counted.output
        task.half_done = [id for id in winners if id in at_work.half_done]
        task.left = max(task.left - sum(max(w.price, w.cost or 0) for w in counted.works), 0)
        unfilled = places - sum(not work.error for work in works)
        winners = next_in_line(auction, route, unfilled, task.left)
    if output is None:
        raise NodeFailure(_why_not(auction, works))
    return Done(output)


def _start_again(context: Context[AuctionNode], task: Task, winners: list[str]) -> Question:
    what = "failed after tool calls that took effect"
    if any(id in context.node.agents for id in task.half_done):  # only callables are named there
        what = "did not finish, and may have had an effect or still have one"
    text = (
        f"{', '.join(task.half_done)} {what}. Approve to have "
        f"{', '.join(winners)} do the task from its start, revise with a comment to use that as "
        "its result, or reject to end the run."
    )
    name = f"{context.path}:unknown"
    return Question(name=name, kind="unknown_outcome", text=text, shown=digest(text))


def _why_not(auction: AuctionResult, works: list[Work]) -> str:
    reasons = {work.agent_id: work.error or "" for work in works} | auction.excluded
    for id in auction.ranking:
        reasons.setdefault(id, "it would cost more than is left of budget_per_task")
    listed = [f"{id}: {why.rstrip('.')[:300]}" for id, why in reasons.items()][:REASONS_SHOWN]
    more = f"; and {len(reasons) - len(listed)} more" if len(reasons) > len(listed) else ""
    return (
        f"No agent {'delivered' if works else 'could take the task'}. {'; '.join(listed)}{more}. "
        "Mend or add an agent, or raise budget_per_task."
    )

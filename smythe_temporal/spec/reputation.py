"""What agents have delivered, and how one more task changes it. Every store keeps these."""

from collections.abc import Sequence
from typing import Literal

from smythe_temporal.spec.base import Frozen, Model
from smythe_temporal.spec.market import Cost, MarketPolicy, Share

OVERALL = "*"
"""The category that counts every task of a tenant."""


class TaskOutcome(Frozen):
    agent_id: str
    won: bool = True
    """False when the agent failed."""
    quality: Share
    reward: Share
    cost: Cost | None = None
    quoted: Cost | None = None
    """What the agent itself had said that it would cost."""


class ReputationSnapshot(Frozen):
    attempts: int = 0
    wins: int = 0
    """Attempts that ended with an answer."""
    evidence: float = 0
    """The attempts, each faded by the tasks that have come since."""
    avg_quality: float = 0
    avg_reward: float = 0
    avg_cost: float | None = None
    avg_overrun: float = 0
    """By how much its cost has passed its own bids."""

    @property
    def quality_alpha(self) -> float:
        return 1 + self.evidence * self.avg_reward

    @property
    def quality_beta(self) -> float:
        return 1 + self.evidence * (1 - self.avg_reward)

    def after(self, outcome: TaskOutcome, learning_rate: float) -> "ReputationSnapshot":
        # A plain mean while evidence is scarce or stale, so that the first results count in full.
        rate = max(learning_rate, 1 / (self.evidence + 1))

        def moved(average: float | None, value: float) -> float:
            return value if average is None else average + rate * (value - average)

        cost, overrun = self.avg_cost, self.avg_overrun
        if outcome.cost is not None:
            cost = moved(cost, outcome.cost)
            if outcome.quoted is not None:
                overrun = moved(overrun, outcome.cost - outcome.quoted)
        return ReputationSnapshot(
            attempts=self.attempts + 1,
            wins=self.wins + outcome.won,
            evidence=self.evidence + 1,
            avg_quality=moved(self.avg_quality, outcome.quality),
            avg_reward=moved(self.avg_reward, outcome.reward),
            avg_cost=cost,
            avg_overrun=overrun,
        )


UNKNOWN = ReputationSnapshot()


class Standings(Model):
    """One category of one tenant."""

    version: Literal[1] = 1
    tasks: int = 0
    agents: dict[str, ReputationSnapshot] = {}

    def of(self, agent_id: str) -> ReputationSnapshot:
        return self.agents.get(agent_id, UNKNOWN)

    def after(self, outcomes: Sequence[TaskOutcome], policy: MarketPolicy) -> "Standings":
        agents = {
            id: each.model_copy(update={"evidence": each.evidence * policy.decay})
            for id, each in self.agents.items()
        }
        for outcome in outcomes:
            before = agents.get(outcome.agent_id, UNKNOWN)
            agents[outcome.agent_id] = before.after(outcome, policy.learning_rate)
        return Standings(tasks=self.tasks + 1, agents=agents)

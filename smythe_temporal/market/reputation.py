"""What agents have delivered, and how one more task changes it. Every store keeps these."""

from collections.abc import Sequence
from typing import Literal

from pydantic import Field

from smythe_temporal.market.spec import Cost, MarketPolicy, Share
from smythe_temporal.spec.base import Frozen, Model

OVERALL = "*"
"""The category that counts every task of a tenant."""
REJECTIONS_KEPT = 200


class TaskOutcome(Frozen):
    agent_id: str
    won: bool = True
    """False when the agent failed."""
    quality: Share
    reward: Share
    cost: Cost | None = None
    quoted: Cost | None = None
    """What the agent itself had said that it would cost."""
    answer_id: str | None = None
    """Replaces a provisional outcome that had the same id."""
    provisional: bool = False
    """A rejection, with no quality or reward, that a later grade may replace."""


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

    def weight_of_next(self, learning_rate: float) -> float:
        """The share of the averages that one more outcome takes."""
        # A plain mean while evidence is scarce or stale, so that the first results count in full.
        return max(learning_rate, 1 / (self.evidence + 1))

    def regraded(self, outcome: TaskOutcome, weight: float) -> "ReputationSnapshot":
        """As if a rejection that now has this weight in the averages had been `outcome`."""
        changes = {
            "wins": self.wins + outcome.won,
            "avg_quality": self.avg_quality + weight * outcome.quality,
            "avg_reward": self.avg_reward + weight * outcome.reward,
        }
        return self.model_copy(update=changes)

    def after(self, outcome: TaskOutcome, learning_rate: float) -> "ReputationSnapshot":
        rate = self.weight_of_next(learning_rate)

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


class Rejection(Frozen):
    """A provisional outcome, with the share of its agent's averages that it still has."""

    agent_id: str
    weight: float


class Standings(Model):
    """One category of one tenant."""

    version: Literal[1] = 1
    tasks: int = 0
    agents: dict[str, ReputationSnapshot] = {}
    rejections: dict[str, Rejection] = Field(default={}, exclude_if=lambda found: not found)
    """The latest ones that may yet be replaced, by answer."""

    def of(self, agent_id: str) -> ReputationSnapshot:
        return self.agents.get(agent_id, UNKNOWN)

    def after(self, outcomes: Sequence[TaskOutcome], policy: MarketPolicy) -> "Standings":
        """With one more task, or with the last grades of a task that has been counted."""
        new = Standings(tasks=self.tasks, agents=self.agents, rejections=self.rejections)
        if not any(outcome.answer_id in self.rejections for outcome in outcomes):
            new.tasks += 1
            for id, each in self.agents.items():
                new.agents[id] = each.model_copy(update={"evidence": each.evidence * policy.decay})
        for outcome in outcomes:
            new._count(outcome, policy.learning_rate)
        new.rejections = dict(list(new.rejections.items())[-REJECTIONS_KEPT:])
        return new

    def _count(self, outcome: TaskOutcome, learning_rate: float) -> None:
        id, before = outcome.agent_id, self.of(outcome.agent_id)
        if earlier := self.rejections.pop(outcome.answer_id or "", None):
            weight = earlier.weight
            self.agents[id] = before.regraded(outcome, weight)
        else:
            weight = before.weight_of_next(learning_rate)
            self.agents[id] = before.after(outcome, learning_rate)
            for answer, each in self.rejections.items():
                if each.agent_id == id:
                    self.rejections[answer] = Rejection(
                        agent_id=id, weight=each.weight * (1 - weight)
                    )
        if outcome.answer_id and outcome.provisional:
            self.rejections[outcome.answer_id] = Rejection(agent_id=id, weight=weight)

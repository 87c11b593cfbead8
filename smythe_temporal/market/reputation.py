"""What agents have delivered, how one more task changes it, and the stores that keep it."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from secrets import token_hex
from typing import Any, Literal

from pydantic import Field

from smythe_temporal.market.spec import Cost, MarketPolicy, Share
from smythe_temporal.spec.base import Frozen, Model
from smythe_temporal.spec.parsing import parse
from smythe_temporal.storage.redis import Redis

OVERALL = "*"
"""The category that counts every task of a tenant."""
REJECTIONS_KEPT = 200


class TaskOutcome(Frozen):
    """How one agent did on one task."""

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
    """One agent's record in one category."""

    attempts: int = 0
    """How many tasks it has been given."""
    wins: int = 0
    """Attempts that ended with an answer."""
    evidence: float = 0
    """The attempts, each faded by the tasks that have come since."""
    avg_quality: float = 0
    """The moving average of its grades, from 0 to 1."""
    avg_reward: float = 0
    """The moving average of its rewards, by which the market ranks it."""
    avg_cost: float | None = None
    """The moving average of its costs. None until one is known."""
    avg_overrun: float = 0
    """By how much its cost has passed its own bids."""

    @property
    def quality_alpha(self) -> float:
        """The weight of success in the Beta distribution of its reward."""
        return 1 + self.evidence * self.avg_reward

    @property
    def quality_beta(self) -> float:
        """The weight of failure in the Beta distribution of its reward."""
        return 1 + self.evidence * (1 - self.avg_reward)

    def weight_of_next(self, learning_rate: float) -> float:
        """The share of the averages that one more outcome takes."""
        # A plain mean while evidence is scarce or stale, so that the first results count in full.
        return max(learning_rate, 1 / (self.evidence + 1))

    def regraded(self, outcome: TaskOutcome, weight: float) -> "ReputationSnapshot":
        """Returns the record as if a rejection, which now has this weight, had been `outcome`."""
        changes = {
            "wins": self.wins + outcome.won,
            "avg_quality": self.avg_quality + weight * outcome.quality,
            "avg_reward": self.avg_reward + weight * outcome.reward,
        }
        return self.model_copy(update=changes)

    def after(self, outcome: TaskOutcome, learning_rate: float) -> "ReputationSnapshot":
        """Returns the record with one more outcome."""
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
    """Every agent's record in one category of one tenant."""

    version: Literal[1] = 1
    tasks: int = 0
    agents: dict[str, ReputationSnapshot] = {}
    rejections: dict[str, Rejection] = Field(default={}, exclude_if=lambda found: not found)
    """The latest ones that may yet be replaced, by answer."""

    def of(self, agent_id: str) -> ReputationSnapshot:
        """Returns an agent's record, which is empty for a newcomer."""
        return self.agents.get(agent_id, UNKNOWN)

    def after(self, outcomes: Sequence[TaskOutcome], policy: MarketPolicy) -> "Standings":
        """Returns the standings with one more task, or with the last grades of a counted one."""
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


Change = Callable[[Standings], Standings]


class ReputationStore(ABC):
    """A keeper of reputation, by tenant, category and agent.

    A store only has to make one change atomically. Its methods block, and raise `StoreError` while
    the store cannot be used.
    """

    @abstractmethod
    def standings(self, category: str = OVERALL, *, tenant: str = "default") -> Standings:
        """Returns every agent's record in a category, or overall."""

    @abstractmethod
    def _apply(
        self, tenant: str, categories: Sequence[str], key: str | None, change: Change
    ) -> bool:
        """Changes all the categories or none. False when `key` has been applied before."""

    def get(
        self, agent_id: str, task_category: str = OVERALL, *, tenant: str = "default"
    ) -> ReputationSnapshot:
        """Returns one agent's record in a category, or overall."""
        return self.standings(task_category, tenant=tenant).of(agent_id)

    def record(
        self,
        category: str,
        outcomes: Sequence[TaskOutcome],
        policy: MarketPolicy,
        *,
        tenant: str = "default",
        key: str | None = None,
    ) -> bool:
        """Counts one task, once for each `key`."""
        categories = sorted({OVERALL, category})
        return self._apply(tenant, categories, key, lambda old: old.after(outcomes, policy))

    def record_outcome(
        self,
        agent_id: str,
        task_category: str,
        *,
        quality: float,
        cost: float | None = None,
        reward: float | None = None,
        won: bool = True,
        policy: MarketPolicy | None = None,
        tenant: str = "default",
        key: str | None = None,
    ) -> bool:
        """Counts a result that was graded outside a run, once for each `key`."""
        given = {"agent_id": agent_id, "won": won, "quality": quality, "cost": cost}
        outcome = parse(TaskOutcome, {**given, "reward": quality if reward is None else reward})
        policy = policy or MarketPolicy()
        return self.record(task_category, [outcome], policy, tenant=tenant, key=key)


class RedisReputation(ReputationStore):
    """A reputation store in Redis."""

    def __init__(self, url: str, *, prefix: str = "smythe") -> None:
        self._redis = Redis(url, prefix)

    def standings(self, category: str = OVERALL, *, tenant: str = "default") -> Standings:
        """Returns every agent's record in a category, or overall."""
        with self._redis.client() as client:
            found = client.hget(self._redis.key("reputation", tenant), category)
        return Standings.model_validate_json(found or "{}")

    def _apply(
        self, tenant: str, categories: Sequence[str], key: str | None, change: Change
    ) -> bool:
        standings, counted = (self._redis.key(name, tenant) for name in ("reputation", "counted"))
        # The client also starts again when a reply is lost, so every change needs a key.
        key = token_hex(16) if key is None else key

        def attempt(pipe: Any) -> bool:
            if pipe.sismember(counted, key):
                return False
            found = zip(categories, pipe.hmget(standings, categories), strict=True)
            new = {name: change(Standings.model_validate_json(old or "{}")) for name, old in found}
            pipe.multi()
            pipe.hset(standings, mapping={name: new[name].model_dump_json() for name in new})
            pipe.sadd(counted, key)
            return True

        with self._redis.client() as client:
            # Starts again whenever another worker has written in between.
            return bool(client.transaction(attempt, standings, value_from_callable=True))

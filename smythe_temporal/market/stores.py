"""Reputation by tenant, category and agent. A store only has to make one change atomically."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence

from smythe_temporal.market.reputation import OVERALL, ReputationSnapshot, Standings, TaskOutcome
from smythe_temporal.market.spec import MarketPolicy
from smythe_temporal.spec.parsing import parse

Change = Callable[[Standings], Standings]


class ReputationStore(ABC):
    """Its methods block, and raise `StoreError` while the store cannot be used."""

    @abstractmethod
    def standings(self, category: str = OVERALL, *, tenant: str = "default") -> Standings: ...

    @abstractmethod
    def _apply(
        self, tenant: str, categories: Sequence[str], key: str | None, change: Change
    ) -> bool:
        """Changes all the categories or none. False when `key` has been applied before."""

    def get(
        self, agent_id: str, task_category: str = OVERALL, *, tenant: str = "default"
    ) -> ReputationSnapshot:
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
        """For a result that was graded outside a run."""
        given = {"agent_id": agent_id, "won": won, "quality": quality, "cost": cost}
        outcome = parse(TaskOutcome, {**given, "reward": quality if reward is None else reward})
        policy = policy or MarketPolicy()
        return self.record(task_category, [outcome], policy, tenant=tenant, key=key)

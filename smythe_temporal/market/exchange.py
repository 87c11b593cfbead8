"""A worker's side of the market: its callable agents, and where reputation is kept."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from statistics import fmean
from typing import TYPE_CHECKING, Any, Protocol

from smythe_temporal.market.coalitions import CoalitionFormer
from smythe_temporal.market.registry import AgentRegistry
from smythe_temporal.market.reputation import OVERALL
from smythe_temporal.market.stores import ReputationStore
from smythe_temporal.spec.errors import BadInput
from smythe_temporal.spec.tools import Declaration
from smythe_temporal.tools.calling import run_callable
from smythe_temporal.tools.python import options_of

if TYPE_CHECKING:
    from smythe_temporal.storage.database import Database

Function = Callable[..., Any]


class Metrics(Protocol):
    def record(self, name: str, value: float, labels: Mapping[str, str]) -> None: ...


class LocalAgentClient:
    """A function, or an executor: an object with `arun`, `ainvoke`, `run` or `invoke`."""

    def __init__(self, executor: Any) -> None:
        methods = (getattr(executor, name, None) for name in ("arun", "ainvoke", "run", "invoke"))
        self._run: Function = next(filter(callable, methods), executor)
        self._bid: Function | None = getattr(executor, "bid", None)
        if not callable(self._run):
            raise BadInput(
                f"{repr(executor)[:80]} cannot be an agent. Give a function, an object with "
                "`run` or `invoke`, an Agent, or AgentMetadata with a client."
            )
        if options_of(self._bid).declaration.needs_approval:
            raise BadInput(
                f"The `bid` of {type(executor).__name__!r} needs approval, but every agent is "
                "asked for its bid. Put the mark on the method that does the work."
            )
        outer, inner = (options_of(each).declaration for each in (executor, self._run))
        self.declared = Declaration(**{key: value or getattr(outer, key) for key, value in inner})

    @property
    def bids(self) -> bool:
        return callable(self._bid)

    def takes(self, keyword: str) -> bool:
        return _takes(self._run, keyword)

    async def run(self, task: str, /, **kwargs: Any) -> Any:
        return await _call(self._run, task, kwargs)

    async def bid(self, task: str, /, **kwargs: Any) -> Any:
        return await _call(self._bid, task, kwargs) if self._bid else None


async def _call(function: Function, task: str, kwargs: Mapping[str, Any]) -> Any:
    """Agents differ in what they take, and none should lose a task for that."""
    taken = {name: value for name, value in kwargs.items() if _takes(function, name)}
    return await run_callable(partial(function, task, **taken))


def _takes(function: Function, keyword: str) -> bool:
    try:
        inspect.signature(function).bind_partial("", **{keyword: None})
    except (TypeError, ValueError):
        return False
    return True


@dataclass
class Exchange:
    database: Callable[[], "Database"]
    store: ReputationStore | None = None
    """The database holds reputation when this is None."""
    registry: AgentRegistry = field(default_factory=AgentRegistry)
    clients: dict[str, LocalAgentClient] = field(default_factory=dict)
    former: CoalitionFormer = field(default_factory=CoalitionFormer)
    metrics: Metrics | None = None

    @property
    def reputation(self) -> ReputationStore:
        if self.store is None:
            from smythe_temporal.market.sql_store import Reputation

            return Reputation(self.database())
        return self.store

    def merits(self, tenant: str, categories: Sequence[str]) -> dict[str, float]:
        """Each agent's mean reward in these categories, or overall where it has none in them."""
        overall = self.reputation.standings(OVERALL, tenant=tenant).agents
        named = [self.reputation.standings(each, tenant=tenant).agents for each in categories]
        return {
            id: fmean([each[id].avg_reward for each in named if id in each] or [record.avg_reward])
            for id, record in overall.items()
        }

"""A worker's side of the market: which agents are alive, and how to call them."""

import inspect
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from statistics import fmean
from typing import TYPE_CHECKING, Any, Protocol

from smythe_temporal.market.auction import CoalitionFormer
from smythe_temporal.market.reputation import OVERALL, ReputationStore
from smythe_temporal.market.spec import AgentMetadata
from smythe_temporal.spec.errors import BadInput, did_you_mean
from smythe_temporal.spec.tools import Declaration
from smythe_temporal.storage.redis import Redis
from smythe_temporal.tools.calling import run_callable
from smythe_temporal.tools.python import options_of

Function = Callable[..., Any]


class AgentRegistry:
    """The agents that may bid, kept in this process.

    An agent that has sent a heartbeat is healthy for `stale_timeout` seconds after its last.
    """

    def __init__(self, stale_timeout: float = 30) -> None:
        self.stale_timeout = stale_timeout
        self._agents: dict[str, AgentMetadata] = {}

    def register(self, agent: AgentMetadata) -> AgentMetadata:
        """Adds an agent, in place of any with the same id."""
        self._agents[agent.id] = agent
        return agent

    def unregister(self, agent_id: str) -> bool:
        """Removes an agent, and returns whether it was there."""
        return self._agents.pop(agent_id, None) is not None

    def get(self, agent_id: str) -> AgentMetadata | None:
        """Returns the agent with this id, or None."""
        return self._agents.get(agent_id)

    def list(self) -> Sequence[AgentMetadata]:
        """Returns every agent, healthy or not."""
        return [*self._agents.copy().values()]

    def require(self, agent_id: str) -> AgentMetadata:
        """Returns the agent with this id, or raises `BadInput`."""
        if agent := self.get(agent_id):
            return agent
        hint = did_you_mean(agent_id, (each.id for each in self.list())) or " Register it first."
        raise BadInput(f"There is no agent {agent_id!r}.{hint}")

    def heartbeat(self, agent_id: str, timestamp: float | None = None) -> AgentMetadata:
        """Records that an agent is alive, now or at a Unix time."""
        at = time.time() if timestamp is None else timestamp
        return self.register(self.require(agent_id).model_copy(update={"last_heartbeat": at}))

    def is_healthy(self, agent_id: str) -> bool:
        """Whether the agent is registered and its heartbeat has not stopped."""
        agent = self.get(agent_id)
        return agent is not None and self._is_alive(agent)

    def discover(
        self,
        *,
        tools: Iterable[str] | None = None,
        tags: Iterable[str] | None = None,
        min_capacity: int | None = None,
        healthy_only: bool = True,
    ) -> Sequence[AgentMetadata]:
        """Returns the agents that have all of `tools` and all of `tags`."""
        needed, marked = _names(tools), _names(tags)
        return [
            agent
            for agent in self.list()
            if needed <= {*agent.tools} and marked <= {*agent.tags}
            if agent.capacity >= (min_capacity or 0)
            if not healthy_only or self._is_alive(agent)
        ]

    def prune_stale(self) -> Sequence[str]:
        """Removes the agents whose heartbeat has stopped, and returns their ids."""
        stale = [agent.id for agent in self.list() if not self._is_alive(agent)]
        return [id for id in stale if self.unregister(id)]

    def _is_alive(self, agent: AgentMetadata) -> bool:
        last = agent.last_heartbeat
        return last is None or time.time() - last <= self.stale_timeout


class RedisAgentRegistry(AgentRegistry):
    """An `AgentRegistry` that processes share through Redis."""

    def __init__(self, url: str, *, prefix: str = "smythe", stale_timeout: float = 30) -> None:
        super().__init__(stale_timeout)
        self._redis = Redis(url, prefix)
        self._key = self._redis.key("agents")

    def register(self, agent: AgentMetadata) -> AgentMetadata:
        """Adds an agent, in place of any with the same id."""
        with self._redis.client() as client:
            client.hset(self._key, agent.id, agent.model_dump_json())
        return agent

    def unregister(self, agent_id: str) -> bool:
        """Removes an agent, and returns whether it was there."""
        with self._redis.client() as client:
            return bool(client.hdel(self._key, agent_id))

    def get(self, agent_id: str) -> AgentMetadata | None:
        """Returns the agent with this id, or None."""
        with self._redis.client() as client:
            found = client.hget(self._key, agent_id)
        return AgentMetadata.model_validate_json(found) if found else None

    def list(self) -> Sequence[AgentMetadata]:
        """Returns every agent, in order of id."""
        with self._redis.client() as client:
            found = client.hgetall(self._key)
        return [AgentMetadata.model_validate_json(found[id]) for id in sorted(found)]


def _names(given: Iterable[str] | None) -> set[str]:
    return {given} if isinstance(given, str) else {*(given or ())}


if TYPE_CHECKING:
    from smythe_temporal.storage.database import Database


class MetricsRecorder(Protocol):
    """A receiver of the market's measurements."""

    def record(self, name: str, value: float, labels: Mapping[str, str]) -> None:
        """Takes one measurement, such as `market.bids`."""


class LocalAgentClient:
    """A callable agent: a function, or an object with `arun`, `ainvoke`, `run` or `invoke`."""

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
        """Whether the agent has a `bid` method."""
        return callable(self._bid)

    def takes(self, keyword: str) -> bool:
        """Whether the agent accepts this keyword."""
        return _takes(self._run, keyword)

    async def run(self, task: str, /, **kwargs: Any) -> Any:
        """Has the agent do a task, with those of the keywords that it accepts."""
        return await _call(self._run, task, kwargs)

    async def bid(self, task: str, /, **kwargs: Any) -> Any:
        """Returns what the agent bids for a task, or None if it does not."""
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
class MarketServices:
    """All that a worker needs to hold auctions: its callable agents, and their reputation."""

    database: Callable[[], "Database"]
    store: ReputationStore | None = None
    """The database holds reputation when this is None."""
    registry: AgentRegistry = field(default_factory=AgentRegistry)
    clients: dict[str, LocalAgentClient] = field(default_factory=dict)
    former: CoalitionFormer = field(default_factory=CoalitionFormer)
    metrics: MetricsRecorder | None = None

    @property
    def reputation(self) -> ReputationStore:
        """The store that was given, or else the one in the database."""
        if self.store is None:
            from smythe_temporal.market.reputation_sql import Reputation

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

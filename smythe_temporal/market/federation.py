"""Sends each task to one of a registry's agents: in turn, by capacity, by cost or by auction."""

import asyncio
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import count
from typing import Any

from smythe_temporal.market.api import Market
from smythe_temporal.market.bidders import AgentRegistry
from smythe_temporal.market.spec import AgentMetadata, MarketPolicy, RoutingStrategy
from smythe_temporal.spec.base import respell
from smythe_temporal.spec.errors import BadInput

Strategy = RoutingStrategy | str


class AgentFederation:
    """A registry's agents, with a strategy that routes each task to one of them.

    Every task is a run of `self.market`, so it is durable and builds reputation however routed.

    `options` are those of `Market`.
    """

    def __init__(
        self,
        registry: AgentRegistry | None = None,
        *,
        clients: Mapping[str, Any] | None = None,
        default_strategy: Strategy = RoutingStrategy.ROUND_ROBIN,
        **options: Any,
    ) -> None:
        self.market = Market(registry=registry, clients=clients, **options)
        self.registry = self.market.registry
        self.default_strategy = _strategy(default_strategy)
        self._selector = AgentSelector()

    def register_agent(self, agent: Any, *, client: Any = None) -> AgentMetadata:
        """Adds an agent, as `Market.register_agent` does."""
        return self.market.register_agent(agent, client=client)

    def unregister_agent(self, agent_id: str) -> bool:
        """Removes an agent, and returns whether it was registered."""
        return self.market.unregister_agent(agent_id)

    def add_client(self, agent_id: str, client: Any) -> None:
        """Gives a registered agent the function or object that does its work."""
        self.market.add_client(agent_id, client)

    def discover(self, **filters: Any) -> Sequence[AgentMetadata]:
        """Returns the agents that pass the filters of `AgentRegistry.discover`."""
        return self.registry.discover(**filters)

    def select_agent(self, *, strategy: Strategy | None = None, **filters: Any) -> AgentMetadata:
        """Picks an agent without running a task. That counts as its turn."""
        how = _strategy(strategy or self.default_strategy)
        return self._selector.choose(self.market.candidates(**filters), how)

    async def run(
        self,
        task: str,
        *,
        agent_id: str | None = None,
        strategy: Strategy | None = None,
        market: MarketPolicy | None = None,
        tools: Iterable[str] | None = None,
        tags: Iterable[str] | None = None,
        min_capacity: int | None = None,
        **kwargs: Any,
    ) -> Any:
        """Routes a task and runs it.

        Returns a `MarketResult` under the `market` strategy, and otherwise what the agent returned.
        """
        how = _strategy(strategy or self.default_strategy)
        if agent_id is None:
            filters = {"tools": tools, "tags": tags, "min_capacity": min_capacity}
            agents = await asyncio.to_thread(self.market.candidates, **filters)
        else:
            agents = [await asyncio.to_thread(self.registry.require, agent_id)]
        if how is RoutingStrategy.MARKET:
            return await self.market.execute(task, candidates=agents, market=market, **kwargs)
        chosen = self._selector.choose(agents, how)
        with self._selector.occupying(chosen.id):
            result = await self.market.execute(task, candidates=[chosen], market=market, **kwargs)
        return result.output


def _strategy(name: Strategy) -> RoutingStrategy:
    try:
        return RoutingStrategy(respell(name))
    except ValueError:
        known = ", ".join(RoutingStrategy)
        raise BadInput(f"There is no routing strategy {name!r}. Use one of: {known}.") from None


class AgentSelector:
    """The choice of an agent with no auction.

    Every tie goes to the agent that has waited longest, so turns hold under any filter.
    """

    def __init__(self) -> None:
        self._turns = count(1)
        self._last_turn: Counter[str] = Counter()
        self._in_flight: Counter[str] = Counter()

    def choose(self, agents: Sequence[AgentMetadata], strategy: RoutingStrategy) -> AgentMetadata:
        """Picks one of the agents, and counts that as its turn."""
        if strategy is RoutingStrategy.MARKET:
            raise BadInput(
                "A market cannot select an agent without running the task, which settles the "
                'bids. Call run(task, strategy="market").'
            )

        def rank(agent: AgentMetadata) -> tuple[float, ...]:
            free = agent.capacity - self._in_flight[agent.id]
            preference = {
                RoutingStrategy.ROUND_ROBIN: (),
                RoutingStrategy.CAPACITY_AWARE: (-free,),
                RoutingStrategy.COST_AWARE: (free <= 0, agent.cost_multiplier),
            }
            return (*preference[strategy], self._last_turn[agent.id])

        chosen = min(agents, key=rank)
        self._last_turn[chosen.id] = next(self._turns)
        return chosen

    @contextmanager
    def occupying(self, agent_id: str) -> Iterator[None]:
        """Counts a task against the agent's capacity while the block runs."""
        self._in_flight[agent_id] += 1
        try:
            yield
        finally:
            self._in_flight[agent_id] -= 1

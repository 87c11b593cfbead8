"""Choosing an agent with no auction."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import count

from smythe_temporal.market.spec import AgentMetadata, RoutingStrategy
from smythe_temporal.spec.errors import BadInput


class Router:
    """Every tie goes to the agent that has waited longest, so turns hold under any filter."""

    def __init__(self) -> None:
        self._turns = count(1)
        self._last_turn: Counter[str] = Counter()
        self._in_flight: Counter[str] = Counter()

    def choose(self, agents: Sequence[AgentMetadata], strategy: RoutingStrategy) -> AgentMetadata:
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
        self._in_flight[agent_id] += 1
        try:
            yield
        finally:
            self._in_flight[agent_id] -= 1

"""Tasks put out to tender. Each is a run with one `auction` node."""

import asyncio
import json
from collections import deque
from collections.abc import Callable, Iterable, Mapping
from copy import copy
from dataclasses import replace
from itertools import count
from typing import Any

from smythe_temporal.client.following import telling_of_gates
from smythe_temporal.client.handle import AsyncRunHandle
from smythe_temporal.client.submission import Amount, RunOptions
from smythe_temporal.client.swarm import Swarm
from smythe_temporal.market import results as market_results
from smythe_temporal.market.activities import take_bids
from smythe_temporal.market.bidding import call_for_bids, metadata_of
from smythe_temporal.market.coalitions import CoalitionFormer
from smythe_temporal.market.exchange import Exchange, LocalAgentClient, Metrics
from smythe_temporal.market.registry import AgentRegistry
from smythe_temporal.market.results import NODE, MarketResult
from smythe_temporal.market.spec import AgentMetadata, AuctionResult, MarketPolicy
from smythe_temporal.market.stores import ReputationStore
from smythe_temporal.market.workflow import AuctionNode
from smythe_temporal.nodes.activity.activities import by_name
from smythe_temporal.spec.agents import Agent, AgentProfile
from smythe_temporal.spec.errors import BadInput, did_you_mean
from smythe_temporal.spec.graph import ExecutionGraph
from smythe_temporal.spec.node import Node
from smythe_temporal.spec.parsing import parse
from smythe_temporal.spec.request import RunRequest
from smythe_temporal.spec.state import RunFailed
from smythe_temporal.spec.values import escape
from smythe_temporal.worker.compiling import make_plan

TRACE_LENGTH = 10_000

Judge = Agent | AgentProfile | str | Callable[[str, str], Any]


class Market:
    """`swarm` gives the model, tools and budget. `self.swarm` is a copy that has the agents too."""

    def __init__(
        self,
        agents: Iterable[Any] | None = None,
        *,
        market: MarketPolicy | None = None,
        registry: AgentRegistry | None = None,
        clients: Mapping[str, Any] | None = None,
        reputation: ReputationStore | None = None,
        metrics: Metrics | None = None,
        judge: Judge | None = None,
        coalition_former: CoalitionFormer | None = None,
        swarm: Swarm | None = None,
    ) -> None:
        self.market = parse(MarketPolicy, market or {})
        self.registry = registry or AgentRegistry()
        self.swarm = copy(swarm) if swarm else Swarm()
        former, database = coalition_former or CoalitionFormer(), self.swarm.settings.database
        self._exchange = Exchange(database, reputation, self.registry, {}, former, metrics)
        functions = _judge_by_name(judge) if callable(judge) else {}
        self._judge = next(iter(functions), None) or _as_written(judge)
        activities = {**self.swarm.toolbox.activities, **functions}
        self.swarm.toolbox = replace(
            self.swarm.toolbox, exchange=self._exchange, activities=activities
        )
        self._profiles: dict[str, AgentProfile] = {}
        self._trace: deque[AuctionResult] = deque(maxlen=TRACE_LENGTH)
        for id, client in (clients or {}).items():
            self.add_client(id, client)
        for agent in agents or ():
            self.register_agent(agent)

    @property
    def reputation(self) -> ReputationStore:
        return self._exchange.reputation

    def register_agent(self, agent: Any, *, client: Any = None) -> AgentMetadata:
        if isinstance(agent, Agent | AgentProfile):
            profile = _as_written(agent)
            self._profiles[profile.name], agent = profile, metadata_of(profile)
        elif not isinstance(agent, AgentMetadata):
            client, agent = agent, self._describe(agent)
        if client is not None:
            self.add_client(agent.id, client)
        return self.registry.register(agent)

    def unregister_agent(self, agent_id: str) -> bool:
        """Its reputation stays, and so does its client, for a task that it has already won."""
        self._profiles.pop(agent_id, None)
        return self.registry.unregister(agent_id)

    def add_client(self, agent_id: str, client: Any) -> None:
        wrapped = client if isinstance(client, LocalAgentClient) else LocalAgentClient(client)
        self._exchange.clients[agent_id] = wrapped

    def candidates(self, **filters: Any) -> list[AgentMetadata]:
        """The agents that pass the registry's filters and that this process can reach."""
        found = self.registry.discover(**filters)
        if able := [a for a in found if a.id in self._profiles or a.id in self._exchange.clients]:
            return able
        if found:
            raise BadInput(f"The agent {found[0].id!r} has no client. Give it one: add_client().")
        asked = ", ".join(f"{key}={value!r}" for key, value in filters.items() if value)
        raise BadInput(f"No healthy agent fits{asked and f' {asked}'}. Register one that does.")

    async def execute(
        self,
        task: str,
        *,
        task_category: str | None = None,
        tools: Iterable[str] | None = None,
        tags: Iterable[str] | None = None,
        reward: float | None = None,
        quality: float | None = None,
        candidates: Iterable[AgentMetadata | str] | None = None,
        market: MarketPolicy | None = None,
        timeout_s: float | None = None,
        max_tokens: int | None = None,
        **kwargs: Any,
    ) -> MarketResult:
        """Other keywords are options of the run, such as `id` and `tenant`, or go to the agents.

        Raises `RunFailed` unless an agent delivers.
        """
        options: Any = {key: kwargs.pop(key) for key in RunOptions.__annotations__ if key in kwargs}
        ids = await self._ids(candidates, tools=tools, tags=tags)
        keys: dict[str, Any] = {
            "market": market or self.market,
            "timeout_s": timeout_s,
            "max_tokens": max_tokens,
        }
        if quality is not None or reward is not None:
            keys |= {"grade": {"quality": quality, "reward": reward}, "judge": None}
        graph = self._graph(task, task_category, ids, kwargs, keys)
        return await self._see_through(await self.swarm.start_async(graph, **options))

    run = execute

    async def resume(self, id: str, max_budget_usd: Amount | None = None) -> MarketResult:
        return await self._see_through(await self.swarm.reopen(id, max_budget_usd))

    async def auction(
        self,
        task: str,
        candidates: Iterable[AgentMetadata | str] | None = None,
        *,
        task_category: str | None = None,
        tenant: str = "default",
    ) -> AuctionResult:
        """Who would win. It takes bids, but starts no run and changes no reputation."""
        graph = self._graph(task, task_category, await self._ids(candidates), {}, {})
        request = parse(RunRequest, {"graph": graph, "tenant": tenant})
        plan = await asyncio.to_thread(make_plan, request, self.swarm.toolbox)
        [node] = plan.graph.nodes
        assert isinstance(node, AuctionNode)
        step = call_for_bids(plan, node, {}, [task])
        return (await take_bids(self._exchange, step, task, task, task_category or "")).auction

    def trace(self) -> list[AuctionResult]:
        """The latest tasks that ended through this object, oldest first."""
        return list(self._trace)

    def trace_to_mermaid(self) -> str:
        return market_results.mermaid(self._trace)

    def _describe(self, agent: Any) -> AgentMetadata:
        names = (getattr(agent, key, None) for key in ("id", "name", "__name__"))
        name = next((each for each in names if isinstance(each, str)), type(agent).__name__)
        name, own = name.strip("<>"), self._exchange.clients.keys() | self._profiles.keys()
        ids = (f"{name}-{number}" if number > 1 else name for number in count(1))
        # The same agent in another process has the same id, so only this one's agents count.
        id = next(each for each in ids if each not in own or not self.registry.get(each))
        return parse(AgentMetadata, {"id": id})

    async def _ids(self, given: Iterable[AgentMetadata | str] | None, **filters: Any) -> list[str]:
        if given is None:
            given = await asyncio.to_thread(self.candidates, **filters)
        if ids := [agent if isinstance(agent, str) else agent.id for agent in given]:
            return ids
        raise BadInput("`candidates` is empty. Name an agent, or leave it out to let all bid.")

    def _graph(
        self,
        task: str,
        category: str | None,
        ids: list[str],
        kwargs: dict[str, Any],
        keys: Mapping[str, Any],
    ) -> ExecutionGraph:
        if not isinstance(task, str) or not task.strip():
            raise BadInput("The task must be text that says what to do.")
        self._check_keywords(kwargs)
        node = {
            "id": NODE,
            "kind": "auction",
            "label": escape(task),
            "category": category and escape(category),
            "agents": [self._profiles.get(id, id) for id in sorted(ids)],
            "market": self.market,
            "judge": self._judge,
            "kwargs": kwargs,
        }
        return ExecutionGraph(nodes=[parse(Node, {**node, **keys})])

    def _check_keywords(self, kwargs: Mapping[str, Any]) -> None:
        for name, value in kwargs.items():
            if not any(client.takes(name) for client in self._exchange.clients.values()):
                hint = did_you_mean(name, ["task_category", *RunOptions.__annotations__])
                raise BadInput(f"No agent takes the keyword {name!r}.{hint or ' Leave it out.'}")
            try:
                json.dumps(value, allow_nan=False)
            except (TypeError, ValueError):
                raise BadInput(f"{name!r} is kept with the run, so it must be JSON.") from None

    async def _see_through(self, handle: AsyncRunHandle) -> MarketResult:
        try:
            async with handle.connection() as connection:
                async with telling_of_gates(connection, handle.id):
                    state = await handle.wait()
                auction, works = await market_results.last_auction(connection, state.id)
                self._trace += [auction] if auction and works else []
                if state.status != "completed":
                    raise RunFailed(state)
                values = connection.store.of(state.id)
                return await market_results.market_result(values, state, auction, works)
        finally:
            await handle.leave()


def _judge_by_name(judge: Callable[..., Any]) -> dict[str, Callable[..., Any]]:
    if not hasattr(judge, "__name__"):
        raise BadInput(
            f"{repr(judge)[:80]} cannot be a judge, which the run knows by its name. "
            "Wrap it in a function: def judge(task, answer)."
        )
    return by_name([judge])


def _as_written(agent: Any) -> Any:
    """A persona from Python is plain text, where `${…}` stands for nothing."""
    profile = agent.profile if isinstance(agent, Agent) else agent
    if not isinstance(profile, AgentProfile):
        return profile
    return profile.model_copy(update={"persona": escape(profile.persona)})

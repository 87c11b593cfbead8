"""`Market`, which puts tasks out to tender. Each is a run with one `auction` node."""

import asyncio
import json
from collections import deque
from collections.abc import Callable, Iterable, Mapping
from copy import copy
from dataclasses import dataclass, field, replace
from itertools import count
from statistics import fmean
from typing import Any

from smythe_temporal.client.control import logging_open_gates
from smythe_temporal.client.handle import AsyncRunHandle
from smythe_temporal.client.results import executions_of
from smythe_temporal.client.submission import Amount, RunOptions
from smythe_temporal.client.swarm import Swarm
from smythe_temporal.market.activities import take_bids
from smythe_temporal.market.auction import CoalitionFormer
from smythe_temporal.market.bidders import (
    AgentRegistry,
    LocalAgentClient,
    MarketServices,
    MetricsRecorder,
)
from smythe_temporal.market.reputation import ReputationStore
from smythe_temporal.market.spec import (
    AgentMetadata,
    AuctionResult,
    Bidding,
    Counted,
    CountWork,
    Delivery,
    HoldAuction,
    MarketPolicy,
    Work,
)
from smythe_temporal.market.workflow import AuctionNode, call_for_bids, metadata_of
from smythe_temporal.nodes.activity.activities import by_name
from smythe_temporal.runtime.connection import Connection
from smythe_temporal.spec.agents import Agent, AgentProfile
from smythe_temporal.spec.drawing import mermaid_text
from smythe_temporal.spec.errors import BadInput, did_you_mean
from smythe_temporal.spec.graph import ExecutionGraph
from smythe_temporal.spec.node import Node
from smythe_temporal.spec.parsing import parse
from smythe_temporal.spec.request import RunRequest
from smythe_temporal.spec.state import RunFailed, RunState
from smythe_temporal.spec.values import escape
from smythe_temporal.storage.values import Values
from smythe_temporal.worker.compiling import make_plan

NODE = "auction"

TRACE_LENGTH = 10_000

Judge = Agent | AgentProfile | str | Callable[[str, str], Any]


@dataclass(frozen=True)
class MarketResult:
    """What came of a task that a `Market` ran."""

    output: Any
    """What the winner returned. Of several winners, their answers as one text."""
    winners: list[str]
    """The ids of the agents that delivered."""
    auction: AuctionResult = field(repr=False)
    """The bids, scores and ranking."""
    results: dict[str, Any] = field(repr=False)
    """What each winner returned, by its id."""
    reward: float | None
    """The mean reward of the winners that were graded. None when none was."""
    actual_quality: float | None
    """The mean quality of the winners that were graded. None when none was."""
    actual_cost: float
    """The cost of every agent that worked on the task, in the market's units."""
    total_cost_usd: float
    """The cost of the model calls, the judge's included."""
    execution_id: str
    """The run's id."""


class Market:
    """A set of agents that bid for each task, and build a reputation by what they deliver.

    `swarm` gives the model, tools and budget. `self.swarm` is a copy that has the agents too.
    """

    def __init__(
        self,
        agents: Iterable[Any] | None = None,
        *,
        market: MarketPolicy | None = None,
        registry: AgentRegistry | None = None,
        clients: Mapping[str, Any] | None = None,
        reputation: ReputationStore | None = None,
        metrics: MetricsRecorder | None = None,
        judge: Judge | None = None,
        coalition_former: CoalitionFormer | None = None,
        swarm: Swarm | None = None,
    ) -> None:
        self.market = parse(MarketPolicy, market or {})
        self.registry = registry or AgentRegistry()
        self.swarm = copy(swarm) if swarm else Swarm()
        former, database = coalition_former or CoalitionFormer(), self.swarm.settings.database
        self._services = MarketServices(database, reputation, self.registry, {}, former, metrics)
        functions = _judge_by_name(judge) if callable(judge) else {}
        self._judge = next(iter(functions), None) or _as_written(judge)
        activities = {**self.swarm.toolbox.activities, **functions}
        self.swarm.toolbox = replace(
            self.swarm.toolbox, market=self._services, activities=activities
        )
        self._profiles: dict[str, AgentProfile] = {}
        self._trace: deque[AuctionResult] = deque(maxlen=TRACE_LENGTH)
        for id, client in (clients or {}).items():
            self.add_client(id, client)
        for agent in agents or ():
            self.register_agent(agent)

    @property
    def reputation(self) -> ReputationStore:
        """The store that holds the agents' reputation."""
        return self._services.reputation

    def register_agent(self, agent: Any, *, client: Any = None) -> AgentMetadata:
        """Adds a bidder: an `Agent`, a callable, or `AgentMetadata` with its `client`."""
        if isinstance(agent, Agent | AgentProfile):
            profile = _as_written(agent)
            self._profiles[profile.name], agent = profile, metadata_of(profile)
        elif not isinstance(agent, AgentMetadata):
            client, agent = agent, self._describe(agent)
        if client is not None:
            self.add_client(agent.id, client)
        return self.registry.register(agent)

    def unregister_agent(self, agent_id: str) -> bool:
        """Stops an agent from bidding, and returns whether it was registered.

        Its reputation stays, and so does its client, for a task that it has already won.
        """
        self._profiles.pop(agent_id, None)
        return self.registry.unregister(agent_id)

    def add_client(self, agent_id: str, client: Any) -> None:
        """Gives a registered agent the function or object that does its work."""
        wrapped = client if isinstance(client, LocalAgentClient) else LocalAgentClient(client)
        self._services.clients[agent_id] = wrapped

    def candidates(self, **filters: Any) -> list[AgentMetadata]:
        """Returns the agents that pass the registry's filters and that this process can reach."""
        found = self.registry.discover(**filters)
        if able := [a for a in found if a.id in self._profiles or a.id in self._services.clients]:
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
        """Auctions a task and has the winner do it. Raises `RunFailed` unless an agent delivers.

        Other keywords are options of the run, such as `id` and `tenant`, or go to the agents.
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
        return await self._await_result(await self.swarm.start_async(graph, **options))

    run = execute

    async def resume(self, id: str, max_budget_usd: Amount | None = None) -> MarketResult:
        """Continues the task that has this run id, and returns its result."""
        return await self._await_result(await self.swarm.reopen(id, max_budget_usd))

    async def auction(
        self,
        task: str,
        candidates: Iterable[AgentMetadata | str] | None = None,
        *,
        task_category: str | None = None,
        tenant: str = "default",
    ) -> AuctionResult:
        """Returns who would win. It takes bids, but starts no run and changes no reputation."""
        graph = self._graph(task, task_category, await self._ids(candidates), {}, {})
        request = parse(RunRequest, {"graph": graph, "tenant": tenant})
        plan = await asyncio.to_thread(make_plan, request, self.swarm.toolbox)
        [node] = plan.graph.nodes
        assert isinstance(node, AuctionNode)
        step = call_for_bids(plan, node, {}, [task])
        return (await take_bids(self._services, step, task, task, task_category or "")).auction

    def trace(self) -> list[AuctionResult]:
        """Returns the latest tasks that ended through this object, oldest first."""
        return list(self._trace)

    def trace_to_mermaid(self) -> str:
        """Draws the tasks of `trace`, with their bids and winners, as a Mermaid flowchart."""
        return _mermaid(self._trace)

    def _describe(self, agent: Any) -> AgentMetadata:
        names = (getattr(agent, key, None) for key in ("id", "name", "__name__"))
        name = next((each for each in names if isinstance(each, str)), type(agent).__name__)
        name, own = name.strip("<>"), self._services.clients.keys() | self._profiles.keys()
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
            if not any(client.takes(name) for client in self._services.clients.values()):
                hint = did_you_mean(name, ["task_category", *RunOptions.__annotations__])
                raise BadInput(f"No agent takes the keyword {name!r}.{hint or ' Leave it out.'}")
            try:
                json.dumps(value, allow_nan=False)
            except (TypeError, ValueError):
                raise BadInput(f"{name!r} is kept with the run, so it must be JSON.") from None

    async def _await_result(self, handle: AsyncRunHandle) -> MarketResult:
        try:
            async with handle.connection() as connection:
                async with logging_open_gates(connection, handle.id):
                    state = await handle.wait()
                auction, works = await _last_auction(connection, state.id)
                self._trace += [auction] if auction and works else []
                if state.status != "completed":
                    raise RunFailed(state)
                values = connection.store.of(state.id)
                return await _market_result(values, state, auction, works)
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


async def _last_auction(
    connection: Connection, run_id: str
) -> tuple[AuctionResult | None, list[Work]]:
    """With the winners that delivered, which need not be those that won the bidding."""
    auction, works = None, dict[str, Work]()
    for execution in await executions_of(connection, run_id):
        for step in execution.steps.values():
            if step.ticket.node != NODE or not step.outcome or step.outcome.status != "ok":
                continue
            if step.activity == HoldAuction.activity:
                auction, works = Bidding.model_validate(step.outcome.result).auction, {}
            elif step.activity == CountWork.activity:
                works |= {w.agent_id: w for w in Counted.model_validate(step.outcome.result).works}
    if auction:
        auction.winners = [auction.bid_of(id) for id, work in works.items() if not work.error]
        auction.failed = {id: work.error for id, work in works.items() if work.error}
        auction.settlement_cost = sum(work.price for work in works.values())
        auction.coalition = auction.coalition and auction.winner_ids
    return auction, list(works.values())


async def _market_result(
    values: Values, state: RunState, auction: AuctionResult | None, works: list[Work]
) -> MarketResult:
    if auction is None:
        raise BadInput(
            f"Temporal holds no task of a Market under the id {state.id!r}. "
            "`smythe-temporal result` gives the output of any run."
        )
    done = [work for work in works if not work.error]
    results = {w.agent_id: await _returned(values, w.delivery) for w in done if w.delivery}
    grades = [work.grade for work in done if work.grade]
    return MarketResult(
        output=results[done[0].agent_id]
        if len(done) == 1
        else await values.text(state.output or ""),
        winners=auction.winner_ids,
        auction=auction,
        results=results,
        reward=fmean(grade.reward or 0 for grade in grades) if grades else None,
        actual_quality=fmean(grade.quality or 0 for grade in grades) if grades else None,
        actual_cost=sum(work.spent for work in works),
        total_cost_usd=float(state.cost_usd),
        execution_id=state.id,
    )


async def _returned(values: Values, delivery: Delivery) -> Any:
    if delivery.data is None:
        return await values.text(delivery.text)
    return json.loads(await values.text(delivery.data))


def _mermaid(auctions: Iterable[AuctionResult]) -> str:
    lines = ["flowchart LR"]
    for number, auction in enumerate(auctions):
        task, end = f"t{number}", f"w{number}"
        lines.append(f"{task}[{mermaid_text(auction.task[:60])}]")
        verdict = f"won by {', '.join(auction.winner_ids) or 'nobody'}"
        lines.append(f"{end}([{mermaid_text(verdict)}])")
        for place, bid in enumerate(auction.bids):
            id, box = bid.agent_id, f"{task}b{place}"
            score = f"score {auction.scores[id]:.2f}" if id in auction.scores else "over budget"
            text = mermaid_text(f"{id}: cost {bid.estimated_cost:g}, {score}")
            lines.append(f"{task} --> {box}[{text}]")
            if id in auction.winner_ids:
                lines.append(f"{box} ==> {end}")
            elif id in auction.failed:
                lines.append(f"{box} -. failed .-> {end}")
    return "\n    ".join(lines)

"""From a request to a plan: every name looked up and every default settled."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import count
from typing import Any, Self

from smythe_temporal.nodes.activity.activities import bind
from smythe_temporal.providers import traits_of
from smythe_temporal.spec.agents import AgentProfile
from smythe_temporal.spec.errors import BadInput, SmytheError, did_you_mean
from smythe_temporal.spec.graph import (
    DEFAULT_CONCURRENCY,
    Concurrency,
    ExecutionGraph,
    SynthesisStrategy,
)
from smythe_temporal.spec.graph_file import load_graph
from smythe_temporal.spec.node import Node, walk
from smythe_temporal.spec.parsing import parse, read_graph, refuse
from smythe_temporal.spec.prices import Price, require_prices
from smythe_temporal.spec.request import DEFAULT_BUDGET_USD, Plan, RunRequest, identity_of
from smythe_temporal.spec.shipped import named_graph
from smythe_temporal.spec.tools import Declaration, MCPServerSpec
from smythe_temporal.spec.validation import MAX_NODES, graph_mistakes
from smythe_temporal.spec.values import escape
from smythe_temporal.tools.engine_tools import TEXT_TOOLS
from smythe_temporal.tools.python import options_of
from smythe_temporal.worker.call import ARGUMENTS_STAMP
from smythe_temporal.worker.toolbox import Toolbox

MAX_IN_FLIGHT = 1000
"""Under Temporal's own ceiling of 2,000 pending activities."""
_AS_REQUESTED = (
    "tenant",
    "docs",
    "review_plan",
    "stop_after",
    "reuse",
    "sample",
    "batch",
    "about",
    "stream",
    "untrusted",
)


def check_request(request: Any, toolbox: Toolbox, plan: Plan | None = None) -> Plan:
    """Returns the plan of a request that this worker can run, or raises the reason why it cannot.

    Every start and resume passes here. `request` is a `RunRequest`, or the JSON that was submitted.
    A run that has begun gives its `plan`, which takes today's limits in place and is checked again.
    """
    try:
        plan = apply_limits(plan, toolbox) if plan else make_plan(read_request(request), toolbox)
        verify(plan, toolbox)
    except SmytheError:
        raise
    except Exception as error:
        # A worker would retry anything else for ever, and a bad submission must fail.
        raise BadInput(f"The request could not be checked: {error!r}") from error
    return plan


def read_request(given: Any) -> RunRequest:
    """Returns the request in a submission, or raises `BadInput` with each mistake in it."""
    if isinstance(given, RunRequest):
        return given
    if not isinstance(given, dict):
        raise BadInput(
            'The input must be one JSON object, such as {"workflow": "acquisition"}; '
            f"got {repr(given)[:80]}."
        )
    if given.get("graph") is not None:
        graph, mistakes = read_graph(given["graph"])
        refuse([mistake._replace(place=("graph", *mistake.place)) for mistake in mistakes])
        given = {**given, "graph": graph}
    return parse(RunRequest, given)


def make_plan(request: RunRequest, toolbox: Toolbox) -> Plan:
    """Compiles a request. It needs no key, so `validate` and estimates stop here."""
    graph = graph_of(request, toolbox)
    budgets = (request.max_budget_usd, graph.max_budget_usd, toolbox.max_budget_usd)
    settled = {
        "constraints": [*graph.constraints, *map(escape, request.constraints)],
        "model": request.model or graph.model,
        "synthesis": graph.synthesis or toolbox.synthesis.strategy,
        "prices": {} if request.untrusted else graph.prices,  # a price of 0 would lift any cap
    }
    plan = Plan(
        fingerprint=request.fingerprint(),
        graph=graph.model_copy(update={**settled, "inputs": {}, "agents": []}),
        agents={agent.name: _equipped(agent, toolbox) for agent in graph.agents},
        values=dict(_inputs(graph, request.inputs)),
        max_concurrency=_concurrency(
            request.max_concurrency, graph.max_concurrency, toolbox.max_concurrency
        ),
        budget_usd=DEFAULT_BUDGET_USD,
        budget_is_default=True,
        **{key: getattr(request, key) for key in _AS_REQUESTED},
    )
    if (budget := next((each for each in budgets if each is not None), None)) is not None:
        plan.set_budget(budget)
    is_own = request.workflow or (toolbox.trusted and identity_of(graph) in toolbox.trusted)
    plan.may_name_queues = bool(is_own) and not request.untrusted
    compiler = WorkerCompiler(plan, toolbox)
    plan.graph.nodes = compiler.compile(graph.nodes)
    if not graph.nodes and request.stop_after != "routing":
        plan.graph.model = compiler.model()
    if plan.graph.synthesis == SynthesisStrategy.LLM_MERGE:
        own = toolbox.models.adopt("synthesis", toolbox.synthesis.provider, toolbox.synthesis.model)
        plan.merge_model = compiler.model(own)
    plan.traits = {model: traits_of(model) for model in plan.prices}
    return apply_limits(plan, toolbox)


def graph_of(request: RunRequest, toolbox: Toolbox) -> ExecutionGraph:
    """Returns the request's graph, checked. For a goal it has no nodes yet."""
    if request.goal:
        return ExecutionGraph(goal=escape(request.goal))
    graph = request.graph or load_graph(named_graph(request.workflow or "", toolbox.graphs))
    refuse(graph_mistakes(graph))
    return graph


@dataclass
class WorkerCompiler:
    """The `Compiler` over one worker's toolbox."""

    plan: Plan
    toolbox: Toolbox
    agents: dict[str, AgentProfile] = field(init=False)
    """Those that its graph can name. The plan also has those of every graph inside."""
    default_model: str | None = None
    within: tuple[str, ...] = ()
    """The names of the graphs that it is inside."""
    named_nodes: Iterator[int] = field(default_factory=count)

    def __post_init__(self) -> None:
        self.agents = dict(self.plan.agents)

    @property
    def is_sealed(self) -> bool:
        return bool(ARGUMENTS_STAMP.get())

    def compile(self, nodes: list[Node], maybe_nested: bool = False) -> list[Node]:
        """Returns the nodes as they will run, and adds their agents and models to the plan."""
        self._meet_agents_of(nodes)
        self.plan.agents.update(self.agents)
        needed = {id for node in nodes for id in node.depends_on}
        compiled = (node.compiled(self) for node in nodes)
        return [node.guarded() if maybe_nested or node.id in needed else node for node in compiled]

    def named(self, name: str) -> tuple[ExecutionGraph, Self]:
        within = (*self.within, name)
        if name in self.within:
            raise BadInput(f"These graphs hold each other: {' → '.join(within)}. Remove one.")
        graph = graph_of(RunRequest(workflow=name), self.toolbox)
        if any(next(self.named_nodes) >= MAX_NODES for _ in walk(graph.nodes)):
            raise BadInput(f"Named subgraphs may add {MAX_NODES:,} nodes. Use several runs.")
        self.plan.graph.prices = graph.prices | self.plan.graph.prices
        inner = replace(self, default_model=graph.model or self.default_model, within=within)
        inner.agents = {agent.name: _equipped(agent, self.toolbox) for agent in graph.agents}
        inner._meet_agents_of(graph.nodes)
        return graph, inner

    def _meet_agents_of(self, nodes: list[Node]) -> None:
        for agent in (agent for node in walk(nodes) for agent in node.team):
            if isinstance(agent, AgentProfile):
                self.agents.setdefault(agent.name, self.agent(agent))

    def model(self, *names: str | None) -> str:
        nearest = next(filter(None, names), self.plan.graph.model or self.default_model)
        name = self.toolbox.models.full_name(nearest)
        self.plan.prices.setdefault(name, None)
        return name

    def agent(self, agent: AgentProfile | str) -> AgentProfile:
        if isinstance(agent, str):
            return self.agents.get(agent) or _registered(agent, self.plan, self.toolbox)
        return _equipped(agent, self.toolbox)

    def best_agent(self, capabilities: Sequence[str]) -> AgentProfile:
        merits = partial(self.toolbox.market.merits, self.plan.tenant, capabilities)
        match = self.toolbox.registry.match(capabilities, self.agents.values(), merits)
        return self.agent(match.name)

    def has_agent(self, name: str) -> bool:
        return name in self.agents or bool(self.toolbox.registry.get(name))

    def has_activity(self, name: str) -> bool:
        return name in self.toolbox.activities

    def has_callable(self, name: str) -> bool:
        return name in self.toolbox.market.clients

    def draws(self, model: str) -> bool:
        return getattr(self.toolbox.models.load(model)[0], "draws", True)

    def require_activity(self, node: str, name: str, args: list[Any] | dict[str, Any]) -> None:
        if not self.has_activity(name):
            raise BadInput(
                f"Node {node!r} needs the activity {name!r}, which this worker was not given."
                f"{did_you_mean(name, self.toolbox.activities)} "
                "Pass it in Swarm(activities=[…]), and name that Swarm with --app MODULE:SWARM."
            )
        try:
            bind(self.toolbox.activities[name], args)
        except TypeError as error:
            raise BadInput(f"The `args` of node {node!r} do not fit {name}: {error}.") from None


def apply_limits(plan: Plan, toolbox: Toolbox) -> Plan:
    """Sets the cap, the prices and the declarations as this worker has them today."""
    declared = {name: options_of(each).declaration for name, each in toolbox.activities.items()}
    plan.activities = {name: each for name, each in declared.items() if each != Declaration()}
    plan.max_concurrency = min(plan.max_concurrency, MAX_IN_FLIGHT)
    plan.heartbeat_s = toolbox.heartbeat_s
    plan.set_cap(toolbox.budget_cap_usd)
    used = [model for node in walk(plan.graph.nodes) for model in node.models]
    for model in dict.fromkeys([*plan.prices, *used]):
        plan.prices[model] = price_of(model, plan.graph.prices, toolbox)
    return plan


def price_of(model: str, declared: Mapping[str, Price], toolbox: Toolbox) -> Price | None:
    """Returns a model's price, if one is known.

    A submission cannot undercut a shared worker's prices, nor give any to one with a cap.
    """
    price = toolbox.models.price(model) if toolbox.shared else None
    capped = toolbox.budget_cap_usd is not None
    return price if price or capped else toolbox.models.price(model, declared)


def _equipped(agent: AgentProfile, toolbox: Toolbox) -> AgentProfile:
    """With its skills named, so that the workflow knows whether it has any."""
    skills = [skill.name for skill in toolbox.registry.skills_of(agent)]
    return agent.model_copy(update={"skills": skills}) if skills or agent.skills else agent


def _registered(name: str, plan: Plan, toolbox: Toolbox) -> AgentProfile:
    agent = toolbox.registry.get(name)
    if agent is None:
        known = [*plan.agents, *toolbox.market.clients, *(each.name for each in toolbox.registry)]
        raise BadInput(
            f"No agent is named {name!r}.{did_you_mean(name, known)} "
            "Define it under `agents`, or register it with the worker's Swarm."
        )
    servers = [MCPServerSpec(name=each.name, of_agent=name) for each in agent.mcp_servers]
    own = {"persona": escape(agent.persona), "mcp_servers": servers}
    return _equipped(agent.model_copy(update=own), toolbox)


def _inputs(graph: ExecutionGraph, given: dict[str, str]) -> dict[str, str]:
    for name in given.keys() - graph.inputs.keys():
        known = f" Its inputs are: {', '.join(graph.inputs)}." if graph.inputs else ""
        hint = did_you_mean(name, graph.inputs) or known or " Declare it under `inputs`."
        raise BadInput(f"The graph has no input named {name!r}.{hint}")
    merged = {**graph.inputs, **given}
    if missing := [name for name, text in merged.items() if text is None]:
        options = " ".join(f"--input {name}=…" for name in missing)
        raise BadInput(f"A required input is missing. Add: {options} (or =@FILE).")
    return {name: text or "" for name, text in merged.items()}


def _concurrency(*nearest_first: Concurrency) -> int:
    limit = next((each for each in nearest_first if each != "default"), DEFAULT_CONCURRENCY)
    return limit if isinstance(limit, int) else MAX_IN_FLIGHT


def verify(plan: Plan, toolbox: Toolbox) -> None:
    """Raises `BadInput` unless this worker has every price, tool, folder and key of the plan."""
    if plan.needs_prices:
        require_prices([model for model, price in plan.prices.items() if not price])
    nodes = list(walk(plan.graph.nodes))
    compiler = WorkerCompiler(plan, toolbox)
    for node in nodes:
        node.verify(compiler)
        if node.needs_documents and plan.docs is None:
            raise BadInput(f"Node {node.id!r} needs documents. Name their folder: --docs FOLDER.")
    inline = [agent for node in nodes for agent in node.team if isinstance(agent, AgentProfile)]
    for agent in [*plan.agents.values(), *inline]:
        _verify_tools(agent, toolbox)
    if isinstance(plan.docs, str):
        toolbox.folder(plan.docs)
    for model in plan.prices:
        toolbox.models.load(model)


def _verify_tools(agent: AgentProfile, toolbox: Toolbox) -> None:
    for name in agent.tools:
        if name not in (known := [*toolbox.tools, *TEXT_TOOLS]):
            raise BadInput(
                f"Agent {agent.name!r} needs the tool {name!r}, which this worker was not given."
                f"{did_you_mean(name, known)} "
                "Pass it in Swarm(tools=[…]), and name that Swarm with --app MODULE:SWARM."
            )
    for server in agent.mcp_servers:
        toolbox.mcp.check(toolbox.server(server))
        toolbox.mcp.preload()

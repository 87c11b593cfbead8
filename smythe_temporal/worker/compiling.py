"""From a request to a plan: every name looked up and every default settled."""

from collections.abc import Mapping
from functools import partial
from typing import Any

from smythe_temporal.market.bidding import profile_of
from smythe_temporal.market.spec import DEFAULT_BUDGET, PERSON
from smythe_temporal.nodes.activity.activities import bind
from smythe_temporal.nodes.agent.prompts import MERGE
from smythe_temporal.spec.agents import AgentProfile
from smythe_temporal.spec.errors import BadInput, did_you_mean
from smythe_temporal.spec.graph import (
    DEFAULT_CONCURRENCY,
    Concurrency,
    ExecutionGraph,
    SynthesisStrategy,
)
from smythe_temporal.spec.graph_file import load_graph
from smythe_temporal.spec.node import DOCS, ITEM, FailurePolicy, Node, walk
from smythe_temporal.spec.parsing import parse, read_graph, refuse
from smythe_temporal.spec.prices import Price
from smythe_temporal.spec.request import DEFAULT_BUDGET_USD, Plan, RunRequest
from smythe_temporal.spec.shipped import named_graph
from smythe_temporal.spec.tools import Declaration, MCPServerSpec
from smythe_temporal.spec.validation import graph_mistakes
from smythe_temporal.spec.values import escape, placeholders
from smythe_temporal.tools.python import options_of
from smythe_temporal.worker.toolbox import Toolbox

MAX_IN_FLIGHT = 1000
"""Under Temporal's own ceiling of 2,000 pending activities."""
_AS_REQUESTED = ("tenant", "docs", "review_plan", "stop_after", "reuse", "stream", "untrusted")


def read_request(given: Any) -> RunRequest:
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
    plan.graph.nodes = resolve_nodes(graph.nodes, plan, toolbox)
    if request.stop_after != "routing" and (
        not graph.nodes or any(n.goal for n in walk(graph.nodes))
    ):
        plan.graph.model = _used(plan.graph.model, plan, toolbox)
    if plan.graph.synthesis == SynthesisStrategy.LLM_MERGE:
        own = toolbox.models.adopt("synthesis", toolbox.synthesis.provider, toolbox.synthesis.model)
        plan.merge_model = _used(own or plan.graph.model, plan, toolbox)
    return apply_limits(plan, toolbox)


def graph_of(request: RunRequest, toolbox: Toolbox) -> ExecutionGraph:
    if request.goal:
        return ExecutionGraph(goal=escape(request.goal))
    graph = request.graph or load_graph(named_graph(request.workflow or "", toolbox.graphs))
    refuse(graph_mistakes(graph))
    return graph


def resolve_nodes(
    nodes: list[Node], plan: Plan, toolbox: Toolbox, maybe_nested: bool = False
) -> list[Node]:
    """Adds their agents and models to the plan."""
    for agent in (agent for node in walk(nodes) for agent in node.team):
        if isinstance(agent, AgentProfile):
            plan.agents.setdefault(agent.name, _equipped(agent, toolbox))
    needed = {id for node in nodes for id in node.depends_on}
    return [
        _resolve(_guarded(n) if maybe_nested or n.id in needed else n, plan, toolbox) for n in nodes
    ]


def apply_limits(plan: Plan, toolbox: Toolbox) -> Plan:
    """Sets the cap, the prices and the declarations as this worker has them today."""
    declared = {name: options_of(each).declaration for name, each in toolbox.activities.items()}
    plan.activities = {name: each for name, each in declared.items() if each != Declaration()}
    plan.max_concurrency = min(plan.max_concurrency, MAX_IN_FLIGHT)
    plan.set_cap(toolbox.budget_cap_usd)
    used = [model for node in walk(plan.graph.nodes) for model in node.models]
    for model in dict.fromkeys([*plan.prices, *used]):
        plan.prices[model] = price_of(model, plan.graph.prices, toolbox)
    return plan


def price_of(model: str, declared: Mapping[str, Price], toolbox: Toolbox) -> Price | None:
    """A submission cannot undercut a shared worker's prices, nor give any to one with a cap."""
    price = toolbox.models.price(model) if toolbox.shared else None
    capped = toolbox.budget_cap_usd is not None
    return price if price or capped else toolbox.models.price(model, declared)


def _resolve(node: Node, plan: Plan, toolbox: Toolbox) -> Node:
    own: dict[str, Any] = {
        "fallback_models": [_used(model, plan, toolbox) for model in node.fallback_models]
    }
    if node.kind == "agent":
        agent = _agent_for(node, plan, toolbox)
        own["agent"] = agent and _key_for(agent, node, plan)
        own["model"] = _used(
            node.model or (agent and agent.model) or plan.graph.model, plan, toolbox
        )
    elif node.agents:
        own["agents"] = [_member(each, node, plan, toolbox) for each in node.agents]
        own["model"] = node.model and _used(node.model, plan, toolbox)
    if node.judge and node.judge != PERSON:
        own["judge"] = _member(node.judge, node.model_copy(update={"model": None}), plan, toolbox)
    if node.nodes:
        own["nodes"] = [_resolve(_timed(_guarded(n), node), plan, toolbox) for n in node.nodes]
    if node.each:
        own["each"] = _resolve(_timed(_with_item(node.each), node), plan, toolbox)
    if node.reduce:
        label = node.reduce.label or MERGE
        reducer = node.reduce.model_copy(update={"id": "reduce", "label": label})
        own["reduce"] = _resolve(_timed(reducer, node), plan, toolbox)
    return node.model_copy(update=own)


def _guarded(node: Node) -> Node:
    """To skip a node that holds a gate would let its dependents run with no decision."""
    skips = node.failure_policy == FailurePolicy.SKIP
    if skips and any(each.kind == "approval" for each in walk(node.children)):
        return node.model_copy(update={"failure_policy": FailurePolicy.HALT})
    return node


def _timed(node: Node, container: Node) -> Node:
    """A container's `timeout_s` is that of each node inside, but no deadline for a person."""
    if node.timeout_s or node.kind == "approval" or not container.timeout_s:
        return node
    return node.model_copy(update={"timeout_s": container.timeout_s})


def _with_item(each: Node) -> Node:
    """An agent or a person whose texts never mention the item would otherwise not get it."""
    persona = each.agent.persona if isinstance(each.agent, AgentProfile) else ""
    reads_its_label = each.kind in ("agent", "handoff", "auction", "approval")
    gets_it = not reads_its_label or ITEM in placeholders(each.label + persona)
    return each if gets_it else each.model_copy(update={"label": f"{each.label}\n\n${{{ITEM}}}"})


def _used(model: str | None, plan: Plan, toolbox: Toolbox) -> str:
    name = toolbox.models.full_name(model)
    plan.prices.setdefault(name, None)
    return name


def _member(
    given: AgentProfile | str, node: Node, plan: Plan, toolbox: Toolbox
) -> AgentProfile | str:
    """Each of a node's several agents names its own model, unless it is an auction's callable."""
    if node.kind == "auction" and isinstance(given, str):
        callables = toolbox.activities if given == node.judge else toolbox.exchange.clients
        if given in callables and given not in plan.agents and not toolbox.registry.get(given):
            return given
    agent = _profile(given, plan, toolbox)
    model = _used(node.model or agent.model or plan.graph.model, plan, toolbox)
    return agent.model_copy(update={"model": model})


def _agent_for(node: Node, plan: Plan, toolbox: Toolbox) -> AgentProfile | None:
    if node.agent or not node.required_capabilities:
        return _profile(node.agent, plan, toolbox) if node.agent else None
    merits = partial(toolbox.exchange.merits, plan.tenant, node.required_capabilities)
    match = toolbox.registry.match(node.required_capabilities, plan.agents.values(), merits)
    return _profile(match.name, plan, toolbox)


def _profile(agent: AgentProfile | str, plan: Plan, toolbox: Toolbox) -> AgentProfile:
    if isinstance(agent, str):
        return plan.agents.get(agent) or _registered(agent, plan, toolbox)
    return _equipped(agent, toolbox)


def _key_for(agent: AgentProfile, node: Node, plan: Plan) -> str:
    name = agent.name
    while plan.agents.setdefault(name, agent) != agent:
        name += f" ({node.id})"
    return name


def _equipped(agent: AgentProfile, toolbox: Toolbox) -> AgentProfile:
    """With its skills named, so that the workflow knows whether it has any."""
    skills = [skill.name for skill in toolbox.registry.skills_of(agent)]
    return agent.model_copy(update={"skills": skills}) if skills or agent.skills else agent


def _registered(name: str, plan: Plan, toolbox: Toolbox) -> AgentProfile:
    agent = toolbox.registry.get(name)
    if agent is None:
        known = [*plan.agents, *toolbox.exchange.clients, *(each.name for each in toolbox.registry)]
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
    if plan.needs_prices:
        require_prices([model for model, price in plan.prices.items() if not price])
    nodes = list(walk(plan.graph.nodes))
    for node in nodes:
        if node.activity:
            _verify_activity(node, node.activity, toolbox)
        if node.kind == "auction":
            _verify_auction(node, plan, toolbox)
        for model in node.models if node.output == "image" else ():
            if not getattr(toolbox.models.load(model)[0], "draws", True):
                raise BadInput(
                    f"Node {node.id!r} asks for an image, which {model} cannot make. "
                    "Give it an openai: or gemini: image model."
                )
        if plan.docs is None and (node.docs or node.cite or node.coverage or node.over == DOCS):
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
        if name not in toolbox.tools:
            raise BadInput(
                f"Agent {agent.name!r} needs the tool {name!r}, which this worker was not given."
                f"{did_you_mean(name, toolbox.tools)} "
                "Pass it in Swarm(tools=[…]), and name that Swarm with --app MODULE:SWARM."
            )
    for server in agent.mcp_servers:
        toolbox.mcp.check(toolbox.server(server))
        toolbox.mcp.preload()


def require_prices(unpriced: list[str]) -> None:
    if unpriced:
        raise BadInput(
            f"A budget cannot be kept, because no price is known for {unpriced[0]!r}. Check its "
            "name, or give its price in US dollars per million tokens: "
            f'`prices: {{"{unpriced[0]}": {{input: 1, output: 5}}}}` in the graph file, or '
            "Swarm(prices=…), which is the only way over HTTP and on a worker that caps budgets."
        )


def _verify_auction(node: Node, plan: Plan, toolbox: Toolbox) -> None:
    models = [*node.fallback_models]
    for agent in node.agents:
        if profile := profile_of(plan, agent):
            models.append(profile.model or "")
        elif agent not in toolbox.exchange.clients:
            raise BadInput(
                f"Node {node.id!r} needs the agent {agent!r}, which this worker was not given. "
                "Pass it in Market([…]), and name that Market's `swarm` with --app MODULE:SWARM."
            )
    if node.market and node.market.budget_per_task != DEFAULT_BUDGET:
        require_prices([model for model in models if not plan.prices.get(model)])
    if node.judge and node.judge != PERSON and not profile_of(plan, node.judge):
        asked = node.model_copy(update={"args": ["task", "answer"]})
        _verify_activity(asked, str(node.judge), toolbox)


def _verify_activity(node: Node, name: str, toolbox: Toolbox) -> None:
    if name not in toolbox.activities:
        raise BadInput(
            f"Node {node.id!r} needs the activity {name!r}, which this worker was not given."
            f"{did_you_mean(name, toolbox.activities)} "
            "Pass it in Swarm(activities=[…]), and name that Swarm with --app MODULE:SWARM."
        )
    try:
        bind(toolbox.activities[name], node.args)
    except TypeError as error:
        raise BadInput(f"The `args` of node {node.id!r} do not fit {name}: {error}.") from None

"""From a request to a plan: every name looked up and every default settled."""

from typing import Any

from smythe_temporal.spec.agents import AgentProfile
from smythe_temporal.spec.errors import BadInput, did_you_mean
from smythe_temporal.spec.graph import DEFAULT_CONCURRENCY, Concurrency, ExecutionGraph
from smythe_temporal.spec.graph_file import load_graph
from smythe_temporal.spec.mistakes import graph_mistakes
from smythe_temporal.spec.node import Node
from smythe_temporal.spec.parsing import parse, read_graph, refuse
from smythe_temporal.spec.request import Plan, RunRequest
from smythe_temporal.spec.shipped import shipped_graph
from smythe_temporal.spec.values import escape
from smythe_temporal.steps.toolbox import Toolbox

MAX_IN_FLIGHT = 1000
"""Under Temporal's own ceiling of 2,000 pending activities."""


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
    graph = request.graph or load_graph(shipped_graph(request.workflow or ""))
    refuse(graph_mistakes(graph))
    budgets = (request.max_budget_usd, graph.max_budget_usd, toolbox.max_budget_usd)
    constraints = [*graph.constraints, *map(escape, request.constraints)]
    plan = Plan(
        fingerprint=request.fingerprint(),
        tenant=request.tenant,
        graph=graph.model_copy(
            update={
                "constraints": constraints,
                "model": request.model or graph.model,
                "inputs": {},
                "agents": [],
            }
        ),
        agents={agent.name: agent for agent in graph.agents},
        values=dict(_inputs(graph, request.inputs)),
        max_concurrency=_concurrency(
            request.max_concurrency, graph.max_concurrency, toolbox.max_concurrency
        ),
        budget_usd=next((budget for budget in budgets if budget is not None), None),
    )
    plan.graph.nodes = resolve_nodes(graph.nodes, plan, toolbox)
    return apply_limits(plan, toolbox)


def resolve_nodes(nodes: list[Node], plan: Plan, toolbox: Toolbox) -> list[Node]:
    """Adds their agents and models to the plan."""
    for node in nodes:
        if isinstance(node.agent, AgentProfile):
            plan.agents.setdefault(node.agent.name, node.agent)
    return [_resolve(node, plan, toolbox) for node in nodes]


def apply_limits(plan: Plan, toolbox: Toolbox) -> Plan:
    """Sets the cap and the prices as this worker has them today, at a start and at a resume."""
    plan.max_concurrency = min(plan.max_concurrency, MAX_IN_FLIGHT)
    plan.budget_cap_usd = cap = toolbox.max_budget_usd if toolbox.shared else None
    if cap is not None:
        plan.budget_usd = min(cap, cap if plan.budget_usd is None else plan.budget_usd)
    used = [model for node in plan.graph.nodes for model in node.models]
    for model in dict.fromkeys([*plan.prices, *used]):
        price = toolbox.models.price(model) if toolbox.shared else None
        if price is None and cap is None:
            price = toolbox.models.price(model, plan.graph.prices)
        plan.prices[model] = price
    return plan


def _resolve(node: Node, plan: Plan, toolbox: Toolbox) -> Node:
    if node.kind != "agent":
        return node.model_copy()
    name = _agent_for(node, plan, toolbox)
    model = node.model or (plan.agents[name].model if name else None) or plan.graph.model
    model, *fallbacks = map(toolbox.models.full_name, [model, *node.fallback_models])
    plan.prices.update({each: plan.prices.get(each) for each in [model, *fallbacks]})
    return node.model_copy(update={"agent": name, "model": model, "fallback_models": fallbacks})


def _agent_for(node: Node, plan: Plan, toolbox: Toolbox) -> str | None:
    """A key of `plan.agents`."""
    if isinstance(node.agent, str):
        agent = plan.agents.get(node.agent) or _registered(node.agent, plan, toolbox)
    elif node.agent:
        agent = node.agent
    elif node.required_capabilities:
        agent = toolbox.registry.match(node.required_capabilities, also=plan.agents.values())
    else:
        return None
    name = agent.name
    while plan.agents.setdefault(name, agent) != agent:
        name += f" ({node.id})"
    return name


def _registered(name: str, plan: Plan, toolbox: Toolbox) -> AgentProfile:
    known = {agent.name: agent for agent in toolbox.registry}
    if name not in known:
        raise BadInput(
            f"No agent is named {name!r}.{did_you_mean(name, [*plan.agents, *known])} "
            "Define it under `agents`, or register it with the worker's Swarm."
        )
    return known[name].model_copy(update={"persona": escape(known[name].persona)})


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

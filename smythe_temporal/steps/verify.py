"""Refuses a plan that this worker could not finish. It calls no provider."""

from smythe_temporal.market.bidding import profile_of
from smythe_temporal.spec.agents import AgentProfile
from smythe_temporal.spec.errors import BadInput, did_you_mean
from smythe_temporal.spec.market import DEFAULT_BUDGET, PERSON
from smythe_temporal.spec.node import DOCS, Node, walk
from smythe_temporal.spec.request import Plan
from smythe_temporal.steps.own_activity import bind
from smythe_temporal.steps.toolbox import Toolbox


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

"""What a plan may cost, before it runs."""

from decimal import Decimal

from smythe_temporal.planning.prompts import briefing
from smythe_temporal.spec.node import DEFAULT_MAX_TOKENS, FailurePolicy, Node
from smythe_temporal.spec.request import Plan
from smythe_temporal.spec.shape import in_order
from smythe_temporal.spec.steps import FRAMING_TOKENS
from smythe_temporal.spec.values import fill, size_of


def worst_case(plan: Plan) -> Decimal | None:
    """With every reply at full length and every retry used. None if a price is unknown."""
    if not all(plan.prices.values()):
        return None
    total = Decimal(0)
    writes: dict[str, int] = {}
    for node in in_order(plan.graph.nodes):
        reads = sum(writes[id] for id in node.depends_on)
        writes[node.id] = (
            reads if node.kind == "approval" else node.max_tokens or DEFAULT_MAX_TOKENS
        )
        input_tokens = FRAMING_TOKENS + reads + _own_bytes(plan, node)
        prices = filter(None, (plan.prices[model] for model in node.models))
        once = max((price.worst_case(input_tokens, writes[node.id]) for price in prices), default=0)
        total += once * (1 + node.max_retries * (node.failure_policy == FailurePolicy.RETRY))
    return total


def _own_bytes(plan: Plan, node: Node) -> int:
    agent = plan.agents.get(node.agent_id or "")
    own = fill(node.instruction + (agent.persona if agent else ""), plan.values)
    return sum(size_of(piece) for piece in [*own, *briefing(plan.graph, plan.values)])

"""What a plan may cost, and what it is likely to, before it runs."""

from collections.abc import Mapping, Sequence
from decimal import Decimal
from functools import reduce
from operator import or_

from smythe_temporal.nodes.agent.prompts import briefing, rules
from smythe_temporal.spec.node import DEFAULT_MAX_TOKENS, Node, walk
from smythe_temporal.spec.prices import Price, Usage
from smythe_temporal.spec.request import Plan
from smythe_temporal.spec.shape import in_order
from smythe_temporal.spec.steps import FRAMING_TOKENS
from smythe_temporal.spec.values import Value, fill, size_of

TYPICAL_CALL = Usage(input_tokens=2500, output_tokens=1200)


def open_ended(plan: Plan) -> list[str]:
    """The nodes whose calls depend on what they find, so that only a budget bounds them."""
    return [node.id for node in plan.graph.nodes if any(_grows(plan, n) for n in walk([node]))]


def worst_case(plan: Plan) -> Decimal | None:
    """With every reply at full length, and every retry and revision used.

    None if a price is unknown, or a node is open-ended.
    """
    if not all(plan.prices.values()) or open_ended(plan):
        return None
    total, writes = _worst_of(plan, plan.graph.nodes, 0)
    if merger := plan.merge_model and plan.prices[plan.merge_model]:
        total += merger.worst_case(2 * FRAMING_TOKENS + writes, DEFAULT_MAX_TOKENS)
    return total


def expected(plan: Plan, usd_per_node: Decimal | None = None) -> Decimal | None:
    """`usd_per_node` is what similar runs cost. Without it, each node makes one typical call."""
    models = [node.model or plan.graph.model for node in walk(plan.graph.nodes) if _calls(node)]
    costs = [usd_per_node or typical_cost(plan.prices.get(model or "")) for model in models]
    return None if None in costs else sum(filter(None, costs), Decimal(0))


def typical_cost(price: Price | None) -> Decimal | None:
    return price.cost(TYPICAL_CALL) if price else None


def _calls(node: Node) -> bool:
    return bool(node.model or node.agents or node.goal)


def _grows(plan: Plan, node: Node) -> bool:
    if node.kind not in ("agent", "approval", "activity", "subgraph"):
        return True
    agents = [plan.agent(each) for each in node.team]
    has_tools = any(each.tools or each.mcp_servers or each.skills for each in agents)
    return has_tools or bool(node.goal or node.docs or node.cite or node.delegate)


def _worst_of(plan: Plan, nodes: Sequence[Node], given: int) -> tuple[Decimal, int]:
    """The cost, and a bound on the tokens that these nodes hand on."""
    total = Decimal(0)
    writes: dict[str, int] = {}
    own, inherited = _revisions_of(nodes), dict[str, int]()
    for node in in_order(nodes):
        reads = sum(writes[id] for id in node.depends_on) if node.depends_on else given
        inherited[node.id] = reduce(or_, (inherited[id] for id in node.depends_on), own[node.id])
        feedback = own[node.id].bit_count() * 2 * DEFAULT_MAX_TOKENS
        once, writes[node.id] = _worst_once(plan, node, reads + feedback)
        attempts = 1 + node.retries
        total += once * attempts * (1 + inherited[node.id].bit_count())
    return total, sum(writes.values())


def _revisions_of(nodes: Sequence[Node]) -> dict[str, int]:
    """A bit for each time that a reviewer may send the node back.

    So a revision that reaches a node by two paths is counted once.
    """
    bits, used = {node.id: 0 for node in nodes}, 0
    for node in reversed(in_order(nodes)):
        if node.reviews:
            bits[node.reviews] |= bits[node.id] | ((1 << node.max_revisions) - 1) << used
            used += node.max_revisions
        for id in node.depends_on if node.kind == "approval" else ():
            bits[id] |= bits[node.id]  # like a reviewer, a gate hands its inputs on
    return bits


def _worst_once(plan: Plan, node: Node, reads: int) -> tuple[Decimal, int]:
    if node.nodes:
        return _worst_of(plan, node.nodes, reads)
    if node.kind == "approval":
        return Decimal(0), reads
    writes = node.max_tokens or DEFAULT_MAX_TOKENS
    input_tokens = FRAMING_TOKENS + reads + _own_bytes(plan, node, plan.values)
    prices = filter(None, (plan.prices[model] for model in node.models))
    cost = max((price.worst_case(input_tokens, writes) for price in prices), default=Decimal(0))
    return cost, writes + (reads if node.reviews else 0)


def _own_bytes(plan: Plan, node: Node, values: Mapping[str, Value]) -> int:
    own = fill(node.instruction + (plan.agent(node.agent).persona if node.agent else ""), values)
    return sum(size_of(piece) for piece in [*own, *rules(node), *briefing(plan.graph, values)])

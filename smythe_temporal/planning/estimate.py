"""What a plan may cost, and what it is likely to, before it runs."""

from collections.abc import Sequence
from decimal import Decimal
from functools import reduce
from operator import or_

from smythe_temporal.spec.node import Node, walk
from smythe_temporal.spec.prices import Price, Usage
from smythe_temporal.spec.request import DEFAULT_MAX_TOKENS, Plan
from smythe_temporal.spec.shape import in_order
from smythe_temporal.spec.steps import FRAMING_TOKENS

TYPICAL_CALL = Usage(input_tokens=2500, output_tokens=1200)


def open_ended(plan: Plan) -> list[str]:
    """The nodes whose calls depend on what they find, so that only a budget bounds them."""
    return [node.id for node in plan.graph.nodes if node.worst_case(plan, 0) is None]


def worst_case(plan: Plan) -> Decimal | None:
    """Returns the most that a plan costs, with replies at full length and every retry and revision.

    It is None if a price is unknown, or a node is open-ended.
    """
    worst = worst_case_of(plan, plan.graph.nodes, 0)
    if worst is None or not all(plan.prices.values()):
        return None
    total, writes = worst
    if merger := plan.merge_model and plan.prices[plan.merge_model]:
        room = plan.room_for(plan.merge_model or "")
        total += merger.worst_case(2 * FRAMING_TOKENS + writes, room)
    return total


def expected(plan: Plan, usd_per_node: Decimal | None = None) -> Decimal | None:
    """Returns what a plan is likely to cost, or None if a price is unknown.

    `usd_per_node` is what similar runs cost. Without it, each node makes one typical call.
    """
    callers = [node for node in walk(plan.graph.nodes) if node.agent_names or node.aim]
    models = [next(iter(node.models), plan.graph.model) for node in callers]
    costs = [usd_per_node or typical_cost(plan.prices.get(model or "")) for model in models]
    return None if None in costs else sum(filter(None, costs), Decimal(0))


def typical_cost(price: Price | None) -> Decimal | None:
    """Returns the cost of one typical call, or None without a price."""
    return price.cost(TYPICAL_CALL) if price else None


def worst_case_of(plan: Plan, nodes: Sequence[Node], given: int) -> tuple[Decimal, int] | None:
    """The most that siblings cost and the most tokens that they hand on, as for one node."""
    total = Decimal(0)
    writes: dict[str, int] = {}
    own, inherited = _revisions_of(nodes), dict[str, int]()
    for node in in_order(nodes):
        reads = sum(writes[id] for id in node.depends_on) if node.depends_on else given
        inherited[node.id] = reduce(or_, (inherited[id] for id in node.depends_on), own[node.id])
        feedback = own[node.id].bit_count() * 2 * DEFAULT_MAX_TOKENS
        if (worst := node.worst_case(plan, reads + feedback)) is None:
            return None
        once, writes[node.id] = worst
        attempts = 1 + node.retries
        total += once * attempts * (1 + inherited[node.id].bit_count())
    return total, sum(writes.values())


def _revisions_of(nodes: Sequence[Node]) -> dict[str, int]:
    """A bit for each time that a reviewer may send the node back.

    So a revision that reaches a node by two paths is counted once.
    """
    bits, used = {node.id: 0 for node in nodes}, 0
    for node in reversed(in_order(nodes)):
        if review := node.review:
            bits[review.node] |= bits[node.id] | ((1 << review.times) - 1) << used
            used += review.times
        for id in node.depends_on if node.is_a_gate else ():
            bits[id] |= bits[node.id]  # like a reviewer, a gate hands its inputs on
    return bits

"""The budget with which a run that has run out can finish.

It errs high: a budget is only a cap, and one that stops the run again costs somebody's time.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from decimal import Decimal

from smythe_temporal.nodes.map.node import MapNode
from smythe_temporal.nodes.spec import ModelNode
from smythe_temporal.planning.forecast import Forecast
from smythe_temporal.spec.node import Node, walk
from smythe_temporal.spec.request import DEFAULT_MAX_TOKENS, Plan
from smythe_temporal.spec.state import NodeState, RunState
from smythe_temporal.spec.values import size_of

MARGIN = 3
"""On a likely cost, for work whose calls depend on what they find."""


def enough_to_finish(plan: Plan, state: RunState, sizes: Mapping[str, int] | None) -> Decimal:
    """Returns the spend so far, and all that is left at its worst, but for retries and revisions.

    `sizes` is the bytes of text in each document.
    """
    forecast, nodes = Forecast(plan, sizes), {each.id: each for each in state.nodes}
    likely, total, headroom = forecast.likely() or {}, state.cost_usd, Decimal(0)
    under = defaultdict(list)
    for child in (each for each in state.nodes if "/" in each.id):
        under[child.id.partition("/")[0]].append(child)
    for node in plan.graph.nodes:
        if _is_finished(nodes.get(node.id)):
            continue
        reads = sum(_tokens_from(id, nodes) for id in node.depends_on)
        if worst := forecast.worst(node, reads):
            reader = node.reader if isinstance(node, MapNode) else None
            whole = worst[0] / (1 + (reader.retries if reader else 0))
        else:
            whole = MARGIN * likely.get(node.id, Decimal(0))
        total += _what_is_left(whole, under[node.id], node)
        headroom = max(headroom, _largest_call(plan, node, reads))
    if plan.merge_model and (price := plan.prices[plan.merge_model]):
        reads = sum(_tokens_from(node.id, nodes) for node in plan.graph.nodes)
        total += price.worst_case(reads, plan.room_for(plan.merge_model))
    return total + headroom


def _what_is_left(whole: Decimal, under: Sequence[NodeState], node: Node) -> Decimal:
    """Where some of its children have finished, what they cost may say more than a forecast."""
    done = sum(map(_is_finished, under))
    if not done:
        return whole
    by_experience = MARGIN * sum(each.cost_usd for each in under) * (len(under) - done) / done
    share = Decimal(len(under) - done) / len(under) if isinstance(node, MapNode) else 1
    return max(whole * share, Decimal(by_experience))


def _largest_call(plan: Plan, top: Node, reads: int) -> Decimal:
    """A call starts only if its worst case fits, even the last."""
    calls = (
        price.worst_case(reads + DEFAULT_MAX_TOKENS, node.longest_reply(plan))
        for node in walk([top])
        if isinstance(node, ModelNode)
        for price in filter(None, map(plan.prices.get, node.models))
    )
    return max(calls, default=Decimal(0))


def _tokens_from(id: str, nodes: Mapping[str, NodeState]) -> int:
    """A byte is at most one token."""
    if not _is_finished(node := nodes.get(id)) or node is None:
        return DEFAULT_MAX_TOKENS
    return sum(size_of(nodes[each].output or "") for each in [*node.hands_on, id])


def _is_finished(node: NodeState | None) -> bool:
    return node is not None and node.status in ("completed", "skipped", "not_needed")

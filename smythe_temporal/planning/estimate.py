"""What a plan may cost, and what it is likely to, before it runs."""

from collections.abc import Callable, Sequence
from decimal import Decimal
from functools import reduce
from operator import or_

from smythe_temporal.spec.base import Money, View, counted, dollars
from smythe_temporal.spec.gaps import Gap
from smythe_temporal.spec.node import Node
from smythe_temporal.spec.prices import Price, Usage
from smythe_temporal.spec.request import DEFAULT_MAX_TOKENS, Plan
from smythe_temporal.spec.shape import in_order
from smythe_temporal.spec.steps import FRAMING_TOKENS

TYPICAL_CALL = Usage(input_tokens=2500, output_tokens=1200)
GAPS_SHOWN = 20
NO_MODEL = "offline"
"""It stands in for a model that is yet to be named, and then has no price."""

Bound = Callable[[Node, int], tuple[Decimal, int] | None]
"""Stands in for `Node.worst_case`, for a caller that knows more than the node does."""


class Estimate(View):
    """What a run would read and cost. No model is called to make one."""

    nodes: int
    needs_inputs: list[str]
    """The inputs that were not given, and whose text is not counted."""
    models: list[str]
    unpriced_models: list[str]
    files: int
    pages: int
    scanned_pages: int
    """They are counted at a usual length, since OCR has yet to read them."""
    gaps: list[Gap]
    """What cannot be read: the first thousand."""
    more_gaps: int
    unchanged_files: int | None
    """With `reuse`: how many of the files to read the earlier run had."""
    estimated_cost_usd: Money | None
    """None without a price, or without the documents that the graph reads."""
    by_node: dict[str, Money]
    """The parts of `estimated_cost_usd`."""
    batch_cost_usd: Money | None
    """What `estimated_cost_usd` would be with `batch`."""
    live_models: list[str]
    """Those whose calls would wait for a batch, had they a batch API and a price for it."""
    worst_case_usd: Money | None
    """With nothing reused. None without a price, or where only the budget bounds the cost."""
    open_ended: list[str]
    """The nodes whose calls depend on what they find."""
    budget_usd: Money | None

    def lines(self) -> list[str]:
        """Says it in words."""
        unset = ", ".join(self.needs_inputs)
        inputs = [f"Inputs to give, whose text is not counted above: {unset}"] if unset else []
        return [*self._documents(), *self._expected(), *self._in_batches(), self._worst(), *inputs]

    def _documents(self) -> list[str]:
        if not self.files:
            return []
        facts = [counted(self.files, "file")]
        facts += [counted(self.pages, "page")] * bool(self.pages)
        facts += [f"{self.scanned_pages:,} of them for OCR"] * bool(self.scanned_pages)
        line = f"Documents: {', '.join(facts)}."
        if self.unchanged_files is not None:
            line += f" The earlier run had the text of {self.unchanged_files:,} of them."
        count, shown = len(self.gaps) + self.more_gaps, self.gaps[:GAPS_SHOWN]
        more = [f"  … and {count - len(shown):,} more"] * (count > len(shown))
        return [f"{line} Gaps: {count or 'none'}.", *(f"  {gap}" for gap in shown), *more]

    def _expected(self) -> list[str]:
        if (usd := self.estimated_cost_usd) is None:
            return [] if self.unpriced_models else ["Expected cost: add --docs FOLDER to see it."]
        line = f"Expected cost: about {dollars(round(usd, 2) or usd)}."
        if self.budget_usd is not None and usd > self.budget_usd:
            line += " That is over the budget, so the run would stop early. Raise it."
        return [line]

    def _in_batches(self) -> list[str]:
        lines = [
            f"{x} has no batch API or price, so its calls stay live." for x in self.live_models
        ]
        if (usd := self.batch_cost_usd) is not None and usd != self.estimated_cost_usd:
            lines.insert(0, f"With --batch: about {dollars(usd)}, and up to a day for each stage.")
        return lines

    def _worst(self) -> str:
        budget = None if self.budget_usd is None else dollars(self.budget_usd)
        if self.unpriced_models == [NO_MODEL]:
            return "Worst case: name a model with --model to see it."
        if self.open_ended:
            why = f"the calls of {self.open_ended[0]!r} are not known ahead"
            cap = f"It is {budget}." if budget else "Set a budget."
            return f"Worst case: the budget, since {why}. {cap}"
        if self.worst_case_usd is None:
            unpriced = ", ".join(self.unpriced_models)
            return f"Worst case: unknown, since {unpriced} has no price. Give one under `prices`."
        models = ", ".join(self.models) or "no model"
        line = f"Worst case: {dollars(self.worst_case_usd)} on {models}."
        return f"{line} The budget is {budget}." if budget else line


def open_ended(plan: Plan, bound: Bound) -> list[str]:
    """The nodes whose calls depend on what they find, so that only a budget bounds them."""
    return [node.id for node in plan.graph.nodes if bound(node, 0) is None]


def worst_case(plan: Plan, bound: Bound | None = None) -> Decimal | None:
    """Returns the most that a plan costs, with replies at full length and every retry and revision.

    It is None if a price is unknown, or a node is open-ended.
    """
    worst = worst_case_of(plan, plan.graph.nodes, 0, bound)
    if worst is None or not all(plan.prices.values()):
        return None
    total, writes = worst
    if merger := plan.merge_model and plan.prices[plan.merge_model]:
        room = plan.room_for(plan.merge_model or "")
        total += merger.worst_case(2 * FRAMING_TOKENS + writes, room)
    return total


def typical_cost(price: Price | None) -> Decimal | None:
    """Returns the cost of one typical call, or None without a price."""
    return price.cost(TYPICAL_CALL) if price else None


def worst_case_of(
    plan: Plan, nodes: Sequence[Node], given: int, bound: Bound | None = None
) -> tuple[Decimal, int] | None:
    """The most that siblings cost and the most tokens that they hand on, as for one node."""
    total = Decimal(0)
    writes: dict[str, int] = {}
    own, inherited = _revisions_of(nodes), dict[str, int]()
    for node in in_order(nodes):
        reads = sum(writes[id] for id in node.depends_on) if node.depends_on else given
        inherited[node.id] = reduce(or_, (inherited[id] for id in node.depends_on), own[node.id])
        feedback = own[node.id].bit_count() * 2 * DEFAULT_MAX_TOKENS
        reads += feedback
        if (worst := bound(node, reads) if bound else node.worst_case(plan, reads)) is None:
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

"""In a run with documents, no answer leaves its node before its claims are checked."""

from collections.abc import Awaitable, Callable, Sequence
from decimal import Decimal
from typing import Any

from smythe_temporal.documents.spec import COMPLAINT_BYTES, CheckQuotes
from smythe_temporal.documents.workflow import room_of
from smythe_temporal.engine.context import Context
from smythe_temporal.nodes.agent import judging, prompts
from smythe_temporal.nodes.agent.conversation import Conversation
from smythe_temporal.nodes.spec import ModelNode
from smythe_temporal.spec.coverage import Quotes, files_read
from smythe_temporal.spec.gaps import as_read, node_gaps
from smythe_temporal.spec.node import Node
from smythe_temporal.spec.prices import Price
from smythe_temporal.spec.prose import listing
from smythe_temporal.spec.request import Plan
from smythe_temporal.spec.steps import Join, Output
from smythe_temporal.spec.values import Value

GAPS_LISTED = 200
NO_CITATION = "Its text cites no document, so none of it was checked."


class CheckedAnswer:
    """Keeps its place between attempts, as the conversation does."""

    def __init__(
        self,
        context: Context[ModelNode],
        conversation: Conversation,
        answer: Callable[[], Awaitable[Output]],
    ) -> None:
        self._context, self._conversation, self._answer = context, conversation, answer
        self._reply: Output | None = None
        self._sent_back = False
        self._judge = judging.Judge(context)

    async def get(self) -> Output:
        """Returns the answer with its faults marked. A `cite` node may mend them once."""
        node, room = self._context.node, room_of(self._context)
        if room is None or node.draws:
            return await self._answer()
        self._reply = self._reply or await self._answer()
        request = CheckQuotes(room=room, text=self._reply.text, inline=bool(node.review))
        checked = await self._context.step(f"quotes{self._sent_back:d}", request)
        if node.cite == "judged":
            checked = await self._judge.judged(checked, room, int(self._sent_back))
        uncited = node.cite and checked.quotes == Quotes() and _must_cite(self._context)
        if (checked.complaint or uncited) and node.cite and not self._sent_back:
            self._conversation.say(checked.complaint or prompts.UNCITED)
            self._reply, self._sent_back = None, True
            return await self.get()
        self._context.record.gap = NO_CITATION if uncited else self._judge.gap
        text = await self._with_coverage(checked.text) if node.coverage else checked.text
        self._reply = None
        return Output(text=text)

    async def _with_coverage(self, text: Value) -> Value:
        pieces = [text, "\n\n## Coverage\n\n", _coverage(self._context)]
        return (await self._context.step("coverage", Join(pieces=pieces))).text


def with_mending(node: ModelNode, plan: Plan, price: Price, reads: int) -> Decimal:
    """Returns the most that an answer costs, with the second one and the judge of a `cite` node."""
    writes = node.longest_reply(plan)
    cost = price.worst_case(reads, writes)
    if node.cite:
        cost += price.worst_case(reads + writes + COMPLAINT_BYTES, writes)
    return cost + (judging.worst_case(node, plan, price) if node.cite == "judged" else 0)


def _coverage(context: Context[ModelNode]) -> str:
    assert context.coverage
    files = files_read(as_read(context.coverage, context.records))
    # The node that writes this section is not finished, so its own gap is not yet among them.
    own = {context.path: context.record.gap} if context.record.gap else {}
    gaps = {gap.name: gap.reason for gap in node_gaps(context.records)} | own
    heading = "These parts of the analysis are missing or unchecked:"
    return "\n\n".join(filter(None, [files, listing(heading, gaps, GAPS_LISTED)]))


def _must_cite(context: Context[ModelNode]) -> bool:
    """Whether the node's text reaches a gate or the run's output as it is.

    A reviewer gives only a verdict, and one of a map's items may have nothing to cite.
    """
    in_an_item = any(each.is_item for each in context.lineage)
    return not (context.node.review or in_an_item) and _is_shown(context)


def _is_shown(context: Context[Any]) -> bool:
    parent = context.parent
    is_shown_if_last = parent is None or (parent.node.hands_on(context.node) and _is_shown(parent))
    return _passes_to_a_person(context.node.id, context.siblings.nodes, is_shown_if_last)


def _passes_to_a_person(id: str, siblings: Sequence[Node], last_is_shown: bool) -> bool:
    dependents = [node for node in siblings if id in node.depends_on]
    if not dependents:
        return last_is_shown
    return any(
        _opens_with_a_gate(node)
        or (
            bool(node.review)
            and node.reads == id
            and _passes_to_a_person(node.id, siblings, last_is_shown)
        )
        for node in dependents
    )


def _opens_with_a_gate(node: Node) -> bool:
    first = (child for child in node.children if not child.depends_on)
    return node.is_a_gate or any(map(_opens_with_a_gate, first))

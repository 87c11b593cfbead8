"""In a run with documents, no answer leaves its node before its quotes are checked."""

from collections.abc import Awaitable, Callable, Sequence

from smythe_temporal.documents.spec import CheckQuotes
from smythe_temporal.engine.context import Context
from smythe_temporal.nodes.agent import prompts
from smythe_temporal.nodes.agent.conversation import Conversation
from smythe_temporal.spec.coverage import Quotes, files_read
from smythe_temporal.spec.gaps import as_read, node_gaps
from smythe_temporal.spec.node import DOCS_NODE, Node
from smythe_temporal.spec.prose import listing
from smythe_temporal.spec.steps import Join, Output, Part
from smythe_temporal.spec.values import Input, Value

GAPS_LISTED = 200
NO_CITATION = "Its text cites no document, so none of it was checked."


class CheckedAnswer:
    """Keeps its place between attempts, as the conversation does."""

    def __init__(
        self, context: Context, conversation: Conversation, answer: Callable[[], Awaitable[Output]]
    ) -> None:
        self._context, self._conversation, self._answer = context, conversation, answer
        self._reply: Output | None = None
        self._sent_back = False

    async def get(self) -> Output:
        node, room = self._context.node, self._context.room
        if room is None or node.output == "image":
            return await self._answer()
        self._reply = self._reply or await self._answer()
        request = CheckQuotes(room=room, text=self._reply.text, inline=bool(node.reviews))
        checked = await self._context.step(f"quotes{self._sent_back:d}", request)
        uncited = node.cite and checked.quotes == Quotes() and _must_cite(self._context)
        if (checked.complaint or uncited) and node.cite and not self._sent_back:
            self._conversation.say(checked.complaint or prompts.UNCITED)
            self._reply, self._sent_back = None, True
            return await self.get()
        self._context.record.gap = NO_CITATION if uncited else None
        text = await self._with_coverage(checked.text) if node.coverage else checked.text
        self._reply = None
        return Output(text=text)

    async def _with_coverage(self, text: Value) -> Value:
        pieces = [text, "\n\n## Coverage\n\n", _coverage(self._context)]
        return (await self._context.step("coverage", Join(pieces=pieces))).text


def coverage_for(context: Context) -> list[Part]:
    """What an agent that searches the documents is told of them."""
    text = context.run.live.journal.node(DOCS_NODE).output if context.node.docs else None
    return [Input(source="coverage of the documents", text=text)] if text else []


def _coverage(context: Context) -> str:
    journal = context.run.live.journal
    assert journal.coverage
    files = files_read(as_read(journal.coverage, journal.nodes))
    # The node that writes this section is not finished, so its own gap is not yet among them.
    own = {context.path: context.record.gap} if context.record.gap else {}
    gaps = {gap.name: gap.reason for gap in node_gaps(journal.nodes)} | own
    heading = "These parts of the analysis are missing or unchecked:"
    return "\n\n".join(filter(None, [files, listing(heading, gaps, GAPS_LISTED)]))


def _must_cite(context: Context) -> bool:
    """Whether the node's text reaches a gate or the run's output as it is.

    A reviewer gives only a verdict, and one of a map's items may have nothing to cite.
    """
    parents = (each for each in context.lineage if each.parent and each.parent.node.each)
    in_an_item = any(not _is_a_reducer(each) for each in parents)
    return not (context.node.reviews or in_an_item) and _is_shown(context)


def _is_shown(context: Context) -> bool:
    parent = context.parent
    if parent is None:
        return _passes_to_a_person(context.node.id, context.plan.graph.nodes, last_is_shown=True)
    if parent.node.kind == "subgraph":
        return _passes_to_a_person(context.node.id, parent.expanded, _is_shown(parent))
    # A map hands on its last reducer's text, and an auction its winner's.
    return (_is_a_reducer(context) or parent.node.kind == "auction") and _is_shown(parent)


def _is_a_reducer(context: Context) -> bool:
    reducer = context.parent.node.reduce if context.parent else None
    return reducer is not None and reducer.id == context.node.id


def _passes_to_a_person(id: str, siblings: Sequence[Node], last_is_shown: bool) -> bool:
    dependents = [node for node in siblings if id in node.depends_on]
    if not dependents:
        return last_is_shown
    return any(
        _opens_with_a_gate(node)
        or (node.reviews == id and _passes_to_a_person(node.id, siblings, last_is_shown))
        for node in dependents
    )


def _opens_with_a_gate(node: Node) -> bool:
    first = (child for child in node.children if not child.depends_on)
    return node.kind == "approval" or any(map(_opens_with_a_gate, first))

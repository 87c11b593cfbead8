"""In a run with documents, no answer leaves its node before its quotes are checked."""

from collections.abc import Awaitable, Callable

from smythe_temporal.engine.context import Context
from smythe_temporal.engine.conversation import Conversation
from smythe_temporal.planning import prompts
from smythe_temporal.spec.document_steps import CheckQuotes
from smythe_temporal.spec.node import DOCS_NODE
from smythe_temporal.spec.steps import Join, Output, Part
from smythe_temporal.spec.values import Input, Value

GAPS_LISTED = 200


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
        if checked.complaint and node.cite and not self._sent_back:
            self._conversation.say(checked.complaint)
            self._reply, self._sent_back = None, True
            return await self.get()
        text = await self._with_coverage(checked.text) if node.coverage else checked.text
        self._reply = None
        return Output(text=text)

    async def _with_coverage(self, text: Value) -> Value:
        pieces = [text, "\n\n## Coverage\n\n", *_coverage(self._context)]
        return (await self._context.step("coverage", Join(pieces=pieces))).text


def coverage_for(context: Context) -> list[Part]:
    """What an agent that searches the documents is told of them."""
    text = context.run.books.journal.node(DOCS_NODE).output if context.node.docs else None
    return [Input(source="coverage of the documents", text=text)] if text else []


def _coverage(context: Context) -> list[Value]:
    records = context.run.books.journal.nodes
    # A winner that failed leaves no gap unless its auction, the parent with a route, failed too.
    routed = {path for path, record in records.items() if record.route}
    gaps = {
        path: record.error or ""
        for path, record in records.items()
        if record.status == "skipped" and path.rpartition("/")[0] not in routed
    }
    heading = "These parts of the analysis failed, so their findings are missing:"
    skipped = [f"\n\n{prompts.listing(heading, gaps, GAPS_LISTED)}"] if gaps else []
    return [records[DOCS_NODE].output or "", *skipped]

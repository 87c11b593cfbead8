"""A node with memory recalls before its answer, and learns from it afterwards."""

import json
from collections.abc import Awaitable, Callable, Iterable
from typing import Any

from smythe_temporal.engine.context import Context
from smythe_temporal.engine.failures import NodeFailure
from smythe_temporal.memory.spec import (
    Consolidate,
    Extract,
    Hydrate,
    Hydration,
    MemoryConfig,
    MemoryTurn,
    NodeMemory,
    Retractions,
    Withdraw,
)
from smythe_temporal.nodes.agent.conversation import Conversation, Speaker
from smythe_temporal.spec.journal import Journal
from smythe_temporal.spec.provider import ToolSpec
from smythe_temporal.spec.state import RunStatus
from smythe_temporal.spec.steps import Output
from smythe_temporal.spec.values import Input, Value, fill, size_of
from smythe_temporal.tools.engine_tools import Arguments

Answer = Callable[[], Awaitable[Output]]

MORE_TOOLS = ToolSpec(
    name="more_tools",
    description="Get the tools that were left out for this request, if you need one of them.",
    input_schema={"type": "object", "properties": {}},
)


class MemorySteps:
    """The steps around one node's answer. It keeps its place between attempts."""

    def __init__(
        self,
        context: Context[Any],
        memory: NodeMemory,
        speaker: Speaker,
        conversation: Conversation,
    ) -> None:
        self._context, self._memory = context, memory
        self._speaker, self._conversation = speaker, conversation
        self._turn = MemoryTurn(
            scope="/".join(filter(None, [context.plan.tenant, self._named(memory.sub_tenant_id)])),
            session_id=self._named(memory.session_id),
            config=MemoryConfig(**memory.model_dump(include=set(MemoryConfig.model_fields))),
            asked=fill(context.node.instruction, context.values),
            goal=fill(context.plan.graph.goal, context.plan.values),
            extracts=speaker.request.output_schema is None and speaker.request.output == "text",
            revision=context.record.revision,
        )
        self._hydration: Hydration | None = None
        self._reply: Output | None = None
        self._replies = 0
        self._extraction: Value = "{}"
        self._answer: Output | None = None

    async def around(self, answer: Answer) -> Output:
        """Recalls, gets the answer, and writes it to memory."""
        self._hydration = hydration = self._hydration or await self._hydrate()
        self._answer = self._answer or await answer()
        if self._memory.auto_consolidate or hydration.fired:
            request = Consolidate(
                turn=self._turn,
                key=self._context.idempotency_key("memory"),
                at=hydration.at,
                answer=self._answer.text,
                extraction=self._extraction,
                fired=hydration.fired,
                recalled=hydration.recalled,
                revised=self._context.record.revision > 0,
            )
            await self._context.step("consolidate", request)
        return self._answer

    async def without_blocks(self, reply: Answer) -> Output:
        """Gets a reply, and takes memory's blocks out of it.

        Comes before the check of quotes, so that nothing else ever sees a block.
        """
        if not self._turn.extracts:
            return await reply()
        self._reply = said = self._reply or await reply()
        request = Extract(config=self._turn.config, text=said.text, transcript=said.transcript)
        extracted = await self._context.step(f"extract{self._replies}", request)
        self._reply, self._replies, self._extraction = None, self._replies + 1, extracted.report
        return said.model_copy(update={"text": extracted.text})

    async def _hydrate(self) -> Hydration:
        model, tooling = self._speaker.request, self._speaker.tooling
        request = Hydrate(
            turn=self._turn,
            history=self._memory.history,
            persona_bytes=sum(map(size_of, model.system)),
        )
        await tooling.open("memory")
        if listing := tooling.listing:
            request.tools, request.optional_tools = listing.specs, tooling.agents_own
        hydration = await self._context.step("hydrate", request)
        model.system, model.history = [*model.system, hydration.system], hydration.history
        model.shared_parts, model.has_blocks = 0, self._turn.extracts
        self._conversation.preface(*hydration.inputs)
        if listing and hydration.routed_tools:

            async def offer_all(key: str, _: Arguments) -> str:
                listing.specs = request.tools
                self._speaker.name += "+"  # reasoning that was signed under other tools is dropped
                return "You have them all now."

            listing.specs = hydration.routed_tools
            tooling.add(Arguments, offer_all, MORE_TOOLS)
        return hydration

    def _named(self, template: str | None) -> str | None:
        if template is None:
            return None
        pieces = fill(template, self._context.values)
        name = "".join(piece for piece in pieces if isinstance(piece, str))
        if not name or not all(isinstance(piece, str) for piece in pieces):
            raise NodeFailure(
                f"{template!r} in `memory` must come to 1 to 200 characters. Check that input.",
                permanent=True,
            )
        return name


async def withdraw_if_rejected(context: Context[Any], work: list[Input], verdict: Value) -> None:
    """Takes the work out of memory if a reviewer's verdict rejects it, even for the last time."""
    if not json.loads(str(verdict))["approved"]:
        records = context.records
        paths = _with_children(records, {each.source for each in work if each.text is not None})
        revisions = {path: records[path].revision + 1 for path in paths}
        await context.step("withdraw", Withdraw(revisions=revisions))


def retractions_of(journal: Journal, status: RunStatus) -> Retractions | None:
    """Returns what memory has to be told when the run closes, if anything."""
    refused = {
        path
        for record in journal.nodes.values()
        for gate in record.gates.values()
        if gate.verdict == "reject" and gate.question.kind == "approval"
        for path in gate.question.about
    }
    sent_back = {
        path: record.revision
        for path, record in journal.nodes.items()
        if record.revision and record.status != "completed"
    }
    for path, record in journal.nodes.items():
        if record.edits and record.output == record.edits[-1][1]:
            sent_back[path] = record.revision + 1  # what it learned was not edited with it
    retractions = Retractions(
        sent_back=sent_back,
        rejected=_with_children(journal.nodes, refused),
        reinstate=status == "completed" and any(x.decision == "reject" for x in journal.decisions),
    )
    return None if retractions == Retractions() else retractions


def _with_children(nodes: Iterable[str], paths: set[str]) -> list[str]:
    def is_under(path: str) -> bool:
        return bool(path) and (path in paths or is_under(path.rpartition("/")[0]))

    return [path for path in nodes if is_under(path)] if paths else []

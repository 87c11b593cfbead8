"""Sub-tasks as child nodes, whose results come back as keys."""

import re
from typing import Any

from pydantic import Field

from smythe_temporal.engine.context import Context
from smythe_temporal.nodes.agent import prompts
from smythe_temporal.nodes.agent.conversation import Speaker
from smythe_temporal.nodes.agent.text_tools import offer_text_tools
from smythe_temporal.nodes.spec import DEFAULT_MAX_DEPTH, ModelNode
from smythe_temporal.spec.base import Model
from smythe_temporal.spec.errors import BadInput
from smythe_temporal.spec.journal import NodeRecord
from smythe_temporal.spec.node import FailurePolicy, Node
from smythe_temporal.spec.values import Value, escape, preview
from smythe_temporal.tools.engine_tools import TEXT_TOOLS, Delegate, SubTask


class Delegation(Model):
    """The limits on an agent that may split its task."""

    max_depth: int = Field(default=DEFAULT_MAX_DEPTH, ge=1, le=10)
    """Levels of sub-tasks below this node."""
    max_children: int = Field(default=8, ge=1, le=1000)
    """Sub-tasks that any one agent may start."""


class Delegator:
    """Gives an agent the tools with which it splits its task."""

    def __init__(self, context: Context[ModelNode], speaker: Speaker, limits: Delegation) -> None:
        self._context, self._limits, self._texts = context, limits, speaker.tooling.texts
        self._children: dict[str, str] = {}
        # The children of a conversation that goes on are kept, so new ones need other ids.
        self._prefix = f"{context.record.revision}." if context.record.conversation else ""
        tooling = speaker.tooling
        if limits.max_depth:
            tooling.add(Delegate, self._delegate)
        offer_text_tools(context, tooling, speaker.models, TEXT_TOOLS)
        speaker.answers_by_key = True

    @property
    def has_acted(self) -> bool:
        """Whether a sub-task has had a side effect."""
        records = map(self._record, self._children.values())
        return any(each.acted or each.conversation for each in records)

    async def _delegate(self, key: str, asked: Delegate) -> str:
        lines, nodes, values = [], [], {}
        for number, sub_task in enumerate(asked.tasks):
            try:
                texts = {name: self._texts.get(name) for name in sub_task.keys}
                node = self._child(f"{key}/{number}", sub_task, list(texts.values()))
            except BadInput as reason:
                lines.append(f"refused. {reason}")
                continue
            nodes.append(node)
            values[node.id] = {f"given {n}": text for n, text in enumerate(texts.values())}
            lines.append(node.id)
        await self._context.expand(nodes, values=values, again=not self._has_read(key))
        reports = {node.id: self._report(node.id) for node in nodes}
        return "\n".join(f"Task {n}: {reports.get(line, line)}" for n, line in enumerate(lines, 1))

    def _has_read(self, key: str) -> bool:
        """Whether the agent has answered the turn that told it how these sub-tasks ended."""
        turn, steps = rf"/{key.partition('/')[0]}(/fit\d+)?/m", self._context.record.steps
        return any(re.search(turn, name) and each.status == "ok" for name, each in steps.items())

    def _child(self, key: str, sub_task: SubTask, texts: list[Value]) -> Node:
        lineage = self._context.lineage
        above = [preview(each.node.instruction, each.values) for each in lineage]
        above.append(preview(self._context.plan.graph.goal, self._context.plan.values))
        if _plain(sub_task.task) in {_plain(text.partition(prompts.GIVEN)[0]) for text in above}:
            raise BadInput("It is your own task, or one above it. Split it or do it yourself.")
        if key not in self._children and len(self._children) >= self._limits.max_children:
            raise BadInput(f"You may start {self._limits.max_children} in all. Do it yourself.")
        deeper = self._limits.model_copy(update={"max_depth": self._limits.max_depth - 1})
        own: dict[str, Any] = {
            "id": self._children.setdefault(key, f"{self._prefix}{len(self._children) + 1}"),
            "label": prompts.sub_task(escape(sub_task.task), texts),
            "depends_on": [],
            "failure_policy": FailurePolicy.SKIP,
            "delegate": deeper,
        }
        inherited = {name: getattr(self._context.node, name) for name in _INHERITED}
        inherited |= self._context.node.manner
        return type(self._context.node).model_construct(**inherited, **own)

    def _record(self, id: str) -> NodeRecord:
        return self._context.child(id)

    def _report(self, id: str) -> str:
        record = self._record(id)
        if record.output is not None:
            return self._texts.announce(record.output)
        if record.acted:
            return "it failed, and has no result. Its tool calls took effect: do not repeat them."
        return "it failed, and has no result."


_INHERITED = (
    *("agent", "model", "fallback_models", "timeout_s"),
    *("max_tool_iterations", "tool_timeout_s", "docs", "cite"),
)


def _plain(text: str) -> str:
    return " ".join(re.findall(r"[^\s.,;:!?]+", text.casefold()))

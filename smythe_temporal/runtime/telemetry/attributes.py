"""What spans say of a step, in the words of OpenTelemetry's GenAI semantic conventions.

Content is left out unless it is asked for. That is prompts, replies and tool calls, and any id that
the graph's author did not write: a file's name, a label's words, or what a model called a node.
"""

import json
import re
from collections.abc import Iterable
from decimal import Decimal
from itertools import zip_longest
from typing import Any

from opentelemetry.trace import SpanKind

from smythe_temporal.nodes.activity.spec import ActivityStep
from smythe_temporal.spec.journal import Journal, Outcome, Ticket
from smythe_temporal.spec.node import DOCS_NODE, PLAN_NODE, SYNTHESIS_NODE, Node
from smythe_temporal.spec.prose import quoted
from smythe_temporal.spec.steps import ModelStep, Output, Part, Step
from smythe_temporal.spec.values import Input
from smythe_temporal.storage.errors import StoreError
from smythe_temporal.storage.values import Values
from smythe_temporal.tools.spec import ToolReply, ToolStep
from smythe_temporal.worker.long_texts import MOVED

Attributes = dict[str, Any]
OPERATION = "gen_ai.operation.name"
RUN = "smythe.run.id"
TOOL_ACTIVITIES = ("smythe.tool", "smythe.activity")
_PROVIDERS = {
    "gemini": "gcp.gemini",
    "openai-chat": "openai",
    "bedrock": "aws.bedrock",
    "vertex": "gcp.vertex_ai",
    "azure": "azure.ai.openai",
}
HIDDEN = "*"

Tree = dict[str, "Tree"]
"""Ids that may be shown, each with those under it. Under `HIDDEN` are those of a map's items."""

_ENGINES_OWN: Tree = {DOCS_NODE: {}, PLAN_NODE: {}, "plan": {}, SYNTHESIS_NODE: {"merge": {}}}
LONGEST_CONTENT = 16_000
"""Characters in one text. Collectors refuse a batch of many megabytes whole."""


def what_is_called(step: Step[Any]) -> Attributes:
    """Returns the model or tool of a step, in attributes that are few enough for metrics."""
    if isinstance(step, ModelStep):
        provider, _, model = step.model.partition(":")
        return {
            OPERATION: "generate_content" if provider == "gemini" else "chat",
            "gen_ai.provider.name": _PROVIDERS.get(provider, provider),
            "gen_ai.request.model": model or provider,
        }
    if step.activity in TOOL_ACTIVITIES:
        return {OPERATION: "execute_tool", "gen_ai.tool.name": step.summary}
    return {}


def describe(run_id: str, node: str, step: Step[Any]) -> tuple[str, SpanKind, Attributes]:
    """Returns the name, kind and attributes of a step's span. `node` is already masked."""
    attributes = what_is_called(step)
    attributes |= {RUN: run_id, "smythe.node.id": node}
    if isinstance(step, ModelStep):
        attributes["gen_ai.request.max_tokens"] = step.allowed_tokens
        name = f"{attributes[OPERATION]} {attributes['gen_ai.request.model']}"
        return name, SpanKind.CLIENT, attributes
    if step.activity in TOOL_ACTIVITIES:
        return f"execute_tool {step.summary}", SpanKind.INTERNAL, attributes
    return step.activity.removeprefix("smythe."), SpanKind.INTERNAL, attributes


def final_charge(ticket: Ticket, outcome: Outcome) -> Decimal:
    """Returns the step's charge, or 0 while its receipt may lower it: a counter cannot go down."""
    return Decimal(0) if outcome.unseen and ticket.receipt else ticket.charge(outcome)


def cost_of(ticket: Ticket, outcome: Outcome) -> Attributes:
    """Returns the attributes for a step's cost and tokens, and its provider's request id."""
    attributes: Attributes = {
        "smythe.cost_usd": float(final_charge(ticket, outcome)),
        "smythe.cost.confirmed": outcome.cost_usd is not None,
    }
    if outcome.request_id:
        attributes["smythe.provider.request_id"] = outcome.request_id
    if usage := outcome.usage:
        attributes |= {
            "gen_ai.usage.input_tokens": usage.input_tokens,
            "gen_ai.usage.output_tokens": usage.output_tokens,
            "gen_ai.usage.cache_read.input_tokens": usage.cache_read_tokens,
            "gen_ai.usage.cache_write.input_tokens": usage.cache_write_tokens,
        }
    return attributes


class Naming:
    """The names that one run's spans give its nodes and gates."""

    def __init__(self, journal: Journal, captures_content: bool) -> None:
        self._journal, self._captures_content = journal, captures_content
        self._tree: Tree = {}

    def showable(self, path: str) -> list[bool]:
        """Says of each part of the path whether it may be shown."""
        if not self._tree and (plan := self._journal.plan):
            planned = PLAN_NODE in self._journal.nodes
            self._tree = _ENGINES_OWN | _tree_of([] if planned else plan.graph.nodes)
        tree, answers = self._tree, []
        for id in path.split("/"):
            answers.append(self._captures_content or id in tree)
            tree = tree.get(id, tree.get(HIDDEN, {}))
        return answers

    def node(self, path: str) -> str:
        """Returns the path as a span shows it, such as `flags/*`."""
        return masked(path, self.showable(path))

    def gate(self, name: str) -> str:
        """Returns a gate's name: its node's path, then any tool and round if that is shown."""
        path, *rest = re.split(r"([:#][^/]*)$", name)
        shown = self.node(path)
        return shown if shown.endswith(HIDDEN) else shown + "".join(rest)


def masked(path: str, showable: Iterable[bool]) -> str:
    """Returns the path with `HIDDEN` for each part that is not known to be showable."""
    return "/".join(id if show else HIDDEN for id, show in zip_longest(path.split("/"), showable))


def _tree_of(nodes: Iterable[Node]) -> Tree:
    return {node.id: _under(node) for node in nodes if not _is_named_after_its_label(node)}


def _under(node: Node) -> Tree:
    items = {HIDDEN: _under(each)} if (each := node.templates.get("each")) else {}
    return items | _tree_of(filter(node.hands_on, node.children))


def _is_named_after_its_label(node: Node) -> bool:
    if f"${{{MOVED}" in node.label:  # too long to be here, so such an id would end in a hash
        return bool(re.search(r"\b[0-9a-f]{6}$", node.id))
    return bool(node.label) and Node(label=node.label).id == node.id


async def content_of(step: Step[Any], outcome: Outcome, values: Values) -> Attributes:
    """Returns the attributes for what a step sent and got. Earlier turns are in earlier spans."""
    try:
        if isinstance(step, ModelStep):
            return await _of_model(step, outcome, values)
        if isinstance(step, ActivityStep):
            return await _of_tool(json.dumps(step.args), outcome, values)
        if isinstance(step, ToolStep):
            return await _of_tool(step.arguments, outcome, values)
    except (StoreError, ValueError):
        pass  # a step that is paid for must not fail over its span
    return {}


async def _of_model(step: ModelStep, outcome: Outcome, values: Values) -> Attributes:
    results = [
        {"type": "tool_call_response", "id": r.call_id, "response": await _text([r.text], values)}
        for r in step.results
    ]
    messages = {"tool": results, "user": await _text_parts(step.prompt, values)}
    found = {
        "gen_ai.system_instructions": await _text_parts(step.system, values),
        "gen_ai.input.messages": [{"role": role, "parts": p} for role, p in messages.items() if p],
    }
    if outcome.status == "ok":
        reply = Output.model_validate(outcome.result)
        parts = await _text_parts([reply.text], values)
        for use in reply.calls:
            arguments = await _text([use.arguments], values)
            parts += [{"type": "tool_call", "id": use.id, "name": use.name, "arguments": arguments}]
        reason = "tool_call" if reply.calls else "stop"
        found["gen_ai.output.messages"] = [
            {"role": "assistant", "parts": parts, "finish_reason": reason}
        ]
    return {name: json.dumps(value, ensure_ascii=False) for name, value in found.items()}


async def _of_tool(arguments: Part, outcome: Outcome, values: Values) -> Attributes:
    found = {"gen_ai.tool.call.arguments": await _text([arguments], values)}
    if outcome.status == "ok":
        reply = ToolReply.model_validate(outcome.result)
        found["gen_ai.tool.call.result"] = await _text([reply.text], values)
    return found


async def _text_parts(parts: Iterable[Part], values: Values) -> list[dict[str, Any]]:
    return [{"type": "text", "content": text}] if (text := await _text(parts, values)) else []


async def _text(parts: Iterable[Part], values: Values) -> str:
    text = ""
    for part in parts:
        if isinstance(part, Input):
            text += quoted(part.source, None if part.text is None else await values.text(part.text))
        else:
            text += await values.text(part)
        if len(text) > LONGEST_CONTENT:
            return text[:LONGEST_CONTENT] + "…"
    return text

"""Prompts, replies and tool calls as span attributes, for those who ask for them.

A call's span holds only the message that it adds: the earlier turns are in the earlier spans.
"""

import json
from collections.abc import Iterable
from typing import Any

from smythe_temporal.nodes.activity.spec import ActivityStep
from smythe_temporal.runtime.telemetry.spans import Attributes
from smythe_temporal.spec.journal import Outcome
from smythe_temporal.spec.prose import quoted
from smythe_temporal.spec.steps import ModelStep, Output, Part, Step
from smythe_temporal.spec.values import Input
from smythe_temporal.storage.errors import StoreError
from smythe_temporal.storage.values import Values
from smythe_temporal.tools.spec import ToolReply, ToolStep

LONGEST = 16_000
"""Characters in one text. Collectors refuse a batch of many megabytes whole."""


async def of(step: Step[Any], outcome: Outcome, values: Values) -> Attributes:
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
        if len(text) > LONGEST:
            return text[:LONGEST] + "…"
    return text

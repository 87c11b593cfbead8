"""Each provider's side of the wire: how it says one scripted turn, and where requests put things.

Every turn reports the same usage, in its own protocol's way of counting.
"""

import json
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from smythe_temporal.providers.anthropic import AnthropicProvider
from smythe_temporal.providers.gemini import GeminiProvider
from smythe_temporal.providers.openai import OpenAIProvider
from smythe_temporal.providers.openai_chat import OpenAIChatProvider
from smythe_temporal.spec.provider import Message, ModelRequest
from tests.providers.server import Answer, stream

Json = dict[str, Any]
KEY = "sk-test-0123456789"
SIGNATURE = "c2lnbmVk"
FRESH, READ, WRITTEN, SAID, THOUGHT = 100, 40, 10, 20, 5


def ask(text: str = "Hello", **options: Any) -> ModelRequest:
    usual = {"model": "m", "max_tokens": 500, "messages": (Message(role="user", text=text),)}
    return ModelRequest(**usual | options)


@dataclass(frozen=True)
class Turn:
    pieces: tuple[str, ...]
    calls: tuple[tuple[str, Any], ...]
    reason: str
    counted: bool


@dataclass(frozen=True)
class Wire:
    provider: type
    reasons: dict[str, str]
    events_of: Callable[[Turn], list[Json]]
    cap: Callable[[Json], int]
    schema: Callable[[Json], Json | None]

    def events(self, *pieces: str, calls=(), stop: str = "done", counted=True) -> list[Json]:
        return self.events_of(Turn(pieces, tuple(calls), self.reasons[stop], counted))

    def says(self, *pieces: str, **options: Any) -> Answer:
        return stream(self.events(*pieces, **options))

    def half(self, text: str) -> list[Json]:
        """The events up to and including that text."""
        events = self.events(text, "never sent")
        return events[: 1 + next(n for n, event in enumerate(events) if text in str(event))]


def _halves(arguments: Any) -> tuple[str, str]:
    text = arguments if isinstance(arguments, str) else json.dumps(arguments)
    return text[:3], text[3:]


def _anthropic(turn: Turn) -> list[Json]:
    thinking = {"type": "thinking", "thinking": "", "signature": ""}
    blocks = [
        (thinking, [{"type": "signature_delta", "signature": SIGNATURE}]),
        ({"type": "text", "text": ""}, [{"type": "text_delta", "text": p} for p in turn.pieces]),
    ]
    for n, (name, arguments) in enumerate(turn.calls):
        deltas = [{"type": "input_json_delta", "partial_json": p} for p in _halves(arguments)]
        blocks.append(({"type": "tool_use", "id": f"id{n}", "name": name, "input": {}}, deltas))
    cached = {"cache_read_input_tokens": READ, "cache_creation_input_tokens": WRITTEN}
    first = {"input_tokens": FRESH, "output_tokens": 1, **cached}
    last = {"input_tokens": None, "output_tokens": SAID + THOUGHT} if turn.counted else None
    events: list[Json] = [{"type": "message_start", "message": {"usage": first}}, {"type": "ping"}]
    for index, (block, deltas) in enumerate(blocks):
        events.append({"type": "content_block_start", "index": index, "content_block": block})
        events += [{"type": "content_block_delta", "index": index, "delta": d} for d in deltas]
        events.append({"type": "content_block_stop", "index": index})
    end = {"type": "message_delta", "delta": {"stop_reason": turn.reason}, "usage": last}
    return [*events, end, {"type": "message_stop"}]


def _openai_usage(read: str, written: str) -> Json:
    return {
        f"{read}_tokens": FRESH + READ + WRITTEN,
        f"{read}_tokens_details": {"cached_tokens": READ, "cache_write_tokens": WRITTEN},
        f"{written}_tokens": SAID + THOUGHT,
        f"{written}_tokens_details": {"reasoning_tokens": THOUGHT},
        "total_tokens": FRESH + READ + WRITTEN + SAID + THOUGHT,
    }


def _responses(turn: Turn) -> list[Json]:
    text = {"type": "output_text", "text": "".join(turn.pieces), "annotations": []}
    output = [
        {"type": "reasoning", "id": "rs", "summary": [], "encrypted_content": SIGNATURE},
        {"type": "message", "id": "msg", "role": "assistant", "content": [text]},
    ]
    for n, (name, arguments) in enumerate(turn.calls):
        call = {"call_id": f"id{n}", "name": name, "arguments": "".join(_halves(arguments))}
        output.append({"type": "function_call", **call})
    status = "completed" if turn.reason == "completed" else "incomplete"
    response = {
        "status": status,
        "error": None,
        "incomplete_details": None if status == "completed" else {"reason": turn.reason},
        "output": output,
        "usage": _openai_usage("input", "output") if turn.counted else None,
    }
    deltas = [{"type": "response.output_text.delta", "delta": piece} for piece in turn.pieces]
    return [*deltas, {"type": f"response.{status}", "response": response}]


def _chat(turn: Turn) -> list[Json]:
    deltas: list[Json] = [{"role": "assistant", "content": None}]
    deltas += [{"content": piece} for piece in turn.pieces]
    for n, (name, arguments) in enumerate(turn.calls):
        first, rest = _halves(arguments)
        opening = {"index": n, "id": f"id{n}", "function": {"name": name, "arguments": first}}
        deltas.append({"tool_calls": [opening]})
        deltas.append({"tool_calls": [{"index": n, "function": {"arguments": rest}}]})
    return [
        *({"choices": [{"delta": delta, "finish_reason": None}]} for delta in deltas),
        {"choices": [{"delta": {}, "finish_reason": turn.reason}]},
        {"choices": [], "usage": _openai_usage("prompt", "completion") if turn.counted else None},
    ]


def _gemini(turn: Turn) -> list[Json]:
    parts: list[Json] = [{"text": "pondering", "thought": True, "thoughtSignature": SIGNATURE}]
    parts += [{"text": piece} for piece in turn.pieces]
    parts += [{"functionCall": {"name": name, "args": args}} for name, args in turn.calls]
    so_far = {"promptTokenCount": FRESH + READ + WRITTEN, "cachedContentTokenCount": READ}
    total = so_far | {"candidatesTokenCount": SAID, "thoughtsTokenCount": THOUGHT}
    end = {"candidates": [{"content": {"parts": [{"text": ""}]}, "finishReason": turn.reason}]}
    return [
        *({"candidates": [{"content": {"parts": [p]}}], "usageMetadata": so_far} for p in parts),
        end | {"usageMetadata": total} if turn.counted else end,
    ]


def _reasons(*reasons: str) -> dict[str, str]:
    return dict(zip(("done", "truncated", "refused", "failed"), reasons, strict=True))


WIRES = {
    "anthropic": Wire(
        AnthropicProvider,
        _reasons("end_turn", "max_tokens", "refusal", "pause_turn"),
        _anthropic,
        cap=lambda body: body["max_tokens"],
        schema=lambda body: body.get("output_config", {}).get("format", {}).get("schema"),
    ),
    "openai": Wire(
        OpenAIProvider,
        _reasons("completed", "max_output_tokens", "content_filter", "reasoning_deadline_exceeded"),
        _responses,
        cap=lambda body: body["max_output_tokens"],
        schema=lambda body: body.get("text", {}).get("format", {}).get("schema"),
    ),
    "openai-chat": Wire(
        OpenAIChatProvider,
        _reasons("stop", "length", "content_filter", "abort"),
        _chat,
        cap=lambda body: body["max_tokens"],
        schema=lambda body: body.get("response_format", {}).get("json_schema", {}).get("schema"),
    ),
    "gemini": Wire(
        GeminiProvider,
        _reasons("STOP", "MAX_TOKENS", "SAFETY", "OTHER"),
        _gemini,
        cap=lambda body: body["generationConfig"]["maxOutputTokens"],
        schema=lambda body: body["generationConfig"].get("responseJsonSchema"),
    ),
}

"""Claude, through the Messages API."""

import json
import os
from collections import defaultdict
from collections.abc import Set
from contextlib import suppress
from dataclasses import replace
from typing import Any

import httpx2
from anthropic import AsyncAnthropic, AsyncStream
from anthropic.resources import AsyncMessages
from pydantic import RootModel
from pydantic_core import to_json

from smythe_temporal.providers._base import SdkProvider, Stop, base64_of, portable_id
from smythe_temporal.providers._errors import EndedEarly, ErrorEvent
from smythe_temporal.providers._http import Json, read_events
from smythe_temporal.providers._schema import (
    closed,
    optional_properties,
    system_with_schema,
    unions,
)
from smythe_temporal.providers.anthropic_batches import AnthropicBatches
from smythe_temporal.providers.lookup import Account
from smythe_temporal.spec.prices import Usage
from smythe_temporal.spec.provider import (
    NOTHING_USED,
    ContextTooLong,
    Image,
    Message,
    ModelReply,
    ModelRequest,
    ToolResult,
    once_for_each,
)

_STOPS: dict[str, Stop] = {
    "end_turn": "done",
    "stop_sequence": "done",
    "tool_use": "done",
    "max_tokens": "truncated",
    "schema_enforcement_failed": "garbled",
    "refusal": "refused",
}
_CACHED = {"cache_control": {"type": "ephemeral"}}
_COUNTED = ("model", "messages", "system", "tools", "output_config")
# With more, the API finds a schema too complex to compile.
_MOST_OPTIONAL_PROPERTIES, _MOST_UNIONS = 24, 16


class _Opaque(RootModel[Any]):
    """The SDK dumps a model at once, where it walks a plain conversation value by value."""


class AnthropicProvider(SdkProvider):
    """The provider of `anthropic:ID` models."""

    name = "anthropic"
    optional = {"automatic caching": r"(?<![.\w])cache_control"}
    _direct: AsyncAnthropic | None = None
    """The client of Anthropic's own API. A cloud's has to read each body, to route and sign it."""

    def _set_up(self, account: Account) -> None:
        is_token = account.key == os.environ.get("ANTHROPIC_AUTH_TOKEN", "").strip()
        self._direct = AsyncAnthropic(
            api_key=None if is_token else account.key,
            auth_token=account.key if is_token else None,
            base_url=account.base_url or "https://api.anthropic.com",
            max_retries=0,
            open_telemetry=False,
            http_client=self._http,
        )
        self._messages = self._direct.messages
        self._encoded = once_for_each(lambda message: to_json(self._turn(message)))
        self.batches = AnthropicBatches(self._messages.batches, account)

    @property
    def _author(self) -> str:
        return "anthropic" if self.name == "anthropic" else f"anthropic@{self.name}"

    def _messages_for(self, model_id: str) -> AsyncMessages:
        return self._messages

    def _is_regional(self, usage: Json) -> bool:
        """A workspace may hold inference to the US, which only the reply shows."""
        return usage.get("inference_geo") not in (None, "", "global", "not_available")

    async def _stream(self, request: ModelRequest, without: Set[str]) -> ModelReply:
        response = await self._post(request, without)
        turn = _ClaudeTurn(request)
        async for event in read_events(response):
            if event.get("type") == "error" or event.get("error"):
                used = self._usage(turn.usage_so_far()) if turn.started else NOTHING_USED
                raise ErrorEvent(event, used)
            turn.take(event)
        whole = {"stop_reason": turn.stop_reason(), "stop_details": turn.stop_details}
        return self._reply_in(whole | {"content": turn.blocks(), "usage": turn.usage}, request)

    async def _post(self, request: ModelRequest, without: Set[str]) -> httpx2.Response:
        """Spares a long conversation the SDK's copying and encoding, which take most of a turn."""
        stream: AsyncStream[Any]
        if self._direct:
            body = self._batch_body(replace(request, messages=request.messages[-1:]), without)
            turns = [
                *map(self._encoded, request.messages[:-1]),
                *map(to_json, body.pop("messages")),
            ]
            rest = to_json(body | {"stream": True}).removeprefix(b"{")
            stream = await self._direct.post(
                "/v1/messages",
                cast_to=object,
                content=b'{"messages":[%b],%b' % (b",".join(turns), rest),
                stream=True,
                stream_cls=AsyncStream[Any],
            )
        else:
            body = self._body(request, without)
            body["messages"] = _Opaque(body["messages"])
            stream = await self._messages_for(request.model).create(**body, stream=True)
        return stream.response

    async def _count(self, request: ModelRequest, without: Set[str]) -> int:
        body = self._body(request, without)
        read: Json = {key: value for key, value in body.items() if key in _COUNTED}
        return int((await self._messages_for(request.model).count_tokens(**read)).input_tokens)

    def _batch_body(self, request: ModelRequest, without: Set[str]) -> Json:
        body = self._body(request, without)
        extra: Json = body.pop("extra_body", {})
        return body | extra

    def _reply_in(self, whole: Json, request: ModelRequest) -> ModelReply:
        reason, details = str(whole["stop_reason"]), whole.get("stop_details") or {}
        # The API sends empty text blocks, but refuses to take them back.
        blocks = [block for block in whole["content"] if block.get("text") != ""]
        usage = self._usage({k: v for k, v in (whole.get("usage") or {}).items() if v is not None})
        if reason == "model_context_window_exceeded":
            full = ContextTooLong(
                f"The context of {self.name}:{request.model} filled up during its reply. "
                "Give the node less input."
            )
            full.usage = usage
            raise full
        explanation = details.get("explanation")
        return self._reply(
            request,
            stop=_STOPS.get(reason, "failed"),
            detail=f"{reason}: {explanation}" if explanation else reason,
            category=details.get("category"),
            usage=usage,
            text="".join(block["text"] for block in blocks if block["type"] == "text"),
            calls=[(b["id"], b["name"], b["input"]) for b in blocks if b["type"] == "tool_use"],
            # The API takes a call back only with an object for its input.
            native=[
                b if isinstance(b.get("input", {}), dict) else b | {"input": {}} for b in blocks
            ],
        )

    def _usage(self, usage: Json) -> Usage | None:
        if not {"input_tokens", "output_tokens"} <= usage.keys():
            return None
        read = usage.get("cache_read_input_tokens", 0)
        written = usage.get("cache_creation_input_tokens", 0)
        return Usage(
            input_tokens=usage["input_tokens"] + read + written,
            output_tokens=usage["output_tokens"],
            cache_read_tokens=read,
            cache_write_tokens=written,
            regional=self._is_regional(usage),
        )

    def _turn(self, message: Message) -> Json:
        return {"role": message.role, "content": self._own_turn(message) or _blocks(message)}

    def _body(self, request: ModelRequest, without: Set[str]) -> Json:
        body: Json = {
            "model": request.model,
            "max_tokens": request.max_tokens,
            "messages": [*map(self._turn, request.messages)],
            **_system_and_format(request),
        }
        if request.tools:
            body["tools"] = [tool.model_dump() for tool in request.tools]
        if request.effort:
            body["output_config"] = body.get("output_config", {}) | {"effort": request.effort}
        if request.temperature is not None:  # Only older models take it, so the SDK has dropped it.
            body["extra_body"] = {"temperature": request.temperature}
        if request.cache and (prefix := body.get("system") or body.get("tools")):
            prefix[-1] |= _CACHED
        if request.cache != "conversation":
            return body
        if "automatic caching" not in without:
            return body | _CACHED
        last = body["messages"][-1]
        last["content"] = [*last["content"][:-1], last["content"][-1] | _CACHED]
        return body


class _ClaudeTurn:
    """Puts a streamed turn together, joining each block's pieces once."""

    def __init__(self, request: ModelRequest) -> None:
        self._request = request
        self._blocks: dict[int, Json] = {}
        self._pieces: defaultdict[tuple[int, str], list[str]] = defaultdict(list)
        self.started = False
        self._end: Json = {}
        self.usage: Json = {}

    def take(self, event: Json) -> None:
        match event.get("type"):
            case "content_block_delta":
                self._add(event["index"], event["delta"])
            case "content_block_start":
                self._blocks[event["index"]] = event["content_block"]
            case "message_start":
                self.started = True
                self._count(event["message"])
                self.usage.pop("output_tokens", None)  # Only the closing count is the bill.
            case "message_delta":
                self._end |= event["delta"]
                self._count(event)

    def usage_so_far(self) -> Json:
        """Output is counted only at the end. Its bytes bound it, unless thinking hides some."""
        most = self._request.max_tokens
        if not any("thinking" in block["type"] for block in self._blocks.values()):
            pieces = (piece for pieces in self._pieces.values() for piece in pieces)
            most = min(most, sum(len(piece.encode(errors="replace")) for piece in pieces))
        return {"output_tokens": most} | self.usage

    def stop_reason(self) -> str:
        if not self._end.get("stop_reason"):
            raise EndedEarly
        return str(self._end["stop_reason"])

    @property
    def stop_details(self) -> Json:
        return self._end.get("stop_details") or {}

    def blocks(self) -> list[Json]:
        for (index, field), pieces in self._pieces.items():
            block, whole = self._blocks[index], "".join(pieces)
            if field == "partial_json":
                block["input"] = _parsed(whole or "{}")
            else:
                block[field] = (block.get(field) or "") + whole
        return list(self._blocks.values())

    def _add(self, index: int, delta: Json) -> None:
        for field in ("text", "partial_json", "thinking", "signature"):
            if delta.get(field):
                self._pieces[index, field].append(delta[field])
        if delta.get("text"):
            self._request.on_text(delta["text"])
        if delta.get("thinking"):
            self._request.on_thinking(delta["thinking"])

    def _count(self, holder: Json) -> None:
        self.usage |= {k: v for k, v in (holder.get("usage") or {}).items() if v is not None}


def _parsed(arguments: str) -> object:
    """Text that does not parse stays as it is, for the stop reason to explain."""
    with suppress(ValueError):
        return json.loads(arguments)
    return arguments


def _system_and_format(request: ModelRequest) -> Json:
    system, fields = request.system, Json()
    if request.output_schema is not None:
        schema = closed(request.output_schema, bounds=False)
        if schema and _compiles(schema):
            fields["output_config"] = {"format": {"type": "json_schema", "schema": schema}}
        else:
            system = system_with_schema(request)
    if system.strip():
        fields["system"] = [{"type": "text", "text": system}]
    return fields


def _compiles(schema: Json) -> bool:
    return (
        optional_properties(schema) <= _MOST_OPTIONAL_PROPERTIES and unions(schema) <= _MOST_UNIONS
    )


def _blocks(message: Message) -> list[Json]:
    blocks = [_result(result) for result in message.tool_results]
    if blocks and not (message.text or message.images):  # most of a tool loop's
        return blocks
    if message.role == "user":
        blocks += [_image(image) for image in message.images]
    shared, own = message.text[: message.shared_chars], message.text[message.shared_chars :]
    blocks += [{"type": "text", "text": shared, **_CACHED}] if shared.strip() else []
    blocks += [{"type": "text", "text": own}] if own.strip() else []
    blocks += [
        {"type": "tool_use", "id": portable_id(call.id), "name": call.name, "input": call.arguments}
        for call in message.tool_calls
    ]
    return blocks or [{"type": "text", "text": "(empty)"}]


def _result(result: ToolResult) -> Json:
    return {
        "type": "tool_result",
        "tool_use_id": portable_id(result.call_id),
        "content": result.text or "(empty)",
        "is_error": result.is_error,
    }


def _image(image: Image) -> Json:
    source = {"type": "base64", "media_type": image.media_type, "data": base64_of(image)}
    return {"type": "image", "source": source}

"""Servers that speak OpenAI's Chat Completions protocol: llama.cpp, vLLM, Ollama, gateways."""

import json
import re
from collections.abc import Callable
from dataclasses import dataclass, field
from urllib.parse import urlsplit

from smythe_temporal.providers._base import RawCall, SdkProvider, Stop, data_url, result_text
from smythe_temporal.providers._errors import EndedEarly
from smythe_temporal.providers._http import Json
from smythe_temporal.providers._schema import closed, optional_properties, system_with_schema
from smythe_temporal.providers.lookup import Account
from smythe_temporal.providers.openai import events_of, make_client, usage_of
from smythe_temporal.spec.provider import (
    Message,
    ModelReply,
    ModelRequest,
    ProviderRejected,
    ToolCall,
    ToolSpec,
)

_STOPS: dict[str, Stop] = {
    "stop": "done",
    "tool_calls": "done",
    "length": "truncated",
    "content_filter": "refused",
}


class OpenAIChatProvider(SdkProvider):
    """The provider of `openai-chat:ID` models."""

    name = "openai-chat"
    sees_images = False
    """Many such servers refuse a request with an image. Set it on a provider whose model sees."""

    def _set_up(self, account: Account) -> None:
        self._completions = make_client(account, self._http).chat.completions
        # OpenAI's reasoning models refuse the old name, and some other servers ignore the new one.
        host = urlsplit(account.base_url or "https://api.openai.com").hostname or ""
        self._at_openai = host.endswith((".openai.com", ".openai.azure.com"))
        self._cap = "max_completion_tokens" if self._at_openai else "max_tokens"
        self._storage = {"store": False}

    async def complete(self, request: ModelRequest) -> ModelReply:
        """Asks the server not to store the request, unless it has refused that very key.

        A gateway passes the key on, so it is worth sending to any address. A refusal costs nothing.
        """
        may_be_unknown = bool(self._storage) and not self._at_openai
        try:
            return await super().complete(request)
        except ProviderRejected as refusal:
            if not (may_be_unknown and re.search(r"HTTP 4(00|22): .*\bstore\b", str(refusal))):
                raise
        self._storage = {}
        return await super().complete(request)

    async def _stream(self, request: ModelRequest) -> ModelReply:
        stream = await self._completions.create(**self._body(request), stream=True)
        turn = _ChatTurn(request.on_text)
        async for chunk in events_of(stream.response):
            turn.take(chunk)
        stop, detail = turn.stop()
        usage = usage_of(turn.usage, "prompt", "completion")
        text, calls = "".join(turn.text), turn.calls()
        return self._reply(request, stop=stop, detail=detail, usage=usage, text=text, calls=calls)

    def _body(self, request: ModelRequest) -> Json:
        # Most servers enforce a schema without showing it to the model.
        system = request.system if request.output_schema is None else system_with_schema(request)
        instructions = [{"role": "system", "content": system}] if system else []
        return _tools_or_format(request) | {
            "model": request.model,
            "messages": instructions + [part for m in request.messages for part in _messages(m)],
            self._cap: request.max_tokens,
            "stream_options": {"include_usage": True},
            **self._storage,
        }


@dataclass
class _Call:
    id: str | None
    name: str = ""
    arguments: list[str] = field(default_factory=list)


class _ChatTurn:
    def __init__(self, on_text: Callable[[str], None]) -> None:
        self._on_text = on_text
        self._calls: list[_Call] = []
        self._latest: dict[int | None, _Call] = {}
        self._refusal: list[str] = []
        self._reason: str | None = None
        self.text: list[str] = []
        self.usage: Json | None = None

    def take(self, chunk: Json) -> None:
        self.usage = chunk.get("usage") or self.usage
        for choice in chunk.get("choices") or ():
            self._reason = choice.get("finish_reason") or self._reason
            self._add(choice.get("delta") or {})

    def stop(self) -> tuple[Stop, str]:
        if self._reason is None:
            raise EndedEarly
        if self._refusal:
            return "refused", "".join(self._refusal)
        return _STOPS.get(self._reason, "failed"), self._reason

    def calls(self) -> list[RawCall]:
        return [(call.id, call.name, "".join(call.arguments)) for call in self._calls]

    def _add(self, delta: Json) -> None:
        if text := delta.get("content"):
            self.text.append(text)
            self._on_text(text)
        if refusal := delta.get("refusal"):
            self._refusal.append(refusal)
        for piece in delta.get("tool_calls") or ():
            call, function = self._call_of(piece), piece.get("function") or {}
            call.name = function.get("name") or call.name
            call.arguments.append(function.get("arguments") or "")

    def _call_of(self, piece: Json) -> _Call:
        """Some servers give every call the same index, or none: then a new id starts a call."""
        index, call_id = piece.get("index"), piece.get("id")
        if index not in self._latest or (call_id and call_id != self._latest[index].id):
            self._latest[index] = _Call(call_id)
            self._calls.append(self._latest[index])
        return self._latest[index]


def _tools_or_format(request: ModelRequest) -> Json:
    """Never both: a server that holds the reply to a schema leaves no way to call a tool."""
    if request.tools:
        return {"tools": [_tool(tool) for tool in request.tools]}
    if not request.output_schema or not (schema := closed(request.output_schema)):
        return {}
    shape = {"name": "reply", "schema": schema, "strict": not optional_properties(schema)}
    return {"response_format": {"type": "json_schema", "json_schema": shape}}


def _tool(tool: ToolSpec) -> Json:
    function = {"name": tool.name, "description": tool.description, "parameters": tool.input_schema}
    return {"type": "function", "function": function}


def _messages(message: Message) -> list[Json]:
    if message.role == "assistant":
        turn: Json = {"role": "assistant", "content": message.text}
        calls = [_call(call) for call in message.tool_calls]
        return [turn | {"tool_calls": calls} if calls else turn]
    results: list[Json] = [
        {"role": "tool", "tool_call_id": result.call_id, "content": result_text(result)}
        for result in message.tool_results
    ]
    content = _content(message)
    return [*results, {"role": "user", "content": content}] if content or not results else results


def _call(call: ToolCall) -> Json:
    function = {"name": call.name, "arguments": json.dumps(call.arguments, ensure_ascii=False)}
    return {"id": call.id, "type": "function", "function": function}


def _content(message: Message) -> str | list[Json]:
    """Plain text where it will do, as not every server takes a list of parts."""
    images: list[Json] = [
        {"type": "image_url", "image_url": {"url": data_url(image), "detail": "high"}}
        for image in message.images
    ]
    return [*images, {"type": "text", "text": message.text}] if images else message.text

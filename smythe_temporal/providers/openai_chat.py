"""Servers that speak OpenAI's Chat Completions protocol: llama.cpp, vLLM, Ollama, gateways."""

import json
from collections.abc import Set
from dataclasses import dataclass, field
from urllib.parse import urlsplit

from smythe_temporal.providers._base import RawCall, SdkProvider, Stop, data_url, result_text
from smythe_temporal.providers._errors import EndedEarly
from smythe_temporal.providers._http import Json
from smythe_temporal.providers._schema import closed, optional_properties, system_with_schema
from smythe_temporal.providers.lookup import Account, is_openais
from smythe_temporal.providers.openai import (
    BREAKPOINT,
    events_of,
    has_breakpoints,
    make_client,
    usage_of,
)
from smythe_temporal.spec.provider import (
    Message,
    ModelReply,
    ModelRequest,
    ToolCall,
    ToolSpec,
)

_STOPS: dict[str, Stop] = {
    "stop": "done",
    "eos": "done",
    "eos_token": "done",
    "stop_sequence": "done",
    "tool_calls": "done",
    "model_length": "truncated",
    "length": "truncated",
    "content_filter": "refused",
}
_REASONING_FIELDS = ("reasoning_content", "reasoning")


class OpenAIChatProvider(SdkProvider):
    """The provider of `openai-chat:ID` models."""

    name = "openai-chat"
    sees_images = False
    """Many such servers refuse a request with an image. Set it on a provider whose model sees."""
    optional = {
        "store": r"\bstore\b",
        "service_tier": "service_tier",
        "breakpoints": "prompt_cache",
        "its own reasoning": r"reasoning_content|\breasoning\W.{0,30}(unsupported|not permitted)",
    }

    def _set_up(self, account: Account) -> None:
        self._completions = make_client(account, self._http).chat.completions
        # OpenAI's reasoning models refuse the old name, and some other servers ignore the new one.
        host = urlsplit(account.base_url or "https://api.openai.com").hostname or ""
        at_openai = host.endswith((".openai.com", ".openai.azure.com"))
        self._cap = "max_completion_tokens" if at_openai else "max_tokens"

    async def _stream(self, request: ModelRequest, without: Set[str]) -> ModelReply:
        body = self._body(request, without)
        # The SDK would check each of a long conversation's messages against every type that it has.
        unchecked, body["messages"] = {"messages": body["messages"]}, []
        stream = await self._completions.create(**body, extra_body=unchecked, stream=True)
        turn = _ChatTurn(request)
        async for chunk in events_of(stream.response, self._account):
            turn.take(chunk)
        stop, detail = turn.stop()
        return self._reply(
            request,
            stop=stop,
            detail=detail,
            category="content_filter" if detail == "content_filter" else None,
            usage=usage_of(turn.usage, self._account),
            text="".join(turn.text),
            calls=turn.calls(),
            native={name: "".join(pieces) for name, pieces in turn.reasoning.items()},
        )

    def _body(self, request: ModelRequest, without: Set[str]) -> Json:
        marks = "breakpoints" not in without and has_breakpoints(request.model)
        body: Json = _tools_or_format(request) | {
            "model": request.model,
            "messages": _instructions(request, marks and request.cache == "system"),
            self._cap: request.max_tokens,
            "stream_options": {"include_usage": True},
        }
        for message in request.messages:
            # Some servers refuse a tool's result unless the reasoning behind its call comes too.
            reasoning = None if "its own reasoning" in without else self._own_turn(message)
            body["messages"] += [each | (reasoning or {}) for each in _messages(message, marks)]
        if request.effort:
            body["reasoning_effort"] = request.effort
        if request.temperature is not None:
            body["temperature"] = request.temperature
        if marks and request.cache != "conversation":
            body["prompt_cache_options"] = {"mode": "explicit"}
        # A gateway passes these on to OpenAI, so they are worth sending to any address.
        if "store" not in without:
            body["store"] = False
        if "service_tier" not in without and is_openais(request.model):
            body["service_tier"] = "default"
        return body


@dataclass
class _Call:
    id: str | None
    name: str = ""
    arguments: list[str] = field(default_factory=list)


class _ChatTurn:
    def __init__(self, request: ModelRequest) -> None:
        self._request = request
        self._calls: list[_Call] = []
        self._latest: dict[int | None, _Call] = {}
        self._refusal: list[str] = []
        self._reason: str | None = None
        self.text: list[str] = []
        self.reasoning: dict[str, list[str]] = {}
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
        # A server that fills both fields has the same text in each.
        if name := next((name for name in _REASONING_FIELDS if delta.get(name)), None):
            self.reasoning.setdefault(name, []).append(_text_of(delta[name]))
            self._request.on_thinking(self.reasoning[name][-1])
        content = delta.get("content")
        for part in content if isinstance(content, list) else [content]:
            if isinstance(part, dict) and part.get("type") in ("thinking", "reasoning"):
                self._request.on_thinking(_text_of(part.get(part["type"]) or part))
            elif text := _text_of(part):
                self.text.append(text)
                self._request.on_text(text)
        if refusal := delta.get("refusal"):
            self._refusal.append(refusal)
        for piece in delta.get("tool_calls") or ():
            call, function = self._call_of(piece), piece.get("function") or {}
            call.name = function.get("name") or call.name
            given = function.get("arguments") or ""
            call.arguments.append(given if isinstance(given, str) else json.dumps(given))

    def _call_of(self, piece: Json) -> _Call:
        """Some servers give every call the same index, or none: then a new id starts a call."""
        index, call_id = piece.get("index"), piece.get("id")
        if index not in self._latest or (call_id and call_id != self._latest[index].id):
            self._latest[index] = _Call(call_id)
            self._calls.append(self._latest[index])
        return self._latest[index]


def _text_of(content: object) -> str:
    if isinstance(content, list):
        return "".join(map(_text_of, content))
    return str((content.get("text") if isinstance(content, dict) else content) or "")


def _instructions(request: ModelRequest, marked: bool) -> list[Json]:
    # Most servers enforce a schema without showing it to the model.
    system = request.system if request.output_schema is None else system_with_schema(request)
    content = [{"type": "text", "text": system, **BREAKPOINT}] if marked else system
    return [{"role": "system", "content": content}] if system else []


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


def _messages(message: Message, marks: bool) -> list[Json]:
    if message.role == "assistant":
        turn: Json = {"role": "assistant", "content": message.text}
        calls = [_call(call) for call in message.tool_calls]
        return [turn | {"tool_calls": calls} if calls else turn]
    results: list[Json] = [
        {"role": "tool", "tool_call_id": result.call_id, "content": result_text(result)}
        for result in message.tool_results
    ]
    content = _content(message, marks)
    return [*results, {"role": "user", "content": content}] if content or not results else results


def _call(call: ToolCall) -> Json:
    function = {"name": call.name, "arguments": json.dumps(call.arguments, ensure_ascii=False)}
    return {"id": call.id, "type": "function", "function": function}


def _content(message: Message, marks: bool) -> str | list[Json]:
    """Plain text where it will do, as not every server takes a list of parts."""
    images: list[Json] = [
        {"type": "image_url", "image_url": {"url": data_url(image), "detail": "high"}}
        for image in message.images
    ]
    shared = message.text[: message.shared_chars] if marks else ""
    first = [{"type": "text", "text": shared, **BREAKPOINT}] if shared else []
    last = [{"type": "text", "text": own}] if (own := message.text[len(shared) :]) else []
    return [*first, *images, *last] if first or images else message.text

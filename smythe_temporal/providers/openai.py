"""OpenAI's models, through the Responses API and the image endpoints."""

import json
import re

import httpx2

from smythe_temporal.providers._base import SdkProvider, Stop, data_url, result_text
from smythe_temporal.providers._errors import EndedEarly, ErrorEvent
from smythe_temporal.providers._http import Json
from smythe_temporal.providers._openai import events_of, make_client, usage_of
from smythe_temporal.providers._openai_images import draw
from smythe_temporal.providers._schema import closed, optional_properties, system_with_schema
from smythe_temporal.providers.lookup import Account
from smythe_temporal.spec.provider import Image, Message, ModelReply, ModelRequest, ToolSpec

_INCOMPLETE: dict[str, Stop] = {"max_output_tokens": "truncated", "content_filter": "refused"}
_FIRST_WITH_BREAKPOINTS = (5, 6)


class OpenAIProvider(SdkProvider):
    name = "openai"
    draws = True

    def _set_up(self, account: Account) -> None:
        client = make_client(account, self._http)
        self._responses, self._images = client.responses, client.images

    async def _stream(self, request: ModelRequest) -> ModelReply:
        if request.output == "image":
            return await draw(self._images, request)
        stream = await self._responses.create(**self._body(request), stream=True)
        response = await _final_response(stream.response, request)
        items = response.get("output") or []
        parts = [part for item in items if item["type"] == "message" for part in item["content"]]
        calls = [item for item in items if item["type"] == "function_call"]
        stop, detail = _stop(response, parts)
        return self._reply(
            request,
            stop=stop,
            detail=detail,
            usage=usage_of(response.get("usage")),
            text="".join(part["text"] for part in parts if part["type"] == "output_text"),
            calls=[(call["call_id"], call["name"], call["arguments"]) for call in calls],
            native=items,
        )

    def _body(self, request: ModelRequest) -> Json:
        system, fields = _system_and_format(request)
        turns = [item for m in request.messages for item in self._own_turn(m) or _items(m)]
        if request.tools:
            fields["tools"] = [_tool(tool) for tool in request.tools]
        if _caches_explicitly(request):
            fields["prompt_cache_options"] = {"mode": "explicit"}
        return fields | {
            "model": request.model,
            "input": [*_instructions(system, request), *turns],
            "max_output_tokens": request.max_tokens,
            "store": False,
            # A project may default to a priority tier, which costs more than the list price.
            "service_tier": "default",
        }


async def _final_response(stream: httpx2.Response, request: ModelRequest) -> Json:
    final: Json | None = None
    async for event in events_of(stream):
        match event.get("type"):
            case "response.output_text.delta":
                request.on_text(event["delta"])
            case "response.completed" | "response.incomplete":
                final = event["response"]
            case "response.failed":
                raise ErrorEvent(event["response"].get("error"))
    if final is None:
        raise EndedEarly
    return final


def _stop(response: Json, parts: list[Json]) -> tuple[Stop, str]:
    if refusal := next((part for part in parts if part["type"] == "refusal"), None):
        return "refused", refusal["refusal"]
    if response["status"] == "completed":
        return "done", ""
    reason = (response.get("incomplete_details") or {}).get("reason") or response["status"]
    return _INCOMPLETE.get(reason, "failed"), reason


def _system_and_format(request: ModelRequest) -> tuple[str, Json]:
    if request.output_schema is None:
        return request.system, {}
    schema = closed(request.output_schema)
    if schema is None:
        return system_with_schema(request), {}
    strict = not optional_properties(schema)  # Strict mode knows no optional property.
    shape = {"type": "json_schema", "name": "reply", "schema": schema, "strict": strict}
    return request.system, {"text": {"format": shape}}


def _caches_explicitly(request: ModelRequest) -> bool:
    """Newer models charge extra to cache a prompt, and do it unasked unless they are told."""
    version = re.match(r"gpt-(\d+)(?:\.(\d+))?", request.model)
    if version is None or request.cache == "conversation":
        return False
    return (int(version[1]), int(version[2] or 0)) >= _FIRST_WITH_BREAKPOINTS


def _instructions(system: str, request: ModelRequest) -> list[Json]:
    part: Json = {"type": "input_text", "text": system}
    if request.cache and _caches_explicitly(request):
        part["prompt_cache_breakpoint"] = {"mode": "explicit"}
    return [{"role": "developer", "content": [part]}] if system else []


def _tool(tool: ToolSpec) -> Json:
    return {
        "type": "function",
        "name": tool.name,
        "description": tool.description,
        "parameters": tool.input_schema,
        "strict": False,
    }


def _items(message: Message) -> list[Json]:
    return _user_items(message) if message.role == "user" else _assistant_items(message)


def _user_items(message: Message) -> list[Json]:
    results: list[Json] = [
        {"type": "function_call_output", "call_id": result.call_id, "output": result_text(result)}
        for result in message.tool_results
    ]
    content = [_image(image) for image in message.images]
    if message.text or not (results or content):
        content.append({"type": "input_text", "text": message.text})
    return [*results, {"role": "user", "content": content}] if content else results


def _assistant_items(message: Message) -> list[Json]:
    calls: list[Json] = [
        {
            "type": "function_call",
            "call_id": call.id,
            "name": call.name,
            "arguments": json.dumps(call.arguments, ensure_ascii=False),
        }
        for call in message.tool_calls
    ]
    return [{"role": "assistant", "content": message.text}, *calls] if message.text else calls


def _image(image: Image) -> Json:
    # At "high" an image is scaled to a bounded number of tokens; at "auto" it may not be.
    return {"type": "input_image", "image_url": data_url(image), "detail": "high"}

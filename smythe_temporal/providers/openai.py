"""OpenAI's models, through the Responses API and the image endpoints."""

import base64
import json
import re
from collections.abc import AsyncIterator

import httpx2
from openai import AsyncOpenAI
from openai.resources.images import AsyncImages

from smythe_temporal.providers._base import (
    SdkProvider,
    Stop,
    data_url,
    result_text,
    too_small_for_an_image,
)
from smythe_temporal.providers._errors import EndedEarly, ErrorEvent
from smythe_temporal.providers._http import Http, Json, read_events
from smythe_temporal.providers._schema import closed, optional_properties, system_with_schema
from smythe_temporal.providers.lookup import Account
from smythe_temporal.spec.prices import Usage
from smythe_temporal.spec.provider import Image, Message, ModelReply, ModelRequest, ToolSpec

_INCOMPLETE: dict[str, Stop] = {"max_output_tokens": "truncated", "content_filter": "refused"}
_FIRST_WITH_BREAKPOINTS = (5, 6)
# The count, size and quality fix an image's tokens, so they stand in for the cap. Each allowance
# leaves a margin over the most that a known model bills: 7,024, 1,756 and 272 tokens.
_ALLOWANCES = {"high": 8192, "medium": 2560, "low": 1024}
_ONE_SQUARE: Json = {"n": 1, "size": "1024x1024", "partial_images": 0}


class OpenAIProvider(SdkProvider):
    """The provider of `openai:ID` models."""

    name = "openai"
    draws = True

    def _set_up(self, account: Account) -> None:
        client = make_client(account, self._http)
        self._responses, self._images = client.responses, client.images

    async def _stream(self, request: ModelRequest) -> ModelReply:
        if request.output == "image":
            return await _draw(self._images, request)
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


def make_client(account: Account, http: Http) -> AsyncOpenAI:
    """Returns the SDK's client for an account, with its own retries off."""
    return AsyncOpenAI(
        api_key=account.key or "none",  # The SDK insists on one, even for a server with none.
        base_url=account.base_url or "https://api.openai.com/v1",
        max_retries=0,
        http_client=http,
    )


async def events_of(response: httpx2.Response) -> AsyncIterator[Json]:
    """Yields a stream's events, and raises the first that is an error."""
    async for event in read_events(response):
        if event.get("error") or event.get("type") == "error":
            raise ErrorEvent(event)
        yield event


def usage_of(usage: Json | None, read: str = "input", written: str = "output") -> Usage | None:
    """`read` and `written` are the protocol's words for its two totals."""
    usage = usage or {}
    inputs, outputs = usage.get(f"{read}_tokens"), usage.get(f"{written}_tokens")
    # Some servers fill in zeros when they do not count, and no real call reads nothing.
    if not inputs or outputs is None:
        return None
    details = usage.get(f"{read}_tokens_details") or {}
    return Usage(
        input_tokens=inputs,
        # Some compatible servers count reasoning in the total only.
        output_tokens=max(outputs, (usage.get("total_tokens") or 0) - inputs),
        cache_read_tokens=details.get("cached_tokens") or 0,
        cache_write_tokens=details.get("cache_write_tokens") or 0,
        image_input_tokens=details.get("image_tokens") or 0,
    )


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


async def _draw(images: AsyncImages, request: ModelRequest) -> ModelReply:
    quality = next((q for q, tokens in _ALLOWANCES.items() if tokens <= request.max_tokens), None)
    if quality is None:
        return too_small_for_an_image(min(_ALLOWANCES.values()))
    response = await _ask_for_image(images, request, quality)
    whole = [e async for e in events_of(response) if e.get("type", "").endswith(".completed")]
    if not whole:
        raise EndedEarly
    media_type = f"image/{whole[0].get('output_format') or 'png'}"
    image = Image(media_type=media_type, data=base64.b64decode(whole[0]["b64_json"]))
    return ModelReply(images=(image,), usage=_image_usage(whole[0].get("usage") or {}))


async def _ask_for_image(
    images: AsyncImages, request: ModelRequest, quality: str
) -> httpx2.Response:
    prompt = "\n\n".join(filter(None, [request.system, *(m.text for m in request.messages)]))
    options: Json = {"model": request.model, "prompt": prompt, "quality": quality, **_ONE_SQUARE}
    given = [
        (f"input.{image.media_type.partition('/')[2]}", image.data, image.media_type)
        for message in request.messages
        for image in message.images
    ]
    if given:
        options["image"] = given
    stream = await (images.edit if given else images.generate)(**options, stream=True)
    response: httpx2.Response = stream.response
    return response


def _image_usage(reported: Json) -> Usage | None:
    """Output that is not declared to be text is charged at the dearer, image rate."""
    usage = usage_of(reported)
    text = (reported.get("output_tokens_details") or {}).get("text_tokens") or 0
    return usage and usage.model_copy(update={"image_output_tokens": usage.output_tokens - text})

"""OpenAI's models, through the Responses API and the image endpoints."""

import base64
import json
import math
import re
from collections.abc import AsyncIterator, Set
from urllib.parse import urlsplit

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
from smythe_temporal.providers.openai_batches import OpenAIBatches
from smythe_temporal.spec.prices import Usage
from smythe_temporal.spec.provider import (
    NOTHING_USED,
    Image,
    Message,
    ModelReply,
    ModelRequest,
    ToolSpec,
)

_INCOMPLETE: dict[str, Stop] = {"max_output_tokens": "truncated", "content_filter": "refused"}
_FIRST_WITH_BREAKPOINTS = (5, 6)
# The count, size and quality fix an image's tokens, so they stand in for the cap. Each allowance
# is above the most that a known model bills for a square: 7,024, 1,756 and 272 tokens.
_ALLOWANCES = {"high": 8192, "medium": 2560, "low": 1024}
_SQUARE_SIDE = 1024
_STANDARD_SIZES = {(1, 1): (1024, 1024), (3, 2): (1536, 1024), (2, 3): (1024, 1536)}
_OPENINGS = ("response.created", "response.queued", "response.in_progress", "keepalive")
_REASONING = ("response.reasoning_text.delta", "response.reasoning_summary_text.delta")
_REGIONAL_HOST = re.compile(r"(mtls-)?[a-z]{2}\.api\.openai\.com")
_COUNTED = ("model", "input", "tools", "text", "reasoning")
BREAKPOINT = {"prompt_cache_breakpoint": {"mode": "explicit"}}


class OpenAIProvider(SdkProvider):
    """The provider of `openai:ID` models."""

    name = "openai"
    draws = True
    optional = {"service_tier": "service_tier", "breakpoints": "prompt_cache"}

    def _set_up(self, account: Account) -> None:
        client = make_client(account, self._http)
        self._responses, self._images = client.responses, client.images
        self.batches = OpenAIBatches(client, account)

    async def _stream(self, request: ModelRequest, without: Set[str]) -> ModelReply:
        if request.output == "image":
            return await _draw(self._images, request, self._account)
        body = self._body(request, without)
        # The SDK would check each of a long conversation's items against every type that it has.
        stream = await self._responses.create(
            extra_body={"input": body.pop("input")}, **body, stream=True
        )
        whole = await _final_response(stream.response, request, self._account)
        return self._reply_in(whole, request)

    async def _count(self, request: ModelRequest, without: Set[str]) -> int:
        body = self._body(request, {*without, "breakpoints"})
        read = {key: value for key, value in body.items() if key in _COUNTED}
        return int((await self._responses.input_tokens.count(extra_body=read)).input_tokens)

    def _batch_body(self, request: ModelRequest, without: Set[str]) -> Json:
        return self._body(request, {*without, "service_tier"})

    def _reply_in(self, whole: Json, request: ModelRequest) -> ModelReply:
        items = whole.get("output") or []
        answers = [x for x in items if x["type"] == "message" and x.get("phase") != "commentary"]
        parts = [part for item in answers for part in item["content"]]
        calls = [item for item in items if item["type"] == "function_call"]
        stop, detail = _stop(whole, parts)
        return self._reply(
            request,
            stop=stop,
            detail=detail,
            category="content_filter" if detail == "content_filter" else None,
            usage=usage_of(whole.get("usage"), self._account),
            text="".join(part["text"] for part in parts if part["type"] == "output_text"),
            calls=[(call["call_id"], call["name"], call["arguments"]) for call in calls],
            native=items,
        )

    def _body(self, request: ModelRequest, without: Set[str]) -> Json:
        system, fields = _system_and_format(request)
        marks = "breakpoints" not in without and has_breakpoints(request.model)
        turns = [item for m in request.messages for item in self._own_turn(m) or _items(m, marks)]
        if system:
            mark = BREAKPOINT if marks and request.cache == "system" else {}
            content = [{"type": "input_text", "text": system, **mark}]
            turns.insert(0, {"role": "developer", "content": content})
        if request.tools:
            fields["tools"] = [_tool(tool) for tool in request.tools]
        if request.effort:
            fields["reasoning"] = {"effort": request.effort}
        if request.temperature is not None:
            fields["temperature"] = request.temperature
        if marks and request.cache != "conversation":
            fields["prompt_cache_options"] = {"mode": "explicit"}
        # A project may default to a priority tier, which costs more than the list price.
        if "service_tier" not in without:
            fields["service_tier"] = "default"
        return fields | {
            "model": request.model,
            "input": turns,
            "max_output_tokens": request.max_tokens,
            "store": False,
        }


def make_client(account: Account, http: Http) -> AsyncOpenAI:
    """Returns the SDK's client for an account, with its own retries off."""
    return AsyncOpenAI(
        api_key=account.key or "none",  # The SDK insists on one, even for a server with none.
        base_url=account.base_url or "https://api.openai.com/v1",
        max_retries=0,
        http_client=http,
    )


async def events_of(response: httpx2.Response, account: Account) -> AsyncIterator[Json]:
    """Yields a stream's events, and raises the first that is an error."""
    begun = False
    async for event in read_events(response):
        whole = event["response"] if event.get("type") == "response.failed" else event
        if whole is not event or event.get("error") or event.get("type") == "error":
            used = usage_of(whole.get("usage"), account) or (None if begun else NOTHING_USED)
            raise ErrorEvent(whole.get("error") or whole, used)
        begun = begun or _is_output(event)
        yield event


def _is_output(event: Json) -> bool:
    if "choices" not in event:
        return event.get("type") not in _OPENINGS
    deltas = (choice.get("delta") or {} for choice in event["choices"] or ())
    return any(value for delta in deltas for key, value in delta.items() if key != "role")


def usage_of(usage: Json | None, account: Account) -> Usage | None:
    """Returns the usage that either of OpenAI's protocols reports, or None if it is not counted."""
    usage = usage or {}
    read, written = ("prompt", "completion") if "prompt_tokens" in usage else ("input", "output")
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
        regional=bool(_REGIONAL_HOST.fullmatch(urlsplit(account.base_url or "").hostname or "")),
    )


async def _final_response(stream: httpx2.Response, request: ModelRequest, account: Account) -> Json:
    final: Json | None = None
    commentary: set[int] = set()
    async for event in events_of(stream, account):
        match event.get("type"):
            case "response.output_item.added" if event["item"].get("phase") == "commentary":
                commentary.add(event["output_index"])
            case "response.output_text.delta" if event.get("output_index") not in commentary:
                request.on_text(event["delta"])
            case kind if kind == "response.output_text.delta" or kind in _REASONING:
                request.on_thinking(event["delta"])
            case "response.completed" | "response.incomplete":
                final = event["response"]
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


def has_breakpoints(model_id: str) -> bool:
    """Says whether a model caches only up to marks, charges for it, and sets one unless told."""
    version = re.match(r"gpt-(\d+)(?:\.(\d+))?", model_id)
    return bool(version and (int(version[1]), int(version[2] or 0)) >= _FIRST_WITH_BREAKPOINTS)


def _tool(tool: ToolSpec) -> Json:
    return {
        "type": "function",
        "name": tool.name,
        "description": tool.description,
        "parameters": tool.input_schema,
        "strict": False,
    }


def _items(message: Message, marks: bool) -> list[Json]:
    return _user_items(message, marks) if message.role == "user" else _assistant_items(message)


def _user_items(message: Message, marks: bool) -> list[Json]:
    results: list[Json] = [
        {"type": "function_call_output", "call_id": result.call_id, "output": result_text(result)}
        for result in message.tool_results
    ]
    shared = message.text[: message.shared_chars] if marks else ""
    content: list[Json] = [{"type": "input_text", "text": shared, **BREAKPOINT}] if shared else []
    content += [_image(image) for image in message.images]
    if (own := message.text[len(shared) :]) or not (results or content):
        content.append({"type": "input_text", "text": own})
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


async def _draw(images: AsyncImages, request: ModelRequest, account: Account) -> ModelReply:
    width, height = _pixels(request.image_size or "1:1")
    # An image's tokens grow with its area, and shrink as it gets less square.
    area = (2e6 + width * height) / (2e6 + _SQUARE_SIDE**2)
    scale = max(area * min(width, height) / max(width, height), 1)
    needed = {quality: math.ceil(tokens * scale) for quality, tokens in _ALLOWANCES.items()}
    quality = next((q for q, tokens in needed.items() if tokens <= request.max_tokens), None)
    if quality is None:
        return too_small_for_an_image(min(needed.values()))
    response = await _ask_for_image(images, request, quality, f"{width}x{height}")
    events = events_of(response, account)
    whole = [e async for e in events if e.get("type", "").endswith(".completed")]
    if not whole:
        raise EndedEarly
    media_type = f"image/{whole[0].get('output_format') or 'png'}"
    image = Image(media_type=media_type, data=base64.b64decode(whole[0]["b64_json"]))
    return ModelReply(images=(image,), usage=_image_usage(whole[0].get("usage") or {}, account))


def _pixels(size: str) -> tuple[int, int]:
    """A ratio becomes a standard size, or about a megapixel in the steps of 16 that are allowed."""
    width, height = map(int, re.split("[x:]", size))
    if "x" in size:
        return width, height
    common = math.gcd(width, height)
    width, height = width // common, height // common
    unit = _SQUARE_SIDE / 16 / math.sqrt(width * height)
    unit = round(unit) if unit >= 3 else unit  # A whole number keeps the ratio exact.
    sides = round(width * unit) * 16, round(height * unit) * 16
    return _STANDARD_SIZES.get((width, height), sides)


async def _ask_for_image(
    images: AsyncImages, request: ModelRequest, quality: str, size: str
) -> httpx2.Response:
    prompt = "\n\n".join(filter(None, [request.system, *(m.text for m in request.messages)]))
    options: Json = {"model": request.model, "prompt": prompt, "quality": quality, "size": size}
    options |= {"n": 1, "partial_images": 0}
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


def _image_usage(reported: Json, account: Account) -> Usage | None:
    """Output that is not declared to be text is charged at the dearer, image rate."""
    usage = usage_of(reported, account)
    text = (reported.get("output_tokens_details") or {}).get("text_tokens") or 0
    return usage and usage.model_copy(update={"image_output_tokens": usage.output_tokens - text})

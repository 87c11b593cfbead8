"""Gemini's text and image models, through the Gemini Developer API."""

import base64
import math
from collections.abc import Set
from typing import Any

from smythe_temporal.providers._base import (
    MADE_UP_ID,
    RawCall,
    SdkProvider,
    Stop,
    too_small_for_an_image,
)
from smythe_temporal.providers._errors import EndedEarly, ErrorEvent
from smythe_temporal.providers._http import Json
from smythe_temporal.providers._schema import closed, system_with_schema
from smythe_temporal.providers.lookup import Account
from smythe_temporal.spec.errors import missing_extra
from smythe_temporal.spec.prices import Usage
from smythe_temporal.spec.provider import (
    NOTHING_USED,
    Image,
    Message,
    ModelReply,
    ModelRequest,
    ToolCall,
    ToolResult,
    ToolSpec,
)

try:
    from google.genai import Client, errors, types
except ImportError as error:
    raise missing_extra("A Gemini or Vertex model", "gemini") from error

_REFUSALS = (
    *("SAFETY", "RECITATION", "BLOCKLIST", "PROHIBITED_CONTENT", "SPII", "MODEL_ARMOR"),
    *("IMAGE_SAFETY", "IMAGE_PROHIBITED_CONTENT", "IMAGE_RECITATION"),
)
_STOPS: dict[str, Stop] = {
    "STOP": "done",
    "MAX_TOKENS": "truncated",
    "CONTINUATION": "truncated",
    "MALFORMED_FUNCTION_CALL": "garbled",
    "MALFORMED_RESPONSE": "garbled",
}
# An image is billed whole. These are each class of size, its most pixels, and its most tokens.
_IMAGE_CLASSES = (("1K", 1_100_000, 1290), ("2K", 4_400_000, 1680), ("4K", math.inf, 2520))
_RATIOS = ("1:1", "2:3", "3:2", "3:4", "4:3", "4:5", "5:4", "9:16", "16:9", "21:9")
# Gemini refuses an unsigned call in the history, unless it carries this marker instead.
_NOT_GEMINIS_CALL = base64.urlsafe_b64decode("skip_thought_signature_validator")


class GeminiProvider(SdkProvider):
    """The provider of `gemini:ID` models."""

    name = "gemini"
    draws = True
    optional = {"sizes in pixels": r"image.?size"}

    def _set_up(self, account: Account) -> None:
        self._client = Client(vertexai=False, api_key=account.key, http_options=self._options())
        # Without it, the project's own setting decides whether Google logs the request.
        self._storage: Json = {"store": False}
        self._regional = False

    def _options(self) -> types.HttpOptions:
        return types.HttpOptions(
            base_url=self._account.base_url,
            retry_options=types.HttpRetryOptions(attempts=1),
            httpx_async_client=self._http,
        )

    async def _stream(self, request: ModelRequest, without: Set[str]) -> ModelReply:
        fields = _config(request) | self._storage
        if request.output == "image":
            size, needed = _image_config(request.image_size, "sizes in pixels" not in without)
            if request.max_tokens < needed:
                return too_small_for_an_image(needed)
            fields |= {"response_modalities": ["IMAGE"], "image_config": size}
        turn = _GeminiTurn(request)
        try:
            async for chunk in await self._client.aio.models.generate_content_stream(
                model=request.model,
                contents=[self._content(message) for message in request.messages],
                config=types.GenerateContentConfig.model_validate(fields),
            ):
                turn.take(chunk)
        except errors.APIError as error:
            # Running totals leave out thinking that is under way, so they bound nothing.
            raise ErrorEvent(error.details, None if turn.parts else NOTHING_USED) from None
        return self._finished(request, turn)

    async def _count(self, request: ModelRequest, without: Set[str]) -> int | None:
        """The Gemini API counts only contents, so the rest is counted as one more message."""
        rest = [request.system, *(tool.model_dump_json() for tool in request.tools)]
        messages = [Message(role="user", text="\n".join(rest)), *request.messages]
        contents: Any = [self._content(message) for message in messages]
        counted = await self._client.aio.models.count_tokens(model=request.model, contents=contents)
        return counted.total_tokens

    def _content(self, message: Message) -> types.Content:
        role = "user" if message.role == "user" else "model"
        parts = self._own_turn(message) or _parts(message)
        return types.Content.model_validate({"role": role, "parts": parts})

    def _finished(self, request: ModelRequest, turn: "_GeminiTurn") -> ModelReply:
        (stop, detail), images = turn.stop(), turn.images()
        reply = self._reply(
            request,
            stop=stop,
            detail=detail,
            category=detail.rpartition(" ")[2].lower(),
            usage=_usage(turn.usage, drew=bool(images), regional=self._regional),
            text="".join(part.text or "" for part in turn.parts if not part.thought),
            calls=turn.calls(),
            images=images,
            native=[part.model_dump(mode="json", exclude_none=True) for part in turn.parts],
        )
        return reply.model_copy(update={"request_id": turn.id})


class _GeminiTurn:
    def __init__(self, request: ModelRequest) -> None:
        self._request = request
        self._reason: types.FinishReason | None = None
        self._blocked: types.BlockedReason | None = None
        self.id: str | None = None
        self.parts: list[types.Part] = []
        self.usage: types.GenerateContentResponseUsageMetadata | None = None

    def take(self, chunk: types.GenerateContentResponse) -> None:
        self.id = chunk.response_id or self.id
        if chunk.prompt_feedback:
            self._blocked = chunk.prompt_feedback.block_reason
        for candidate in chunk.candidates or ():
            self._reason = candidate.finish_reason or self._reason
            for part in (candidate.content and candidate.content.parts) or ():
                self._add(part)
        # Earlier chunks carry running totals, which would be below the bill.
        if self._reason or self._blocked:
            self.usage = chunk.usage_metadata or self.usage

    def stop(self) -> tuple[Stop, str]:
        if self._blocked:
            return "refused", f"the prompt was blocked: {self._blocked.value}"
        if self._reason is None:
            raise EndedEarly
        reason = self._reason.value
        return "refused" if reason in _REFUSALS else _STOPS.get(reason, "failed"), reason

    def calls(self) -> list[RawCall]:
        calls = (part.function_call for part in self.parts if part.function_call)
        return [(call.id, call.name or "", call.args) for call in calls]

    def images(self) -> tuple[Image, ...]:
        blobs = (part.inline_data for part in self.parts if part.inline_data and not part.thought)
        return tuple(
            Image(media_type=b.mime_type or "image/png", data=b.data) for b in blobs if b.data
        )

    def _add(self, part: types.Part) -> None:
        if part.text != "" or part.thought_signature:
            self.parts.append(part)
        if part.text:
            (self._request.on_thinking if part.thought else self._request.on_text)(part.text)


def _config(request: ModelRequest) -> Json:
    fields = _system_and_format(request) | {
        "max_output_tokens": request.max_tokens,
        "temperature": request.temperature,
        # Left on, each of these makes further billed requests that no budget has seen.
        "automatic_continuation": False,
        "automatic_function_calling": {"disable": True},
    }
    if request.tools:
        fields["tools"] = [{"function_declarations": [_tool(tool) for tool in request.tools]}]
    if request.effort:
        level = "xhigh" if request.effort == "max" else request.effort
        fields["thinking_config"] = {"thinking_level": level.upper()}
    return fields


def _image_config(size: str | None, exact: bool) -> tuple[Json | None, int]:
    """Also returns the image's most tokens. Not every model takes a size in pixels."""
    if size is None or ":" in size:
        return {"aspect_ratio": size} if size else None, _IMAGE_CLASSES[0][2]
    width, height = map(int, size.split("x"))
    name, _, tokens = next(each for each in _IMAGE_CLASSES if width * height <= each[1])

    def distance(ratio: str) -> float:
        across, down = map(int, ratio.split(":"))
        return abs(math.log(across / down * height / width))

    nearest = {"aspect_ratio": min(_RATIOS, key=distance), "image_size": name}
    return {"image_size": size} if exact else nearest, tokens


def _system_and_format(request: ModelRequest) -> Json:
    if request.output_schema is None:
        return {"system_instruction": request.system or None}
    # Older models refuse a response schema beside tools.
    if request.tools or not (schema := closed(request.output_schema)):
        return {"system_instruction": system_with_schema(request)}
    return {
        "system_instruction": request.system or None,
        "response_mime_type": "application/json",
        "response_json_schema": schema,
    }


def _tool(tool: ToolSpec) -> Json:
    return {
        "name": tool.name,
        "description": tool.description,
        "parameters_json_schema": tool.input_schema,
    }


def _parts(message: Message) -> list[Json]:
    parts = [_result(result) for result in message.tool_results]
    parts += [{"inline_data": {"mime_type": i.media_type, "data": i.data}} for i in message.images]
    parts += [{"text": message.text}] if message.text else []
    parts += [_call(call) for call in message.tool_calls]
    return parts or [{"text": "(empty)"}]


def _call(call: ToolCall) -> Json:
    function = {"id": _given_id(call.id), "name": call.name, "args": call.arguments}
    return {"function_call": function, "thought_signature": _NOT_GEMINIS_CALL}


def _result(result: ToolResult) -> Json:
    response = {"error" if result.is_error else "output": result.text}
    call_id = _given_id(result.call_id)
    return {"function_response": {"id": call_id, "name": result.name, "response": response}}


def _given_id(call_id: str) -> str | None:
    return None if call_id.startswith(MADE_UP_ID) else call_id


def _usage(
    usage: types.GenerateContentResponseUsageMetadata | None, drew: bool, regional: bool
) -> Usage | None:
    if usage is None or not usage.prompt_token_count:
        return None
    written = usage.candidates_token_count or 0
    drawn = _image_tokens(usage.candidates_tokens_details)
    return Usage(
        input_tokens=usage.prompt_token_count + (usage.tool_use_prompt_token_count or 0),
        output_tokens=written + (usage.thoughts_token_count or 0),
        cache_read_tokens=usage.cached_content_token_count or 0,
        image_input_tokens=_image_tokens(usage.prompt_tokens_details),
        # With no breakdown, a reply with an image is charged at the dearer, image rate.
        image_output_tokens=drawn or (written if drew else 0),
        regional=regional,
    )


def _image_tokens(details: list[types.ModalityTokenCount] | None) -> int:
    return sum(d.token_count or 0 for d in details or () if d.modality == types.MediaModality.IMAGE)

"""What the providers that call an SDK have in common."""

import base64
import json
import logging
import re
from abc import ABC, abstractmethod
from collections.abc import Set
from contextlib import suppress
from dataclasses import replace
from typing import Any, ClassVar, Literal

from smythe_temporal.providers import _headers, _open_models
from smythe_temporal.providers._batches import BatchApi, Result
from smythe_temporal.providers._errors import Filtered, classify, classify_item, redact
from smythe_temporal.providers._http import Http, Json, open_exchange
from smythe_temporal.providers._schema import object_at_root, system_with_schema, unwrap
from smythe_temporal.providers.lookup import Account, find_account, missing_address
from smythe_temporal.spec.base import digest
from smythe_temporal.spec.prices import Usage
from smythe_temporal.spec.provider import (
    NOTHING_USED,
    ContextTooLong,
    Image,
    Message,
    ModelReply,
    ModelRequest,
    Native,
    ProviderError,
    ProviderRejected,
    ProviderUnavailable,
    ToolCall,
    ToolResult,
)

logger = logging.getLogger(__name__)

Stop = Literal["done", "truncated", "refused", "failed", "garbled"]
RawCall = tuple[str | None, str, Any]
"""A tool call as it arrived: its id, its name, and its arguments as JSON text or parsed."""

MADE_UP_ID = "smythe_call_"
_NOT_IN_AN_ID = re.compile(r"[^A-Za-z0-9_-]")
# Gemini says no more than "invalid argument" of a schema that is too complex.
_ABOUT_A_SCHEMA = r"schema|grammar|response_format|\.format|an invalid argument"
_ABOUT_EFFORT = r"effort|reasoning|thinking|output_config"


class SdkProvider(ABC):
    """A provider that streams through its maker's SDK, and sorts failures as the others do."""

    name: ClassVar[str]
    draws: ClassVar[bool] = False
    sign_in: ClassVar[str] = ""
    """What to do about credentials that a cloud's SDK cannot find, or that are refused."""
    optional: ClassVar[dict[str, str]] = {}
    """What a request can do without, each with the words by which a server refuses it."""
    batches: BatchApi | None = None
    """Set by the providers that take batches, which also have `_batch_body` and `_reply_in`."""

    def __init__(self, api_key: str | None = None, base_url: str | None = None) -> None:
        """What is left out comes from the environment variables that the SDK defines."""
        self._account = find_account(self.name, api_key, base_url)
        self._http = Http()
        self._refused: dict[str, set[str]] = {}
        self._set_up(self._account)

    @abstractmethod
    def _set_up(self, account: Account) -> None:
        """Builds the SDK's client over `self._http`, with its own retries off."""

    @abstractmethod
    async def _stream(self, request: ModelRequest, without: Set[str]) -> ModelReply:
        """Makes one HTTP request. Whatever it raises is judged by how far that request got.

        `without` names the parts of `optional` to leave out.
        """

    def _batch_body(self, request: ModelRequest, without: Set[str]) -> Json:
        raise NotImplementedError

    def _reply_in(self, whole: Json, request: ModelRequest) -> ModelReply:
        raise NotImplementedError

    async def _count(self, request: ModelRequest, without: Set[str]) -> int | None:
        """Makes one HTTP request for a token count, if the provider has an API for that."""
        return None

    async def count_tokens(self, request: ModelRequest) -> int | None:
        """Returns the provider's count of the input, which is free. Raises a `ProviderError`."""
        if objection := self.objection_to(request.model):
            raise ProviderUnavailable(objection)
        without = self._refused.get(request.model, set())
        async with open_exchange() as exchange:
            try:
                return await self._count(_fitted(request, without), without)
            except Exception as error:
                model = f"{self.name}:{request.model}"
                failure = classify(error, exchange, model, self._account.key, self.sign_in)
        raise failure

    def objection_to(self, model_id: str) -> str | None:
        """Says why no request may be sent for this model, if there is a reason."""
        return missing_address(self.name, model_id, self._account)

    async def complete(self, request: ModelRequest) -> ModelReply:
        """Makes one billed call at most, and raises a `ProviderError` if it gives no reply.

        No table says which model takes which setting, and a refusal is free. So a setting that
        is refused by name is left out, then and from then on, and a schema is asked for in words.
        """
        if objection := self.objection_to(request.model):
            raise ProviderUnavailable(objection)
        if request.output == "image" and not self.draws:
            raise ProviderUnavailable(
                f"{self.name}:{request.model} cannot make images. "
                "Give the node an openai: or gemini: image model."
            )
        refused = self._refused.setdefault(request.model, set())
        without = set(refused)
        while True:
            sent = _fitted(request, without)
            try:
                reply = await self._call(sent, without)
                break
            except ProviderRejected as refusal:
                if not (setting := self._setting_named(refusal, sent, without)):
                    raise
                without.add(setting)
        # Only now is it sure that leaving them out was the cure.
        for setting in without - refused:
            logger.warning("%s:%s refuses %s, and goes without.", self.name, request.model, setting)
        refused |= without
        return _unwrapped(reply, request)

    def for_a_batch(self, request: ModelRequest, without: Set[str]) -> Json:
        """Returns a request as a batch holds it, less these settings."""
        return self._batch_body(_fitted(request, without), without)

    def from_a_batch(
        self, result: Result, request: ModelRequest, without: Set[str]
    ) -> ModelReply | ProviderError | str:
        """Returns what `complete` would return or raise, or a setting to ask again without."""
        model = f"{self.name}:{request.model}"
        if result.kind == "reply":
            try:
                reply = _unwrapped(self._reply_in(result.body, request), request)
            except ProviderError as error:
                return error
            return reply.model_copy(update={"request_id": result.request_id})
        failure = classify_item(result.body, result.status, model, self._account.key)
        failure.request_id = result.request_id
        if isinstance(failure, Filtered):
            return _refusal(failure)
        if isinstance(failure, ProviderRejected):
            return self._setting_named(failure, _fitted(request, without), without) or failure
        return failure

    def _setting_named(
        self, refusal: ProviderRejected, sent: ModelRequest, without: Set[str]
    ) -> str | None:
        said = re.search(r"HTTP \d+: (.*)", str(refusal))
        if not said or type(refusal) is not ProviderRejected or refusal.usage != NOTHING_USED:
            return None
        settings = {name: words for name, words in self.optional.items() if name not in without}
        if sent.temperature is not None:
            settings["temperature"] = "temperature"
        if sent.effort:
            settings[f"effort {sent.effort}"] = f"{_ABOUT_EFFORT}|'{sent.effort}'"
        if sent.output_schema is not None:
            settings[_schema_name(sent)] = _ABOUT_A_SCHEMA
        found = (name for name, words in settings.items() if re.search(words, said[1], re.I))
        return next(found, None)

    async def _call(self, request: ModelRequest, without: Set[str]) -> ModelReply:
        model = f"{self.name}:{request.model}"
        async with open_exchange() as exchange:
            try:
                reply = await self._stream_answer(request, without)
            except Exception as error:
                failure = classify(error, exchange, model, self._account.key, self.sign_in)
            else:
                if exchange.response is None:
                    return reply
                headers = exchange.response.headers
                id, limits = _headers.request_id(headers), _headers.rate_limits(headers)
                return reply.model_copy(
                    update={"request_id": id or reply.request_id, "limits": limits}
                )
        if isinstance(failure, Filtered):
            return _refusal(failure)
        # Raised out here so that it has no context: the SDK's own error may quote the key.
        raise failure

    async def _stream_answer(self, request: ModelRequest, without: Set[str]) -> ModelReply:
        """Guards against what open models do, since their servers speak every protocol."""
        if not _open_models.may_be_open(request.model):
            return await self._stream(request, without)
        splitter = _open_models.ReasoningSplitter(request.on_text, request.on_thinking)
        reply = await self._stream(replace(request, on_text=splitter.take), without)
        splitter.flush()
        usage = reply.usage if request.output == "text" else None
        if usage and (words := _open_models.words_if_cut(request, usage)):
            cut = ContextTooLong(
                f"The server of {self.name}:{request.model} read {usage.input_tokens:,} tokens of "
                f"a prompt of {words:,} words, so it cut the prompt. Give the server a larger "
                "context (OLLAMA_CONTEXT_LENGTH, for Ollama), or the node less input."
            )
            cut.usage, cut.context_tokens = usage, usage.input_tokens
            raise cut
        return reply.model_copy(update={"text": _open_models.answer_in(reply.text, request)})

    def _reply(
        self,
        request: ModelRequest,
        *,
        stop: Stop,
        detail: str,
        usage: Usage | None,
        text: str = "",
        calls: list[RawCall] | None = None,
        images: tuple[Image, ...] = (),
        native: Any = None,
        category: str | None = None,
    ) -> ModelReply:
        """Only a finished reply has tool calls: cut-off arguments can look whole."""
        if stop != "done":
            detail = redact(detail, self._account.key)
            category = category if stop == "refused" else None
            return ModelReply(text=text, usage=usage, stop=stop, detail=detail, category=category)
        tool_calls = tuple(
            _tool_call(call, f"{MADE_UP_ID}{len(request.messages)}_{index}")
            for index, call in enumerate(calls or ())
        )
        turn = Native(provider=self._author, content=native) if native else None
        return ModelReply(text=text, tool_calls=tool_calls, images=images, usage=usage, native=turn)

    @property
    def _author(self) -> str:
        """The name that its turns are stored under, which no other protocol's may share."""
        return self.name

    def _own_turn(self, message: Message) -> Any:
        """The turn as this provider sent it, or None if another one wrote it."""
        native = message.native
        return native.content if native and native.provider == self._author else None


class CloudProvider:
    """A cloud that sells Claude beside its own models, each through its maker's protocol."""

    name: ClassVar[str]
    _kinds: ClassVar[tuple[type[SdkProvider], type[SdkProvider]]]
    """The providers of Claude and of the other models."""

    def __init__(self, api_key: str | None = None, base_url: str | None = None) -> None:
        """What is left out comes from the environment, as the cloud's SDK reads it."""
        self._claude, self._others = (kind(api_key, base_url) for kind in self._kinds)

    async def complete(self, request: ModelRequest) -> ModelReply:
        """Makes one billed call at most, in Claude's protocol if the id has that name in it."""
        return await self._provider_of(request).complete(request)

    async def count_tokens(self, request: ModelRequest) -> int | None:
        """Returns the cloud's count of the input, which is free. Raises a `ProviderError`."""
        return await self._provider_of(request).count_tokens(request)

    def _provider_of(self, request: ModelRequest) -> SdkProvider:
        return self._claude if "claude" in request.model.lower() else self._others


def _fitted(request: ModelRequest, without: Set[str]) -> ModelRequest:
    """The request as it is sent: with tools that every provider takes, and nothing refused."""
    tools = tuple(
        tool.model_copy(update={"input_schema": object_at_root(tool.input_schema)})
        for tool in request.tools
    )
    levels = [request.effort, "high"] if request.effort in ("xhigh", "max") else [request.effort]
    effort: Any = next((level for level in levels if f"effort {level}" not in without), None)
    temperature = None if "temperature" in without else request.temperature
    request = replace(request, tools=tools, effort=effort, temperature=temperature)
    if without and request.output_schema is not None and _schema_name(request) in without:
        return replace(request, system=system_with_schema(request), output_schema=None)
    return request


def _unwrapped(reply: ModelReply, request: ModelRequest) -> ModelReply:
    if request.output_schema is None or reply.stop != "done" or reply.tool_calls:
        return reply
    return reply.model_copy(update={"text": unwrap(reply.text, request.output_schema)})


def _schema_name(request: ModelRequest) -> str:
    return f"enforcing the schema {digest(request.output_schema)[:12]}"


def _refusal(error: Filtered) -> ModelReply:
    return ModelReply(
        stop="refused",
        detail=str(error),
        category=error.category,
        usage=error.usage,
        request_id=error.request_id,
        limits=dict(error.limits),
    )


def _tool_call(call: RawCall, made_up_id: str) -> ToolCall:
    id, name, given = call
    arguments = given
    if isinstance(given, str):
        with suppress(ValueError, RecursionError):
            arguments = json.loads(given.strip() or "{}")
    if arguments is None or isinstance(arguments, dict):
        return ToolCall(id=id or made_up_id, name=name, arguments=arguments or {})
    written = given if isinstance(given, str) else json.dumps(given, ensure_ascii=False)
    return ToolCall(id=id or made_up_id, name=name, arguments={}, malformed=written)


def too_small_for_an_image(needed: int) -> ModelReply:
    """An image cannot stop half-way, so one that might pass the cap is not asked for."""
    detail = f"an image needs max_tokens of {needed} or more"
    return ModelReply(stop="truncated", detail=detail, usage=Usage())


def portable_id(call_id: str) -> str:
    """Compatible servers put characters in their ids that Anthropic refuses."""
    return _NOT_IN_AN_ID.sub("_", call_id)


def result_text(result: ToolResult) -> str:
    """For the protocols that have no flag for a failed tool."""
    return f"Error: {result.text}" if result.is_error else result.text


def base64_of(image: Image) -> str:
    """Returns an image's bytes as base64 text."""
    return base64.b64encode(image.data).decode()


def data_url(image: Image) -> str:
    """Returns an image as a `data:` URL."""
    return f"data:{image.media_type};base64,{base64_of(image)}"

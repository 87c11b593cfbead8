"""What the providers that call an SDK have in common."""

import base64
import json
import re
from abc import ABC, abstractmethod
from typing import Any, ClassVar, Literal

from smythe_temporal.providers._errors import classify, redact
from smythe_temporal.providers._http import Http, open_exchange
from smythe_temporal.providers._schema import unwrap
from smythe_temporal.providers.lookup import Account, find_account, missing_address
from smythe_temporal.spec.prices import Usage
from smythe_temporal.spec.provider import (
    Image,
    Message,
    ModelReply,
    ModelRequest,
    Native,
    ProviderUnavailable,
    ToolCall,
    ToolResult,
)

Stop = Literal["done", "truncated", "refused", "failed"]
RawCall = tuple[str | None, str, Any]
"""A tool call as it arrived: its id, its name, and its arguments as JSON text or parsed."""

MADE_UP_ID = "smythe_call_"


class SdkProvider(ABC):
    """A provider that streams through its maker's SDK, and sorts failures as the others do."""

    name: ClassVar[str]
    draws: ClassVar[bool] = False

    def __init__(self, api_key: str | None = None, base_url: str | None = None) -> None:
        """What is left out comes from the environment variables that the SDK defines."""
        self._account = find_account(self.name, api_key, base_url)
        self._http = Http()
        self._set_up(self._account)

    @abstractmethod
    def _set_up(self, account: Account) -> None:
        """Builds the SDK's client over `self._http`, with its own retries off."""

    @abstractmethod
    async def _stream(self, request: ModelRequest) -> ModelReply:
        """Makes one HTTP request. Whatever it raises is judged by how far that request got."""

    def objection_to(self, model_id: str) -> str | None:
        """Says why no request may be sent for this model, if there is a reason."""
        return missing_address(self.name, model_id, self._account)

    async def complete(self, request: ModelRequest) -> ModelReply:
        """Makes one billed call at most, and raises a `ProviderError` if it gives no reply."""
        model = f"{self.name}:{request.model}"
        if objection := self.objection_to(request.model):
            raise ProviderUnavailable(objection)
        if request.output == "image" and not self.draws:
            raise ProviderUnavailable(
                f"{model} cannot make images. Give the node an openai: or gemini: image model."
            )
        async with open_exchange() as exchange:
            try:
                return await self._stream(request)
            except Exception as error:
                failure = classify(error, exchange, model, self._account.key)
        # Raised out here so that it has no context: the SDK's own error may quote the key.
        raise failure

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
    ) -> ModelReply:
        """Only a finished reply has tool calls: cut-off arguments can look whole."""
        if stop != "done":
            detail = redact(detail, self._account.key)
            return ModelReply(text=text, usage=usage, stop=stop, detail=detail)
        try:
            tool_calls = _tool_calls(calls or [], turn=len(request.messages))
        except ValueError:
            detail = "a tool call's arguments were not a JSON object"
            return ModelReply(text=text, usage=usage, stop="failed", detail=detail)
        if request.output_schema is not None and not tool_calls:
            text = unwrap(text, request.output_schema)
        turn = Native(provider=self.name, content=native) if native else None
        return ModelReply(text=text, tool_calls=tool_calls, images=images, usage=usage, native=turn)

    def _own_turn(self, message: Message) -> Any:
        """The turn as this provider sent it, or None if another one wrote it."""
        native = message.native
        return native.content if native and native.provider == self.name else None


def _tool_calls(calls: list[RawCall], turn: int) -> tuple[ToolCall, ...]:
    return tuple(
        ToolCall(
            id=call_id or f"{MADE_UP_ID}{turn}_{index}",
            name=name,
            arguments=(json.loads(given or "{}") if isinstance(given, str) else given) or {},
        )
        for index, (call_id, name, given) in enumerate(calls)
    )


def too_small_for_an_image(needed: int) -> ModelReply:
    """An image cannot stop half-way, so one that might pass the cap is not asked for."""
    detail = f"an image needs max_tokens of {needed} or more"
    return ModelReply(stop="truncated", detail=detail, usage=Usage())


def portable_id(call_id: str) -> str:
    """Compatible servers put characters in their ids that Anthropic refuses."""
    return re.sub(r"[^A-Za-z0-9_-]", "_", call_id)


def result_text(result: ToolResult) -> str:
    """For the protocols that have no flag for a failed tool."""
    return f"Error: {result.text}" if result.is_error else result.text


def base64_of(image: Image) -> str:
    """Returns an image's bytes as base64 text."""
    return base64.b64encode(image.data).decode()


def data_url(image: Image) -> str:
    """Returns an image as a `data:` URL."""
    return f"data:{image.media_type};base64,{base64_of(image)}"

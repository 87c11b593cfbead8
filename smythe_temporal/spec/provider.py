"""What a model provider is: one async method, its messages and its typed errors."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Literal, Protocol

from pydantic import ConfigDict

from smythe_temporal.spec.base import Frozen
from smythe_temporal.spec.errors import SmytheError
from smythe_temporal.spec.prices import Usage


class Image(Frozen):
    """An image that a model is shown or has made."""

    model_config = ConfigDict(ser_json_bytes="base64", val_json_bytes="base64")

    media_type: str
    data: bytes


class ToolSpec(Frozen):
    """A tool as a model is told of it."""

    name: str
    description: str = ""
    input_schema: dict[str, Any]


class ToolCall(Frozen):
    """A model's request to call a tool."""

    id: str
    name: str
    arguments: dict[str, Any]


class ToolResult(Frozen):
    """What a tool call gave, for the model's next turn."""

    call_id: str
    name: str
    text: str
    is_error: bool = False


class Native(Frozen):
    """An assistant turn as its provider sent it, which that provider wants back unchanged."""

    provider: str
    content: Any


class Message(Frozen):
    """One turn of a conversation."""

    role: Literal["user", "assistant"]
    text: str = ""
    shared_chars: int = 0
    """How much of the start of `text` other requests repeat, for a prompt cache."""
    images: tuple[Image, ...] = ()
    tool_calls: tuple[ToolCall, ...] = ()
    tool_results: tuple[ToolResult, ...] = ()
    native: Native | None = None


@dataclass(frozen=True, kw_only=True)
class ModelRequest:
    """One call to a model."""

    model: str
    """The provider's own id, without a `provider:` prefix."""
    system: str = ""
    messages: tuple[Message, ...]
    max_tokens: int
    tools: tuple[ToolSpec, ...] = ()
    output_schema: dict[str, Any] | None = None
    output: Literal["text", "image"] = "text"
    cache: Literal["system", "conversation"] | None = None
    """What later requests will repeat: tools and system prompt, or everything so far."""
    on_text: Callable[[str], None] = field(default=lambda text: None, repr=False)
    """Called with each piece of the reply's text as it arrives."""


class ModelReply(Frozen):
    """A model's whole answer, with its usage and why it stopped."""

    text: str = ""
    tool_calls: tuple[ToolCall, ...] = ()
    images: tuple[Image, ...] = ()
    usage: Usage | None = None
    """None when the provider reported none: the call is then charged at its worst case."""
    stop: Literal["done", "truncated", "refused", "failed"] = "done"
    detail: str = ""
    """The provider's own reason for a stop other than `done`."""
    native: Native | None = None


class Provider(Protocol):
    """It may also have `prices`, a mapping from model id to `Price`.

    Any exception other than `ProviderBusy` and `ProviderRejected` counts as billed.
    """

    async def complete(self, request: ModelRequest) -> ModelReply:
        """Makes one call, with no retry of its own."""


class ProviderBusy(SmytheError):
    """Not billed, and worth waiting out: a rate limit, an overload, a failure to connect."""

    def __init__(self, message: str, retry_after_s: float | None = None) -> None:
        super().__init__(message)
        self.retry_after_s = retry_after_s


class ProviderRejected(SmytheError):
    """The provider refuses this request, and would again. It was not billed."""


class ProviderUnavailable(ProviderRejected):
    """The provider would refuse any request: the key is bad, the model unknown or the credit gone.

    Once the fallback models have failed too, the run stops under any policy, and can be resumed.
    """


class StreamBroken(SmytheError):
    """The request was sent but no whole reply came, so it may have been billed."""

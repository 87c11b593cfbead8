"""What a model provider is: one async method, its messages and its typed errors."""

import weakref
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Annotated, Any, Literal, Protocol, TypeVar

from pydantic import ConfigDict, Field

from smythe_temporal.spec.base import Frozen
from smythe_temporal.spec.errors import SmytheError
from smythe_temporal.spec.prices import Usage

Effort = Literal["low", "medium", "high", "xhigh", "max"]
"""How hard a model thinks. One that lacks `xhigh` or `max` gets `high`."""
ImageSize = Annotated[str, Field(pattern=r"^[1-9]\d{0,3}[x:][1-9]\d{0,3}$")]
"""Width and height in pixels, as in `1536x1024`, or an aspect ratio, as in `16:9`."""
Limited = Literal["requests", "tokens", "input_tokens", "output_tokens"]
"""What a provider's rate limit counts."""
NOTHING_USED = Usage()
T = TypeVar("T")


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
    malformed: str | None = None
    """What the model wrote, if that was not a JSON object. Such a call must not be run."""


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


def once_for_each(work_out: Callable[[Message], T]) -> Callable[[Message], T]:
    """Keeps a function's result while its message lives, since each turn repeats all before it."""
    known: dict[int, T] = {}

    def recall(message: Message) -> T:
        if (key := id(message)) not in known:
            known[key] = work_out(message)
            weakref.finalize(message, known.pop, key, None)
        return known[key]

    return recall


class RateLimit(Frozen):
    """One of an account's limits for a model, as it stood when a reply began."""

    limit: int
    """How many are allowed in a minute."""
    remaining: int
    reset_s: float | None = None
    """How long it would take, with no more calls, until all of `limit` is there again."""


class ModelTraits(Frozen):
    """What is known of a model besides its price."""

    thinks: bool = False
    """Whether it reasons unasked, which counts against `max_tokens`."""
    max_output_tokens: int | None = None
    """The largest `max_tokens` that it takes, where that is known."""


@dataclass(frozen=True, kw_only=True)
class ModelRequest:
    """One call to a model."""

    model: str
    """The provider's own id, without a `provider:` prefix."""
    node: str = ""
    """The id of the node that asks, which no built-in provider sends on."""
    system: str = ""
    messages: tuple[Message, ...]
    max_tokens: int
    tools: tuple[ToolSpec, ...] = ()
    output_schema: dict[str, Any] | None = None
    output: Literal["text", "image"] = "text"
    image_size: ImageSize | None = None
    effort: Effort | None = None
    temperature: float | None = None
    cache: Literal["system", "conversation"] | None = None
    """What later requests will repeat: tools and system prompt, or everything so far."""
    on_text: Callable[[str], None] = field(default=lambda text: None, repr=False)
    """Called with each piece of the reply's text as it arrives."""
    on_thinking: Callable[[str], None] = field(default=lambda text: None, repr=False)
    """Called with each piece of the model's reasoning, which is never part of the reply's text."""


class ModelReply(Frozen):
    """A model's whole answer, with its usage and why it stopped."""

    text: str = ""
    tool_calls: tuple[ToolCall, ...] = ()
    images: tuple[Image, ...] = ()
    usage: Usage | None = None
    """None when the provider reported none: the call is then charged at its worst case."""
    stop: Literal["done", "truncated", "refused", "failed", "garbled"] = "done"
    """A `garbled` reply is billed and useless, and its provider says to send the request again."""
    detail: str = ""
    """The provider's own reason for a stop other than `done`."""
    category: str | None = None
    """The provider's name for the policy behind a refusal, as in `cyber`."""
    native: Native | None = None
    request_id: str | None = None
    """The id that the provider's support asks for."""
    limits: dict[Limited, RateLimit] = {}


class Provider(Protocol):
    """It may also have `prices`, a mapping from model id to `Price`.

    Any exception other than `ProviderBusy` and `ProviderRejected` counts as billed.
    """

    async def complete(self, request: ModelRequest) -> ModelReply:
        """Makes one call, with no retry of its own."""


class ProviderError(SmytheError):
    """A call that gave no reply. The subclass says what to do next, and `usage` what it cost."""

    usage: Usage | None = NOTHING_USED
    """What the call used before it failed. None if that is unknown: it may all have been billed."""
    request_id: str | None = None
    """The id that the provider's support asks for."""
    limits: Mapping[Limited, RateLimit] = {}


class ProviderBusy(ProviderError):
    """A failure that is worth waiting out: a rate limit, an overload, a failure to connect."""

    def __init__(
        self, message: str, retry_after_s: float | None = None, *, rate_limited: bool = False
    ) -> None:
        super().__init__(message)
        self.retry_after_s = retry_after_s
        self.rate_limited = rate_limited
        """True if the account asks too fast, and false if the model is down or out of reach."""


class ProviderRejected(ProviderError):
    """The provider refuses this request, and would again."""


class ContextTooLong(ProviderRejected):
    """The request holds more than the model can read, and a shorter one could pass."""

    context_tokens: int | None = None
    """How many tokens would have passed, if the provider said."""


class ProviderUnavailable(ProviderRejected):
    """The provider would refuse any request: the key is bad, the model unknown or the credit gone.

    Once the fallback models have failed too, the run stops under any policy, and can be resumed.
    """


class StreamBroken(ProviderError):
    """The request was sent but no whole reply came, so it may have been billed."""

    usage = None

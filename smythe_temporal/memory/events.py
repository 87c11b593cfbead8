"""What a caller of `MemoryAgent` sends and gets, and the events of any run's streams."""

from datetime import UTC, datetime
from enum import StrEnum
from typing import Any

from pydantic import AliasChoices, Field

from smythe_temporal.memory.spec import (
    ChatMessage,
    ConsolidationReport,
    HydrationReport,
    Name,
    Statement,
)
from smythe_temporal.spec.base import Frozen
from smythe_temporal.spec.events import RunEvent
from smythe_temporal.spec.provider import Message


class EventType(StrEnum):
    """What a `StreamChunk` tells of. Each member equals its text, such as `"done"`."""

    THINKING = "thinking"
    SPREADING_ACTIVATION = "spreading_activation"
    TEXT_DELTA = "text_delta"
    RESTART = "restart"
    ACTING = "acting"
    TOOL_CALL = "tool_call"
    TOOL_RESULT = "tool_result"
    CONSOLIDATING = "consolidating"
    DONE = "done"


class AgentRequest(Frozen):
    """One turn that a caller asks of a `MemoryAgent`."""

    query: Statement = Field(validation_alias=AliasChoices("query", "message"))
    """What the user says."""
    session_id: Name | None = None
    """The conversation that it belongs to. Left out, the turn starts one of its own."""
    history: list[ChatMessage] | None = Field(default=None, max_length=1000)
    """Earlier messages, in place of those that the session holds."""


class AgentResponse(Frozen):
    """The answer to a turn, with what was recalled for it and learnt from it."""

    final_response: str | None
    """The answer, without the blocks that the model wrote to its memory."""
    run_id: str
    """The id of the run that was this turn."""
    session_id: str | None = None
    """The conversation's id, with which a later turn continues it."""
    messages: list[dict[str, str]] = []
    """The history that the model saw, then this turn."""
    memory_entries_used: int = 0
    """How many entries the model was shown."""
    system_prompt_tokens: int = 0
    """The estimated size of the system prompt."""
    duration_ms: float = 0
    """How long the caller waited."""
    cost_usd: float = 0
    """What the turn's model calls cost."""
    extracted_ops: list[dict[str, Any]] = []
    """The operations that the model asked for and memory took."""
    refused_ops: list[str] = []
    """Why each of the others was not taken."""
    graph_edges: list[dict[str, str]] = []
    """The links between the recalled facts."""
    activation_log: dict[str, Any] = {}
    """The scores of the recalled entries, and which entry led to which."""
    alerts: list[str] = []
    """What the domain's monitoring reports after this turn."""


class StreamChunk(Frozen):
    """One piece of a stream, as plain data."""

    event_type: EventType
    """What has happened."""
    data: Any = None
    """The details, whose shape depends on `event_type`."""
    timestamp: datetime = Field(default_factory=lambda: datetime.now(UTC))
    """When the reader received it."""
    run_id: str
    """The run that it comes from."""
    node: str | None = None
    """The node that it is about, if any."""


class StreamEvent(Frozen):
    """The base of every typed event of a run."""

    run_id: str
    """The run that it comes from."""
    node: str | None = None
    """The node that it is about, if any."""
    timestamp: datetime = Field(default_factory=lambda: datetime.now(UTC))
    """When the reader received it."""


TimestampedEvent = StreamEvent


class RunStartEvent(StreamEvent):
    """The first event of every stream."""


class MemoryHydratedEvent(StreamEvent):
    """A node has recalled what it needs."""

    report: HydrationReport
    """What it recalled, and how many tokens that took."""


class TextDeltaEvent(StreamEvent):
    """More of a node's reply has been written."""

    text: str
    """The new text alone."""


class RestartEvent(StreamEvent):
    """The node's reply is being written again."""

    chars: int
    """How many to drop from the end of the node's text."""


class ThinkingDeltaEvent(StreamEvent):
    """An agent has noted its reasoning with the `think` tool."""

    text: str
    """What it noted."""


class ToolCallStartEvent(StreamEvent):
    """A model has asked for a tool call."""

    call_id: str
    """The id that the call's other events share."""
    name: str
    """The tool's name."""
    arguments: dict[str, Any]
    """The arguments that the model gave."""


class ToolCallDeltaEvent(StreamEvent):
    """A tool call's arguments. A call is made only once it is whole, so this holds them all."""

    call_id: str
    """The id that the call's other events share."""
    arguments_json: str
    """The arguments, as JSON."""


class ToolResultEvent(StreamEvent):
    """A tool call has ended."""

    call_id: str
    """The id that the call's other events share."""
    name: str
    """The tool's name."""
    result: str
    """What the tool returned, as text."""
    is_error: bool
    """Whether `result` describes a failure."""


class UsageEvent(StreamEvent):
    """A model call has ended."""

    input_tokens: int
    """The tokens that the model read."""
    output_tokens: int
    """The tokens that it wrote."""
    cost_usd: float
    """What the call cost, or what was reserved for it if that is not known."""
    succeeded: bool
    """Whether it gave a usable reply."""


class MemoryExtractedEvent(StreamEvent):
    """The blocks that a model wrote to its memory have been read."""

    operations: list[dict[str, Any]]
    """The operations that are sound."""
    refused: list[str]
    """Why each of the others was not taken."""


class ConsolidationStartEvent(StreamEvent):
    """A node has begun to write its turn to memory."""


class ConsolidationDoneEvent(StreamEvent):
    """A node has written its turn to memory."""

    report: ConsolidationReport
    """What was written."""


class ResponseCompleteEvent(StreamEvent):
    """The run has completed. It is the last event of a stream."""

    response: AgentResponse
    """The answer."""


class ExtensionEvent(StreamEvent):
    """Any other event of the run: a node's status, a gate, a decision, spend."""

    event: RunEvent
    """The run's own event."""


class LLMStartEvent(StreamEvent):
    """A model call has begun. Only callbacks receive it."""

    model: str
    """The model's name."""
    system: str
    """The whole system prompt."""
    messages: list[Message]
    """The conversation that the model is sent."""
    tools: list[str]
    """The names of the tools that it is offered."""


class LLMEndEvent(StreamEvent):
    """A model call has ended. Only callbacks receive it."""

    model: str
    """The model's name."""
    response: str
    """The reply as the model wrote it, with any block."""
    error: str | None
    """Why the call failed, if it did."""

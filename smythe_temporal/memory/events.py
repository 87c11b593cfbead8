"""What a caller of `MemoryAgent` sends and gets, and the events of any run's streams."""

from datetime import UTC, datetime
from typing import Any, Literal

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

ChunkType = Literal[
    "thinking",
    "spreading_activation",
    "text_delta",
    "restart",
    "acting",
    "tool_call",
    "tool_result",
    "consolidating",
    "done",
]


class AgentRequest(Frozen):
    query: Statement = Field(validation_alias=AliasChoices("query", "message"))
    session_id: Name | None = None
    """Left out, the turn starts a session of its own."""
    history: list[ChatMessage] | None = Field(default=None, max_length=1000)
    """Earlier messages, in place of those that the session holds."""


class AgentResponse(Frozen):
    final_response: str | None
    run_id: str
    session_id: str | None = None
    messages: list[dict[str, str]] = []
    """The history that the model saw, then this turn."""
    memory_entries_used: int = 0
    system_prompt_tokens: int = 0
    duration_ms: float = 0
    cost_usd: float = 0
    extracted_ops: list[dict[str, Any]] = []
    refused_ops: list[str] = []
    """Why each of the others was not taken."""
    graph_edges: list[dict[str, str]] = []
    activation_log: dict[str, Any] = {}
    alerts: list[str] = []
    """Of the domain's monitoring, after this turn."""


class StreamChunk(Frozen):
    event_type: ChunkType
    data: Any = None
    timestamp: datetime = Field(default_factory=lambda: datetime.now(UTC))
    run_id: str
    node: str | None = None


class StreamEvent(Frozen):
    run_id: str
    node: str | None = None
    timestamp: datetime = Field(default_factory=lambda: datetime.now(UTC))


class RunStartEvent(StreamEvent):
    pass


class MemoryHydratedEvent(StreamEvent):
    report: HydrationReport


class TextDeltaEvent(StreamEvent):
    text: str


class RestartEvent(StreamEvent):
    """The node's reply is being written again."""

    chars: int
    """How many to drop from the end of the node's text."""


class ThinkingDeltaEvent(StreamEvent):
    """What an agent noted with its `think` tool."""

    text: str


class ToolCallStartEvent(StreamEvent):
    call_id: str
    name: str
    arguments: dict[str, Any]


class ToolCallDeltaEvent(StreamEvent):
    """A call is made only once it is whole, so one of these holds all its arguments."""

    call_id: str
    arguments_json: str


class ToolResultEvent(StreamEvent):
    call_id: str
    name: str
    result: str
    is_error: bool


class UsageEvent(StreamEvent):
    """A model call has ended."""

    input_tokens: int
    output_tokens: int
    cost_usd: float
    succeeded: bool


class MemoryExtractedEvent(StreamEvent):
    operations: list[dict[str, Any]]
    refused: list[str]


class ConsolidationStartEvent(StreamEvent):
    pass


class ConsolidationDoneEvent(StreamEvent):
    report: ConsolidationReport


class ResponseCompleteEvent(StreamEvent):
    response: AgentResponse


class ExtensionEvent(StreamEvent):
    """Any other event of the run: a node's status, a gate, a decision, spend."""

    event: RunEvent


class LLMStartEvent(StreamEvent):
    model: str
    system: str
    messages: list[Message]
    tools: list[str]


class LLMEndEvent(StreamEvent):
    model: str
    response: str
    """As the model wrote it, with any block."""
    error: str | None

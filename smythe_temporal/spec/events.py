"""What a watcher of a run is told."""

from typing import Any, Literal

from smythe_temporal.spec.base import View

EventType = Literal[
    "node",
    "gate",
    "decision",
    "spend",
    "tool_call",
    "tool_result",
    "text",
    "thinking",
    "restart",
    "end",
]
THINKING = "/thinking"
"""After an activity's id, it names the stream of that reply's reasoning."""


class RunEvent(View):
    """One thing that has happened in a run."""

    id: str = ""
    """Pass it as `after` to get every later event once."""
    type: EventType
    node: str | None = None
    text: str = ""
    """A piece of a reply or of reasoning, a status, a gate's question, or a tool's name."""
    data: dict[str, Any] = {}

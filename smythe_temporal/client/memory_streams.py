"""Two plainer views of a run's typed events: chunks, and text alone."""

from collections import deque
from collections.abc import AsyncGenerator, Iterator
from contextlib import aclosing
from dataclasses import dataclass
from typing import Any

from smythe_temporal.spec import memory_events as typed
from smythe_temporal.spec.memory_events import ChunkType, StreamChunk, StreamEvent

STARTING_OVER = "\n\n[That reply was cut off. It starts again.]\n\n"

Events = AsyncGenerator[StreamEvent, None]


async def chunks_of(events: Events) -> AsyncGenerator[StreamChunk, None]:
    async with aclosing(events):
        async for event in events:
            where = event.model_dump(include={"run_id", "node", "timestamp"})
            for type, data in _chunks(event):
                yield StreamChunk(event_type=type, data=data, **where)


def _chunks(event: StreamEvent) -> Iterator[tuple[ChunkType, Any]]:
    match event:
        case typed.RunStartEvent():
            yield "thinking", None
        case typed.MemoryHydratedEvent(report=report) if any(report.activation_log.values()):
            yield "spreading_activation", report.activation_log
        case typed.TextDeltaEvent(text=text):
            yield "text_delta", text
        case typed.RestartEvent(chars=chars):
            yield "restart", {"chars": chars}
        case typed.ToolCallStartEvent():
            yield "acting", f"Calling {event.name}"
            yield "tool_call", event.model_dump(include={"call_id", "name", "arguments"})
        case typed.ToolResultEvent():
            yield "tool_result", event.model_dump(include={"call_id", "name", "result", "is_error"})
        case typed.ExtensionEvent(event=gate) if gate.type == "gate":
            yield "acting", f"Waiting at the gate {gate.data['gate']}: {gate.text}"
        case typed.ConsolidationStartEvent():
            yield "consolidating", None
        case typed.ResponseCompleteEvent(response=response):
            yield "done", response.model_dump()


@dataclass
class _Reply:
    text: str = ""
    given: str = ""
    ended: bool = False


class PlainText:
    """Text for a consumer that cannot take any back, one reply after another.

    After a restart it waits while the new reply repeats the old. If the two part, it says so.
    """

    def __init__(self) -> None:
        self._replies: deque[_Reply] = deque()
        self._open: dict[str | None, _Reply] = {}
        self._gap = ""

    def take(self, event: StreamEvent) -> str:
        reply = self._open.get(event.node)
        if isinstance(event, typed.TextDeltaEvent):
            if not reply:
                reply = self._open[event.node] = _Reply()
                self._replies.append(reply)
            reply.text += event.text
        elif reply and isinstance(event, typed.RestartEvent):
            reply.text = ""
        elif reply and _ends_reply(event):
            self._open.pop(event.node).ended = True
        elif isinstance(event, typed.ResponseCompleteEvent):
            for each in self._replies:
                each.ended = True
        return "".join(self._ready())

    def _ready(self) -> Iterator[str]:
        while self._replies:
            reply = self._replies[0]
            if reply.text.startswith(reply.given):
                new = reply.text[len(reply.given) :]
            elif reply.text and (reply.ended or not reply.given.startswith(reply.text)):
                new = STARTING_OVER + reply.text
            else:
                new = ""
            if new:
                yield new if reply.given else self._gap + new
                reply.given, self._gap = reply.text, "\n\n"
            if not reply.ended:
                return
            self._replies.popleft()


def _ends_reply(event: StreamEvent) -> bool:
    if isinstance(event, typed.ExtensionEvent):  # a node that is given up must not hold the others
        return event.event.type == "node" and event.event.text in ("skipped", "failed")
    return isinstance(event, typed.UsageEvent) and event.succeeded


async def text_of(events: Events, node: str | None = None) -> AsyncGenerator[str, None]:
    plain = PlainText()
    async with aclosing(events):
        async for event in events:
            if (node is None or event.node in (None, node)) and (text := plain.take(event)):
                yield text

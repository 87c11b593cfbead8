"""A run's events and steps as typed events, chunks or plain text, with memory or without."""

import json
import time
from collections import deque
from collections.abc import AsyncGenerator, AsyncIterator, Iterator
from contextlib import aclosing
from dataclasses import dataclass
from typing import Any

from smythe_temporal.client.events import events_and_steps
from smythe_temporal.memory import events as typed
from smythe_temporal.memory import spec as memory
from smythe_temporal.memory.events import EventType, StreamChunk, StreamEvent
from smythe_temporal.runtime.connection import Connection
from smythe_temporal.spec.events import RunEvent
from smythe_temporal.spec.prices import Usage
from smythe_temporal.spec.state import RunFailed, RunState
from smythe_temporal.spec.steps import ModelStep, Output
from smythe_temporal.worker import transcripts
from smythe_temporal.worker.history import StepEvents

_REPORTING = {step.activity for step in (memory.Hydrate, memory.Extract, memory.Consolidate)}

STARTING_OVER = "\n\n[That reply was cut off. It starts again.]\n\n"

Events = AsyncGenerator[StreamEvent, None]


async def typed_events(
    connection: Connection, run_id: str, live: bool = True, prompts: bool = False
) -> AsyncGenerator[StreamEvent, None]:
    """Yields a run's typed events. `prompts` adds the start and end of each model call."""
    translator = _Translator(connection, run_id, prompts)
    yield typed.RunStartEvent(run_id=run_id)
    async with aclosing(events_and_steps(connection, run_id, live=live)) as everything:
        async for each in everything:
            async for event in translator.take(each):
                yield event


class _Translator:
    def __init__(self, connection: Connection, run_id: str, prompts: bool) -> None:
        self._run_id, self._prompts = run_id, prompts
        self._values = connection.store.of(run_id)
        self._started = time.monotonic()
        self._response: dict[str, Any] = {"memory_entries_used": 0}
        self._operations: dict[str, memory.ExtractionReport] = {}

    async def take(self, each: RunEvent | StepEvents) -> AsyncIterator[StreamEvent]:
        node = each.node if isinstance(each, RunEvent) else each.ticket.node
        at: dict[str, Any] = {"run_id": self._run_id, "node": node}
        if isinstance(each, RunEvent):
            for event in self._of_run(each, at):
                yield event
        elif each.activity == ModelStep.activity:
            async for event in self._of_model(each, at):
                yield event
        elif found := await self._of_memory(each, at):
            yield found

    def _of_run(self, event: RunEvent, at: dict[str, Any]) -> list[StreamEvent]:
        data = event.data
        match event.type:
            case "text":
                return [typed.TextDeltaEvent(**at, text=event.text)]
            case "restart":
                return [typed.RestartEvent(**at, chars=data["chars"])]
            case "tool_call":
                at["call_id"], arguments = data["call"], data["arguments"]
                return [
                    typed.ToolCallStartEvent(**at, name=event.text, arguments=arguments),
                    typed.ToolCallDeltaEvent(**at, arguments_json=json.dumps(arguments)),
                ]
            case "tool_result":
                said = {key: data[key] for key in ("result", "is_error")}
                return [typed.ToolResultEvent(**at, call_id=data["call"], name=event.text, **said)]
            case "end":
                return [typed.ResponseCompleteEvent(**at, response=self._ending(RunState(**data)))]
        return [typed.ExtensionEvent(**at, event=event)]

    async def _of_model(self, step: StepEvents, at: dict[str, Any]) -> AsyncIterator[StreamEvent]:
        if not (outcome := step.outcome):
            if self._prompts:
                yield await self._prompt(ModelStep(**step.request), at)
            return
        reply, usage = Output(**outcome.result or {"text": ""}), outcome.usage or Usage()
        if self._prompts:
            text, model = await self._values.text(reply.text), step.request["model"]
            yield typed.LLMEndEvent(**at, model=model, response=text, error=outcome.error or None)
        for call in (call for call in reply.calls if call.name == "think"):
            noted = json.loads(await self._values.text(call.arguments)).get("reasoning", "")
            yield typed.ThinkingDeltaEvent(**at, text=str(noted))
        yield typed.UsageEvent(
            **at,
            input_tokens=usage.input_tokens,
            output_tokens=usage.output_tokens,
            cost_usd=float(step.ticket.charge(outcome)),
            succeeded=outcome.status == "ok",
        )

    async def _prompt(self, step: ModelStep, at: dict[str, Any]) -> StreamEvent:
        values = self._values
        asked = await transcripts.new_message(values, step)
        toolsets = [json.loads(await values.text(each)) for each in step.toolsets]
        return typed.LLMStartEvent(
            **at,
            model=step.model,
            system=(await values.join(step.system)).lstrip(),
            messages=list(await transcripts.messages_for(values, step, asked, False)),
            tools=[spec["name"] for specs in toolsets for spec in specs],
        )

    async def _of_memory(self, step: StepEvents, at: dict[str, Any]) -> StreamEvent | None:
        if step.activity == memory.Consolidate.activity and not step.outcome:
            return typed.ConsolidationStartEvent(**at)
        result = step.outcome.result if step.outcome else None
        if step.activity not in _REPORTING or not result:
            return None
        text = await self._values.text(memory.Reported(report=result["report"]).report)
        if step.activity == memory.Hydrate.activity:
            report = memory.HydrationReport.model_validate_json(text)
            self._response |= report.model_dump(include={"activation_log", "graph_edges"})
            self._response["memory_entries_used"] += len(report.entry_ids)
            self._response["system_prompt_tokens"] = report.tokens.system_prompt_tokens
            self._response["messages"] = [each.model_dump() for each in report.history]
            return typed.MemoryHydratedEvent(**at, report=report)
        if step.activity == memory.Extract.activity:
            found = memory.ExtractionReport.model_validate_json(text)
            self._operations[step.ticket.node] = found
            return typed.MemoryExtractedEvent(**at, **found.model_dump())
        written = memory.ConsolidationReport.model_validate_json(text)
        self._response["alerts"] = written.alerts
        if written.refused:
            self._operations[step.ticket.node] = memory.ExtractionReport(refused=written.refused)
        return typed.ConsolidationDoneEvent(**at, report=written)

    def _ending(self, state: RunState) -> typed.AgentResponse:
        if state.status != "completed":
            raise RunFailed(state)
        return typed.AgentResponse(
            final_response=str(state.output) if state.output else None,
            run_id=state.id,
            duration_ms=round(1000 * (time.monotonic() - self._started), 1),
            cost_usd=float(state.cost_usd),
            extracted_ops=[op for each in self._operations.values() for op in each.operations],
            refused_ops=[why for each in self._operations.values() for why in each.refused],
            **self._response,
        )


async def chunks_of(events: Events) -> AsyncGenerator[StreamChunk, None]:
    """Yields typed events as chunks."""
    async with aclosing(events):
        async for event in events:
            where = event.model_dump(include={"run_id", "node", "timestamp"})
            for type, data in _chunks(event):
                yield StreamChunk(event_type=EventType(type), data=data, **where)


def _chunks(event: StreamEvent) -> Iterator[tuple[str, Any]]:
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
        """Takes the next event, and returns the text that can be shown now."""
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
        return event.event.type == "node" and event.event.text in ("skipped", "failed", "rejected")
    return isinstance(event, typed.UsageEvent) and event.succeeded


async def text_of(events: Events, node: str | None = None) -> AsyncGenerator[str, None]:
    """Yields the text of typed events, from one node or from all."""
    plain = PlainText()
    async with aclosing(events):
        async for event in events:
            if (node is None or event.node in (None, node)) and (text := plain.take(event)):
                yield text

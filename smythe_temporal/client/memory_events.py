"""A run's events and steps as typed events, for a run with memory or without."""

import json
import time
from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import aclosing
from typing import Any

from smythe_temporal.client.events import events_and_steps
from smythe_temporal.runtime.connection import Connection
from smythe_temporal.spec import memory_events as typed
from smythe_temporal.spec import memory_steps as memory
from smythe_temporal.spec.events import RunEvent
from smythe_temporal.spec.memory_events import StreamEvent
from smythe_temporal.spec.prices import Usage
from smythe_temporal.spec.state import RunFailed, RunState
from smythe_temporal.spec.steps import ModelStep, Output
from smythe_temporal.steps import transcripts
from smythe_temporal.steps.history import StepEvents


async def typed_events(
    connection: Connection, run_id: str, live: bool = True, prompts: bool = False
) -> AsyncGenerator[StreamEvent, None]:
    """`prompts` adds an `LLMStartEvent` and an `LLMEndEvent` for each model call."""
    transpiler = _Transpiler(connection, run_id, prompts)
    yield typed.RunStartEvent(run_id=run_id)
    async with aclosing(events_and_steps(connection, run_id, live=live)) as everything:
        async for each in everything:
            async for event in transpiler.take(each):
                yield event


class _Transpiler:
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
            cost_usd=float(
                step.ticket.reserved_usd if outcome.cost_usd is None else outcome.cost_usd
            ),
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


_REPORTING = {step.activity for step in (memory.Hydrate, memory.Extract, memory.Consolidate)}

"""What one node sent and was answered, rebuilt from its steps in history and the run's values."""

import json
from collections.abc import Iterator, Sequence
from datetime import datetime
from decimal import Decimal
from typing import Any, Literal

from smythe_temporal.client.results import executions_of, node_named
from smythe_temporal.nodes.activity.activities import arguments_of
from smythe_temporal.nodes.activity.spec import ActivityStep
from smythe_temporal.runtime.connection import Connection
from smythe_temporal.spec.base import Money, View, counted, dollars
from smythe_temporal.spec.errors import SmytheError
from smythe_temporal.spec.provider import Message, ToolCall, ToolResult, ToolSpec
from smythe_temporal.spec.state import RunState
from smythe_temporal.spec.steps import ModelStep, Output
from smythe_temporal.storage.values import Values
from smythe_temporal.worker import transcripts
from smythe_temporal.worker.history import StepEvents


class Turn(View):
    """One message to or from a model."""

    role: Literal["user", "assistant"]
    text: str = ""
    tool_calls: list[ToolCall] = []
    tool_results: list[ToolResult] = []
    images: int = 0


class Exchange(View):
    """One call that a node made to a model or an activity, with its answer."""

    kind: Literal["model", "activity"]
    name: str
    """The model's, or the activity's."""
    at: datetime
    status: str
    """`ok`, `running`, `reused` for an earlier run's reply, or how it failed."""
    cost_usd: Money = Decimal(0)
    settings: dict[str, Any] = {}
    """Such as `max_tokens` and `output_schema`."""
    system: str = ""
    tools: list[ToolSpec] = []
    earlier_messages: int = 0
    """How many messages and replies of the call before were sent again, ahead of `messages`."""
    messages: list[Turn] = []
    arguments: list[Any] | dict[str, Any] | None = None
    """An activity's."""
    reply: Turn | None = None
    """As it came, even if it was cut off or did not fit the schema."""
    error: str | None = None


async def transcript_of(connection: Connection, state: RunState, node: str) -> list[Exchange]:
    """Returns every call that the node has made, oldest first, over all attempts and revisions."""
    node_named(state, node)
    executions = await executions_of(connection, state.id, requests=True)
    if not executions:
        raise SmytheError(
            f"Temporal no longer has the history of the run {state.id!r}, which held its calls. "
            "Its outputs are kept: leave out --transcript."
        )
    for execution in executions[: -1 if state.is_open else None]:
        execution.settled()
    values, found, said = connection.store.of(state.id), list[Exchange](), list[Turn]()
    for step in (step for execution in executions for step in execution.steps.values()):
        if step.ticket.node != node or (step.outcome and step.outcome.status == "deferred"):
            continue
        if step.activity == ModelStep.activity:
            found.append(call := await _model_call(values, step))
            earlier, said = said, [*call.messages, *filter(None, [call.reply])]
            if call.messages[: len(earlier)] == earlier and call.messages[len(earlier) :]:
                call.earlier_messages = len(earlier)
                del call.messages[: len(earlier)]
        elif step.outside:
            sent = {"name": step.request["name"], "arguments": step.request["args"]}
            found.append(Exchange(kind="activity", **sent, **await _end(values, step)))
        elif step.activity == ActivityStep.activity:
            asked = ActivityStep.model_validate(step.request)
            arguments, ended = await arguments_of(values, asked), await _end(values, step)
            found.append(Exchange(kind="activity", name=asked.name, arguments=arguments, **ended))
    return found


async def _model_call(values: Values, step: StepEvents) -> Exchange:
    asked = ModelStep.model_validate(step.request)
    message = await transcripts.new_message(values, asked)
    request = await transcripts.request_for(values, asked, message, asked.model)
    keys = ("max_tokens", "effort", "temperature", "image_size", "output_schema")
    return Exchange(
        kind="model",
        name=asked.model,
        settings={key: value for key in keys if (value := getattr(request, key)) is not None},
        system=request.system,
        tools=list(request.tools),
        messages=[_turn(each) for each in request.messages],
        **await _end(values, step),
    )


def _turn(message: Message) -> Turn:
    shown = message.model_dump(include={"role", "text", "tool_calls", "tool_results"})
    return Turn(**shown, images=len(message.images))


async def _end(values: Values, step: StepEvents) -> dict[str, Any]:
    """The fields of an `Exchange` that say how it went."""
    if (outcome := step.outcome) is None:
        return {"at": step.scheduled_at, "status": "running"}
    output = Output.model_validate(outcome.result if outcome.status == "ok" else {"text": ""})
    calls = [
        ToolCall(id=use.id, name=use.name, arguments=json.loads(await values.text(use.arguments)))
        for use in output.calls
    ]
    text = await values.text(outcome.reply or output.text)
    reply = Turn(role="assistant", text=text, tool_calls=calls, images=len(output.images))
    return {
        "at": step.scheduled_at,
        "status": "reused" if outcome.reuse and outcome.reuse.replies else outcome.status,
        "cost_usd": step.ticket.charge(outcome),
        "reply": reply if text or outcome.status == "ok" else None,
        "error": outcome.error or None,
    }


def as_text(exchanges: Sequence[Exchange]) -> str:
    """Returns the calls for a person to read. What a call repeats of the one before is left out."""
    lines: list[str] = []
    for number, call in enumerate(exchanges, 1):
        cost = f", {dollars(call.cost_usd)}" if call.cost_usd else ""
        when = f"{call.at:%Y-%m-%d %H:%M:%S} UTC"
        lines.append(f"══ Call {number}: {call.name}, {call.status}{cost}, {when} ══")
        before = dict(_setup(exchanges[number - 2])) if number > 1 else {}
        for title, text in _setup(call):
            is_same = before.get(title) == text
            lines += [f"── {title}: as before ──"] if is_same else _part(title, text)
        if call.earlier_messages:
            lines.append(f"── {counted(call.earlier_messages, 'message')} from above ──")
        if call.arguments is not None:
            lines += _part("arguments", _json(call.arguments))
        lines += [line for turn in call.messages for line in _lines(turn.role, turn)]
        lines += _lines("reply", call.reply) if call.reply else []
        lines += [*(_part("error", call.error) if call.error else []), ""]
    return "\n".join(lines[:-1])


def _setup(call: Exchange) -> list[tuple[str, str]]:
    parts = {
        "settings": "\n".join(f"{key}: {_json(value)}" for key, value in call.settings.items()),
        "system": call.system,
        "tools": "\n".join(tool.model_dump_json() for tool in call.tools),
    }
    return [(title, text) for title, text in parts.items() if text]


def _lines(title: str, turn: Turn) -> Iterator[str]:
    for result in turn.tool_results:
        what = "error" if result.is_error else "result"
        yield from _part(f"{what} of {result.name}", result.text)
    if turn.text or turn.images:
        images = f", with {counted(turn.images, 'image')}" if turn.images else ""
        yield from _part(title + images, turn.text)
    for call in turn.tool_calls:
        yield from _part(f"{title} calls {call.name}", _json(call.arguments))


def _part(title: str, text: str) -> list[str]:
    return [f"── {title} ──", text]


def _json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False)

"""Steps in the words of OpenTelemetry's GenAI semantic conventions. No text of a run is here."""

from decimal import Decimal
from typing import Any

from opentelemetry.trace import SpanKind

from smythe_temporal.runtime.telemetry.spans import Attributes
from smythe_temporal.spec.journal import Outcome, Ticket
from smythe_temporal.spec.steps import DEFAULT_MAX_TOKENS, ModelStep, Step

OPERATION = "gen_ai.operation.name"
RUN = "smythe.run.id"
TOOL_ACTIVITIES = ("smythe.tool", "smythe.activity")
_PROVIDERS = {"gemini": "gcp.gemini", "openai-chat": "openai"}


def what_is_called(step: Step[Any]) -> Attributes:
    """The attributes that are few enough in kind for metrics too."""
    if isinstance(step, ModelStep):
        provider, _, model = step.model.partition(":")
        return {
            OPERATION: "generate_content" if provider == "gemini" else "chat",
            "gen_ai.provider.name": _PROVIDERS.get(provider, provider),
            "gen_ai.request.model": model or provider,
        }
    if step.activity in TOOL_ACTIVITIES:
        return {OPERATION: "execute_tool", "gen_ai.tool.name": step.summary}
    return {}


def describe(run_id: str, node: str, step: Step[Any]) -> tuple[str, SpanKind, Attributes]:
    """Returns the name, kind and attributes of a step's span. `node` is already masked."""
    attributes = what_is_called(step)
    attributes |= {RUN: run_id, "smythe.node.id": node}
    if isinstance(step, ModelStep):
        attributes["gen_ai.request.max_tokens"] = step.max_tokens or DEFAULT_MAX_TOKENS
        name = f"{attributes[OPERATION]} {attributes['gen_ai.request.model']}"
        return name, SpanKind.CLIENT, attributes
    if step.activity in TOOL_ACTIVITIES:
        return f"execute_tool {step.summary}", SpanKind.INTERNAL, attributes
    return step.activity.removeprefix("smythe."), SpanKind.INTERNAL, attributes


def charge(ticket: Ticket, outcome: Outcome) -> Decimal:
    if outcome.unseen and ticket.receipt:
        return Decimal(0)  # a counter cannot go down, so the step that reads the receipt counts it
    return ticket.reserved_usd if outcome.cost_usd is None else outcome.cost_usd


def bill(ticket: Ticket, outcome: Outcome) -> Attributes:
    attributes: Attributes = {
        "smythe.cost_usd": float(charge(ticket, outcome)),
        "smythe.cost.confirmed": outcome.cost_usd is not None,
    }
    if usage := outcome.usage:
        attributes |= {
            "gen_ai.usage.input_tokens": usage.input_tokens,
            "gen_ai.usage.output_tokens": usage.output_tokens,
            "gen_ai.usage.cache_read.input_tokens": usage.cache_read_tokens,
            "gen_ai.usage.cache_creation.input_tokens": usage.cache_write_tokens,
        }
    return attributes

"""What a map's agents are asked: to fill in columns, and to settle what pieces disagree on."""

import re
from collections.abc import Mapping
from typing import Any

from smythe_temporal.nodes.agent.node import AgentNode
from smythe_temporal.nodes.spec import ModelNode
from smythe_temporal.spec.request import Plan
from smythe_temporal.spec.values import Value, escape, preview
from smythe_temporal.tables.spec import Column, heading

READING = """

Answer each question below from the text that you were given, which may be one part of something \
longer. Where it holds several documents, answer from the terms in force: an amendment prevails \
over what it amends. For each question, give:
- quote: a citation of the words that give the answer, or several. Empty if the text is silent.
- note: the clause's number, and any exception or amendment, in a few words.
- value: the answer, or null if the text is silent. Silence is not "no". Where a term has been \
deleted and nothing takes its place, give null, and cite the deletion.
- conflict: true only if passages give different answers and none prevails. Then cite each.

The questions:"""
SETTLING = (
    "A text was too long to read at once, so the task below was done for each of its parts. In "
    "place of the text, you have their answers. Give the one answer that is right for the whole. "
    "A part that is silent on a point does not count against one that speaks, and an amendment "
    "prevails over what it amends. Copy citations whole, and add no facts.\n\nThe task:\n\n"
)
_VALUES: dict[str, dict[str, Any]] = {
    "text": {"type": "string"},
    "boolean": {"type": "boolean"},
    "number": {"type": "number"},
    "money": {"type": "number", "description": "The whole amount, as 1500000 for 1.5 million."},
    "date": {"type": "string", "format": "date", "pattern": r"^\d{4}-\d\d-\d\d$"},
}
_QUOTING = re.compile(r"[\[\]\"“”„«»\u2018]|(?<!\w)'")
_CURRENCY = {"type": "string", "description": "A code such as USD. Empty if it is not known."}


def reader(each: AgentNode, columns: Mapping[str, Column]) -> AgentNode:
    """Returns the agent with these columns' questions in its instruction and its schema."""
    asked = "".join(f"\n- {escape(name)}: {_ask(name, x)}" for name, x in columns.items())
    schema = _object({name: _answer(name, column) for name, column in columns.items()})
    return each.model_copy(update={"label": each.label + READING + asked, "output_schema": schema})


def settler(each: ModelNode, plan: Plan, comments: list[str]) -> AgentNode:
    """Returns an agent with the task and model of `each`, but no tool that could act again."""
    task = "\n\n".join(filter(None, [each.persona(plan), each.label]))
    told = "".join(f"\n\nA reviewer has said: {escape(comment)}" for comment in comments)
    shared = {"fallback_models", "output_schema", "cite", "failure_policy", "max_retries"}
    own: dict[str, Any] = {
        **each.manner,
        **{key: getattr(each, key) for key in (*shared, "timeout_s")},
        "label": SETTLING + task + told,
        "model": each.model or plan.agent(each.team[0]).model,
    }
    return AgentNode.model_construct(**own)


def as_stored(columns: Mapping[str, Column], values: Mapping[str, Value]) -> dict[str, Column]:
    """Returns the columns for the table's head, where nothing may pass for a document's words."""
    asks = {name: _QUOTING.sub("", preview(_ask(name, x), values)) for name, x in columns.items()}
    return {name: x.model_copy(update={"ask": asks[name]}) for name, x in columns.items()}


def _ask(name: str, column: Column) -> str:
    return column.ask or escape(heading(name))


def _answer(name: str, column: Column) -> dict[str, Any]:
    value = _VALUES.get(column.type, {"type": "string", "enum": column.options})
    parts: dict[str, Any] = {
        # The quote comes first, so that the value is written from it.
        "quote": {"type": "string"},
        "note": {"type": "string"},
        "value": {"anyOf": [value, {"type": "null"}]},
        **({"currency": _CURRENCY} if column.type == "money" else {}),
        "conflict": {"type": "boolean", "default": False},
    }
    return _object(parts) | {"required": ["quote", "value"], "description": _ask(name, column)}


def _object(properties: dict[str, Any]) -> dict[str, Any]:
    return {"type": "object", "properties": properties, "required": list(properties)}

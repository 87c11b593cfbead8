"""Leaves out the tools that a request has no use for, as far as recalled skills can tell."""

from collections.abc import Collection, Sequence

from smythe_temporal.memory.spec import Entry
from smythe_temporal.memory.steps import Routing
from smythe_temporal.memory.terms import terms_of
from smythe_temporal.spec.provider import ToolSpec


def route(
    query: str, tools: Sequence[ToolSpec], optional: Collection[str], recalled: Sequence[Entry]
) -> Routing:
    """With no skill to go by, every tool is offered."""
    skills = [
        entry
        for entry in recalled
        if entry.layer == "procedural" and set(entry.properties.get("tools", ())) & set(optional)
    ]
    named = {name for skill in skills for name in skill.properties["tools"]}
    words = set(terms_of(query))
    left_out = [
        tool.name
        for tool in tools
        if skills and tool.name in optional and tool.name not in named
        if words.isdisjoint(terms_of(f"{tool.name} {tool.description}"))
    ]
    return Routing(
        offered=[tool.name for tool in tools if tool.name not in left_out],
        left_out=left_out,
        skills=[skill.label for skill in skills],
    )

"""Keeps long inputs, goals, labels and personas out of the steps that repeat them.

Each long stretch becomes one more `${name}`, so a step carries a reference and not a copy.
"""

from collections.abc import Awaitable, Callable
from typing import TypeVar

from smythe_temporal.nodes.spec import TeamNode
from smythe_temporal.spec.agents import AgentProfile
from smythe_temporal.spec.node import walk
from smythe_temporal.spec.request import Plan
from smythe_temporal.spec.values import INLINE_BYTES, Ref, escape, split_template
from smythe_temporal.storage.values import Values

MOVED = "@"

A = TypeVar("A", AgentProfile, AgentProfile | str)


async def move_to_store(plan: Plan, values: Values) -> Plan:
    """Returns the plan with its long texts as references."""

    async def shorten(template: str) -> str:
        if len(template) <= INLINE_BYTES:
            return template
        pieces = []
        for literal, name in split_template(template):
            if isinstance(stored := await values.put_text(literal), Ref):
                plan.values[MOVED + stored.ref[:16]] = stored
            own = MOVED + stored.ref[:16] if isinstance(stored, Ref) else None
            pieces += [_placeholder(own) or escape(literal), _placeholder(name)]
        return "".join(pieces)

    for name, value in plan.values.items():
        plan.values[name] = await values.put_text(value) if isinstance(value, str) else value
    return await _rewrite(plan, shorten)


async def restore(plan: Plan, values: Values) -> Plan:
    """Returns the plan with its long texts written out again."""

    async def lengthen(template: str) -> str:
        pieces = []
        for literal, name in split_template(template):
            moved = name and name.startswith(MOVED)
            text = escape(await values.text(plan.values[name])) if name and moved else None
            pieces += [escape(literal), text or _placeholder(name)]
        return "".join(pieces)

    await _rewrite(plan, lengthen)
    plan.values = {name: v for name, v in plan.values.items() if not name.startswith(MOVED)}
    return plan


def _placeholder(name: str | None) -> str:
    return f"${{{name}}}" if name else ""


async def _rewrite(plan: Plan, change: Callable[[str], Awaitable[str]]) -> Plan:
    async def changed(agent: A) -> A:
        if not isinstance(agent, AgentProfile):
            return agent
        return agent.model_copy(update={"persona": await change(agent.persona)})

    graph = plan.graph
    graph.goal = await change(graph.goal)
    graph.constraints = [await change(each) for each in graph.constraints]
    for node in walk(graph.nodes):
        if not node.is_a_gate:  # people read a gate's question, so it stays in the state
            node.label = await change(node.label)
        if isinstance(node, TeamNode):
            node.agents = [await changed(agent) for agent in node.agents]
    plan.agents = {name: await changed(agent) for name, agent in plan.agents.items()}
    return plan

"""A graph as a tree of text, and as a Mermaid flowchart."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from textwrap import shorten

from smythe_temporal.spec.node import Node, walk
from smythe_temporal.spec.shape import depths

Branch = tuple[str, Sequence["Branch"]]


def tree(nodes: Sequence[Node], topology: str) -> str:
    """Draws the nodes as text, stage by stage."""
    depth = max(depths(nodes).values(), default=0)
    agents = {name for node in walk(nodes) for name in node.agent_names}
    title = f"Graph ({topology})" if topology else "Graph"
    totals = f"Nodes: {len(nodes)} | Depth: {depth} | Agents: {len(agents)}"
    return "\n".join([title, *_lines(_stages(nodes)), "", totals])


def _stages(nodes: Sequence[Node]) -> list[Branch]:
    depth = depths(nodes)
    stages: dict[int, list[Branch]] = defaultdict(list)
    for node in nodes:
        stages[depth[node.id]].append((_describe(node), _inside(node)))
    return [
        stage[0] if len(stage) == 1 else (f"{len(stage)} side by side", stage)
        for _, stage in sorted(stages.items())
    ]


def _inside(node: Node) -> list[Branch]:
    named = [each.model_copy(update={"id": id}) for id, each in node.templates.items()]
    return [*_stages(node.inner), *((_describe(each), _inside(each)) for each in named)]


def _describe(node: Node) -> str:
    who = ", ".join(node.remarks)
    text = f"{node.id} [{who}]" if who else node.id
    if about := node.label or node.aim:
        text += ": " + shorten(about[:500], 64, placeholder="…")
    if node.depends_on:
        more = len(node.depends_on) - 4
        text += f" ← {', '.join(node.depends_on[:4])}" + (f" and {more} more" if more > 0 else "")
    return f"{text}, when {_condition(node)}" if node.when else text


def _condition(node: Node) -> str:
    return shorten(node.when or "", 80, placeholder="…")


def _lines(branches: Sequence[Branch], indent: str = "") -> Iterator[str]:
    for number, (text, children) in enumerate(branches, 1):
        last = number == len(branches)
        yield f"{indent}{'└─' if last else '├─'} {text}"
        yield from _lines(children, indent + ("   " if last else "│  "))


def mermaid(nodes: Sequence[Node]) -> str:
    """Draws the nodes as a Mermaid flowchart."""
    name = {node.id: f"n{number}" for number, node in enumerate(nodes)}
    lines = ["flowchart TD"]
    for node in nodes:
        title = f"{node.id}: {node.agent_id}" if node.agent_id else node.id
        text = mermaid_text(f"{title}, when {_condition(node)}" if node.when else title)
        lines.append(name[node.id] + (f"{{{text}}}" if node.is_a_gate else f"[{text}]"))
    for node in nodes:
        arrow = "-.->" if node.when else "-->"
        lines += [f"{name[id]} {arrow} {name[node.id]}" for id in node.depends_on]
    return "\n    ".join(lines)


def mermaid_text(text: str) -> str:
    """Quotes text so that Mermaid shows it as it is."""
    return '"' + re.sub(r"[^\w .,:-]", lambda match: f"#{ord(match[0])};", text) + '"'

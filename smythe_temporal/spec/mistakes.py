"""Everything that is wrong with a graph, found in one pass so that it is reported together."""

import re
from collections.abc import Collection, Iterator, Sequence
from graphlib import CycleError
from itertools import islice
from typing import Any, NamedTuple

from smythe_temporal.spec.agents import AgentProfile
from smythe_temporal.spec.errors import did_you_mean
from smythe_temporal.spec.graph import ExecutionGraph
from smythe_temporal.spec.node import COMMON_KEYS, OWN_KEYS, Node
from smythe_temporal.spec.schemas import schema_mistake
from smythe_temporal.spec.shape import in_order
from smythe_temporal.spec.values import placeholders

MAX_NODES = 20_000
MAX_EDGES = 200_000
MAX_REPORTED = 20

Place = tuple[str | int, ...]

_ID = re.compile(r"[^\x00-\x1f\x7f/#:_\s-][^\x00-\x1f\x7f/#:]*")
_BLANK = Node()


class Mistake(NamedTuple):
    place: Place
    text: str


def graph_mistakes(graph: ExecutionGraph) -> list[Mistake]:
    return list(islice(_graph_mistakes(graph), MAX_REPORTED))


def _graph_mistakes(graph: ExecutionGraph) -> Iterator[Mistake]:
    edges = sum(len(node.depends_on) for node in graph.nodes)
    if len(graph.nodes) > MAX_NODES or edges > MAX_EDGES:
        limits = f"{MAX_NODES:,} nodes and {MAX_EDGES:,} dependencies"
        yield Mistake(("nodes",), f"A graph may have {limits}. Split it into several runs.")
        return
    if not graph.nodes:
        yield Mistake(("nodes",), "The graph has no nodes. List them under `nodes`.")
    yield from _unknown_inputs([graph.goal], graph.inputs, ("goal",))
    yield from _unknown_inputs(graph.constraints, graph.inputs, ("constraints",))
    names = set()
    for index, agent in enumerate(graph.agents):
        yield from _unknown_inputs([agent.persona], graph.inputs, ("agents", index, "persona"))
        if agent.name in names:
            yield Mistake(("agents", index), f"Two agents are named {agent.name!r}. Rename one.")
        names.add(agent.name)
    yield from _sibling_mistakes(graph.nodes, graph.inputs, ("nodes",))


def _sibling_mistakes(
    nodes: Sequence[Node], inputs: Collection[str], at: Place
) -> Iterator[Mistake]:
    ids: dict[str, int] = {}
    for index, node in enumerate(nodes):
        if ids.setdefault(node.id, index) != index and node.id:
            text = f"Two nodes have the id {node.id!r}. Give each an id of its own."
            yield Mistake((*at, index, "id"), text)
    for index, node in enumerate(nodes):
        yield from _id_mistakes(node.id, (*at, index, "id"))
        yield from _node_mistakes(node, inputs, (*at, index))
        for position, id in enumerate(node.depends_on):
            if id not in ids:
                hint = did_you_mean(id, ids) or " Add that node, or remove the dependency."
                text = f"Node {node.id!r} depends on {id!r}, which is not a node.{hint}"
                yield Mistake((*at, index, "depends_on", position), text)
    try:
        in_order(nodes)
    except CycleError as error:
        cycle = error.args[1]
        path = " → ".join(cycle if len(cycle) <= 12 else [*cycle[:10], "…", cycle[-1]])
        text = f"These nodes wait for each other in a cycle: {path}. Remove one dependency."
        yield Mistake((*at, ids[cycle[0]], "depends_on"), text)


def _id_mistakes(id: str, at: Place) -> Iterator[Mistake]:
    if not id:
        yield Mistake(at, "This node needs an `id` or a `label`.")
    elif not _ID.fullmatch(id):
        yield Mistake(at, f"The id {id!r} may not start with _ or -, or hold /, # or :. Rename it.")


def _node_mistakes(node: Node, inputs: Collection[str], at: Place) -> Iterator[Mistake]:
    for key in sorted(node.model_fields_set - COMMON_KEYS - OWN_KEYS[node.kind]):
        if getattr(node, key) != getattr(_BLANK, key):
            kinds = " or ".join(f"`kind: {kind}`" for kind in OWN_KEYS if key in OWN_KEYS[kind])
            text = f"`{key}` means nothing on the {node.kind} node {node.id!r}. It needs {kinds}."
            yield Mistake((*at, key), text)
    yield from _unknown_inputs([node.label], inputs, (*at, "label"))
    if isinstance(node.agent, AgentProfile):
        yield from _unknown_inputs([node.agent.persona], inputs, (*at, "agent", "persona"))
    if node.output_schema is not None and (wrong := schema_mistake(node.output_schema)):
        yield Mistake((*at, "output_schema"), f"This is not a usable JSON Schema: {wrong}")
    if node.approvers and (node.quorum or 1) > len({name.casefold() for name in node.approvers}):
        yield Mistake((*at, "quorum"), "The quorum is more than the approvers. Lower it.")
    if node.kind == "activity":
        yield from _activity_mistakes(node, inputs, at)


def _activity_mistakes(node: Node, inputs: Collection[str], at: Place) -> Iterator[Mistake]:
    if not node.activity:
        yield Mistake(at, f"Node {node.id!r} needs `activity`: the name of the one to run.")
    yield from _unknown_inputs(strings_in(node.args), {*inputs, *node.depends_on}, (*at, "args"))
    for name in sorted({*inputs} & {*node.depends_on}):
        yield Mistake((*at, "args"), f"{name!r} is both an input and a node. Rename one.")


def strings_in(value: Any) -> list[str]:
    if isinstance(value, dict):
        value = list(value.values())
    if isinstance(value, list):
        return [text for item in value for text in strings_in(item)]
    return [value] if isinstance(value, str) else []


def _unknown_inputs(texts: Sequence[str], known: Collection[str], at: Place) -> Iterator[Mistake]:
    for name in dict.fromkeys(name for text in texts for name in placeholders(text)):
        if name not in known:
            fix = " Declare it under `inputs`, or write $${ for a literal ${."
            yield Mistake(at, f"${{{name}}} is not an input.{did_you_mean(name, known) or fix}")

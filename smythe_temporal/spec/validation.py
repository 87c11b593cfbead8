"""Everything that is wrong with a graph, found in one pass so that it is reported together."""

import re
from collections.abc import Collection, Iterator, Sequence
from graphlib import CycleError
from itertools import islice

from smythe_temporal.spec.errors import Mistake, Place, did_you_mean
from smythe_temporal.spec.graph import ExecutionGraph
from smythe_temporal.spec.node import Node, walk
from smythe_temporal.spec.references import reference_mistakes
from smythe_temporal.spec.shape import in_order
from smythe_temporal.spec.values import placeholders

MAX_NODES = 20_000
MAX_EDGES = 200_000
MAX_REPORTED = 20


_ID = re.compile(r"[^\x00-\x1f\x7f/#:_\s-][^\x00-\x1f\x7f/#:]*")


def graph_mistakes(graph: ExecutionGraph) -> list[Mistake]:
    """Returns the first mistakes in a graph that its fields' types do not catch."""
    return list(islice(_graph_mistakes(graph), MAX_REPORTED))


def _graph_mistakes(graph: ExecutionGraph) -> Iterator[Mistake]:
    edges = [len(node.depends_on) for node in walk(graph.nodes)]
    if len(edges) > MAX_NODES or sum(edges) > MAX_EDGES:
        limits = f"{MAX_NODES:,} nodes and {MAX_EDGES:,} dependencies"
        yield Mistake(("nodes",), f"A graph may have {limits}. Split it into several runs.")
        return
    if not graph.nodes:
        yield Mistake(("nodes",), "The graph has no nodes. List them under `nodes`.")
    yield from unknown_inputs([graph.goal], graph.inputs, ("goal",))
    yield from unknown_inputs(graph.constraints, graph.inputs, ("constraints",))
    names = set()
    for index, agent in enumerate(graph.agents):
        yield from unknown_inputs([agent.persona], graph.inputs, ("agents", index, "persona"))
        if agent.name in names:
            yield Mistake(("agents", index), f"Two agents are named {agent.name!r}. Rename one.")
        names.add(agent.name)
    yield from sibling_mistakes(graph.nodes, graph.inputs, ("nodes",))
    yield from reference_mistakes(graph.nodes, graph.inputs, {}, ("nodes",))


def sibling_mistakes(
    nodes: Sequence[Node], inputs: Collection[str], at: Place
) -> Iterator[Mistake]:
    """Yields what is wrong with these nodes, and with how they depend on each other."""
    ids: dict[str, int] = {}
    for index, node in enumerate(nodes):
        if ids.setdefault(node.id, index) != index and node.id:
            text = f"Two nodes have the id {node.id!r}. Give each an id of its own."
            yield Mistake((*at, index, "id"), text)
    for index, node in enumerate(nodes):
        yield from _id_mistakes(node.id, (*at, index, "id"))
        yield from node_mistakes(node, inputs, (*at, index))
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


def node_mistakes(node: Node, inputs: Collection[str], at: Place) -> Iterator[Mistake]:
    """Yields what is wrong with one node, whatever its siblings."""
    yield from node.mistakes(inputs, at)


def unknown_inputs(texts: Sequence[str], known: Collection[str], at: Place) -> Iterator[Mistake]:
    """Yields a mistake for each `${name}` that is not known."""
    for name in dict.fromkeys(name for text in texts for name in placeholders(text)):
        if name not in known:
            fix = " Declare it under `inputs`, or write $${ for a literal ${."
            yield Mistake(at, f"${{{name}}} is not an input.{did_you_mean(name, known) or fix}")

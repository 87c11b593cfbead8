"""Everything that is wrong with a graph, found in one pass so that it is reported together."""

import re
from collections.abc import Collection, Iterator, Sequence
from graphlib import CycleError
from itertools import islice
from typing import Any, NamedTuple

from smythe_temporal.market.spec import MAX_BIDDERS, PERSON
from smythe_temporal.spec.agents import AgentProfile
from smythe_temporal.spec.errors import did_you_mean
from smythe_temporal.spec.graph import ExecutionGraph
from smythe_temporal.spec.node import COMMON_KEYS, ITEM, OWN_KEYS, Node, name_of, walk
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
    edges = [len(node.depends_on) for node in walk(graph.nodes)]
    if len(edges) > MAX_NODES or sum(edges) > MAX_EDGES:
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
    for key in ("label", "goal"):
        yield from _unknown_inputs([getattr(node, key)], inputs, (*at, key))
    if node.memory:
        names = [node.memory.sub_tenant_id or "", node.memory.session_id or ""]
        yield from _unknown_inputs(names, inputs, (*at, "memory"))
    personas = [agent.persona for agent in node.team if isinstance(agent, AgentProfile)]
    yield from _unknown_inputs(personas, inputs, (*at, "agent" if node.agent else "agents"))
    if node.output_schema is not None and (wrong := schema_mistake(node.output_schema)):
        yield Mistake((*at, "output_schema"), f"This is not a usable JSON Schema: {wrong}")
    if node.approvers and (node.quorum or 1) > len({name.casefold() for name in node.approvers}):
        yield Mistake((*at, "quorum"), "The quorum is more than the approvers. Lower it.")
    if node.reviews and (node.output_schema or node.coverage):
        yield Mistake(
            (*at, "reviews"), "A reviewer's output is its verdict. Remove the other form."
        )
    if node.coverage and node.output_schema:
        yield Mistake((*at, "coverage"), "A coverage section would break the JSON. Remove one.")
    if node.output == "image" and (node.output_schema or node.reviews or node.cite):
        yield Mistake((*at, "output"), "An image is no JSON, verdict or cited text. Use two nodes.")
    if own := _BY_KIND.get(node.kind):
        yield from own(node, inputs, at)


def _map_mistakes(node: Node, inputs: Collection[str], at: Place) -> Iterator[Mistake]:
    if node.over is None or not (node.each or node.reduce):
        yield Mistake(at, f"The map {node.id!r} needs `over`, and `each` or `reduce`.")
    for key, template, names in (("each", node.each, [ITEM]), ("reduce", node.reduce, [])):
        if template and template.depends_on:
            text = f"`{key}` has no siblings to depend on or review. Put `depends_on` on the map."
            yield Mistake((*at, key), text)
        elif template:
            yield from _node_mistakes(template, [*inputs, *names], (*at, key))
    if node.reduce and node.reduce.kind != "agent":
        yield Mistake((*at, "reduce"), "`reduce` is an agent. Put other kinds after the map.")


def _subgraph_mistakes(node: Node, inputs: Collection[str], at: Place) -> Iterator[Mistake]:
    if bool(node.nodes) == bool(node.goal):
        yield Mistake(at, f"The subgraph {node.id!r} needs either `nodes` or a `goal`.")
    yield from _sibling_mistakes(node.nodes, inputs, (*at, "nodes"))


def _auction_mistakes(node: Node, inputs: Collection[str], at: Place) -> Iterator[Mistake]:
    yield from _team_mistakes(node, inputs, at)
    yield from _unknown_inputs([node.category or ""], inputs, (*at, "category"))
    if len(node.agents) > MAX_BIDDERS:
        yield Mistake((*at, "agents"), f"An auction may have {MAX_BIDDERS:,} agents. Name fewer.")
    if node.judge and name_of(node.judge) in map(name_of, node.agents):
        yield Mistake((*at, "judge"), "An agent may not judge its own work. Name another judge.")
    if node.judge and node.grade:
        yield Mistake((*at, "grade"), "Both `judge` and `grade` give a grade. Remove one.")
    if (node.approvers or node.quorum) and node.judge != PERSON and not node.needs_approval:
        needed = f"`judge: {PERSON}` or `needs_approval: true`"
        yield Mistake(at, f"`approvers` and `quorum` need {needed}.")


def _team_mistakes(node: Node, inputs: Collection[str], at: Place) -> Iterator[Mistake]:
    names = [name_of(agent) for agent in node.agents]
    if not names or len(set(names)) < len(names):
        yield Mistake((*at, "agents"), f"{node.id!r} needs `agents`, each with a name of its own.")
    places: list[tuple[Place, str | None]] = [(("entry",), node.entry)]
    places += [(("edges", n), name) for n, edge in enumerate(node.edges or ()) for name in edge]
    for place, name in places:
        if name is not None and name not in names:
            hint = did_you_mean(name, names) or " Add it to `agents`."
            yield Mistake((*at, *place), f"{name!r} is not one of this node's agents.{hint}")


def _activity_mistakes(node: Node, inputs: Collection[str], at: Place) -> Iterator[Mistake]:
    if not node.activity:
        yield Mistake(at, f"Node {node.id!r} needs `activity`: the name of the one to run.")
    yield from _unknown_inputs(strings_in(node.args), {*inputs, *node.depends_on}, (*at, "args"))
    for name in sorted({*inputs} & {*node.depends_on}):
        yield Mistake((*at, "args"), f"{name!r} is both an input and a node. Rename one.")


_BY_KIND = {
    "activity": _activity_mistakes,
    "map": _map_mistakes,
    "subgraph": _subgraph_mistakes,
    "handoff": _team_mistakes,
    "auction": _auction_mistakes,
}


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

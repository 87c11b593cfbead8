"""Lays a run's graph out in rows, at a size that fits a page whatever the number of nodes.

A node's children show as its progress, and a row with too many nodes as one box of cells.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from graphlib import TopologicalSorter
from itertools import accumulate
from math import ceil
from statistics import fmean

from smythe_temporal.client.status import most_urgent
from smythe_temporal.spec.node import DOCS_NODE, PLAN_NODE, RESULTS_NODE, SYNTHESIS_NODE
from smythe_temporal.spec.state import NodeState

MOST_ROWS, MOST_IN_A_ROW, MOST_CELLS = 14, 4, 2000
BOX_WIDTH, BOX_HEIGHT, LANE_WIDTH = 164, 46, 6
GAP, ROW_GAP, PADDING = 14, 26, 10
CELL, CELLS_ACROSS, CELLS_TOP = 13, 50, 30


@dataclass(eq=False)
class Box:
    """One box of the diagram."""

    nodes: list[NodeState]
    """One, or a crowd. None in a lane, which takes an edge past a row."""
    above: dict["Box", None] = field(default_factory=dict, repr=False)
    x: float = 0
    """Of its middle."""
    y: float = 0
    height: float = 0

    @property
    def width(self) -> int:
        """Its width in pixels, which grows with a crowd."""
        if len(self.nodes) > 1:
            return max(min(len(self.nodes), CELLS_ACROSS) * CELL + 2 * PADDING, 2 * BOX_WIDTH)
        return BOX_WIDTH if self.nodes else LANE_WIDTH

    @property
    def cells(self) -> list[tuple[NodeState, int, int]]:
        """The nodes of a crowd, each with its x and y in the box."""
        return [
            (node, PADDING + at % CELLS_ACROSS * CELL, CELLS_TOP + at // CELLS_ACROSS * CELL)
            for at, node in enumerate(most_urgent(self.nodes, MOST_CELLS))
        ]


@dataclass(frozen=True)
class Diagram:
    """A graph that is laid out, ready to be drawn as SVG."""

    width: float
    height: float
    boxes: list[Box]
    edges: list[str]
    """SVG paths."""
    children: dict[str, list[NodeState]]
    """Everything under each top-level node."""


def as_tree(nodes: Sequence[NodeState]) -> list[NodeState]:
    """Returns the nodes with children following their parent."""
    order = {node.id: at for at, node in enumerate(nodes)}

    def lineage(node: NodeState) -> list[int]:
        paths = accumulate(node.id.split("/"), "{}/{}".format)
        return [order.get(path, 0) for path in paths]

    return sorted(nodes, key=lineage)


def diagram_of(nodes: Sequence[NodeState]) -> Diagram:
    """Lays out the top-level nodes and their edges."""
    children = defaultdict(list)
    for node in nodes:
        top, slash, _ = node.id.partition("/")
        if slash:
            children[top].append(node)
    rows = _rows(_with_phases([node for node in nodes if "/" not in node.id]))
    _join(rows)
    height = _place(rows)
    boxes = [box for row in rows for box in row]
    width = max((2 * abs(box.x) + box.width for box in boxes), default=0)
    edges = [_edge(upper, box) for box in boxes for upper in box.above]
    return Diagram(width, height, [box for box in boxes if box.nodes], edges, dict(children))


def _with_phases(nodes: list[NodeState]) -> list[NodeState]:
    """The engine's own nodes run before and after the graph, though no edge says so."""
    before = [node.id for node in nodes if node.id in (DOCS_NODE, PLAN_NODE, RESULTS_NODE)]
    needed = {SYNTHESIS_NODE, *before, *(id for node in nodes for id in node.depends_on)}
    implied = {id: before[:at][-1:] for at, id in enumerate(before)}
    implied[SYNTHESIS_NODE] = [node.id for node in nodes if node.id not in needed]
    return [
        node
        if node.depends_on
        else node.model_copy(update={"depends_on": implied.get(node.id, before[-1:])})
        for node in nodes
    ]


def _rows(nodes: Sequence[NodeState]) -> list[list[Box]]:
    needs = {node.id: node.depends_on for node in nodes}
    depth: dict[str, int] = {}
    for id in TopologicalSorter(needs).static_order():
        depth[id] = max((depth[each] + 1 for each in needs.get(id, [])), default=0)
    layers_in_a_row = ceil((max(depth.values(), default=0) + 1) / MOST_ROWS)
    rows = defaultdict(list)
    for node in sorted(nodes, key=lambda node: depth[node.id]):
        rows[depth[node.id] // layers_in_a_row].append(node)
    return [
        [Box(row)] if len(row) > MOST_IN_A_ROW or layers_in_a_row > 1 else [Box([n]) for n in row]
        for row in rows.values()
    ]


def _join(rows: list[list[Box]]) -> None:
    """The edges from one box share a lane through each row that they pass."""
    home = {n.id: (at, box) for at, row in enumerate(rows) for box in row for n in box.nodes}
    lanes: dict[tuple[Box, int], Box] = {}
    for end, box in dict.fromkeys(home.values()):
        inputs = (home[id] for node in box.nodes for id in node.depends_on if id in home)
        for start, source in dict.fromkeys(each for each in inputs if each[1] is not box):
            upper = source
            for at in range(start + 1, end):
                if (source, at) not in lanes:
                    lanes[source, at] = Box([], {upper: None})
                    rows[at].append(lanes[source, at])
                upper = lanes[source, at]
            box.above[upper] = None


def _place(rows: list[list[Box]]) -> float:
    """Each box goes near those above it, which keeps edges from crossing."""
    y = 0
    for row in rows:
        row.sort(key=lambda box: fmean([upper.x for upper in box.above] or [0]))
        crowd = min(max(len(box.nodes) for box in row), MOST_CELLS)
        height = (
            CELLS_TOP + ceil(crowd / CELLS_ACROSS) * CELL + PADDING if crowd > 1 else BOX_HEIGHT
        )
        x = (GAP - sum(box.width + GAP for box in row)) / 2
        for box in row:
            box.x, box.y, box.height = x + box.width / 2, y, height
            x += box.width + GAP
        y += height + ROW_GAP
    return max(y - ROW_GAP, 0)


def _edge(upper: Box, lower: Box) -> str:
    top, middle = upper.y + upper.height, lower.y - ROW_GAP / 2
    curve = f"M{upper.x} {top}C{upper.x} {middle} {lower.x} {middle} {lower.x} {lower.y}"
    return curve if lower.nodes else f"{curve}v{lower.height}"

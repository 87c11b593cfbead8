"""The order of sibling nodes, in time linear in nodes and edges."""

from collections.abc import Sequence
from graphlib import TopologicalSorter

from smythe_temporal.spec.node import Node


def in_order(nodes: Sequence[Node]) -> list[Node]:
    """Each node after all that it depends on. Raises `graphlib.CycleError`."""
    by_id = {node.id: node for node in nodes}
    order = TopologicalSorter({node.id: node.depends_on for node in nodes}).static_order()
    return [by_id[id] for id in order if id in by_id]


def depths(nodes: Sequence[Node]) -> dict[str, int]:
    """The length of the longest chain that ends at each node."""
    found: dict[str, int] = {}
    for node in in_order(nodes):
        found[node.id] = 1 + max((found.get(id, 0) for id in node.depends_on), default=0)
    return found


def ranks(nodes: Sequence[Node]) -> dict[str, int]:
    """The length of the longest chain that waits on each node."""
    found = {node.id: 0 for node in nodes}
    for node in reversed(in_order(nodes)):
        for id in node.depends_on:
            found[id] = max(found[id], found[node.id] + 1)
    return found


def leaves(nodes: Sequence[Node]) -> list[Node]:
    """The nodes that no other depends on."""
    needed = {id for node in nodes for id in node.depends_on}
    return [node for node in nodes if node.id not in needed]

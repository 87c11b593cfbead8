"""What the nodes of one `expand` are to each other, when one of them is about to act."""

import asyncio
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cached_property

from smythe_temporal.engine.failures import NodeFailure
from smythe_temporal.engine.run_state import LiveRun
from smythe_temporal.spec.journal import NodeRecord
from smythe_temporal.spec.node import Node, walk

INPUTS = ""
"""Stands for a container's inputs, as a dependency of the nodes in it that have no other."""


class Withheld(NodeFailure):
    """The reviewer that a call waited for will not finish, because a node beside it has failed.

    The call was not made and its node is not at fault, so no failure policy applies.
    """

    def __init__(self, among: "Siblings") -> None:
        super().__init__("Its inputs were not reviewed.", permanent=True)
        self.among = among


class Siblings:
    """The nodes of one `expand`, and which of them wait for which reviewers."""

    def __init__(self, live: LiveRun, prefix: str, nodes: Sequence[Node]) -> None:
        self._live, self._prefix, self.nodes = live, prefix, nodes
        self._has_failed = False
        self._cleared: set[str] = set()
        self._waits_for: dict[str, str] = {}
        self._wakers: dict[str, list[Callable[[], None]]] = {}

    def has_dependents(self, id: str) -> bool:
        """Whether any node depends on this one."""
        return bool(self.dependents_of(id))

    def dependents_of(self, id: str) -> list[Node]:
        """The nodes that depend directly on this one."""
        return self._dependents.get(id, [])

    def last_needed(self) -> list[Node]:
        """The last nodes that ran, but for those that were to go through a gate and did not."""
        ran = {node.id for node in self.nodes if self.record(node.id).status != "not_needed"}
        takers = (n for n in self.nodes if n.id in ran or self.record(n.id).passage == "barred")
        taken = {id for node in takers for id in node.depends_on}
        return [node for node in self.nodes if node.id in ran and node.id not in taken]

    def bypassed_gate(self, node: Node) -> str | None:
        """A gate further up that was not needed, where no other branch was chosen in its place."""
        before = _reach(node.depends_on, self._dependencies) if self._has_conditions else []
        chosen = {x for x in before if self.by_id[x].when and self.record(x).status == "completed"}
        barred = (id for id in before if self.record(id).passage == "barred")
        return next((id for id in barred if chosen <= {*_reach([id], self._dependencies)}), None)

    def before(self, node: Node) -> list[NodeRecord]:
        """The records of all that the node depends on, directly or not."""
        return [self.record(id) for id in _reach(node.depends_on, self._dependencies)]

    def is_under_review(self, node: Node) -> bool:
        """Whether a reviewer that does not need the node could still have it run again."""
        return self._reviewer_for(node) is not None

    async def reviewed(self, node: Node) -> None:
        """Returns once the node is no longer under review."""
        while reviewer := self._reviewer_for(node):
            if self._has_failed:
                raise Withheld(self)
            self._waits_for[node.id] = reviewer
            woken = asyncio.Event()
            self._wakers.setdefault(reviewer, []).append(woken.set)
            await woken.wait()

    def put_off(self, node: Node, wake: Callable[[], None]) -> bool:
        """If the node waits for a reviewer, returns true and calls `wake` when that is over."""
        wakers = self._wakers.get(self._waits_for.get(node.id, ""))
        if wakers:
            wakers.append(wake)
        return bool(wakers)

    def finished(self, id: str) -> None:
        """Wakes the nodes that wait for this one."""
        for wake in self._wakers.pop(id, ()):
            wake()

    def reconsider(self, has_failed: bool) -> None:
        """Has every node that waits look again, after a revision or a failure."""
        self._has_failed = has_failed
        self._cleared.clear()
        self._waits_for.clear()
        for id in list(self._wakers):
            self.finished(id)

    @cached_property
    def by_id(self) -> dict[str, Node]:
        """The nodes, by their ids."""
        return {node.id: node for node in self.nodes}

    @cached_property
    def _dependents(self) -> dict[str, list[Node]]:
        found = defaultdict(list)
        for node in self.nodes:
            for id in node.depends_on:
                found[id].append(node)
        return dict(found)

    @cached_property
    def _has_conditions(self) -> bool:
        return any(node.when for node in walk(self.nodes))

    @cached_property
    def _reviewers(self) -> dict[str, list[str]]:
        """For each node, those that may send it back."""
        found = defaultdict(list)
        for node in self.nodes:
            for id in _sent_back_by(node, self.by_id):
                found[id].append(node.id)
        return dict(found)

    def _reviewer_for(self, node: Node) -> str | None:
        if not node.depends_on or not self._reviewers or node.id in self._cleared:
            return None
        if (known := self._waits_for.get(node.id)) in self._wakers:
            return known
        # A reviewer that has approved is asked again if one of its own inputs is sent back.
        for id in _reach(node.depends_on, self._dependencies_and_approvers):
            for reviewer in self._reviewers.get(id, ()):
                if not self.record(reviewer).finished and not self._needs(reviewer, node.id):
                    return reviewer
        self._cleared.add(node.id)
        return None

    def _needs(self, reviewer: str, id: str) -> bool:
        """Counts the waits for other reviewers too, so that no two nodes wait for each other."""

        def awaited(each: str) -> list[str]:
            ids = filter(None, [*self._dependencies(each), self._waits_for.get(each)])
            return [other for other in ids if not self.record(other).finished]

        return id in _reach([reviewer], awaited)

    def _dependencies(self, id: str) -> list[str]:
        return self.by_id[id].depends_on

    def _dependencies_and_approvers(self, id: str) -> list[str]:
        done = [each for each in self._reviewers.get(id, ()) if self.record(each).finished]
        return [*self._dependencies(id), *done]

    def record(self, id: str) -> NodeRecord:
        """What the journal holds of one of the nodes."""
        return self._live.journal.nodes[self._prefix + id]


def _sent_back_by(node: Node, nodes: Mapping[str, Node]) -> list[str]:
    """The siblings that a node may send back: what it reviews, and what that hands on."""

    def handed_on(id: str) -> list[str]:
        if id == INPUTS:
            return []
        if review := nodes[id].review:
            return [review.node]
        return (nodes[id].depends_on or [INPUTS]) if _hands_on_its_inputs(nodes[id]) else []

    if node.review:
        return _reach([node.review.node], handed_on)
    inside = {each.id: each for each in node.inner}
    reviews_its_inputs = any(INPUTS in _sent_back_by(each, inside) for each in node.inner)
    return _reach(node.depends_on or [INPUTS], handed_on) if reviews_its_inputs else []


def _hands_on_its_inputs(node: Node) -> bool:
    first = (each for each in node.inner if not each.depends_on)
    return node.is_a_gate or any(map(_hands_on_its_inputs, first))


def _reach(start: Iterable[str], next_to: Callable[[str], Iterable[str]]) -> list[str]:
    """Nearest first, and in the same order in every process."""
    found = list(dict.fromkeys(start))
    seen = set(found)
    for id in found:
        for other in next_to(id):
            if other not in seen:
                seen.add(other)
                found.append(other)
    return found

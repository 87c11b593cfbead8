"""What a run did not do: the work that it went on without, and the files that it did not read."""

from collections.abc import Iterator, Mapping
from typing import Protocol

from pydantic import Field

from smythe_temporal.spec.base import View
from smythe_temporal.spec.coverage import Coverage, Problem

REASON_CHARS = 500
UNFINISHED = "Its readers have not finished."


class Gap(View):
    """One thing that the result lacks. It names either a node or a file."""

    node: str | None = Field(default=None, exclude_if=lambda node: node is None)
    file: str | None = Field(default=None, exclude_if=lambda file: file is None)
    reason: str

    @property
    def name(self) -> str:
        """The node's id, or the file's name."""
        return self.node or self.file or ""

    def __str__(self) -> str:
        return f"{self.name}: {self.reason}"


class NodeFacts(Protocol):
    """What the journal's record of a node and a client's view of it both hold."""

    @property
    def status(self) -> str: ...

    error: str | None
    gap: str | None
    file: str | None
    group: list[str]
    route: list[str]


Nodes = Mapping[str, NodeFacts]


def gaps_in(nodes: Nodes, coverage: Coverage | None) -> list[Gap]:
    """Every gap of a run: its nodes' first, then those of the files that `coverage` lists."""
    return [*node_gaps(nodes), *map(file_gap, coverage.problems if coverage else [])]


def node_gaps(nodes: Nodes) -> Iterator[Gap]:
    """The nodes that failed and were skipped, and those that finished with a gap of their own.

    A node that halts the run is no gap, since the run has not gone on without it.
    """
    for path, node in nodes.items():
        # Work that a revision dropped is skipped with no error.
        reason = node.error if node.status == "skipped" else node.status == "completed" and node.gap
        if reason and not _is_covered(path, nodes):
            yield Gap(node=path, reason=" ".join(reason.split())[:REASON_CHARS])


def file_gap(problem: Problem) -> Gap:
    """A file, or a part of one, from which no text could be taken."""
    reason = f"{problem.place}: {problem.reason}" if problem.place else problem.reason
    return Gap(file=problem.file, reason=reason)


def unfinished_files(nodes: Nodes) -> set[str]:
    """The files that were given to a map, and that one of their readers has not finished."""
    lacking = {
        path
        for gap in node_gaps(nodes)
        if nodes[gap.name].status == "skipped"
        for path in ancestors(gap.name)
    }
    return {
        file
        for path, node in nodes.items()
        if node.file and (node.status not in ("completed", "not_needed") or path in lacking)
        for file in node.group or [node.file]
    }


def as_read(coverage: Coverage, nodes: Nodes) -> Coverage:
    """The index's coverage, with a file counted as read only if its readers have finished."""
    unfinished = unfinished_files(nodes)
    copies = sum(original in unfinished for original in coverage.copies.values())
    unread = coverage.unread_files + len(unfinished) + copies
    if coverage.sample:
        unread = coverage.files - len(set(coverage.sample) - unfinished)
    return coverage.model_copy(update={"unread_files": unread})


def ancestors(path: str) -> Iterator[str]:
    """The paths of the nodes that hold this one, nearest first."""
    while path := path.rpartition("/")[0]:
        yield path


def _is_covered(path: str, nodes: Nodes) -> bool:
    """A skipped container is the one gap for all that it holds, and so is a skipped auction.

    An auction, the only parent with a route, replaces a winner that fails.
    """
    above = [nodes[each] for each in ancestors(path) if each in nodes]
    replaced = nodes[path].status == "skipped" and bool(above and above[0].route)
    return replaced or any(each.status == "skipped" for each in above)

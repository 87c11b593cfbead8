"""All that a run did and did not cover, with no limit on length, for reports and exports."""

from collections.abc import Sequence

from smythe_temporal.documents.spec import FileInfo
from smythe_temporal.spec.gaps import Gap, file_gap, node_gaps, unfinished_files
from smythe_temporal.spec.state import NodeState, RunState

UNFINISHED = "Its readers have not finished."


def read(files: Sequence[FileInfo], state: RunState) -> list[FileInfo]:
    """The files that gave text, and whose readers have finished."""
    unfinished = unfinished_files(_by_id(state))
    return [file for file in files if file.chars and file.name not in unfinished]


def tally(files: Sequence[FileInfo], state: RunState) -> str:
    """How many of the files were read, in words."""
    done = read(files, state)
    partly = sum(bool(file.problems) for file in done)
    counts = f"{len(done):,} of {len(files):,} read"
    return f"{counts}, {partly:,} only in part" if partly else counts


def not_read(files: Sequence[FileInfo] | None, state: RunState) -> list[Gap]:
    """Every file's gaps, and the files that a stopped or open run has yet to read."""
    to_come = (n.file for n in state.nodes if n.status in ("pending", "running", "waiting"))
    return [
        *(file_gap(problem) for file in files or [] for problem in file.problems),
        *(Gap(file=file, reason=UNFINISHED) for file in dict.fromkeys(to_come) if file),
    ]


def not_done(state: RunState) -> list[Gap]:
    """Every node's gap, however many there are, and the nodes at which the run failed."""
    failed = (node for node in state.nodes if node.status == "failed")
    stopped_at = (Gap(node=node.id, reason=node.error or "It failed.") for node in failed)
    return [*node_gaps(_by_id(state)), *stopped_at]


def _by_id(state: RunState) -> dict[str, NodeState]:
    return {node.id: node for node in state.nodes}

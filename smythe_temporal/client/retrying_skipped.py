"""`resume --retry-skipped`: skipped nodes are tried again, and what followed them is reset."""

from smythe_temporal.engine.revision import reach
from smythe_temporal.nodes.map.reducing import is_reducer
from smythe_temporal.runtime.preview import preview
from smythe_temporal.spec.carry import Carry
from smythe_temporal.spec.errors import BadInput
from smythe_temporal.spec.gaps import ancestors, node_gaps
from smythe_temporal.spec.journal import Journal, Note, Revision
from smythe_temporal.spec.node import SYNTHESIS_NODE


def reopen_skipped(carry: Carry) -> bool:
    """Revises the journal, and returns whether it had a skipped node. Call it in a thread.

    As in any revision no side effect is repeated, so a gap that one has come after stays.
    """
    # Only a run through the journal shows what its unfinished nodes depend on.
    journal = preview(Carry(journal=carry.journal.model_copy(deep=True)), "", "").journal
    records = journal.nodes
    skipped = [gap.name for gap in node_gaps(records) if records[gap.name].status == "skipped"]
    # Siblings with no dependents, as a map's items are, have the same work after them.
    needed = {(_parent(path), id) for path, record in records.items() for id in record.depends_on}
    groups: dict[str, list[str]] = {}
    obstacle = None
    for path in skipped:
        parent, _, id = path.rpartition("/")
        if records[path].acted and not (records[path].model and records[path].steps):
            obstacle = path  # an agent would go on after its calls, but this would do it again
        else:
            groups.setdefault(path if (parent, id) in needed else f"{parent}/", []).append(path)
    reset: set[str] = set()
    reopened: set[str] = set()
    for paths in groups.values():
        after, around = _after(journal, paths)
        if acted := next((path for path in after if records[path].acted), None):
            obstacle = acted
        else:
            reset |= after
            reopened |= {*paths, *around}
    if obstacle and not reopened:
        raise BadInput(
            f"Node {obstacle!r} has already had a side effect, which filling the gaps would "
            "repeat. Start a new run, with --reuse to pay only for what differs."
        )
    revision = Revision(
        downstream=[path for path in carry.journal.nodes if path in reset],
        reopened=[path for path in carry.journal.nodes if path in reopened - reset],
    )
    carry.journal.apply(Note(revision=revision))
    return bool(reopened)


def _after(journal: Journal, skipped: list[str]) -> tuple[set[str], set[str]]:
    """The nodes that took in the absence of these siblings, and those that only hold one."""
    records, holders = journal.nodes, set(ancestors(skipped[0]))
    # An agent that was told of a failed sub-task has to be asked again, with all its sub-tasks.
    agents = [path for path in holders if records[path].model and records[path].output is not None]
    reducers = [path for path in records if is_reducer(path) and _parent(path) in holders]
    others = [path for path in reducers if path not in skipped]
    merger = [SYNTHESIS_NODE] if SYNTHESIS_NODE in records else []
    after, around = reach(journal, [*skipped, *others, *agents, *merger])
    if not agents:
        own = set(skipped)
        after = {path for path in after if own.isdisjoint([path, *ancestors(path)])}
    return after, around


def _parent(path: str) -> str:
    return path.rpartition("/")[0]

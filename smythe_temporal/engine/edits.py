"""A person's edit at a gate: it is checked, and then it is the node's output."""

from collections.abc import Awaitable, Callable, Iterable

from smythe_temporal.engine.lifecycle import start_lifecycle_call
from smythe_temporal.engine.revision import dependents_in, reach, started, written_as
from smythe_temporal.spec.base import digest
from smythe_temporal.spec.edits import Edited, EditorsApproval
from smythe_temporal.spec.errors import BadInput
from smythe_temporal.spec.gaps import ancestors
from smythe_temporal.spec.gates import Gate, Vote
from smythe_temporal.spec.journal import Journal, Revision
from smythe_temporal.spec.lifecycle import CheckEdit, ReuseEdit, Shown

EditChecker = Callable[[CheckEdit], Awaitable[Edited]]


async def check_on_a_worker(message: CheckEdit) -> Edited:
    """Has an activity check the edit, since the texts and the documents are in the store."""
    edited: Edited = await start_lifecycle_call(message, "check an edit", Edited)
    return edited


def edit_to_check(journal: Journal, gate: Gate, vote: Vote) -> CheckEdit:
    """The vote, with all that its edits are checked against."""
    shown, room = _shown(journal, gate.question.about), journal.coverage and journal.coverage.index
    return CheckEdit(vote=vote, shown=shown, room=room, quotes=gate.question.quotes)


def edit_to_reuse(journal: Journal, about: list[str]) -> ReuseEdit | None:
    """The step that looks for an earlier run's edit of these nodes, if one is still left out."""
    reuse, left_out = journal.plan and journal.plan.reuse, journal.reuse
    if not (reuse and left_out and (paths := [x for x in about if x in left_out.edits_left_out])):
        return None
    room = journal.coverage and journal.coverage.index
    return ReuseEdit(reuse=reuse, shown=_shown(journal, paths), room=room)


def _shown(journal: Journal, paths: list[str]) -> list[Shown]:
    return [
        Shown(
            path=path,
            text=record.output,
            gap=record.gap,
            node=written_as(journal, path),
            is_a_remark=bool(record.hands_on),
        )
        for path in paths
        if (record := journal.nodes[path]).output is not None
    ]


def plan_edit(
    journal: Journal, node: str, about: list[str], by: str, edited: Edited
) -> tuple[Revision, set[str]]:
    """The revision that puts the edits in place, and every node that it touches.

    Whatever took in the old text runs again, and every gate that showed it asks again. `node`
    is the gate's, and `by` is empty for an earlier run's edit.
    """
    records, dependents = journal.nodes, dependents_in(journal)
    kept = _carriers(journal, edited.outputs)
    stale = [each for path in kept for each in dependents[path] if each not in kept]
    reset, reopened = reach(journal, stale)
    if acted := next((path for path in records if path in reset and records[path].acted), None):
        raise BadInput(
            f"Node {acted!r} has already had a side effect, with the text as it is. "
            "Approve it unchanged, or reject it."
        )
    if written_again := next((path for path in edited.outputs if path in reset), None):
        raise BadInput(
            f"{written_again!r} is made from the other input, so it would be written again. "
            "Edit that one first."
        )
    texts = {path: each.text for path, each in edited.outputs.items()}
    inputs = [(p, texts.get(p, records[p].output), records[p].images) for p in about]
    revision = Revision(
        edited=edited.outputs,
        approval=EditorsApproval(node=node, by=by, inputs=digest(inputs), quotes=edited.quotes),
        is_reused=not by,
        downstream=started(journal, reset),
        reopened=[path for path in records if path in reopened and path not in reset],
    )
    return revision, reset | reopened


def _carriers(journal: Journal, edited: Iterable[str]) -> set[str]:
    """The edited nodes, the finished nodes that hold them, and the reviewers that passed them.

    A reviewer is not asked again, for it could have a model write over the person's text.
    """
    records, paths = journal.nodes, set(edited)
    holders = {each for path in paths for each in ancestors(path) if records[each].finished}
    reviewers = {
        path
        for path, record in records.items()
        if record.output is not None and not paths.isdisjoint(record.hands_on)
    }
    return paths | holders | reviewers

"""Which nodes a revision resets. An approval holds only for the text that was shown."""

from collections import defaultdict
from collections.abc import Collection

from smythe_temporal.spec.errors import BadInput
from smythe_temporal.spec.gaps import ancestors
from smythe_temporal.spec.gates import Gate, Vote, not_an_input
from smythe_temporal.spec.journal import Journal, Revision, SavedConversation
from smythe_temporal.spec.node import Node


def plan_revision(
    journal: Journal,
    targets: list[str],
    comment: str,
    reviewer: str | None,
    followers: Collection[str] = (),
) -> tuple[Revision, set[str]]:
    """The revision, and every node that it touches, started or not.

    `followers` took in the targets' outputs without depending on them.
    """
    records = journal.nodes
    targets = _without_notices(journal, targets)
    going_on = _going_on(journal, targets)
    reset, reopened = reach(journal, [*targets, *followers], going_on)
    downstream = [path for path in records if path in reset and path not in targets]
    for path in downstream:
        if records[path].acted:
            raise _repeats_an_effect(path, reviewer)
    for path in targets:
        # An agent needs approval to act again, but an activity would only do the same again.
        is_agent = records[path].model or records[path].route
        if records[path].acted and not is_agent:
            raise _repeats_an_effect(path, reviewer)
    revision = Revision(
        comment=comment,
        reviewer=reviewer,
        going_on=going_on,
        targets={path: records[path].output for path in targets},
        downstream=started(journal, reset - set(targets)),
        reopened=[path for path in records if path in reopened - reset],
    )
    revision.keep_counts = _peers_with_counts(journal, revision, reviewer) if reviewer else []
    return revision, reset | reopened


def plan_sending_back(journal: Journal, gate: Gate, vote: Vote) -> tuple[Revision, set[str]]:
    """The same for a person's `revise`: of the gate's inputs, of one, or of one item of a map."""
    about, name, comment = gate.question.about, vote.node, vote.comment or ""
    if not name or name in about:
        return plan_revision(journal, [name] if name else about, comment, None)
    for path in ancestors(name):
        node = written_as(journal, path) if path in journal.nodes else None
        leads_here = node and gate.node in reach(journal, [path])[0]
        item = name.removeprefix(f"{path}/")
        if node and leads_here and (part := node.part(item, path, journal.nodes)):
            writers = [x for each in part.nodes for x in _writers(journal, each)]
            revision, affected = plan_revision(journal, writers, comment, None, part.followers)
            if gate.node in affected:
                return revision, affected
    raise BadInput(not_an_input(name, about))


def _writers(journal: Journal, path: str) -> list[str]:
    """The nodes that get the comment on this one: those inside it whose outputs it hands on."""
    inside = [each for each in journal.node(path).hands_on if each.startswith(f"{path}/")]
    return inside or [path]


def written_as(journal: Journal, path: str) -> Node | None:
    """The node of the run's graph that this one is, or is a copy of. None if a model made it."""
    node, written = None, journal.plan.graph.nodes if journal.plan else []
    for id in path.split("/"):
        copied = next(iter(node.templates.values()), None) if node else None
        if (node := next((each for each in written if each.id == id), copied)) is None:
            break
        written = node.children
    return node


def started(journal: Journal, paths: Collection[str]) -> list[str]:
    """Those of the nodes that have something to reset, in the journal's order."""
    return [
        path
        for path, record in journal.nodes.items()
        if path in paths and (record.status != "pending" or record.steps)
    ]


def dependents_in(journal: Journal) -> dict[str, list[str]]:
    """For each node, the siblings that depend on it."""
    dependents = defaultdict(list)
    for path, record in journal.nodes.items():
        parent, slash, _ = path.rpartition("/")
        for id in record.depends_on:
            dependents[parent + slash + id].append(path)
    return dependents


def _going_on(journal: Journal, targets: list[str]) -> dict[str, SavedConversation | None]:
    """The agents that have acted, and the auctions, which have a route and no conversation."""
    records = journal.nodes
    parents = {path.rpartition("/")[0] for path, record in records.items() if record.acted}
    return {
        path: record.conversation
        for path in targets
        if (record := records[path]).conversation or (record.route and path in parents)
    }


def _repeats_an_effect(path: str, reviewer: str | None) -> BadInput:
    advice = (
        f"Start a new run in which {reviewer!r} reviews the text first, and {path!r} depends on it."
        if reviewer
        else "Approve or reject instead, or name another input to revise."
    )
    return BadInput(
        f"Node {path!r} has already had a side effect, which a revision would repeat. {advice}"
    )


def _without_notices(journal: Journal, targets: list[str]) -> list[str]:
    """A map's list of failed items comes with its reducer's output, and only that is meant."""
    named = set(targets)
    maps = {
        path
        for path in targets
        if any(x in named and x.startswith(f"{path}/") for x in journal.nodes[path].hands_on)
    }
    return [path for path in targets if path not in maps]


def _peers_with_counts(journal: Journal, revision: Revision, reviewer: str) -> list[str]:
    """Two reviewers that gave each other a fresh count could send work back for ever.

    Those nested deeper do get one, as their work starts anew.
    """
    return [
        path
        for path in [*revision.targets, *revision.downstream]
        if path != reviewer
        and journal.nodes[path].sent_back
        and path.count("/") <= reviewer.count("/")
    ]


def reach(
    journal: Journal, targets: list[str], going_on: Collection[str] = ()
) -> tuple[set[str], set[str]]:
    """The targets with all that is in or after them, and the finished nodes that hold one.

    What is in a target that is `going_on` is left out.
    """
    dependents, children = dependents_in(journal), defaultdict(list)
    for path in journal.nodes:
        children[path.rpartition("/")[0]].append(path)
    reset: set[str] = set()
    reopened: set[str] = set()
    stack = list(targets)
    while stack:
        if (path := stack.pop()) in reset:
            continue
        reset.add(path)
        stack += dependents[path] + ([] if path in going_on else children[path])
        while (path := path.rpartition("/")[0]) and path not in reopened:
            if journal.nodes[path].finished:
                reopened.add(path)
                stack += dependents[path]
    return reset, reopened

"""Which nodes a revision resets. An approval holds only for the text that was shown."""

from collections import defaultdict
from collections.abc import Collection

from smythe_temporal.spec.errors import BadInput
from smythe_temporal.spec.journal import Journal, Revision, SavedConversation


def plan_revision(
    journal: Journal, targets: list[str], comment: str, reviewer: str | None
) -> tuple[Revision, set[str]]:
    """The revision, and every node that it touches, started or not."""
    records = journal.nodes
    targets = _without_notices(journal, targets)
    going_on = _going_on(journal, targets)
    reset, reopened = reach(journal, targets, going_on)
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
        downstream=[
            path for path in downstream if records[path].status != "pending" or records[path].steps
        ],
        reopened=[path for path in records if path in reopened - reset],
    )
    revision.keep_counts = _peers_with_counts(journal, revision, reviewer) if reviewer else []
    return revision, reset | reopened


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
    dependents, children = defaultdict(list), defaultdict(list)
    for path, record in journal.nodes.items():
        parent, slash, _ = path.rpartition("/")
        children[parent].append(path)
        for id in record.depends_on:
            dependents[parent + slash + id].append(path)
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

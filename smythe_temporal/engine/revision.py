"""Which nodes a revision resets. An approval holds only for the text that was shown."""

from collections import defaultdict

from smythe_temporal.spec.errors import BadInput
from smythe_temporal.spec.journal import Journal, Revision


def plan_revision(journal: Journal, targets: list[str], comment: str) -> tuple[Revision, set[str]]:
    """The revision, and every node that it touches, started or not."""
    records = journal.nodes
    reset, reopened = _reach(journal, targets)
    downstream = [path for path in records if path in reset and path not in targets]
    for path in downstream:
        if records[path].acted:
            raise BadInput(
                f"Node {path!r} has already had a side effect, which a revision would repeat. "
                "Approve or reject instead."
            )
    revision = Revision(
        comment=comment,
        targets={path: records[path].output for path in targets},
        downstream=[
            path for path in downstream if records[path].status != "pending" or records[path].steps
        ],
        reopened=[path for path in records if path in reopened - reset],
    )
    return revision, reset | reopened


def peers_with_counts(journal: Journal, revision: Revision, reviewer: str) -> list[str]:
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


def _reach(journal: Journal, targets: list[str]) -> tuple[set[str], set[str]]:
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
        stack += dependents[path] + children[path]
        while (path := path.rpartition("/")[0]) and path not in reopened:
            if journal.nodes[path].finished:
                reopened.add(path)
                stack += dependents[path]
    return reset, reopened

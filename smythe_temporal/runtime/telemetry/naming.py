"""Which parts of a node's path a span may show while content capture is off.

An id that the graph's author wrote is a name. Any other is content: a document's file name, the
words of a label, or what a model chose to call a node.
"""

import re
from collections.abc import Iterable
from itertools import zip_longest

from smythe_temporal.spec.journal import Journal
from smythe_temporal.spec.node import DOCS_NODE, PLAN_NODE, SYNTHESIS_NODE, Node
from smythe_temporal.worker.long_texts import MOVED

HIDDEN = "*"

Tree = dict[str, "Tree"]
"""Ids that may be shown, each with those under it. Under `HIDDEN` are those of a map's items."""

_ENGINES_OWN: Tree = {DOCS_NODE: {}, PLAN_NODE: {}, "plan": {}, SYNTHESIS_NODE: {"merge": {}}}


class Naming:
    """The names that one run's spans give its nodes and gates."""

    def __init__(self, journal: Journal, captures_content: bool) -> None:
        self._journal, self._captures_content = journal, captures_content
        self._tree: Tree = {}

    def showable(self, path: str) -> list[bool]:
        """Says of each part of the path whether it may be shown."""
        if not self._tree and (plan := self._journal.plan):
            planned = PLAN_NODE in self._journal.nodes
            self._tree = _ENGINES_OWN | _tree_of([] if planned else plan.graph.nodes)
        tree, answers = self._tree, []
        for id in path.split("/"):
            answers.append(self._captures_content or id in tree)
            tree = tree.get(id, tree.get(HIDDEN, {}))
        return answers

    def node(self, path: str) -> str:
        """Returns the path as a span shows it, such as `flags/*`."""
        return masked(path, self.showable(path))

    def gate(self, name: str) -> str:
        """Returns a gate's name: its node's path, then any tool and round if that is shown."""
        path, *rest = re.split(r"([:#][^/]*)$", name)
        shown = self.node(path)
        return shown if shown.endswith(HIDDEN) else shown + "".join(rest)


def masked(path: str, showable: Iterable[bool]) -> str:
    """Returns the path with `HIDDEN` for each part that is not known to be showable."""
    return "/".join(id if show else HIDDEN for id, show in zip_longest(path.split("/"), showable))


def _tree_of(nodes: Iterable[Node]) -> Tree:
    return {node.id: _under(node) for node in nodes if not _is_named_after_its_label(node)}


def _under(node: Node) -> Tree:
    items = {HIDDEN: _under(each)} if (each := node.templates.get("each")) else {}
    return items | _tree_of(filter(node.hands_on, node.children))


def _is_named_after_its_label(node: Node) -> bool:
    if f"${{{MOVED}" in node.label:  # too long to be here, so such an id would end in a hash
        return bool(re.search(r"\b[0-9a-f]{6}$", node.id))
    return bool(node.label) and Node(label=node.label).id == node.id

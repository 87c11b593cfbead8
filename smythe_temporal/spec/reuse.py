"""What a run took from an earlier one, and what it had to ask for again."""

from decimal import Decimal
from typing import Literal

from smythe_temporal.spec.base import Model, Money, Usd, View, counted, dollars

Reason = Literal[
    "new_document", "changed_document", "new_work", "model", "instruction", "inputs", "name", "gone"
]
NODES_NAMED = 3

_WHY: dict[str, str] = {
    "new_document": "the document is new",
    "changed_document": "the document has changed",
    "new_work": "the earlier run did not do this work",
    "model": "the model is another",
    "instruction": "the instruction or a setting has changed",
    "inputs": "what it reads has changed",
    "name": "the earlier answer spoke of a name that is gone",
    "gone": "the earlier run has been deleted",
}


class Reused(Model):
    """What one step took from the earlier run, or why it could take nothing."""

    replies: int = 0
    cells: int = 0
    corrections_left_out: int = 0
    saved_usd: Usd = Decimal(0)
    why_not: Reason | None = None


class NotReused(View):
    """The answers that had to be asked for, for one reason."""

    reason: str
    """One of `Reason`."""
    answers: int = 0
    nodes: list[str] = []
    """The first few."""

    def __str__(self) -> str:
        more = " and more" if self.answers > NODES_NAMED else ""
        why = _WHY.get(self.reason, self.reason)
        return f"{counted(self.answers, 'answer')}, since {why}: {', '.join(self.nodes)}{more}"


class ReuseSummary(View):
    """What a run has reused so far, and what it could not."""

    run: str
    """The earlier run's id."""
    replies: int = 0
    cells: int = 0
    saved_usd: Money = Decimal(0)
    """What those replies cost when they were made."""
    renamed_files: int = 0
    not_reused: list[NotReused] = []
    edits_kept: list[str] = []
    """The nodes whose texts have been given the edits that people made in the earlier run."""
    edits_left_out: list[str] = []
    """Those that were edited there, and have not been here."""
    corrections_left_out: int = 0
    """The cells that people corrected there, and whose documents or column this run lacks."""

    def keep_edit(self, node: str) -> None:
        """Notes that a node's edit has been put back."""
        self.edits_left_out = [each for each in self.edits_left_out if each != node]
        self.edits_kept.append(node)

    @property
    def warning(self) -> str | None:
        """What a reader must know, if a person's edit is missing."""
        texts = self.edits_left_out and (
            f"The edit of {_named(self.edits_left_out)} in {self.run} is not in this run. "
            "An edit is put back at its gate, and only into the very draft that it was made to."
        )
        cells = self.corrections_left_out and (
            f"This run lacks {counted(self.corrections_left_out, 'corrected cell')} of {self.run}. "
            "A correction is kept only while its documents and its column are unchanged."
        )
        return " ".join(str(each) for each in (texts, cells) if each) or None

    def add(self, node: str, step: Reused) -> None:
        """Counts one step of a node."""
        self.replies += step.replies
        self.cells += step.cells
        self.corrections_left_out += step.corrections_left_out
        self.saved_usd += step.saved_usd
        if step.why_not:
            same = next((each for each in self.not_reused if each.reason == step.why_not), None)
            if same is None:
                self.not_reused.append(same := NotReused(reason=step.why_not))
            same.answers += 1
            same.nodes = list(dict.fromkeys([*same.nodes, node]))[:NODES_NAMED]

    def lines(self) -> list[str]:
        """Says it in words: what was reused, then a line for each reason why more was not."""
        replies = f"{self.replies:,} {'reply' if self.replies == 1 else 'replies'}"
        worth = f" worth {dollars(self.saved_usd)}" if self.saved_usd else ""
        taken = [replies + worth] * bool(self.replies)
        taken += [counted(self.cells, "cell")] * bool(self.cells)
        first = f"Reused from {self.run}: {' and '.join(taken) or 'nothing'}."
        if self.renamed_files:
            first += f" Followed {counted(self.renamed_files, 'file')} to a new name."
        if self.edits_kept:
            first += f" Kept the edit of {_named(self.edits_kept)}."
        others = [f"Not reused: {each}" for each in self.not_reused]
        return [first, *others, *filter(None, [self.warning])]

    def __str__(self) -> str:
        return "\n".join(self.lines())


def _named(nodes: list[str]) -> str:
    return ", ".join(nodes[:NODES_NAMED]) + " and more" * bool(nodes[NODES_NAMED:])

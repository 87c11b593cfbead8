"""What people change in the work at a gate."""

from smythe_temporal.spec.base import Model, View
from smythe_temporal.spec.coverage import Quotes
from smythe_temporal.spec.values import Value

MAX_EDIT_CHARS = 1_000_000
MAX_CELLS = 5000
MAX_CELL_CHARS = 10_000


class Edit(View):
    """One change that a person made: to a node's text, or to one cell of its table."""

    node: str
    item: str | None = None
    column: str | None = None
    before: Value
    after: Value
    passages: list[tuple[str, str]] = []
    """The first stretches of a text that differ, each as it was and as it is."""
    more_passages: int = 0

    @property
    def place(self) -> str:
        """What was changed, for people to read."""
        return self.node if self.column is None else f"{self.item}: {self.column}"

    @property
    def changes(self) -> list[tuple[str, str]]:
        """What stood there and what stands there now, short enough for a log."""
        return self.passages if self.column is None else [(str(self.before), str(self.after))]


class EditedOutput(Model):
    """What takes the place of a node's output."""

    text: Value
    gap: str | None = None


class Edited(Model):
    """What a decision's edits come to, once they have been checked."""

    refusal: str | None = None
    outputs: dict[str, EditedOutput] = {}
    """By node. It is empty if nothing differs."""
    edits: list[Edit] = []
    quotes: Quotes = Quotes()
    """The counts for all that the gate shows, as edited."""


class EditorsApproval(Model):
    """The vote of the person who edited a gate's inputs, which holds for them as edited."""

    node: str
    by: str
    """Empty for an edit from an earlier run, which brings no vote."""
    inputs: str
    """A hash of those inputs."""
    quotes: Quotes = Quotes()

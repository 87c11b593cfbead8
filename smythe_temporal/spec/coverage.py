"""How much of its documents a run has read, and how its quotes fared."""

from typing import Literal, Self

from smythe_temporal.spec.base import Frozen, View, counted
from smythe_temporal.spec.prose import listing
from smythe_temporal.spec.values import Ref

ProblemKind = Literal["scanned", "locked", "damaged", "unknown", "limit", "empty", "skipped"]


class Problem(Frozen):
    """A file, or a part of one, that was not read."""

    file: str
    kind: ProblemKind
    reason: str
    page: int | None = None
    place: str = ""
    """Empty when the problem is the whole file's."""

    def __str__(self) -> str:
        return f"{self.file}{', ' if self.place else ''}{self.place}: {self.reason}"


class Coverage(Frozen):
    """What a run could read of its documents."""

    index: Ref
    """The file that `Room` opens."""
    files: int
    unread_files: int
    """Those that gave no text. A run's state adds those whose readers have not finished."""
    pages: int
    problems: list[Problem]
    """The first thousand. The index holds them all."""
    more_problems: int = 0
    copies: dict[str, str] = {}
    """The first thousand files that are identical to another, each with the one that was read."""
    more_copies: int = 0
    sample: list[str] = []
    """In a sample: the only files that were given to its readers."""


class Quotes(View):
    """How a text's citations fared in their check. One that is made twice counts once."""

    verified: int = 0
    failed: int = 0
    untraced: int = 0
    """Figures that none of their claim's passages gives."""

    @property
    def total(self) -> int:
        """The number of citations."""
        return self.verified + self.failed

    def __add__(self, other: Self) -> Self:
        return type(self)(**{key: count + getattr(other, key) for key, count in self})

    def __sub__(self, other: Self) -> Self:
        return type(self)(**{key: max(count - getattr(other, key), 0) for key, count in self})

    def __str__(self) -> str:
        failed = f", {self.failed:,} failed" if self.failed else ""
        untraced = f", {counted(self.untraced, 'figure')} untraced" if self.untraced else ""
        return f"{self.verified:,} of {self.total:,} verified{failed}{untraced}"


PROBLEMS_LISTED = 200


def files_read(coverage: Coverage) -> str:
    """How many files were read, and those from which text is missing, as Markdown."""
    read = f"{coverage.files - coverage.unread_files:,} of {coverage.files:,} files were read."
    read = f"This is a sample. {read}" if coverage.sample else read
    gaps: dict[str, str] = {}
    for each in coverage.problems:
        where = ", ".join(filter(None, (each.file, each.place)))
        gaps[where] = f"{gaps.get(where, '')} {each.reason}".strip()
    text = listing(f"{read} These could not be:", gaps, PROBLEMS_LISTED, coverage.more_problems)
    originals = {name: f"a copy of {original}" for name, original in coverage.copies.items()}
    heading = "Identical files were read once:"
    copies = listing(heading, originals, PROBLEMS_LISTED, coverage.more_copies)
    return "\n\n".join(filter(None, [text or read, copies]))

"""What is written of one turn."""

import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass

from smythe_temporal.memory.spec import LONGEST_TEXT, Layer, Operation, storable
from smythe_temporal.memory.tables import entries
from smythe_temporal.memory.writing import Draft, Writer

_PIECE_CHARS = 1000
_HEADING_CHARS = 160
_BREAKS = [re.compile(rf"(?s).{{{_PIECE_CHARS // 3},}}{end}") for end in (r"\n\n", r"[.\n]\s", " ")]


@dataclass(frozen=True)
class Exchange:
    key: str
    goal: str
    asked: str
    answer: str
    is_conversation: bool
    layers: Collection[Layer]
    operations: Sequence[Operation]
    fired: Sequence[str]
    recalled: Sequence[str]

    def write(self, writer: Writer) -> bool:
        """False if the turn is left out, since it may repeat what has been forgotten meanwhile."""
        may_be_kept = writer.has_all(self.recalled)
        if not writer.claim(self.key):
            return may_be_kept
        if self.fired:
            writer.close(entries.c.id.in_(self.fired), "fired")
        if not may_be_kept:
            return False
        for draft in self._drafts():
            if draft.layer in self.layers and draft.text.strip():
                writer.add(draft)
        for operation in self.operations:
            writer.apply(operation)
        return True

    def _drafts(self) -> Iterator[Draft]:
        """They share a subject, so that to forget one is to forget the turn."""
        asked, answer = storable(self.asked), storable(self.answer)
        if not self.is_conversation:
            # A piece from the middle of a report may never say what the report is about.
            about = [" ".join(storable(x).split())[:_HEADING_CHARS] for x in (self.goal, asked)]
            for piece in _pieces(answer):
                yield Draft("episodic", piece, " / ".join(filter(None, about)), subject=self.key)
            return
        for role, text in (("user", asked), ("assistant", answer)):
            yield Draft("working", text[:LONGEST_TEXT], "", {"role": role}, subject=self.key)
            for piece in _pieces(text):
                yield Draft("episodic", f"{role.title()}: {piece}", subject=self.key)


def _pieces(text: str) -> Iterator[str]:
    """Short enough that several fit a turn's budget, and ending where the text pauses."""
    start = 0
    while start < len(text):
        end = start + _PIECE_CHARS
        if end < len(text):
            pauses = (each.match(text, start, end) for each in _BREAKS)
            end = next((pause.end() for pause in pauses if pause), end)
        if piece := text[start:end].strip():
            yield piece
        start = end

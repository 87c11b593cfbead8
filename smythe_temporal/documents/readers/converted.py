"""anydoc's reading of a DOC or RTF file, as our model.

anydoc finds the paragraphs, tables, lists and notes. It does not tell hidden, raised or tracked
text from live text, so each format gives a function that puts those states back.
"""

from collections.abc import Callable, Iterable, Iterator
from typing import Literal

import anydoc

from smythe_temporal.documents.readers.model import (
    LOCKED,
    Block,
    Cell,
    Footnote,
    Grid,
    Inline,
    Paragraph,
    Unread,
    check_box,
)
from smythe_temporal.documents.readers.numbering import numbered, spelled

Restore = Callable[[str], Iterable[Inline]]
"""Gives a run of text its states. It is called for each run, in order."""

_NUMBER_STYLES = {
    "lower_alpha": "lowerLetter",
    "upper_alpha": "upperLetter",
    "lower_roman": "lowerRoman",
    "upper_roman": "upperRoman",
}


def convert(data: bytes, kind: Literal["doc", "rtf"], body: Restore, notes: Restore) -> list[Block]:
    """Returns the blocks of a file."""
    try:
        document = anydoc.to_document(data, kind)
    except anydoc.EncryptedError as error:
        raise Unread("locked", LOCKED) from error
    except anydoc.ResourceLimitError as error:
        raise Unread("limit", f"It is too large or too deep ({error.limit}). Split it.") from error
    by_id = {
        note.id: Footnote(str(number), list(_Converter(notes, {}).blocks(note.blocks)))
        for number, note in enumerate(document.notes, start=1)
    }
    return list(_Converter(body, by_id).blocks(document.blocks))


class _Converter:
    def __init__(self, restore: Restore, notes: dict[str, Footnote]) -> None:
        self._restore, self._notes = restore, notes

    def blocks(self, blocks: Iterable[anydoc.Block]) -> Iterator[Block]:
        for block in blocks:
            if block.table:
                yield Grid([self._row(row) for row in block.table.grid])
            elif listing := block.list:
                for number, item in enumerate(listing.items, start=listing.start):
                    style = _NUMBER_STYLES.get(listing.marker, "decimal")
                    label = item.marker_label or f"{spelled(number, style)}."
                    yield from self._item(item, "" if listing.marker == "bullet" else label)
            elif block.blocks:
                yield from self.blocks(block.blocks)
            elif content := [*self._restore(block.text or ""), *self._inlines(block.content or [])]:
                yield Paragraph(content, heading=block.kind == "heading")

    def _row(self, slots: list[anydoc.CellSlot]) -> list[Cell]:
        return [Cell(list(self.blocks(slot.cell.blocks)) if slot.cell else []) for slot in slots]

    def _item(self, item: anydoc.ListItem, label: str) -> Iterator[Block]:
        for at, block in enumerate(self.blocks(item.blocks)):
            if at == 0 and label and isinstance(block, Paragraph):
                block = Paragraph(numbered(label, list(block.content)), block.heading)
            yield block

    def _inlines(self, inlines: Iterable[anydoc.Inline]) -> Iterator[Inline]:
        for each in inlines:
            if each.kind == "line_break":
                yield "\n"
            elif each.kind == "checkbox":
                yield check_box(bool(each.checked))
            elif each.kind == "math":
                yield f" {each.text} "
            elif note := self._notes.pop(each.note_id or "", None):
                yield note
            else:
                yield from self._restore(each.text or "")
                yield from self._inlines(each.content or [])

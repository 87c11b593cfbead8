"""Makes a cell of what a model answered, and one cell of what several pieces gave."""

from collections.abc import Sequence
from typing import Any

from smythe_temporal.documents.checks import annotate, check
from smythe_temporal.documents.citations import MARK, Citation, parse_citations
from smythe_temporal.documents.figures import figures_in, gives
from smythe_temporal.documents.room import Room
from smythe_temporal.spec.errors import BadInput
from smythe_temporal.tables.doubts import NOT_GIVEN
from smythe_temporal.tables.parsing import parse_money
from smythe_temporal.tables.spec import Cell, Column

NOT_SETTLED = "Not settled."
NO_QUOTE = "No quote was given."
FALSE_QUOTE = "The quote is not in the document."
OTHER_FILE = "The quote is from another row's document."


def cell_of(answer: dict[str, Any], column: Column, files: Sequence[str], room: Room) -> Cell:
    """Returns the cell for an answer about these files. Its node has checked its citations."""
    quote, citations, doubt = _quote(str(answer.get("quote") or "").strip(), files, room)
    cell = Cell(state="found", quote=quote, note=str(answer.get("note") or "").strip())
    value = answer.get("value")
    if answer.get("conflict") and quote:
        return cell.model_copy(update={"state": "conflict"})
    # Models say "no" where a text is silent, though they are told not to.
    if value is None or (value is False and not quote):
        if not quote:
            return Cell(state="not_found")
        return _doubted(cell, doubt) if doubt else cell.model_copy(update={"state": "not_found"})
    try:
        typed = column.parse(str(value))
    except BadInput as error:
        return _doubted(cell, str(error))
    if typed.value is None:
        return Cell(state="not_found")
    cell.value = typed.value
    if column.type == "money":
        cell.currency = _currency(str(answer.get("currency") or ""))
    if MARK in str(value):
        doubt = doubt or FALSE_QUOTE
    if not doubt and column.type not in ("boolean", "choice"):
        untraced = _untraced(cell, column, citations, room)
        doubt = f"{NOT_GIVEN} {', '.join(untraced)}." if untraced else ""
    return _doubted(cell, doubt) if doubt else cell


def disagree(cells: Sequence[Cell]) -> bool:
    """Whether the pieces that speak give different answers."""
    return len({(cell.value, cell.currency) for cell in speaking(cells)}) > 1


def speaking(cells: Sequence[Cell]) -> list[Cell]:
    """Returns the cells of the pieces that were not silent."""
    return [cell for cell in cells if cell.value is not None or cell.quote]


def agreed(cells: Sequence[Cell]) -> Cell:
    """Returns the best supported of cells that do not disagree."""
    ranks = ("conflict", "found", "unverified", "not_found")
    said = speaking(cells)
    return min(said, key=lambda cell: ranks.index(cell.state)) if said else Cell(state="not_found")


def unsettled(cells: Sequence[Cell]) -> Cell:
    """Returns the cell for answers that nothing has decided between."""
    said = speaking(cells)
    quotes = "\n".join(dict.fromkeys(cell.quote for cell in said if cell.quote))
    note = f"{NOT_SETTLED} Its parts gave: {'; '.join(dict.fromkeys(map(str, said)))}"
    return Cell(state="conflict", quote=quotes, note=note)


def is_quoted_from(citations: list[Citation], files: Sequence[str], room: Room) -> bool:
    """Whether each citation names one of these files, or one that is identical to it."""

    def original(name: str) -> str:
        return (document := room.document(name)).copy_of or document.name

    others = {each.file for each in citations} - set(files)
    try:
        return not others or set(map(original, others)) <= set(map(original, files))
    except BadInput:
        return False


def _untraced(cell: Cell, column: Column, citations: list[Citation], room: Room) -> list[str]:
    """Most figures stand in the quote itself, which saves opening the document."""
    said = str(cell)
    claimed = [x for x in figures_in(said) if not (x.incidental and column.type == "text")]
    quoted = [x for each in citations for x in figures_in(each.quote)] if claimed else []
    others = [said[x.start : x.end] for x in claimed if not any(gives(y, x) for y in quoted)]
    claim = f"{'; '.join(others)} {' '.join(cell.quote.split())}"
    return [figure for each in check(claim, room) for figure in each.untraced] if others else []


def _doubted(cell: Cell, why: str) -> Cell:
    return cell.model_copy(update={"state": "unverified", "note": f"{why} {cell.note}".strip()})


def _currency(given: str) -> str:
    try:
        return parse_money(f"{given} 1")[1]
    except ValueError:
        return ""


def _quote(said: str, files: Sequence[str], room: Room) -> tuple[str, list[Citation], str]:
    """The citations, as lines and as parsed, and why they are no support, if they are none."""
    if not said:
        return "", [], NO_QUOTE
    if not (citations := parse_citations(said)) or citations[0].malformed:
        words = said.removesuffix(MARK).strip('"“”')
        file = next((name for name in files if room.locate(name, words)), files[0])
        bare = f'[{file}: "{words}"]'
        citations = parse_citations(said := annotate(bare, check(bare, room)))
    quote = "\n".join(said[each.start : each.marks_end] for each in citations)
    if not citations or any(MARK in said[each.end : each.marks_end] for each in citations):
        return quote, citations, FALSE_QUOTE
    return quote, citations, "" if is_quoted_from(citations, files, room) else OTHER_FILE

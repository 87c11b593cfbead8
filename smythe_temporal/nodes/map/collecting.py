"""Puts the answers of a map's items together, for its output or for a look at unfinished work."""

import asyncio
import json
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from smythe_temporal.documents.room import Room
from smythe_temporal.nodes.map.cells import agreed, cell_of, disagree, speaking, unsettled
from smythe_temporal.nodes.map.edited import with_edited_rows, with_edited_sections
from smythe_temporal.nodes.map.grouping import quoted_pieces
from smythe_temporal.nodes.map.lists import FAILED
from smythe_temporal.nodes.map.spec import Collect, Compare, ItemResult
from smythe_temporal.planning.synthesis import as_row, loosely_parsed
from smythe_temporal.spec.prose import listing
from smythe_temporal.spec.schemas import violation
from smythe_temporal.spec.values import Value, size_of
from smythe_temporal.storage.values import Values
from smythe_temporal.tables.spec import Cell, Row, Table

FAILURES_LISTED = 1000
READ_AT_ONCE = 64
UNSETTLED = "Its parts disagree on {}, and that has not been settled."

KnownCells = dict[tuple[str, ...], dict[str, list[Cell]]]
"""The cells that one table's answers have given, by the row and its answers."""


@dataclass
class Answers:
    """What the pieces of one document, group or item came to."""

    title: str
    texts: list[str] = field(default_factory=list)
    errors: list[str] = field(default_factory=list)
    pieces: int = 0
    known: KnownCells = field(default_factory=dict)

    @property
    def parsed(self) -> list[Any]:
        """The JSON value of each text."""
        return list(map(loosely_parsed, self.texts))

    def error(self, *more: str) -> str:
        """Words all that failed."""
        some = 0 < len(self.errors) < self.pieces
        count = f"{len(self.errors)} of its {self.pieces} parts failed." if some else ""
        return " ".join(filter(None, [count, *list(dict.fromkeys(self.errors))[:3], *more]))


async def collected(
    step: Collect, values: Values, room: Room | None, known: KnownCells | None = None
) -> str:
    """Returns the map's output. A caller that asks again and again keeps `known` between times."""
    answers, settled = await _read(step.results, values), await _read(step.settled, values)
    if known is not None:
        for own in [*answers.values(), *settled.values()]:
            own.known = known
    if step.table and room:
        table = Table.model_validate_json(await values.text(step.table))
        earlier = Table.from_output(await values.text(step.earlier or ""))
        await asyncio.to_thread(_fill, table, answers, settled, earlier, room)
        return table.as_output()
    text = await asyncio.to_thread(_as_rows if step.as_rows else _as_text, step, answers, settled)
    for before, after in step.edits:
        redo = with_edited_rows if step.as_rows else with_edited_sections
        text = await asyncio.to_thread(redo, text, *[await values.text(x) for x in (before, after)])
    return text


async def disputes_in(
    step: Compare, values: Values, room: Room
) -> list[tuple[str, list[str], str]]:
    """Returns each row that needs settling: its name, what is in dispute, and what to weigh."""
    answers = await _read(step.results, values)
    table = Table.from_output(await values.text(step.table or ""))

    def each() -> Iterator[tuple[str, list[str], str]]:
        rows = {row.item: row for row in table.rows} if table else {}
        for name, own in answers.items():
            parts = own.parsed
            if table:
                keys = _in_dispute(rows[name], own, _cells(table, rows[name], own, room))
                parts = [{key: part[key] for key in keys if key in part} for part in parts]
            else:
                keys = _disputed(parts, step.row_schema or {}, name in step.groups)
            if keys:
                text = "\n".join(
                    f"Part {number} answered: {json.dumps(part, ensure_ascii=False)}"
                    for number, part in enumerate(parts, 1)
                )
                space = step.max_bytes - size_of(text)
                yield name, keys, text + _shorter_files(step.groups.get(name, []), room, space)

    return await asyncio.to_thread(list, each())


async def _read(results: Sequence[ItemResult], values: Values) -> dict[str, Answers]:
    wanted = list({text for each in results for text in (each.item or each.name, *each.texts)})
    texts: dict[Value, str] = {}
    for start in range(0, len(wanted), READ_AT_ONCE):
        batch = wanted[start : start + READ_AT_ONCE]
        texts.update(zip(batch, await asyncio.gather(*map(values.text, batch)), strict=True))
    by_name: dict[str, Answers] = {}
    for result in results:
        own = by_name.setdefault(result.name, Answers(texts[result.item or result.name]))
        own.texts += (texts[text] for text in result.texts)
        own.errors += filter(None, [result.error])
        own.pieces += 1
    return by_name


def _shorter_files(files: Sequence[str], room: Room, space: int) -> str:
    """An amendment may delete a clause by its number, which means nothing to its own reader."""
    text = ""
    for name in sorted(files, key=lambda name: len(room.document(name).text))[:-1]:
        whole = "\n".join(quoted_pieces(room, name, space))
        if size_of(text) + size_of(whole) > space:
            whole = f"{name} is too long to show. If it may change an answer, do not guess."
        text += f"\n\n{whole}"
    return text and f"\n\nCheck those answers against these documents of the same group.{text}"


def _copies(step: Collect) -> dict[str, list[str]]:
    copies = defaultdict(list)
    for copy, original in step.copies.items():
        copies[original].append(copy)
    return copies


def _as_text(step: Collect, answers: dict[str, Answers], _: object) -> str:
    sections, failures, copies = [], {}, _copies(step)
    for name, own in answers.items():
        if error := own.error(step.partly_read.get(name, "")):
            failures[f"{name}: {own.title[:80]}" if own.title != name else name] = error
            failures |= dict.fromkeys(copies[name], error)
        if own.texts:
            sections.append("\n\n".join([f"## {' '.join(own.title.split())[:100]}", *own.texts]))
            sections += (f"## {copy}\n\nIt is a copy of {name}." for copy in copies[name])
    sections += filter(None, [listing(FAILED, failures, FAILURES_LISTED)])
    return "\n\n".join(sections) or "The list was empty."


def _as_rows(step: Collect, answers: dict[str, Answers], settled: dict[str, Answers]) -> str:
    rows, copies = [], _copies(step)
    for name, own in answers.items():
        is_a_group = name in step.groups
        fields, left_out = _merged(own.parsed, settled.get(name), step.row_schema, is_a_group)
        row = {"item": own.title, **fields}
        row |= {"files": step.groups[name]} if is_a_group and "files" not in row else {}
        if error := own.error(step.partly_read.get(name, ""), left_out):
            row["error"] = error
        rows += [row, *({**row, "item": copy, "copy_of": name} for copy in copies[name])]
    return json.dumps(rows, ensure_ascii=False, indent=1)


def _merged(
    parts: list[Any], settled: Answers | None, schema: dict[str, Any] | None, is_a_group: bool
) -> tuple[dict[str, Any], str]:
    """The row's fields, and what is left out of them for want of a settlement."""
    if settled and settled.texts:
        return as_row(settled.parsed), ""
    keys = [] if schema is None else _disputed(parts, schema, is_a_group)
    fields = {key: value for key, value in as_row(parts).items() if key not in keys}
    why = [UNSETTLED.format(", ".join(keys))] if keys else []
    return fields, " ".join([*why, *(settled.errors if settled else [])])


def _disputed(parts: list[Any], schema: dict[str, Any], is_a_group: bool) -> list[str]:
    """Lists add up, and an empty value gives way. Any other difference needs a judgement."""
    if len(parts) < 2:
        return []
    rows, whole = [as_row([part]) for part in parts], as_row(parts)
    said = {key: [row[key] for row in rows if row.get(key) not in (None, "", [])] for key in whole}
    if is_a_group:
        return [key for key in whole if said[key]]
    differing = [
        key
        for key, values in said.items()
        if any(x != values[0] for x in values) and not all(isinstance(x, list) for x in values)
    ]
    value = whole if isinstance(parts[0], dict) else whole["result"]
    return differing or (list(whole) if violation(value, schema) else [])


def _fill(
    table: Table,
    answers: dict[str, Answers],
    settled: dict[str, Answers],
    earlier: Table | None,
    room: Room,
) -> None:
    # A sample has answers for only some of the rows.
    table.rows = [row for row in table.rows if (row.copy_of or row.item) in answers]
    rows = {row.item: row for row in table.rows}
    edits: dict[str, dict[str, Cell]] = defaultdict(dict)
    for row, name, cell in earlier.cells() if earlier else ():
        if cell.state == "edited" and name in table.columns:
            edits[row.item][name] = cell
    for row in sorted(table.rows, key=lambda row: bool(row.copy_of)):
        if row.copy_of:
            cells, row.error = rows[row.copy_of].cells, rows[row.copy_of].error
        else:
            row.error = answers[row.item].error(row.error if answers[row.item].texts else "")
            cells = dict(_settled(table, row, answers[row.item], settled.get(row.item), room))
        kept = {name: cell for name, cell in row.cells.items() if cell.state == "edited"}
        row.cells = cells | kept | edits[row.item]


def _settled(
    table: Table, row: Row, own: Answers, settled: Answers | None, room: Room
) -> Iterable[tuple[str, Cell]]:
    said = _cells(table, row, own, room)
    final = _cells(table, row, settled, room) if settled else {}
    in_dispute = _in_dispute(row, own, said)
    for name in table.columns:
        if name in final:
            cell = final[name][0]
        elif name in said:
            cell = unsettled(said[name]) if name in in_dispute else agreed(said[name])
        else:
            yield name, row.cells.get(name, Cell(state="unread"))
            continue
        # Silence proves nothing of a row that was read only in part.
        is_open = row.error and cell.state == "not_found" and not cell.quote
        yield name, Cell(state="unread") if is_open else cell


def _cells(table: Table, row: Row, own: Answers, room: Room) -> dict[str, list[Cell]]:
    """What each piece said, by column."""
    if (key := (row.item, *own.texts)) not in own.known:
        cells = defaultdict(list)
        for part in own.parsed:
            for name in (name for name in table.columns if name in part):
                cells[name].append(cell_of(part[name], table.columns[name], row.files, room))
        own.known[key] = cells
    return own.known[key]


def _in_dispute(row: Row, own: Answers, said: dict[str, list[Cell]]) -> list[str]:
    """In a group that was read in pieces, any answer may have been overtaken by another file."""
    is_split_group = len(row.files) > 1 and own.pieces > 1
    return [
        name for name, cells in said.items() if (speaking if is_split_group else disagree)(cells)
    ]

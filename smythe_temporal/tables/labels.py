"""Reads the right answers: from an export that people have corrected, or a file of labels."""

import json
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from datetime import date, datetime, timedelta
from decimal import Decimal
from io import BytesIO
from typing import Any

from smythe_temporal.documents.citations import MARK
from smythe_temporal.documents.readers.decoding import decode
from smythe_temporal.documents.readers.delimited import read_delimited
from smythe_temporal.documents.readers.model import Grid, Region, Unread
from smythe_temporal.spec.errors import BadInput
from smythe_temporal.tables import parsing
from smythe_temporal.tables.spec import REMARKS, STATE_WORDS, Cell, Column, Table

MAX_BYTES = 100_000_000
ROWS_ABOVE_HEADINGS = 30
_ITEM_HEADINGS = ("item", "file", "filename", "file name", "document")
_NO_LABEL = {STATE_WORDS[state].casefold() for state in ("conflict", "unread")}
_DAY_ZERO = date(1899, 12, 30)
"""From which spreadsheets count their dates."""
_ABSENT = ("n/a", "none", "-", "\u2013", "\u2014")

Written = str | Decimal
"""A cell's text, or a number that a workbook holds as one."""
Sheet = list[list[Written]]


@dataclass(frozen=True)
class Label:
    """One right answer, as it is written."""

    row: int
    item: str
    column: str
    value: Written
    currency: str = ""


@dataclass(frozen=True)
class Labels:
    """A file of right answers, whose columns get their types from the table that is scored."""

    name: str
    sheets: list[Sheet]
    has_semicolons: bool = False
    """Where they part the cells, a comma often starts a number's fraction."""

    def for_table(self, table: Table) -> tuple[dict[str, dict[str, Cell]], list[str]]:
        """Returns typed cells by item and column, and the headings that name no column."""
        names = {_key(name): name for name in table.columns}
        labels = next(filter(None, (_labels(sheet, table) for sheet in self.sheets)), [])
        if not (known := [each for each in labels if _key(each.column) in names]):
            raise BadInput(
                f"{self.name} has no labels for this table. It needs a row of headings with "
                f"Item and any of: {', '.join(table.columns)}. Or Item, Column and Value."
            )
        columns = [table.columns[names[_key(each.column)]] for each in known]
        typed = _Typing(known, columns, self.has_semicolons)
        cells: dict[str, dict[str, Cell]] = {}
        for label, column in zip(known, columns, strict=True):
            try:
                cell = typed.cell(label, column)
                if (
                    cells.setdefault(label.item, {}).setdefault(names[_key(label.column)], cell)
                    != cell
                ):
                    raise BadInput(f"An earlier row gives {label.item!r} another value. Keep one.")
            except BadInput as error:
                raise BadInput(f"{self.name}, row {label.row}, {label.column}: {error}") from None
        return cells, list(dict.fromkeys(x.column for x in labels if _key(x.column) not in names))


def read_labels(name: str, data: bytes) -> Labels:
    """Reads CSV, XLSX or JSON. Like any parser, it is meant to run in a child process."""
    if data.startswith(b"PK\x03\x04"):
        return Labels(name, _workbook(data))
    if data.startswith(b"\xd0\xcf\x11\xe0"):
        raise Unread("unknown", "It is an old or a locked workbook. Save it as XLSX or CSV.")
    text = decode(data)
    if name.lower().endswith(".json"):
        return Labels(name, [_from_json(text)])
    regions = (part for part in read_delimited(data) if isinstance(part, Region))
    grids = (block for region in regions for block in region.blocks if isinstance(block, Grid))
    rows: Sheet = [[str(cell) for cell in row] for grid in grids for row in grid.rows]
    return Labels(name, [rows], has_semicolons=bool(re.search(r'(?im)^\W*\w+"?;', text)))


def _workbook(data: bytes) -> list[Sheet]:
    """The documents' reader gives numbers as they are shown, which is rounded."""
    from openpyxl import load_workbook  # type: ignore[import-untyped]

    def written(cell: Any) -> Written:
        if isinstance(value := cell.value, datetime):
            return value.date().isoformat()
        if isinstance(value, int | float) and not isinstance(value, bool):
            return Decimal(str(value)) * (100 if "%" in cell.number_format else 1)
        return "" if value is None else str(value)

    try:
        book = load_workbook(BytesIO(data), read_only=True, data_only=True)
        for sheet in book.worksheets:
            sheet.reset_dimensions()  # some programs write a wrong one
        return [[list(map(written, row)) for row in sheet.rows] for sheet in book.worksheets]
    except Exception as error:
        raise Unread("damaged", "It is no XLSX workbook. Save it as XLSX or CSV.") from error


def _from_json(text: str) -> Sheet:
    """A list of rows, or rows by their item."""
    try:
        given = json.loads(text, parse_float=Decimal, parse_int=Decimal)
        rows = [{"item": k, **v} for k, v in given.items()] if isinstance(given, dict) else given
        pairs = [(row["item"], *pair) for row in rows for pair in row.items() if pair[0] != "item"]
        if all(row.keys() == {"item", "column", "value"} for row in rows):
            pairs = [(row["item"], row["column"], row["value"]) for row in rows]
    except (ValueError, TypeError, KeyError, RecursionError):
        reason = 'It is not JSON such as {"lease.pdf": {"notice_days": 30}}. Write it so.'
        raise Unread("damaged", reason) from None
    cells = (
        [x if isinstance(x, Decimal) else "" if x is None else str(x) for x in p] for p in pairs
    )
    return [["item", "column", "value"], *cells]


def _key(heading: Written) -> str:
    return " ".join(re.sub(r"[_-]", " ", str(heading)).casefold().split())


def _text(value: Written) -> str:
    """Without the apostrophe that keeps a CSV's cell from running as a formula."""
    return re.sub(r"^'(?=\s*[-=+@])", "", str(value)).strip()


def _labels(sheet: Sheet, table: Table) -> list[Label]:
    firsts = (_key(table.item_heading), *_ITEM_HEADINGS)
    for at, row in enumerate(sheet[:ROWS_ABOVE_HEADINGS]):
        keys = list(map(_key, row))
        first = next((key for key in firsts if key in keys), None)
        if first and {*keys} & {"column", *map(_key, table.columns)}:
            headings = {key: _text(x) for key, x in zip(keys, row, strict=True) if key}
            if twice := [key for key in headings if keys.count(key) > 1]:
                raise BadInput(f"The labels have two columns named {twice[0]!r}. Keep one.")
            below = enumerate(sheet[at + 1 :], at + 2)
            records = ((n, dict(zip(keys, cells, strict=False))) for n, cells in below)
            return list(_in_records(records, headings, first))
    return []


def _in_records(
    records: Iterable[tuple[int, dict[str, Written]]], headings: Mapping[str, str], first: str
) -> Iterator[Label]:
    remarks = {first, *map(_key, REMARKS)}
    answers = [
        x for x in headings if x not in remarks and not x.endswith((": quote", ": currency"))
    ]
    for number, record in records:
        item = _text(record.get(first, ""))
        if not item or _key(item) == first:
            continue
        given = {headings[key]: record.get(key, "") for key in answers}
        if {"column", "value"} <= headings.keys():
            given = {_text(record.get("column", "")): record.get("value", "")}
        for column, value in given.items():
            # An export leaves a cell empty where the row's error says that it was not read.
            is_unread = record.get("error") and not _text(value)
            if not is_unread and _text(value).casefold() not in _NO_LABEL:
                currency = _text(record.get(f"{_key(column)}: currency", ""))
                yield Label(number, item, column, value, currency.upper())


class _Typing:
    """Reads `01/02/2031` and `1.250` as the file's other dates and numbers are written."""

    def __init__(self, labels: list[Label], columns: list[Column], has_semicolons: bool) -> None:
        texts = [
            (column.type, _text(label.value))
            for label, column in zip(labels, columns, strict=True)
            if isinstance(label.value, str)
        ]
        orders = {parsing.day_comes_first(text) for type, text in texts if type == "date"} - {None}
        marks = {parsing.decimal_mark(x) for type, x in texts if type in ("number", "money")} - {""}
        self._day_first = orders.pop() if len(orders) == 1 else None
        self._mark = marks.pop() if len(marks) == 1 else "" if marks or has_semicolons else "."

    def cell(self, label: Label, column: Column) -> Cell:
        text = _text(label.value).removesuffix(MARK)
        if column.type == "date" and re.fullmatch(r"[1-9]\d{4}", text):  # it has lost its format
            cell = column.parse(str(_DAY_ZERO + timedelta(int(text))))
        elif isinstance(label.value, Decimal):
            cell = column.parse(f"{label.value.normalize():f}")
        elif text.casefold() in _ABSENT and column.type != "text" and not column.options:
            cell = column.parse("")
        else:
            cell = column.parse(text, self._day_first, self._mark)
        if cell.value is not None and column.type == "money":
            cell.currency = cell.currency or label.currency
        return cell

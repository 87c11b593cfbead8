"""A table of typed columns, as a map with `columns` gives it and as every export reads it."""

import json
from collections.abc import Iterator
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, ValidationError, model_validator

from smythe_temporal.spec.base import AnySpelling, Model, Names, View, respell
from smythe_temporal.spec.errors import BadInput, did_you_mean
from smythe_temporal.tables import parsing

ColumnType = Literal["text", "boolean", "number", "money", "date", "choice"]
CellState = Literal["found", "not_found", "unverified", "unread", "conflict", "edited"]
CellValue = bool | int | float | str
STATE_WORDS = {"not_found": "Not found", "unread": "Unread", "conflict": "In conflict"}
"""What is shown in place of a value, by the cell's state."""
REMARKS = ("item", "files", "to_check", "notes", "copy_of", "error")
"""The columns that an export adds, which hold no answer."""


class Cell(View):
    """One column's answer for one row."""

    state: CellState
    """`found` has a value and a true quote, and `unverified` a value without one. `not_found` was
    looked for in the whole row, and `unread` was not. In `conflict`, passages disagree and none
    prevails. `edited` is a person's."""
    value: CellValue | None = None
    """A date is `2031-01-31`, and money is its amount."""
    currency: str = ""
    """For money: a code such as `USD`, if it is known."""
    quote: str = ""
    """Citations, as in `[FILE p.12: "exact words"]`. One that failed is marked `[UNVERIFIED]`."""
    note: str = ""
    """What the value alone does not tell: its clause, an exception, or why it is in doubt."""

    def __str__(self) -> str:
        if self.value is None:
            return STATE_WORDS.get(self.state, STATE_WORDS["not_found"])
        if isinstance(self.value, bool):
            return "Yes" if self.value else "No"
        return f"{self.currency} {self.value:,}" if self.currency else str(self.value)


def _as_column(given: Any) -> Any:
    return {"ask": given} if isinstance(given, str) else given


class Column(Model):
    """One question that is asked of every row."""

    type: Annotated[ColumnType, AnySpelling] = "text"
    """`text`, `boolean`, `number`, `money`, `date` or `choice`."""
    ask: str = ""
    """The question. The column's name, when left out."""
    options: Names = []
    """For a `choice`: the values that it may have."""

    @model_validator(mode="after")
    def _options_are_for_a_choice(self) -> Self:
        if bool(self.options) != (self.type == "choice"):
            raise ValueError("needs `type: choice` and `options` together, or neither")
        return self

    def parse(self, text: str, day_first: bool | None = None, mark: str = ".") -> Cell:
        """Returns the edited cell for what a person wrote. Raises `BadInput` if it does not fit.

        Nothing, or `not found`, gives a cell with no value. `day_first` and the decimal `mark`
        say how to take `01/02/2031` and `1.250`.
        """
        text, cell = text.strip(), Cell(state="edited")
        if text not in self.options and respell(text.rstrip(".")) in ("", "not_found"):
            return cell
        try:
            match self.type:
                case "text":
                    cell.value = text
                case "boolean":
                    cell.value = parsing.parse_boolean(text)
                case "number":
                    cell.value = parsing.parse_number(text, mark)
                case "money":
                    cell.value, cell.currency = parsing.parse_money(text, mark)
                case "date":
                    cell.value = parsing.parse_date(text, day_first)
                case "choice":
                    cell.value = parsing.parse_choice(text, self.options)
        except ValueError as error:
            raise BadInput(f"{text[:80]!r} does not fit a {self.type} column. {error}") from None
        return cell


Columns = dict[
    str, Annotated[Column, BeforeValidator(_as_column, json_schema_input_type=Column | str)]
]
"""By name. A text column may be written as its question alone."""


class Row(View):
    """A document, a group of documents or an item of a list, with its cells."""

    item: str
    files: list[str] = Field(default_factory=list)
    """The documents that it stands for. None, for an item of a list."""
    cells: dict[str, Cell] = Field(default_factory=dict)
    copy_of: str = ""
    """The row whose files are identical, and were read in its place."""
    error: str = ""
    """What was not read of it, and why."""
    content: str = ""
    """A hash of its documents' text, by which `reuse` knows it under any name."""

    @property
    def is_a_group(self) -> bool:
        """Whether its name does not tell its files."""
        return self.files not in ([], [self.item])


class Table(View):
    """Rows that each have a cell for every column. As JSON, it is its map's output."""

    columns: Columns
    rows: list[Row]
    basis: str = ""
    """A hash of the model and of all that it was told but the columns, which `reuse` compares."""
    node: str = ""
    """The node that it was read from. It is no part of that node's output."""
    unfinished: int = 0
    """How many of the rows the run has yet to read."""
    item_heading: str = "item"
    """What its first column is called."""

    @property
    def is_asked(self) -> bool:
        """Whether it comes from `columns`, and not from an `output_schema` or an activity."""
        return any(column.ask for column in self.columns.values())

    @classmethod
    def from_output(cls, text: str) -> Self | None:
        """Returns the table that a node's output holds, or None if it is something else."""
        try:
            return cls.model_validate_json(text)
        except ValidationError:
            return None

    def as_output(self) -> str:
        """Returns the JSON that its map gives to later nodes, with a line for each row."""
        head = self.model_dump(include={"columns", "basis"}, exclude_defaults=True)
        rows = ",\n".join(row.model_dump_json(exclude_defaults=True) for row in self.rows)
        return f'{json.dumps(head, ensure_ascii=False)[:-1]}, "rows": [\n{rows}\n]}}'

    def cells(self) -> Iterator[tuple[Row, str, Cell]]:
        """Yields each cell, after its row and its column's name."""
        return ((row, name, cell) for row in self.rows for name, cell in row.cells.items())

    def row(self, item: str) -> Row:
        """Returns the row that has this name, or else the one that holds this file."""
        rows = [row for row in self.rows if row.item == item]
        rows = rows or [row for row in self.rows if item in row.files]
        if len(rows) > 1:
            names = ", ".join(row.item for row in rows[:5])
            raise BadInput(f"{item!r} fits several rows: {names}.")
        if not rows:
            hint = did_you_mean(item, [row.item for row in self.rows])
            raise BadInput(f"The table has no row {item!r}.{hint}")
        return rows[0]

    def column(self, name: str) -> Column:
        """Returns the column that has this name."""
        if name not in self.columns:
            raise BadInput(f"The table has no column {name!r}. It has {', '.join(self.columns)}.")
        return self.columns[name]


def heading(name: str) -> str:
    """Returns a column's name as an export shows it."""
    return name.replace("_", " ").capitalize()

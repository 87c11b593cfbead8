"""How well a table agrees with the right answers, column by column."""

import math
import re
import unicodedata
from collections import defaultdict
from collections.abc import Mapping

from pydantic import computed_field

from smythe_temporal.spec.base import Money, View
from smythe_temporal.tables.spec import Cell, Column, ColumnType, Row, Table


class Score(View):
    """One column of one run. In a `boolean` column, only yes counts as a value."""

    type: ColumnType
    cells: int = 0
    """How many were scored."""
    expected: int = 0
    """Those whose label has a value."""
    given: int = 0
    """Those for which the run gave a value."""
    located: int = 0
    """Those for which both have one, the same or not."""
    right: int = 0
    cost_usd: Money | None = None
    """A call's cost is shared equally by the columns that it answers. None with no known price."""

    @computed_field  # type: ignore[prop-decorator]
    @property
    def precision(self) -> float | None:
        """The share of the run's values that are right, or None if it gave none."""
        return self.right / self.given if self.given else None

    @computed_field  # type: ignore[prop-decorator]
    @property
    def recall(self) -> float | None:
        """The share of the labels' values that the run gave, or None if they have none."""
        return self.right / self.expected if self.expected else None


class WrongCell(View):
    """A cell that differs from its label."""

    item: str
    column: str
    expected: str
    given: str


class RunScores(View):
    """One run's table, scored against labels."""

    id: str
    node: str
    models: list[str] = []
    cost_usd: Money | None = None
    """Of the whole run. None if one of its models has no known price."""
    columns: dict[str, Score] = {}
    wrong: list[WrongCell] = []
    rows: int = 0
    """How many labelled rows were scored."""
    missing_rows: list[str] = []
    """Labelled items that the table does not have, which are not scored."""
    edited_cells: int = 0
    """Those that are not scored because only a person's value is known."""
    unknown_columns: list[str] = []
    """Headings of the labels that name none of the table's columns."""


def score(id: str, table: Table, labels: Mapping[str, Mapping[str, Cell]]) -> RunScores:
    """Returns the counts for each column that has labels."""
    labelled = {name for cells in labels.values() for name in cells}
    columns = {name: Score(type=x.type) for name, x in table.columns.items() if name in labelled}
    scores = RunScores(id=id, node=table.node, columns=columns)
    rows = _by_any_name(table)
    for item, cells in labels.items():
        if (row := rows.get(item) or rows.get(_folded(item))) is None:
            scores.missing_rows.append(item)
            continue
        scores.rows += 1
        for name, label in cells.items():
            if (cell := row.cells[name]).state == "edited":
                scores.edited_cells += 1
            elif not _count(scores.columns[name], cell, label, table.columns[name]):
                wrong = WrongCell(item=row.item, column=name, expected=str(label), given=str(cell))
                scores.wrong.append(wrong)
    return scores


def _count(score: Score, cell: Cell, label: Cell, column: Column) -> bool:
    """Adds a cell to the score, and says whether it agrees with its label."""
    given, expected = (each.value is not None and each.value is not False for each in (cell, label))
    right = given and expected and _is_same(cell, label, column)
    score.cells += 1
    score.given += given
    score.expected += expected
    score.located += given and expected
    score.right += right
    return right or not (given or expected)


def _is_same(cell: Cell, label: Cell, column: Column) -> bool:
    if cell.currency and label.currency and cell.currency != label.currency:
        return False
    if isinstance(cell.value, int | float) and isinstance(label.value, int | float):
        return math.isclose(cell.value, label.value, rel_tol=1e-12)
    if column.type != "text":
        return cell.value == label.value
    said, wanted = (re.findall(r"\d[\d.,]*\d|\w+", _folded(str(x.value))) for x in (cell, label))
    # Models word things differently, but "may" is no part of "may not".
    denies = len({bool({"no", "not", "never", "none"} & {*words}) for words in (said, wanted)}) > 1
    return f" {' '.join(wanted)} " in f" {' '.join(said)} " and not denies


def _folded(name: str) -> str:
    return unicodedata.normalize("NFKC", name).casefold().replace("\\", "/")


def _by_any_name(table: Table) -> dict[str, Row]:
    """A row goes by its item, and by any end of its files' paths that fits no other."""
    fitting: dict[str, dict[str, Row]] = defaultdict(dict)
    for row in table.rows:
        for parts in (_folded(name).split("/") for name in (row.item, *row.files)):
            for start in range(len(parts)):
                fitting["/".join(parts[start:])][row.item] = row
    only = {name: next(iter(rows.values())) for name, rows in fitting.items() if len(rows) == 1}
    return only | {row.item: row for row in table.rows}

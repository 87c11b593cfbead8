"""The rows of a table that a reader has asked to see, in the order of their real values."""

import operator
import re
from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self
from urllib.parse import urlencode

from smythe_temporal.client.listing import folded, matcher
from smythe_temporal.spec.base import respell
from smythe_temporal.spec.errors import BadInput
from smythe_temporal.spec.state import RunState
from smythe_temporal.tables.spec import Cell, Column, Row, Table, heading

STATES = {
    "unverified": "Unverified",
    "conflict": "In conflict",
    "unread": "Unread",
    "not_found": "Not found",
    "edited": "Edited",
}
TO_CHECK = ("unverified", "conflict", "unread")
_OPEN = ("unread", "conflict")
_FILTER = "in."
_UNREAD = Cell(state="unread")
_COMPARISONS = {"<=": operator.le, ">=": operator.ge, "<": operator.lt, ">": operator.gt}

Test = Callable[[Cell], bool]


@dataclass(frozen=True)
class Query:
    """What a reader has asked of a grid. It is all in the page's address."""

    find: str = ""
    state: str = ""
    """One of `STATES`, or `to_check`."""
    sort: str = ""
    """A column's name. Empty stands for the rows' own names."""
    order: str = ""
    """`ascending` or `descending`. With neither, the rows are as the table has them."""
    start: int = 0
    filters: dict[str, str] = field(default_factory=dict)
    """By column."""

    @classmethod
    def of(cls, given: Mapping[str, str], start: int = 0) -> Self:
        """Reads the parameters of an address."""
        words = {key: given.get(key, "") for key in ("find", "state", "sort", "order")}
        filters = {
            key.removeprefix(_FILTER): text.strip()
            for key, text in given.items()
            if key.startswith(_FILTER) and text.strip()
        }
        return cls(**words, start=start, filters=filters)

    def but(self, **changes: Any) -> str:
        """Returns the parameters of this query with some changes, from its first page."""
        fields = dict(vars(replace(self, **{"start": 0, **changes})))
        filters = {_FILTER + name: text for name, text in fields.pop("filters").items()}
        return urlencode({key: each for key, each in (fields | filters).items() if each})


@dataclass
class Found:
    """The answer to a query."""

    rows: list[tuple[int, Row]]
    """Each with its place in the table."""
    states: Counter[str]
    """How many rows each state would leave, with the other filters as they are."""
    undecided: int
    """Rows that a filter hides only because their cell is unread or in conflict."""
    mistakes: list[str]


@dataclass
class Grid:
    """One version of a table, with what makes it quick to sort and filter."""

    version: str
    run: RunState
    table: Table

    def cell(self, row: Row, column: str) -> Cell:
        """Returns a cell as it is shown. A column that never quotes is not marked for that."""
        cell = row.cells.get(column, _UNREAD)
        if cell.state == "unverified" and column not in self._quoted:
            return cell.model_copy(update={"state": "found"})
        return cell

    def find(self, query: Query) -> Found:
        """Returns the rows that the query leaves, in its order."""
        tests, mistakes = {}, []
        for name, text in query.filters.items():
            try:
                tests[name] = _test_for(self.table.column(name), text)
            except BadInput as error:
                mistakes.append(f"The filter on {heading(name)} is not applied. {error}")
        by_state = {
            name for name in tests if _state_in(self.table.columns[name], query.filters[name])
        }
        has_words, rows, undecided = matcher(query.find), [], 0
        for number, row in enumerate(self.table.rows):
            if query.find and not has_words(self._words[number]):
                continue
            failed = [name for name, test in tests.items() if not test(self.cell(row, name))]
            if not failed:
                rows.append((number, row))
            elif by_state.isdisjoint(failed) and all(
                self.cell(row, name).state in _OPEN for name in failed
            ):
                undecided += 1
        states = Counter(state for number, _ in rows for state in self._states[number])
        if query.state:
            rows = [each for each in rows if query.state in self._states[each[0]]]
        return Found(self._sorted(rows, query), states, undecided, mistakes)

    @cached_property
    def doubts(self) -> dict[str, int]:
        """How many cells are in each state that needs a person's check."""
        states = (self.cell(row, x).state for row in self.table.rows for x in self.table.columns)
        counts = Counter[str](states)
        return {state: counts[state] for state in TO_CHECK if counts[state]}

    @cached_property
    def _quoted(self) -> set[str]:
        if self.table.is_asked:
            return set(self.table.columns)
        return {name for _, name, cell in self.table.cells() if cell.quote}

    @cached_property
    def _words(self) -> list[str]:
        return [
            folded("\n".join([row.item, *row.files, *map(str, row.cells.values())]))
            for row in self.table.rows
        ]

    @cached_property
    def _states(self) -> list[set[str]]:
        def states(row: Row) -> set[str]:
            found: set[str] = {self.cell(row, name).state for name in self.table.columns}
            return found | {"to_check"} if row.error or found.intersection(TO_CHECK) else found

        return list(map(states, self.table.rows))

    def _sorted(self, rows: list[tuple[int, Row]], query: Query) -> list[tuple[int, Row]]:
        """Rows with no value come last, whichever way the others go."""
        if query.order not in ("ascending", "descending"):
            return rows
        backwards, name = query.order == "descending", query.sort
        if (column := self.table.columns.get(name)) is None:
            return sorted(rows, key=lambda each: _naturally(each[1].item), reverse=backwards)
        cells = {number: self.cell(row, name) for number, row in rows}
        valued = [each for each in rows if cells[each[0]].value is not None]
        valued.sort(key=lambda each: _rank(column, cells[each[0]]), reverse=backwards)
        return valued + [each for each in rows if cells[each[0]].value is None]


def _rank(column: Column, cell: Cell) -> Any:
    if column.type == "choice" and cell.value in column.options:
        return 0, column.options.index(str(cell.value))
    if column.type in ("number", "money") and not isinstance(cell.value, str):
        return 0, cell.currency, cell.value  # no rate says how a yen compares with a dollar
    return 1, _naturally(str(cell))


def _naturally(text: str) -> list[Any]:
    """Puts `lease 9` before `lease 10`."""
    parts = re.split(r"([0-9]+)", folded(text))
    return [(len(x.lstrip("0")), x.lstrip("0")) if n % 2 else x for n, x in enumerate(parts)]


def _state_in(column: Column, text: str) -> str | None:
    """The state that a filter names. `Not found` is an answer, like any value."""
    named = (key for key, word in STATES.items() if respell(word) == respell(text))
    return None if text in column.options else next((x for x in named if x != "not_found"), None)


def _test_for(column: Column, text: str) -> Test:
    """Reads a filter: the name of a state, some words, a value, a comparison or a range."""
    if respell(text) == "not_found" and text not in column.options:  # a person may have said so
        return lambda cell: cell.value is None and cell.state not in TO_CHECK
    if state := _state_in(column, text):
        return lambda cell: cell.state == state
    if column.type == "text":
        has_words = matcher(text)
        return lambda cell: cell.value is not None and has_words(str(cell))
    if column.type in ("boolean", "choice"):
        return _comparison(column, operator.eq, text)
    if sign := next(filter(text.startswith, _COMPARISONS), None):
        return _comparison(column, _COMPARISONS[sign], text.removeprefix(sign))
    low, to, high = text.partition(" to ")
    if not to:
        return _comparison(column, operator.eq, text.removeprefix("="))
    above, below = _comparison(column, operator.ge, low), _comparison(column, operator.le, high)
    return lambda cell: above(cell) and below(cell)


def _comparison(column: Column, holds: Callable[[Any, Any], bool], text: str) -> Test:
    if column.type == "date" and re.fullmatch(r"[0-9]{4}(-[0-9]{2})?", period := text.strip()):
        return lambda cell: bool(cell.value) and holds(str(cell.value)[: len(period)], period)
    if (bound := column.parse(text)).value is None:
        raise BadInput("Give a value to compare with.")
    return lambda cell: (
        cell.value is not None
        and isinstance(cell.value, str) == isinstance(bound.value, str)
        and bound.currency in ("", cell.currency)
        and holds(cell.value, bound.value)
    )

"""Which rows a grid shows, and in which order."""

from urllib.parse import parse_qsl

import pytest

from smythe_temporal.spec.state import RunState
from smythe_temporal.tables.records import from_records
from smythe_temporal.tables.spec import Cell, Column, Row, Table
from smythe_temporal.web.changes import hunks
from smythe_temporal.web.rows import Grid, Query

CELLS = {
    "money": ["$1.2m", "$90,000", "JPY 100,000", "", "$0"],
    "number": ["120", "9", "-30", "", "9.5"],
    "date": ["1 Feb 2031", "2029-12-31", "2031-01-31", "", "2032-01-01"],
    "choice": ["High", "Low", "Unread", "", "Medium"],
    "boolean": ["yes", "no", "no", "", "yes"],
    "text": ["Zürich 10", "zurich 9", "Århus", "", "Bern"],
}


def table_of(type):
    options = ["Low", "Medium", "High", "Unread"] if type == "choice" else []
    column = Column(type=type, ask="?", options=options)
    cells = [*map(column.parse, CELLS[type]), Cell(state="conflict")]
    rows = [Row(item=item, cells={"x": cell}) for item, cell in zip("abcdef", cells, strict=True)]
    return Table(columns={"x": column}, rows=rows)


def found(table, **given):
    return Grid("", RunState(id="r"), table).find(Query.of(given))


def items(table, **given):
    return "".join(row.item for _, row in found(table, **given).rows)


@pytest.mark.parametrize(
    ("type", "up", "down"),
    [
        ("money", "ceba", "abec"),
        ("number", "cbea", "aebc"),
        ("date", "bcae", "eacb"),
        ("choice", "beac", "caeb"),
        ("boolean", "bcae", "aebc"),
        ("text", "ceba", "abec"),
    ],
)
def test_rows_sort_by_their_values_with_the_empty_ones_last(type, up, down):
    assert items(table_of(type), sort="x", order="ascending") == f"{up}df"
    assert items(table_of(type), sort="x", order="descending") == f"{down}df"


@pytest.mark.parametrize(
    ("type", "text", "rows"),
    [
        ("money", ">= 90k", "abc"),
        ("money", "> $90,000", "a"),
        ("money", "0 to $100k", "be"),
        ("money", "0", "e"),
        ("number", "<9.5", "bc"),
        ("number", "-30 to 9", "bc"),
        ("number", "= 9", "b"),
        ("date", "2031", "ac"),
        ("date", "> 2031", "e"),
        ("date", "<= 2031-01", "bc"),
        ("date", "31 Jan 2031 to 2031", "ac"),
        ("choice", "Unread", "c"),
        ("boolean", "No", "bc"),
        ("text", "zurich", "ab"),
        ("text", "found", ""),
        ("text", "not found", "d"),
        ("number", "In conflict", "f"),
    ],
)
def test_a_filter_compares_values(type, text, rows):
    assert items(table_of(type), **{"in.x": text}) == rows


@pytest.mark.parametrize("given", [{"in.x": "> soon"}, {"in.x": ">"}, {"in.y": "1"}])
def test_a_filter_that_cannot_be_read_hides_nothing_and_says_so(given):
    result = found(table_of("date"), **given)
    assert len(result.rows) == 6 and "is not applied" in result.mistakes[0]


def test_a_filter_tells_of_the_rows_that_it_cannot_judge():
    assert found(table_of("number"), **{"in.x": "> 0"}).undecided == 1
    assert found(table_of("number"), **{"in.x": "Not found"}).undecided == 1
    assert found(table_of("number"), **{"in.x": "Edited"}).undecided == 0


def test_a_column_that_never_quotes_is_not_marked_for_that():
    records = [{"item": "a", "n": 1, "law": 'Ohio [a: "Ohio"]'}, {"item": "b", "n": 2, "law": "?"}]
    assert items(from_records(records, []), state="to_check") == "b"


def test_an_address_keeps_the_query_and_goes_back_to_the_first_page():
    query = Query(find="a&b", sort="x", order="descending", start=50, filters={"find": "> 1"})
    assert "start" not in (address := dict(parse_qsl(query.but())))
    assert Query.of(address, 50) == query


def test_tables_are_compared_cell_by_cell():
    old, new = table_of("number"), table_of("number")
    new.rows[1].cells["x"].value = 90
    [hunk] = hunks(old.as_output(), new.as_output())
    assert hunk[:3] == [("same", "b, X: "), ("del", "9"), ("ins", "90")]

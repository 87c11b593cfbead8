"""People correct the cells of a table."""

import pytest

from smythe_temporal import BadInput
from smythe_temporal.tables.corrections import correct
from smythe_temporal.tables.spec import Cell, Row, Table

QUOTE = '[deals/loan.txt: "thirty (30) days"]'


@pytest.fixture
def table():
    def row(item, **keys):
        days = Cell(state="found", value=30, quote=QUOTE)
        cells = {"days": days, "cap": Cell(state="found", value=5, currency="EUR")}
        return Row(item=item, cells=cells, **keys)

    rows = [row("deals/loan.txt"), row("copy.txt", copy_of="deals/loan.txt"), row("a/y=1/b.txt")]
    return Table(columns={"days": {"type": "number"}, "cap": {"type": "money"}}, rows=rows)


def test_a_correction_reaches_the_copies_and_drops_the_quote_for_the_old_value(table):
    edits = correct(table, "m", {"deals/loan.txt/days": "45", "copy.txt/cap": 1500}, str)
    assert [(each.before, each.after) for each in edits] == [
        (f"30 {QUOTE}", "45"),
        ("EUR 5", "EUR 1,500"),
    ]
    assert [row.cells["days"].value for row in table.rows] == [45, 45, 30]
    assert table.rows[0].cells["days"] == Cell(state="edited", value=45)


@pytest.mark.parametrize(
    ("given", "value", "quote"),
    [(30, 30, QUOTE), (None, None, ""), ('45 [b.txt: "45 days"]', 45, '[b.txt: "45 days"]')],
)
def test_a_cell_is_confirmed_cleared_or_cited(table, given, value, quote):
    correct(table, "m", {"deals/loan.txt/days": given}, str)
    assert table.rows[0].cells["days"] == Cell(state="edited", value=value, quote=quote)
    assert correct(table, "m", {"deals/loan.txt/days": given}, str) == []


def test_an_item_may_have_an_equals_sign_in_its_name(table):
    [edit] = correct(table, "m", {"a/y": "1/b.txt/days=45"}, str)
    assert (edit.item, edit.column, edit.after) == ("a/y=1/b.txt", "days", "45")


def test_every_wrong_cell_is_named(table):
    cells = {"deals/loan.txt/days": "soon", "deals/lone.txt/days": 1, "copy.txt/dys": 1, "days": 1}
    with pytest.raises(BadInput) as raised:
        correct(table, "m", cells, str)
    reasons = ["does not fit a number", "no row", "no column", "ITEM/COLUMN"]
    assert all(x in y for x, y in zip(reasons, str(raised.value).splitlines(), strict=True))

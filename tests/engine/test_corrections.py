"""People correct the cells of a table."""

from unittest.mock import patch

import pytest

from smythe_temporal import BadInput
from smythe_temporal.client.tables import table_of
from smythe_temporal.nodes.map import collecting
from smythe_temporal.tables.corrections import correct
from smythe_temporal.tables.spec import Cell, Row, Table
from tests.support.abstracter import FILLER, abstracter, grid, table_map, write
from tests.support.graphs import eventually, gate, graph, statuses, waiting_at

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


@pytest.mark.slow
async def test_corrections_outlast_a_row_sent_back_and_a_reuse(swarm, sim, tmp_path):
    files = {"deals/a.txt": "The cap is 1. The fee is 2.", "b.txt": "The cap is 3."}
    room = write(tmp_path, files | {"deals/long.txt": f"The cap is 5.\n{FILLER}The fee is 6."})
    abstracter(sim)
    work = graph(table_map("cap", "fee"), gate("check", ["m"], quorum=2))
    handle = await swarm.start_async(work, docs=room)
    await waiting_at(handle, "check")
    with pytest.raises(BadInput, match="1 new quote failed"):
        await handle.approve("check", cells={"b.txt/cap": '9 [b.txt: "The cap is 9."]'})
    with pytest.raises(BadInput, match="cell by cell"):
        await handle.approve("check", edit="{}")
    cells = {"deals/a.txt/cap": 10, "deals/long.txt/fee": "60", "b.txt/cap": 30}
    await handle.approve("check", by="ann", cells=cells)
    await waiting_at(handle, "check#2")
    await handle.revise("check#2", "Look again", node="m/deals/long.txt")
    await waiting_at(handle, "check#3")
    assert [call.id for call in sim.calls[4:]] == ["deals/long.txt: cap fee"] * 2
    for by in ("ann", "bo"):
        await handle.approve("check#3", by=by)
    corrected = {
        "b.txt": [("edited", 30), ("not_found", None)],
        "deals/a.txt": [("edited", 10), ("found", 2)],
        "deals/long.txt": [("found", 5), ("edited", 60)],
    }
    assert grid(Table.from_output((await handle.result()).output)) == corrected

    write(room, {"b.txt": "The cap is 4."})
    work = graph(table_map("cap", "fee"), gate("check", ["m"]))
    later = await swarm.start_async(work, docs=room, reuse=handle.id)
    await waiting_at(later, "check")
    await later.revise("check", "Look again", node="m/deals/a.txt")
    await waiting_at(later, "check#2")
    await later.approve("check#2")
    corrected["b.txt"][0] = ("found", 4)
    assert grid(Table.from_output((await later.result()).output)) == corrected
    assert [call.id for call in sim.calls[6:]] == ["b.txt: cap fee", "deals/a.txt: cap fee"]
    assert "1 corrected cell" in (await later.status()).reuse.warning


@pytest.mark.slow
async def test_an_unfinished_table_traces_an_answer_once(swarm, sim, tmp_path, connection):
    abstracter(sim, b={"hold": 0})
    room = write(tmp_path, {"a.txt": "The cap is 1.", "b.txt": "The cap is 3."})
    handle = await swarm.start_async(graph(table_map("cap")), docs=room)

    async def half_done():
        state = await handle.status()
        return state if statuses(state).get("m/a.txt") == "completed" else None

    state = await eventually(half_done)
    with patch.object(collecting, "cell_of", wraps=collecting.cell_of) as traced:
        for _ in range(2):
            assert grid(await table_of(connection, state))["a.txt"] == [("found", 1)]
    assert traced.call_count == 1
    sim.release()
    await handle.result()

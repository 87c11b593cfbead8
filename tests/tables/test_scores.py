import pytest

from smythe_temporal import BadInput, Cell, Row, Table
from smythe_temporal.reports.table import as_csv, as_xlsx, sheet_of
from smythe_temporal.tables.labels import read_labels
from smythe_temporal.tables.scores import score
from tests.support.abstracter import abstracter, said, table_map, write
from tests.support.graphs import gate, graph, waiting_at

TYPES = {"cap": "money", "start": "date", "is_sole": "boolean", "law": "text"}


def row(item, *values, **more):
    cells = [Cell(state="not_found" if x is None else "found", value=x) for x in values]
    cells[0].currency = "EUR" if values[0] else ""
    return Row(item=item, files=[item], cells=dict(zip(TYPES, cells, strict=True)), **more)


TABLE = Table(
    columns={name: {"type": type, "ask": "?"} for name, type in TYPES.items()},
    rows=[
        row("x/a.pdf", 1250, "2031-02-01", True, "The laws of New York govern."),
        row("=b.pdf", 0.125, "2031-01-31", False, "It may not be Ohio."),
        row("c.pdf", None, None, None, None),
    ],
)


def scored(data, name="labels.csv", table=TABLE):
    data = data.encode() if isinstance(data, str) else data
    return score("r", table, read_labels(name, data).for_table(table)[0])


@pytest.mark.parametrize("export", [as_csv, as_xlsx])
def test_a_table_agrees_with_its_own_export(export):
    unread = Row(item="d.pdf", cells=dict.fromkeys(TYPES, Cell(state="unread")), error="A scan.")
    table = TABLE.model_copy(update={"rows": [*TABLE.rows, unread]})
    scores = scored(export(sheet_of(table)), table=table)
    assert [(x.cells, x.right) for x in scores.columns.values()] == [(3, 2), (3, 2), (3, 1), (3, 2)]
    assert not scores.wrong


def test_precision_and_recall():
    scores = scored(
        "File,cap,is sole,law\n"
        "A.pdf,USD 1250,,new york\n=b.pdf,0.125,yes,Ohio\nc.pdf,7,no,\nlost.pdf,1,,\n"
    )
    assert {name: (x.precision, x.recall) for name, x in scores.columns.items()} == {
        "cap": (1 / 2, 1 / 3),
        "is_sole": (0, 0),
        "law": (1 / 2, 1 / 2),
    }
    assert (scores.missing_rows, scores.columns["law"].located) == (["lost.pdf"], 2)


@pytest.mark.parametrize(
    "name, text",
    [
        ("l.csv", "Review\n\nItem;Cap;Start\na.pdf;1.250 €;01/02/2031\n=b.pdf;0,125;31/01/2031\n"),
        ("l.csv", 'Item,Cap,Start\na.pdf,"1,250",2/1/2031\n=b.pdf,.125,1/31/2031\n'),
        ("l.csv", "item,column,value\na.pdf,cap,1250\na.pdf,Start,47880\n"),
        ("l.json", '{"a.pdf": {"cap": 1250.0, "is_sole": true}, "c.pdf": {"cap": null}}'),
    ],
)
def test_labels_as_people_save_them(name, text):
    scores = scored(text, name)
    assert scores.columns["cap"].precision == 1 and not scores.wrong and not scores.missing_rows


@pytest.mark.parametrize(
    "text, told",
    [
        ("Item,Start\na.pdf,01/02/2031", "row 2, Start: '01/02/2031'"),
        ("Item;Cap\na.pdf;1.250", "fraction or thousands"),
        ("Item,Cap\na.pdf,1\na.pdf,2", "row 3, Cap: An earlier row"),
        ("Item,Cap,cap\na.pdf,1,2", "two columns"),
        ("Item,Rent\na.pdf,1", "no labels for this table"),
    ],
)
def test_labels_that_cannot_be_trusted_are_refused(text, told):
    with pytest.raises(BadInput, match=told):
        scored(text)


@pytest.mark.slow
async def test_runs_are_scored_by_what_their_models_said(swarm, sim, tmp_path, run_id):
    room = write(
        tmp_path / "room", {"a.txt": "The cap is 1. The fee is 3.", "b.txt": "The cap is 2."}
    )
    abstracter(sim, b=said(cap={"quote": "", "value": 9}))
    work = graph(table_map("cap"), gate("g", ["m"]))
    handle = await swarm.start_async(work, docs=room, id=run_id)
    await waiting_at(handle, "g")
    await handle.approve("g", cells={"b.txt/cap": "2"})
    await handle.result()
    abstracter(sim)
    later = await swarm.execute_async(graph(table_map("cap", "fee")), docs=room, reuse=run_id)
    write(tmp_path, {"labels.csv": "Item,Cap,Fee\na.txt,1,3\nb.txt,2,\n"})
    first, second = await swarm.evaluate_async(
        [run_id, later.execution_id], tmp_path / "labels.csv"
    )
    assert (first.columns["cap"].precision, first.unknown_columns) == (0.5, ["Fee"])
    assert (second.edited_cells, second.columns["cap"].cells, second.wrong) == (1, 1, [])
    assert first.columns["cap"].cost_usd == first.cost_usd > 0
    assert [x.cost_usd for x in second.columns.values()] == [0, second.cost_usd]

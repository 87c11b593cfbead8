import csv
import json
from datetime import datetime

import openpyxl
import pytest

from smythe_temporal import BadInput, Table
from smythe_temporal.reports import write_report
from smythe_temporal.spec.graph_file import load_graph
from tests.support.abstracter import FILLER, abstracter, grid, said, table_map, write
from tests.support.graphs import finish, gate, graph, node, resumed, waiting_at
from tests.support.simulator import text_of

SILENT = ("not_found", None)


async def run(swarm, room, *nodes, **options):
    return Table.from_output(
        (await swarm.execute_async(graph(*nodes), docs=room, **options)).output
    )


async def test_a_cell_is_found_only_with_a_true_quote_from_its_own_row(swarm, sim, tmp_path):
    names = ["true", "false", "bare", "foreign", "unquoted", "misread", "silent", "refused"]
    room = write(tmp_path, {f"{name}.txt": f"Of {name}. The cap is 5." for name in names})
    write(room, {"silent.txt": "No more.", "twin.txt": "Of true. The cap is 5.", "empty.txt": ""})
    abstracter(
        sim,
        false=said(cap={"quote": '[false.txt: "The cap is 9."]', "value": 9}),
        bare=said(cap={"quote": "The cap is 5.", "value": 5}),
        foreign=said(cap={"quote": '[true.txt: "The cap is 5."]', "value": 5}),
        unquoted=said(cap={"quote": "", "value": 5}),
        misread=said(cap={"quote": '[misread.txt: "The cap is 5."]', "value": 50}),
        refused={"stop": "refusal"},
    )
    result = await swarm.execute_async(graph(table_map("cap")), docs=room)
    table = Table.from_output(result.output)
    assert (result.quotes.failed, result.quotes.untraced) == (3, 1)
    assert {row.item[:-4]: row.cells["cap"].state for row in table.rows} == {
        **dict.fromkeys(["true", "twin", "bare"], "found"),
        **dict.fromkeys(["false", "foreign", "unquoted", "misread"], "unverified"),
        **dict.fromkeys(["refused", "empty"], "unread"),
        "silent": "not_found",
    }
    assert table.row("bare.txt").cells["cap"].quote == '[bare.txt: "The cap is 5."]'
    assert (
        table.row("twin.txt").copy_of == "true.txt" and "refused" in table.row("refused.txt").error
    )
    assert sim.counts["false.txt: cap"] == 2, "a false quote goes back once"


@pytest.mark.slow
async def test_a_question_is_no_quotation_and_a_texts_figures_are_traced(swarm, sim, tmp_path):
    quote = '[a.txt: "The cap is $1,000,000."]'
    texts = {"true": "Section 9.2 sets a cap. It is $1m for one party.", "false": "It is $100,000."}
    abstracter(sim, a=said(**{name: {"quote": quote, "value": x} for name, x in texts.items()}))
    work = graph(table_map(columns=dict.fromkeys(texts, 'Is there a "cap on all liability"?')))
    result = await swarm.execute_async(work, docs=write(tmp_path, {"a.txt": quote[9:-2]}))
    cells = Table.from_output(result.output).rows[0].cells
    assert (cells["true"].state, cells["false"].state) == ("found", "unverified")
    assert (result.quotes.failed, result.quotes.untraced) == (0, 1)


async def test_only_what_pieces_disagree_on_is_settled(swarm, sim, tmp_path, every_way):
    long = f"The cap is 5. The fee is 1.\n{FILLER}The cap is 7. The fee is 1."
    room = write(tmp_path, {"long.txt": long, "calm.txt": f"The cap is 2.\n{FILLER}"})
    abstracter(sim, settle=said(cap={"quote": '[long.txt: "The cap is 7."]', "value": 7}))
    assert grid(await run(swarm, room, table_map("cap", "fee"))) == {
        "calm.txt": [("found", 2), SILENT],
        "long.txt": [("found", 7), ("found", 1)],
    }
    [call] = sim.of("settle")
    assert "cap is 5" in call.prompt and "fee" not in call.prompt and len(sim.calls) == 5


@pytest.mark.slow
async def test_a_dispute_that_is_not_settled_is_a_conflict(swarm, sim, tmp_path):
    room = write(tmp_path, {"long.txt": f"The cap is 5.\n{FILLER}The cap is 7."})
    abstracter(sim, settle={"stop": "refusal"})
    cell = (await run(swarm, room, table_map("cap"))).rows[0].cells["cap"]
    assert (cell.state, cell.value, cell.quote.count("long.txt")) == ("conflict", None, 2)


@pytest.mark.parametrize("settles", [True, False])
async def test_a_long_documents_row_never_breaks_its_schema(swarm, sim, tmp_path, settles):
    def brain(request):
        prompt = text_of(request["messages"])
        if "Part 1 answered" in prompt:
            return {
                "id": "s",
                **(said(ok=True, tags=["a", "b"]) if settles else {"stop": "refusal"}),
            }
        return {"id": "r", **said(ok="END" in prompt, tags=["b" if "END" in prompt else "a"])}

    sim.brain = brain
    schema = {
        "type": "object",
        "properties": {"ok": {"type": "boolean"}, "tags": {"type": "array"}},
    }
    each = {"output_schema": schema, "failure_policy": "skip"}
    work = graph({"id": "m", "kind": "map", "over": "docs", "each": each})
    result = await swarm.execute_async(work, docs=write(tmp_path, {"long.txt": f"{FILLER}END"}))
    [row] = json.loads(result.output)
    assert (row.get("ok"), row["tags"]) == (settles or None, ["a", "b"])
    assert ("disagree on ok" in row.get("error", "")) != settles


@pytest.mark.slow
async def test_files_and_folders_make_the_rows(swarm, sim, tmp_path):
    files = {
        "Deals/x/1.txt": "The cap is 1.",
        "Deals/x/2.txt": "The cap is 2.",
        "Deals/x/3.txt": "",
    }
    files |= {"a/y.txt": "The cap is 3.", "Deals/y/copy.txt": "The cap is 3.", "top.txt": "None."}
    abstracter(sim)
    work = table_map("cap", files=["deals/**", "top.*"], group_by="folder")
    table = await run(swarm, write(tmp_path, files), work)
    assert grid(table) == {
        "Deals/x": [("found", 2)],
        "Deals/y": [("found", 3)],
        "top.txt": [SILENT],
    }
    assert len(table.rows[0].files) == 3 and "Deals/x/3.txt: " in table.rows[0].error
    state = await finish(swarm, graph(table_map("cap", files="nothing/**")), docs=tmp_path)
    assert "No document matches" in state.error


@pytest.mark.slow
async def test_an_amendment_overrules_a_long_agreement(swarm, sim, tmp_path):
    files = {"msa.txt": f"9. The cap is 5.\n{FILLER}", "z.txt": "Section 9 is deleted."}
    write(tmp_path, files | {"other.txt": "The cap is 1."})
    groups = node("g", sim={"say": '[["MSA.txt", "z.txt", "lost.txt"]]'})
    abstracter(sim, settle=said(cap={"quote": '[z.txt: "Section 9 is deleted."]', "value": None}))
    table = await run(swarm, tmp_path, groups, table_map("cap", group_by="g"))
    assert grid(table) == {"msa.txt": [SILENT], "other.txt": [("found", 1)]}
    assert "deleted" in table.row("z.txt").cells["cap"].quote and "lost.txt" in table.rows[0].error
    assert "Section 9 is deleted" in sim.of("settle")[0].prompt


async def test_a_stopped_run_gives_its_finished_rows(swarm, sim, tmp_path, run_id, connection):
    files = {"a/1.txt": "The cap is 1.", "b/2.txt": "The cap is 2.", "b/3.txt": "More."}
    room = write(tmp_path / "room", files)
    abstracter(sim, **{"2": {"fail": [400]}})
    work = graph(table_map("cap", each={}, group_by="folder"), max_concurrency=1)
    handle = await swarm.start_async(work, docs=room, id=run_id)
    state, table = await handle.wait(), await handle.table()
    assert grid(table) == {"a": [("found", 1)], "b": [("unread", None)]}
    assert (state.status, state.coverage.unread_files) == ("failed", 2)
    for name in ("r.html", "r.csv"):
        await write_report(connection, run_id, tmp_path / name)
        assert "The cap is 1." in (tmp_path / name).read_text()
    assert grid(Table.from_output((await resumed(swarm, run_id)).output))["b"] == [("found", 2)]


@pytest.mark.slow
async def test_a_sample_has_only_its_own_rows_even_when_it_stops(swarm, sim, tmp_path):
    write(tmp_path, {f"{n}.txt": f"The cap is {n}." for n in range(4)})
    abstracter(sim, **{"3": {"fail": [400]}})
    work = graph(table_map("cap", each={}), max_concurrency=1)
    handle = await swarm.start_async(work, docs=tmp_path, sample=2)
    await handle.wait()
    assert grid(await handle.table()) == {"1.txt": [("found", 1)], "3.txt": [("unread", None)]}


async def test_reuse_pays_only_for_new_columns_and_new_text(swarm, sim, tmp_path, run_id):
    text = "The cap is 1. The fee is 2. The term is 3."
    room = write(tmp_path, {"old/a.txt": text, "b.txt": f"B. {text}"})
    abstracter(sim)
    await run(swarm, room, table_map("cap", "fee"), id=run_id)
    (room / "old").rename(room / "new")
    write(room, {"b.txt": "The cap is 8."})
    work = table_map("cap", "fee", "term")
    work["columns"]["fee"]["ask"] = "And the fee?"
    sim.calls.clear()
    table = await run(swarm, room, work, reuse=run_id, id=f"{run_id}-2")
    assert [call.id for call in sorted(sim.calls, key=lambda call: call.id)] == [
        "b.txt: cap fee term",
        "new/a.txt: fee term",
    ]
    assert table.row("new/a.txt").cells["cap"].quote == '[new/a.txt: "The cap is 1."]'
    assert await run(swarm, room, work, reuse=f"{run_id}-2") == table and len(sim.calls) == 2
    await run(swarm, room, {**work, "each": {"label": "Be strict."}}, reuse=f"{run_id}-2")
    assert len(sim.calls) == 4, "another instruction may give other answers"


@pytest.mark.slow
async def test_a_reused_row_can_be_sent_back_and_settled_again(swarm, sim, tmp_path, run_id):
    write(tmp_path, {"long.txt": f"The cap is 5.\n{FILLER}The cap is 7.", "b.txt": "The cap is 1."})
    answers = [{"cap": {"quote": f'[long.txt: "The cap is {n}."]', "value": n}} for n in (7, 5, 7)]
    abstracter(sim, settle={"say": list(map(json.dumps, answers))})
    await run(swarm, tmp_path, table_map("cap"), id=run_id)
    work = graph(table_map("cap"), gate("g", ["m"]))
    handle = await swarm.start_async(work, docs=tmp_path, reuse=run_id)
    state = await waiting_at(handle, "g")
    for round, comment, value in ((2, "Look again.", 5), (3, "No, the later one.", 7)):
        calls = len(sim.calls)
        await handle.revise(state.waiting_for[0].gate, comment, node="m/long.txt")
        state = await waiting_at(handle, f"g#{round}")
        assert grid(await handle.table()) == {
            "b.txt": [("found", 1)],
            "long.txt": [("found", value)],
        }
        assert len(sim.calls) == calls + 3 and comment in sim.calls[-1].prompt and not state.gaps


@pytest.mark.slow
async def test_exports_have_real_values(swarm, sim, tmp_path, run_id, connection):
    words = "It binds from 31 January 2031, up to EUR 1.5 million."
    quote = f'[a.txt: "{words}"]'
    values = {"start": "2031-01-31", "cap": 1500000.0, "binds": True}
    answers = {name: {"quote": quote, "value": value} for name, value in values.items()}
    answers["cap"]["currency"] = "€"
    abstracter(sim, a=said(**answers))
    types = {"start": {"type": "date"}, "cap": {"type": "money"}, "binds": {"type": "boolean"}}
    last = {**table_map("fee"), "id": "last", "depends_on": ["m"], "files": "b.txt"}
    room = write(tmp_path / "room", {"a.txt": words, "b.txt": "The fee is 2."})
    await run(swarm, room, table_map(columns=types, files="a.txt"), last, id=run_id)
    for name, id in (("m.csv", "m"), ("m.xlsx", "m"), ("last.csv", None)):
        await write_report(connection, run_id, tmp_path / name, id)
    _, row = csv.reader((tmp_path / "m.csv").read_text("utf-8-sig").splitlines())
    assert row == ["a.txt", "2031-01-31", quote, "1500000", quote, "Yes", quote, "EUR"]
    sheet = openpyxl.load_workbook(tmp_path / "m.xlsx").active
    assert (sheet["B2"].value, sheet["D2"].value) == (datetime(2031, 1, 31), 1_500_000)
    assert "EUR" in sheet["D2"].number_format and "b.txt,2," in (tmp_path / "last.csv").read_text()
    with pytest.raises(BadInput, match="no node 'lost'"):
        await write_report(connection, run_id, tmp_path / "x.csv", "lost")


@pytest.mark.parametrize(
    "keys, told",
    [
        ({"over": ["x"]}, "over: docs"),
        ({"reduce": {}}, "replace the table"),
        ({"each": {"output_schema": {"type": "object"}}}, "no other form"),
        ({"columns": {"a/b": "?"}}, "Rename it"),
        ({"columns": {"Error": "?"}}, "Rename it"),
        ({"columns": {"a": "Of ${who}?"}}, "not an input"),
        ({"columns": {"a": {"type": "choice"}}}, "options"),
        ({"group_by": "folders"}, "not a node"),
    ],
)
def test_mistakes(keys, told, tmp_path):
    (tmp_path / "g.json").write_text(json.dumps({"nodes": [table_map("cap") | keys]}))
    with pytest.raises(BadInput, match=told):
        load_graph(tmp_path / "g.json")

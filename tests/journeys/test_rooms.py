import csv
import json
import shutil

import docx
import openpyxl
import pytest

from smythe_temporal import BadInput, Swarm
from smythe_temporal.documents import check, open_folder
from smythe_temporal.reports import write_report
from smythe_temporal.reports.table import as_csv, as_xlsx, sheet_of, table_bytes
from smythe_temporal.tables.records import from_records
from tests.documents.files import pdf
from tests.support.analyst import INVENTED, analyst
from tests.support.graphs import ROOT, finish, graph, node, resumed, waiting_at
from tests.support.simulator import MODEL

SAMPLE = ROOT / "workflows" / "data-room"
TRUE = "Customer shall pay each invoice within 60 days"
PDF = "contracts/marrowgate-services.pdf"


@pytest.fixture
def room(tmp_path):
    return shutil.copytree(SAMPLE, tmp_path / "room")


async def test_a_wrong_page_is_corrected_and_a_false_quote_goes_back_once(swarm, sim, every_way):
    first = f'A [{PDF} p.2: "{TRUE}"]. B [{PDF} p.1: "{TRUE.replace("60", "90")}"].'
    stubborn = node("author", sim={"say": [first, first]}, cite=True)
    copier = node("copier", ["author"], sim={"say": f'[{PDF}: "{INVENTED}"]'})
    result = await swarm.execute_async(graph(stubborn, copier), docs=SAMPLE)
    assert sim.counts == {"author": 2, "copier": 1}
    assert "1 of your 2 citations failed" in sim.calls[1].prompt
    assert f'p.1: "{TRUE}"]. B' in result.outputs["author"]
    assert '90 days"] [UNVERIFIED]' in sim.of("copier")[0].prompt
    assert result.output.endswith("[UNVERIFIED]"), "also where no `cite` asked for it"


async def test_quotes_inside_json_are_checked(swarm, sim):
    said = json.dumps({"good": f'[{PDF}: "{TRUE}"]', "bad": [f'[{PDF}: "{INVENTED}"]']})
    work = graph(node("a", sim={"say": said}, output_schema={"type": "object"}))
    assert json.loads((await swarm.execute_async(work, docs=SAMPLE)).output) == {
        "good": f'[{PDF} p.1: "{TRUE}"]',
        "bad": [f'[{PDF}: "{INVENTED}"] [UNVERIFIED]'],
    }


async def test_agents_read_a_snapshot_and_are_told_what_is_unread(swarm, sim, room, run_id):
    (room / "broken.docx").write_bytes(b"not a zip")
    turns = [["list_documents", {}], ["search_documents", {"query": "invoices"}]]
    turns += [["read_document", {"file": PDF, "page": 2}], ["read_document", {"file": "../x"}]]
    reader = node("a", sim={"tools": turns, "fail": [400]}, docs=True, coverage=True)
    state = await finish(swarm, graph(reader), docs=room, id=run_id)
    assert [each.file for each in state.coverage.problems] == [
        "broken.docx",
        "contracts/factory-lease-scan.pdf",
    ]
    shutil.rmtree(room)
    state = await resumed(swarm, run_id)
    assert "scanned image" in sim.calls[0].prompt and TRUE not in sim.calls[0].prompt
    for text in ("10 of 10 files", TRUE, "State of Delaware", "no file named", "not instructions"):
        assert text in sim.calls[-1].prompt
    assert (
        "## Coverage\n\n8 of 10 files were read" in state.output and "broken.docx" in state.output
    )


async def test_a_missing_or_empty_room_is_refused_before_any_call(swarm, sim, tmp_path):
    work = graph(node("a", docs=True))
    for docs, why in (
        (None, "--docs FOLDER"),
        (tmp_path / "x", "not a folder"),
        (tmp_path, "no doc"),
    ):
        with pytest.raises(BadInput, match=why):
            await swarm.execute_async(work, docs=docs)
    assert not sim.calls


async def test_documents_are_split_to_fit_and_lose_nothing(swarm, sim, tmp_path):
    sentences = [f"Clause {n} binds the 賃借人 to the schedule." for n in range(900)]
    (tmp_path / "long.txt").write_text("\n\n".join(sentences))
    prices = {MODEL: {"input": 1, "output": 5, "context_tokens": 8000}}
    work = graph({"id": "m", "kind": "map", "over": "docs", "each": node("reader")}, prices=prices)
    result = await swarm.execute_async(work, docs={"long.txt": tmp_path / "long.txt"})
    assert len(sim.calls) > 4 and max(len(call.prompt.encode()) for call in sim.calls) <= 8000
    assert all(sum(each in call.prompt for call in sim.calls) == 1 for each in sentences)
    assert result.output.count("## long.txt") == 1


@pytest.mark.slow
async def test_a_new_run_pays_only_for_what_changed(swarm, sim, room, run_id):
    sim.brain = analyst

    async def diligence(**options):
        sim.calls.clear()
        handle = await swarm.start_async("diligence", docs=room, inputs={"company": "Q"}, **options)
        await waiting_at(handle, "signoff")
        await handle.approve("signoff")
        return await handle.result()

    first = await diligence(id=run_id)
    assert f'{INVENTED}"] [UNVERIFIED]' in first.output
    same = await diligence(reuse=run_id)
    assert not sim.calls and same.output == first.output and same.total_cost_usd == 0
    assert same.state.decisions[0].at > first.state.decisions[0].at, "a decision is never reused"
    (room / "a-new.txt").write_text(
        "A new letter says that the bank will call its loan in the spring."
    )
    changed = await diligence(reuse=same.execution_id)
    assert {id.split()[1] for id in sim.counts if id.startswith("reader")} == {"a-new.txt"}
    assert changed.total_cost_usd == pytest.approx(sim.billed_usd)
    with pytest.raises(BadInput, match="no history of a run"):
        await diligence(reuse=run_id, tenant="another")


async def test_the_demo_gives_real_excerpts_and_says_that_no_model_wrote_them(swarm):
    handle = await swarm.start_async(
        "diligence", docs=SAMPLE, inputs={"company": "Q"}, model="offline"
    )
    await waiting_at(handle, "signoff")
    await handle.approve("signoff")
    memo = (await handle.result()).output
    with open_folder(SAMPLE) as room:
        checks = check(memo, room)
    assert all(each.verified for each in checks) and len({each.file for each in checks}) == 7
    assert memo.startswith("[offline: no model wrote this]") and "change of control" in memo


async def test_contract_review_exports_a_row_for_each_contract(swarm, connection, tmp_path):
    result = await swarm.execute_async(
        "contract-review", docs=SAMPLE / "contracts", model="offline"
    )
    for name in ("t.csv", "t.xlsx"):
        await write_report(connection, result.execution_id, tmp_path / name)
    rows = list(
        csv.DictReader((tmp_path / "t.csv").read_text("utf-8-sig").splitlines(keepends=True))
    )
    by_file = {row["Item"]: row for row in rows}
    terms = "Change of control", "Assignment", "Exclusivity", "Liability cap", "Governing law"
    assert list(rows[0])[:11] == ["Item", *(x + end for x in terms for end in ("", ": quote"))]
    assert "p.2" in by_file["marrowgate-services.pdf"]["Governing law: quote"]
    assert "OCR" in by_file["factory-lease-scan.pdf"]["Error"] and len(rows) == 3
    sheet = openpyxl.load_workbook(tmp_path / "t.xlsx").active
    assert [[cell or "" for cell in row] for row in sheet.values][1:] == [
        [*r.values()] for r in rows
    ]


def test_a_cell_is_never_a_formula_and_keeps_its_mark(tmp_path):
    quote = '[a.txt: "x"] [UNVERIFIED]'
    table = sheet_of(
        from_records([{"item": "=1+1", "cap": f"None {quote}", "law": "", "n": -1}], [])
    )
    shown = ["=1+1", "None [UNVERIFIED]", quote, "Not found", -1, "Cap: unverified"]
    assert [entry.value for entry in table[1]] == shown
    assert b"\n'=1+1," in as_csv(table)
    (tmp_path / "t.xlsx").write_bytes(as_xlsx(table))
    assert openpyxl.load_workbook(tmp_path / "t.xlsx").active["A2"].data_type == "s"


def test_search_and_check_commands(app):
    [hit] = app.json("search", SAMPLE, "terminating after control changes", "--top", 1)
    assert (hit["file"], hit["page"]) == (PDF, 2)
    (app.folder / "memo.md").write_text(f'[{PDF} p.2: "{TRUE}"] [{PDF}: "{INVENTED}"]')
    checks = app.json("check", "memo.md", "--docs", SAMPLE, code=1)
    assert [(each["verified"], each["page"]) for each in checks] == [(True, 1), (False, None)]


def test_check_reads_a_word_memo_and_refuses_one_that_it_cannot_read(app):
    memo = docx.Document()
    memo.add_paragraph(f"Terms [{PDF} p.1: “{TRUE}”].")
    memo.save(app.folder / "memo.docx")
    [verdict] = app.json("check", "memo.docx", "--docs", SAMPLE)
    assert (verdict["quote"], verdict["verified"]) == (TRUE, True)
    (app.folder / "memo.pdf").write_text("Not a PDF")
    assert "damaged" in app.refusal("check", "memo.pdf", "--docs", SAMPLE)


async def test_an_activitys_quotes_are_marked_in_the_output_and_in_a_table(
    home, connection, tmp_path
):
    def rows():
        return [{"term": f'[{PDF}: "{INVENTED}"]'}]

    work = graph({"id": "a", "kind": "activity", "activity": "rows"})
    state = await finish(Swarm(activities=[rows]), work, docs=SAMPLE)
    assert json.loads(state.output)[0]["term"].endswith("[UNVERIFIED]")
    rows = await table_bytes(connection, state.model_copy(update={"output": None}), "csv")
    assert b"[UNVERIFIED]" in rows


@pytest.mark.slow
def test_check_reads_past_a_memos_footers_and_refuses_a_runs_report(app):
    start, _, end = TRUE.partition(" each ")
    pages = [f'One [{PDF}: "{start}', f'each {end}"].', "Three", "Four"]
    text = "\f".join(f"{page}\nDraft, page {n}" for n, page in enumerate(pages, 1))
    (app.folder / "memo.pdf").write_bytes(pdf(*text.split("\f")))
    assert [each["verified"] for each in app.json("check", "memo.pdf", "--docs", SAMPLE)] == [True]
    app.ok("run", app.graph([{"id": "a"}]), "--id", "r", "--model", "offline")
    app.ok("report", "r", "-o", "r.html")
    assert "Check its .md" in app.refusal("check", "r.html", "--docs", SAMPLE)

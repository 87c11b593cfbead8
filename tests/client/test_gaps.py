"""A run says what it did not do, wherever its result shows."""

import csv
import json

import openpyxl
import pytest

from smythe_temporal.client.status import add_missing_gaps
from smythe_temporal.documents import activities as documents
from smythe_temporal.documents.spec import Checked
from smythe_temporal.reports import write_report
from smythe_temporal.spec.gaps import gaps_in, unfinished_files
from smythe_temporal.spec.state import MOST_GAPS, NodeState, RunState
from tests.documents.files import pdf
from tests.support.analyst import documents_in
from tests.support.graphs import eventually, finish, gate, graph, node, resumed, waiting_at
from tests.support.simulator import text_of

RENT = "The rent is due on the first day of each month."
TRUE, FALSE = f'[a.txt: "{RENT}"]', '[a.txt: "No rent is ever due."]'
ROW = {"type": "object", "properties": {"rent": {"type": "string"}}}


@pytest.fixture
def room(tmp_path):
    (folder := tmp_path / "room").mkdir()
    (folder / "a.txt").write_text(RENT)
    return folder


def readers(sim, **scripts):
    """Each file's reader is scripted under the first letter of its name."""

    def brain(request):
        name = documents_in(text_of(request["messages"]))[0][0].rpartition("/")[2][0]
        return {"id": name, "say": '{"rent": ""}', **scripts.get(name, {})}

    sim.brain = brain


def over_docs(**each):
    return {"id": "m", "kind": "map", "over": "docs", "each": {"label": "${item}", **each}}


def nodes(**fields):
    return {id.replace("_", "/"): NodeState(id=id, **each) for id, each in fields.items()}


def test_only_a_loss_is_a_gap():
    lost, done = {"status": "skipped", "error": "No."}, {"status": "completed"}
    run = nodes(
        auction={**done, "route": ["x", "y"]},
        auction_x=lost,
        auction_y=done,
        auction_y_1=lost,
        dropped={"status": "skipped"},
        team=lost,
        team_a=lost,
        halted={"status": "failed", "error": "No."},
        memo={**done, "gap": "Uncited."},
        m={"status": "running"},
        m_a={**done, "file": "a"},
        m_a_inner=lost,
        m_b={**done, "file": "b"},
        m_b2={"file": "b"},
        m_c={**done, "file": "c"},
    )
    assert [gap.node for gap in gaps_in(run, None)] == ["auction/y/1", "team", "memo", "m/a/inner"]
    assert unfinished_files(run) == {"a", "b"}


def test_a_huge_runs_gaps_are_bounded_and_counted():
    lost = NodeState(id="", status="skipped", error="No. " * 1000)
    state = RunState(id="r")
    state.find_gaps({f"m/{n}": lost for n in range(3000)}, None)
    assert (len(state.gaps), state.gap_count) == (MOST_GAPS, 3000)
    assert len(state.model_dump_json()) < 600_000


async def test_gaps_show_at_the_gate_and_with_the_result(swarm, sim, room, run_id, every_way):
    (room / "old").mkdir()
    (room / "old/b.txt").write_text("Another lease.")
    (room / "tour.mp4").write_bytes(b"film")
    readers(sim, b={"stop": "refusal"})
    memo = node("memo", ["m"], sim={"say": f"{TRUE} {TRUE} {FALSE}"}, coverage=True)
    work = graph(over_docs(failure_policy="skip"), memo, gate("ok", ["memo"]))
    handle = await swarm.start_async(work, docs=room, id=run_id)
    waiting = await waiting_at(handle, "ok")
    await handle.approve("ok")
    result = await handle.result()
    for state in (waiting, result.state):
        shown = json.loads(state.model_dump_json())
        assert [next(iter(gap.items())) for gap in shown["gaps"]] == [
            ("node", "m/old_b.txt"),
            ("file", "tour.mp4"),
        ]
        assert shown["quotes"] == {"verified": 1, "failed": 1, "untraced": 0}
        assert state.coverage.unread_files == 2
    assert (result.gaps, result.quotes) == (waiting.gaps, waiting.waiting_for[0].quotes)
    assert "1 of 3 files were read" in result.output and "`m/old_b.txt`: " in result.output

    async def listed():
        return [each for each in await swarm.runs_async("completed") if each.id == run_id]

    assert (await eventually(listed))[0].gaps == result.gaps


async def test_a_stopped_run_has_read_only_what_its_readers_finished(
    swarm, sim, room, run_id, connection, tmp_path
):
    for name in "bc":
        (room / f"{name}.txt").write_text(f"Lease {name}.")
    readers(sim, b={"fail": [400]})
    state = await finish(swarm, graph(over_docs(), max_concurrency=1), docs=room, id=run_id)
    assert (state.status, state.coverage.unread_files) == ("failed", 2)
    await write_report(connection, run_id, tmp_path / "r.md")
    text = (tmp_path / "r.md").read_text()
    assert "1 of 3 read" in text and "c.txt: Its readers have not finished" in text
    state = await resumed(swarm, run_id)
    assert (state.gaps, state.coverage.unread_files) == ([], 0)


async def test_every_export_tells_what_was_not_read(swarm, sim, room, run_id, connection, tmp_path):
    (room / "b.txt").write_text("Another lease.")
    (room / "half.pdf").write_bytes(pdf("A lease, whose second page is a scan.", "", scanned=(2,)))
    readers(sim, b={"stop": "refusal"})
    lost = node("brief", sim={"stop": "refusal"}, failure_policy="skip")
    rows = {**over_docs(failure_policy="skip", output_schema=ROW), "depends_on": ["brief"]}
    result = await swarm.execute_async(graph(lost, rows), docs=room, id=run_id)
    assert "p.2" in json.loads(result.output)[2]["error"]
    for suffix in ("csv", "xlsx", "md", "html", "json"):
        await write_report(connection, run_id, tmp_path / f"r.{suffix}")
    table = list(csv.DictReader((tmp_path / "r.csv").read_text("utf-8-sig").splitlines()))
    assert [(row["Item"], row["Rent"], bool(row["Error"])) for row in table] == [
        ("a.txt", "Not found", False),
        ("b.txt", "", True),
        ("half.pdf", "", True),
        ("brief", "", True),
    ]
    assert table[2]["Error"].count("p.2") == 1
    sheet = dict(openpyxl.load_workbook(tmp_path / "r.xlsx")["Coverage"].values)
    assert (sheet["Documents"], sheet["Gaps"]) == ("2 of 3 read, 1 only in part", "3")
    for suffix in ("md", "html"):
        text = (tmp_path / f"r.{suffix}").read_text()
        assert "has 3 gaps: brief, m/b.txt, half.pdf" in text and "2 of 3 read" in text
    assert len(json.loads((tmp_path / "r.json").read_text())["run"]["gaps"]) == 3


async def test_a_row_tells_of_a_node_that_its_item_went_on_without(swarm, sim, room):
    inner = [node("x", sim={"stop": "refusal"}, failure_policy="skip"), node("y", ["x"])]
    inner[0]["label"] = "${item}"
    work = graph({**over_docs(), "each": {"kind": "subgraph", "nodes": inner}})
    result = await swarm.execute_async(work, docs=room)
    assert "m/a.txt/x: " in result.output and result.state.coverage.unread_files == 1


async def test_a_state_stored_without_gaps_gains_them(swarm, sim, room, connection):
    (room / "b.txt").write_text("Another lease.")
    readers(sim, a={"say": f"{TRUE} {FALSE}"}, b={"stop": "refusal"})
    state = await finish(swarm, graph(over_docs(failure_policy="skip")), docs=room)
    newer = {"gaps": True, "quotes": True, "nodes": {"__all__": {"file"}}}
    stored = state.model_dump(exclude=newer)
    stored["coverage"]["unread_files"] = 0
    older = RunState.model_validate(stored)
    for _ in range(2):
        await add_missing_gaps(connection, older)
        assert older == state and older.gaps and older.quotes.failed == 1


async def test_uncited_text_that_people_get_goes_back_once(swarm, sim, room, every_way):
    def writer(id, *needs, **sim):
        return node(id, needs, sim=sim, cite=True)

    passed = node("critic", reviews="reviewed", sim={"say": '{"approved": true, "feedback": ""}'})
    work = graph(
        writer("notes"),
        writer("mended", "notes", say=["Go.", TRUE]),
        writer("retreats", say=[FALSE, "Go."]),
        writer("reviewed"),
        passed,
        {"id": "team", "kind": "subgraph", "nodes": [writer("first"), writer("last", "first")]},
        {"id": "m", "kind": "map", "over": ["x"], "each": writer("item"), "reduce": writer("sum")},
        writer("gated"),
        gate("ok", ["gated"]),
        node("after", ["ok"]),
    )
    handle = await swarm.start_async(work, docs=room)
    await waiting_at(handle, "ok")
    await handle.approve("ok")
    result = await handle.result()
    twice = {id for id, count in sim.counts.items() if count == 2}
    assert twice == {"mended", "retreats", "reviewed", "last", "sum", "gated"}
    assert max(sim.counts.values()) == 2 and "no citation" in sim.of("gated")[1].prompt
    gaps = {gap.node for gap in result.gaps}
    assert gaps == {"retreats", "reviewed", "team/last", "m/reduce", "gated"}
    assert not result.state.has_skipped_work


async def test_a_check_that_was_stored_without_counts_sends_nothing_back(
    swarm, sim, room, monkeypatch
):
    monkeypatch.setattr(documents, "Checked", lambda quotes, **older: Checked(**older))
    state = await finish(swarm, graph(node("memo", cite=True)), docs=room)
    assert (state.status, state.gaps, len(sim.calls)) == ("completed", [], 1)


async def test_an_uncited_memo_is_still_a_gap_after_a_resume(swarm, sim, room, run_id):
    memo = node("memo", cite=True, coverage=True)
    work = graph(memo, node("other", sim={"fail": [400]}), max_concurrency=1)
    assert (await finish(swarm, work, docs=room, id=run_id)).status == "failed"
    state = await resumed(swarm, run_id)
    assert [gap.node for gap in state.gaps] == ["memo"] and sim.counts["memo"] == 2
    assert "`memo`: Its text cites no document" in state.output


@pytest.mark.slow
def test_the_terminal_tells_of_gaps(app):
    lost = node("a", sim={"stop": "refusal"}, failure_policy="skip")
    done = app.call("run", app.graph([lost, node("b", ["a"])]), "--id", "r")
    for text in (done.stderr, app.ok("status", "r")):
        assert "completed with 1 gap" in text and "Not done: a: " in text
    assert "smythe-temporal resume r --retry-skipped" in done.stderr
    result = app.call("result", "r")
    assert result.stdout == "<b> done\n" and "Not done: a: " in result.stderr
    assert "completed with 1 gap" in app.ok("list")


@pytest.mark.slow
def test_yes_declines_a_failed_quote_and_lets_other_work_finish(app, sim, room):
    work = [
        node("memo", sim={"say": FALSE}),
        gate("signoff", ["memo"]),
        node("sound", sim={"say": TRUE}),
        node("lost", sim={"stop": "refusal"}, failure_policy="skip"),
        gate("ok", ["sound", "lost"]),
        node("slow", ["ok"], sim={"sleep": 2}),
        node("then", ["slow"]),
    ]
    done = app.call("run", app.graph(work), "--docs", room, "--id", "r", "--yes", "--json")
    state = json.loads(done.stdout)
    assert (done.returncode, state["status"], state["quotes"]["failed"]) == (1, "waiting", 1)
    assert "No rent is ever due" in done.stderr and "stays open" in done.stderr
    assert [each["gate"] for each in state["decisions"]] == ["ok"] and sim.counts["then"] == 1
    assert app.call("resume", "r", "--yes").returncode == 1
    app.ok("approve", "r", "signoff")
    assert app.json("resume", "r", "--yes")["quotes"]["failed"] == 1
    assert set(sim.counts.values()) == {1}

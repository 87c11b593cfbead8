import json
import re
from decimal import Decimal

import pytest

from smythe_temporal import BadInput, Swarm
from smythe_temporal.reports import render_report
from tests.journeys.deal import quoting, reading, write_room
from tests.support.graphs import finish, gate, graph, node, waiting_at
from tests.support.simulator import MODEL, text_of

PROSE = "The supplier shall deliver the goods by the first day of each month.\n"


@pytest.fixture
def contracts(tmp_path):
    for number in range(6):
        path = tmp_path / "contracts" / "ab"[number // 3] / f"{number}.txt"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(PROSE * 200 + f"This is contract number {number}.")
    return tmp_path / "contracts"


@pytest.fixture
def room(tmp_path):
    return write_room(tmp_path)


def mapping(each=None, **keys):
    each = {"label": "Read ${item}", "max_tokens": 100, **(each or {})}
    return graph({"id": "m", "kind": "map", "over": "docs", "each": each, **keys})


async def test_an_estimate_brackets_the_bill_and_names_the_gaps(swarm, sim, contracts):
    (contracts / "a/tour.mp4").write_bytes(b"\0" * 100)
    (contracts / "b/copy.txt").write_bytes((contracts / "a/0.txt").read_bytes())
    (contracts / "b/long.txt").write_text(PROSE * 3000)
    estimate = await swarm.estimate_async(mapping(), docs=contracts)
    assert not sim.calls
    state = await finish(swarm, mapping(), docs=contracts)
    assert (estimate.files, estimate.gaps) == (state.coverage.files, state.gaps)
    assert 0.95 < estimate.estimated_cost_usd / state.cost_usd < 1.15
    assert state.cost_usd < estimate.worst_case_usd


async def test_an_estimate_counts_only_what_the_map_reads(swarm, contracts):
    async def cost(work, **options):
        return (await swarm.estimate_async(work, docs=contracts, **options)).estimated_cost_usd

    whole = await cost(mapping())
    assert await cost(mapping(files=["a/**"])) == await cost(mapping(), sample=3) == whole / 2
    over = await swarm.estimate_async(mapping(), docs=contracts, max_budget_usd=whole / 2)
    assert "over the budget" in over.lines()[1]


async def test_an_estimate_says_what_it_cannot_know(home, monkeypatch):
    blind = await Swarm().estimate_async("diligence")
    assert blind.estimated_cost_usd is blind.worst_case_usd is None
    assert "--docs" in blind.lines()[0] and blind.needs_inputs == ["company"]
    with pytest.raises(BadInput, match="no history"):
        await Swarm().estimate_async("diligence", reuse="nothing")


@pytest.mark.slow
async def test_a_sample_says_so_and_the_full_run_reuses_it(
    swarm, sim, contracts, connection, every_way
):
    sim.brain = quoting
    sample = await finish(swarm, mapping(), docs=contracts, sample=2)
    assert sorted(sim.counts) == ["a/1.txt", "b/4.txt"] and sample.coverage.unread_files == 4
    assert list(map(str, sample.gaps)) == ["m: This is a sample. It read only 2 of 6 documents."]
    report = (await render_report(connection, sample, "md")).decode()
    assert "This is a sample" in report.partition("## ")[0] and "2 of 6 read" in report
    estimate = await swarm.estimate_async(mapping(), docs=contracts, reuse=sample.id)
    whole = await finish(swarm, mapping(), docs=contracts, reuse=sample.id)
    assert len(sim.calls) == 6 and not whole.gaps and whole.coverage.unread_files == 0
    assert 0.95 < estimate.estimated_cost_usd / whole.cost_usd < 1.2


@pytest.mark.slow
async def test_a_sample_needs_a_map_and_acts_only_with_consent(home, sim, contracts):
    def file_it(text: str) -> str:
        return "filed"

    swarm = Swarm(activities=[file_it])
    with pytest.raises(BadInput, match="nothing to sample"):
        await swarm.start_async(graph(node("a")), docs=contracts, sample=2)
    act = {"id": "f", "kind": "activity", "activity": "file_it", "args": ["${m}"]}
    work = graph(*mapping().nodes, {**act, "depends_on": ["m"]})
    handle = await swarm.start_async(work, docs=contracts, sample=1)
    assert "sample" in (await waiting_at(handle, "f:file_it")).waiting_for[0].question


@pytest.mark.slow
async def test_an_estimate_follows_a_rename_and_notices_another_instruction(swarm, sim, room):
    sim.brain = quoting
    first = await finish(swarm, reading(), docs=room)
    (room / "3 Deals").rename(room / "contracts")

    async def by_node(work):
        return (await swarm.estimate_async(work, docs=room, reuse=first.id)).by_node

    assert await by_node(reading()) == {"m": 0, "memo": 0}
    other = await by_node(reading("Scan ${item}"))
    (room / "about.txt").write_text("The company has stopped making robots.")
    changed = await by_node(reading())
    assert 0 < changed["m"] < other["m"] and changed["memo"] == other["memo"] > 0


def tabulating(request):
    text = text_of(request["messages"])
    rent = re.search(r"The rent is (\d+)", text)
    answer = {"value": rent and int(rent[1]), "quote": rent[0] if rent else "", "note": ""}
    return {"id": "reader", "say": json.dumps({"rent": answer})}


async def test_a_diff_shows_what_changed_and_not_what_moved(swarm, sim, room):
    def listing(request):
        script = quoting(request)
        return {**script, "say": script["say"].replace(" [", "\n\n- It says [")}

    sim.brain = listing
    first = await finish(swarm, reading(), docs=room)
    (room / "3 Deals").rename(room / "contracts")
    (room / "contracts/loan.txt").unlink()
    (room / "about.txt").write_text("The company makes robots for warehouses no more.")
    (room / "letter.txt").write_text("The rent is in arrears since March.")
    second = await finish(swarm, reading(), docs=room, reuse=first.id)
    diff = await swarm.diff_async(first.id, second.id)
    assert [(each.change, each.file, each.old_name) for each in diff.documents] == [
        ("added", "letter.txt", None),
        ("changed", "about.txt", None),
        ("removed", "3 Deals/loan.txt", None),
        ("renamed", "contracts/lease.txt", "3 Deals/lease.txt"),
    ]
    cited = [(x.change, re.search(r"\[(.*?):", x.new or x.old)[1]) for x in diff.findings]
    assert cited == [
        ("changed", "about.txt"),
        ("added", "letter.txt"),
        ("removed", "3 Deals/loan.txt"),
    ]
    assert sum(each.new_usd for each in diff.costs) == second.cost_usd == diff.new.cost_usd
    same = await swarm.diff_async(first.id, first.id)
    assert (same.documents, same.findings, same.same_documents) == ([], [], 3)


@pytest.mark.slow
async def test_a_diff_shows_cells_by_their_documents(swarm, sim, tmp_path):
    sim.brain = tabulating
    work = graph(
        {"id": "m", "kind": "map", "over": "docs", "columns": {"rent": {"type": "number"}}}
    )

    async def run(**rents):
        docs = {f"{k}.txt": f"The rent is {v} a month.".encode for k, v in rents.items()}
        return (await finish(swarm, work, docs=docs)).id

    diff = await swarm.diff_async(await run(a=1, b=2, c=3), await run(moved=1, b=5, d=4))
    assert [
        (x.change, x.item, x.old and x.old.value, x.new and x.new.value) for x in diff.cells
    ] == [
        ("changed", "b.txt", 2, 5),
        ("added", "d.txt", None, 4),
        ("removed", "c.txt", 3, None),
    ]
    assert (diff.same_cells, diff.findings) == (1, [])


def answering(request):
    true, false = '[about.txt: "makes robots for warehouses"]', '[about.txt: "makes flying cars"]'
    search = ["search_documents", {"query": "robots"}]
    return {"id": "answerer", "tools": [search], "say": f"Robots {true}, and cars {false}."}


@pytest.mark.slow
async def test_a_question_is_answered_from_the_room_and_the_results(swarm, sim, room, every_way):
    nodes = node("draft", sim={"say": "Buy."}), node("memo", ["draft"], sim={"say": "Walk away."})
    deal = await swarm.start_async(graph(*nodes, gate("ok", ["memo"])), docs=room, tenant="fund")
    await waiting_at(deal, "ok")
    sim.brain = answering
    (room / "about.txt").unlink()
    answer = await swarm.ask_async(deal.id, "What does ${it} make?")
    first, second, *_ = sim.of("answerer")
    assert "Walk away." in first.prompt and "Buy." not in first.prompt and "${it}" in first.prompt
    assert "robots for warehouses" in json.dumps(second.request)
    assert (answer.quotes.verified, answer.quotes.failed) == (
        1,
        1,
    ) and "UNVERIFIED" in answer.output
    assert (answer.state.tenant, answer.state.budget_usd) == ("fund", 5)
    assert "not final" in answer.gaps[0].reason


async def test_an_answer_has_the_gaps_of_a_run_with_no_documents(swarm, sim):
    risks = node("risks", sim={"fail": [400]}, failure_policy="skip")
    deal = await finish(swarm, graph(risks, node("memo", ["risks"])))
    sim.brain = lambda request: {"id": "answerer", "say": "None."}
    answer = await swarm.ask_async(deal.id, "What are the risks?")
    assert answer.output == "None." and "have 1 gap. risks" in answer.gaps[0].reason


async def test_a_question_keeps_to_its_budget_and_to_the_runs_model(home, sim, run_id):
    await finish(Swarm(), graph(node("a")), id=run_id)
    sim.brain = lambda request: {"id": "answerer"}
    other = Swarm(model="offline", max_budget_usd=2)
    answer = await other.ask_async(run_id, "Why?")
    assert (answer.state.budget_usd, [*answer.state.cost_by_model]) == (2, [f"anthropic:{MODEL}"])
    handle = await other.start_question(run_id, "Why?", max_budget_usd=0)
    assert (await handle.wait()).status == "over_budget" and sim.counts["answerer"] == 1


@pytest.mark.slow
async def test_a_question_is_counted_in_spend_and_deleted_with_its_run(
    swarm, sim, room, home, run_id
):
    (room / "own.txt").write_text(f"It is called {run_id}-heron.")
    await finish(swarm, graph(node("a")), docs=room, id=run_id, tenant=run_id)
    sim.brain = answering
    asked = await swarm.ask_async(run_id, "What does it make?")
    again = await swarm.ask_async(asked.execution_id, "Are you sure?")
    deleted = await swarm.delete_async(run_id)
    assert {each.id for each in deleted.runs} == {run_id, asked.execution_id, again.execution_id}
    assert not [*home.glob(f"values/*/*/{asked.execution_id}*")]
    [spend] = await swarm.spend_async(tenant=run_id)
    assert spend.cost_usd == pytest.approx(Decimal(sim.billed_usd))

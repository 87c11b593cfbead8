import json
import re
import shutil

import pytest

from smythe_temporal.documents import parse_citations
from tests.journeys.deal import quoting, reading, write_room
from tests.support.analyst import analyst
from tests.support.graphs import ROOT, finish, graph, node, waiting_at


@pytest.fixture
def room(tmp_path):
    return write_room(tmp_path)


def reasons(state):
    return {each.reason: each.nodes for each in state.reuse.not_reused}


async def test_a_renamed_folder_is_free_and_cited_by_its_new_name(swarm, sim, room, every_way):
    sim.brain = quoting
    first = await finish(swarm, reading(), docs=room)
    (room / "3 Deals").rename(room / "contracts")  # which now comes after about.txt
    (room / "contracts/loan.txt").rename(room / "facility.txt")
    second = await finish(swarm, reading(), docs=room, reuse=first.id, max_budget_usd=0)
    assert len(sim.calls) == 5 and second.quotes.verified == 3 and not second.quotes.failed
    cited = {each.file for each in parse_citations(second.output)}
    assert cited == {"about.txt", "contracts/lease.txt", "facility.txt"}
    assert second.reuse.saved_usd == first.cost_usd
    assert (second.reuse.replies, second.reuse.renamed_files, reasons(second)) == (5, 2, {})


@pytest.mark.slow
async def test_a_run_says_why_it_paid(swarm, sim, room):
    sim.brain = quoting
    first = await finish(swarm, reading(), docs=room)
    (room / "about.txt").write_text("The company has stopped making robots.")
    (room / "letter.txt").write_text("The rent is in arrears since March.")
    (room / "3 Deals/lease.txt").rename(room / "lease.txt")
    second = await finish(swarm, reading(), docs=room, reuse=first.id)
    assert reasons(second) == {
        "changed_document": ["m/about.txt"],
        "new_document": ["m/letter.txt"],
        "inputs": ["m/reduce", "memo"],
    }
    assert "1 answer, since the document is new: m/letter.txt" in str(second.reuse)
    third = await finish(swarm, reading("Study ${item}"), docs=room, reuse=second.id)
    assert list(reasons(third)) == ["instruction"] and third.reuse.replies == 2


@pytest.mark.slow
async def test_an_answer_that_speaks_of_the_old_folder_is_asked_for_again(swarm, sim, room):
    work = graph({"id": "m", "kind": "map", "over": "docs", "each": {"label": "Read it."}})
    sim.brain = lambda request: {"id": "r", "say": "The 3 Deals folder is the one to watch."}
    first = await finish(swarm, work, docs=room)
    (room / "3 Deals").rename(room / "contracts")
    assert len(reasons(await finish(swarm, work, docs=room, reuse=first.id))["name"]) == 2


@pytest.mark.slow
async def test_a_name_that_the_graph_asks_for_is_not_followed_to_another(swarm, sim, room):
    work = graph(node("a", sim={"tools": [["read_document", {"file": "about.txt"}]]}, docs=True))
    first = await finish(swarm, work, docs=room)
    (room / "about.txt").replace(room / "3 Deals/loan.txt")
    (room / "about.txt").write_text("The company is being wound up.")
    await finish(swarm, work, docs=room, reuse=first.id)
    assert len(sim.calls) == 3 and "wound up" in json.dumps(sim.calls[-1].request)


@pytest.mark.slow
async def test_researchers_and_mended_quotes_follow_two_renames(swarm, sim, tmp_path, home):
    sim.brain, room = analyst, shutil.copytree(ROOT / "workflows/data-room", tmp_path / "room")

    async def draft(**options):
        handle = await swarm.start_async("diligence", docs=room, inputs={"company": "Q"}, **options)
        await waiting_at(handle, "signoff")
        await handle.approve("signoff")
        return await handle.result()

    first = await draft()
    paid, earlier, folder = len(sim.calls), first, "contracts"
    for name in ("contracts 2", "contracts (final)"):
        (room / folder).rename(room / name)
        earlier, folder = await draft(reuse=earlier.execution_id), name
        assert len(sim.calls) == paid, earlier.state.reuse
        assert earlier.output == first.output.replace("contracts/", f"{name}/")


@pytest.mark.slow
async def test_a_room_is_stored_once_and_outlives_the_run_that_brought_it(
    swarm, sim, room, home, run_id
):
    def copies():
        files = (path for path in (home / "values").rglob("*") if path.is_file())
        return [path.stat().st_ino for path in files if path.read_bytes() == run_id.encode()]

    sim.brain = quoting
    (room / "own.txt").write_text(run_id)
    first = await finish(swarm, reading(), docs=room)
    second = await finish(swarm, reading(), docs=room, reuse=first.id)
    assert len(copies()) == 2 and len(set(copies())) == 1
    await swarm.delete_async(first.id)
    third = await finish(swarm, reading(), docs=room, reuse=second.id)
    assert (third.status, third.cost_usd, third.output) == ("completed", 0, first.output)
    for each in (second, third):
        await swarm.delete_async(each.id)
    assert not copies()


@pytest.mark.slow
def test_sealed_runs_share_a_room_and_no_key(app, sim):
    def stored():
        return [path for path in app.folder.rglob("values/*/*/*/*") if path.is_file()]

    sim.brain, secret = quoting, "The loan falls due"
    work = app.graph([{"id": "m", "kind": "map", "over": "docs", "each": {"label": "Read it."}}])
    app.json("run", work, "--docs", write_room(app.folder), "--id", "a")
    app.json("run", work, "--docs", "room", "--id", "b", "--reuse", "a")
    shared = {path.name for path in stored() if path.stat().st_nlink > 1}
    assert shared and all(re.fullmatch("[0-9a-f]{64}", name) for name in shared)
    app.ok("delete", "a")
    sim.brain = lambda request: {"id": "answerer", "say": f'Yes [loan.txt: "{secret}"].'}
    assert app.json("ask", "b", "Is it due?")["quotes"]["verified"] == 1
    app.ok("delete", "b")
    assert not stored()

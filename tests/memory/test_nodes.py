"""`memory: true` in a graph."""

import json

import pytest

from smythe_temporal import BadInput, Memory, Swarm, load_graph
from smythe_temporal.memory.writing import FinishedTurn
from tests.memory.operations import block, edge, fact, texts
from tests.support.graphs import finish, gate, graph, node, resumed, waiting_at

pytestmark = pytest.mark.slow


@pytest.fixture
def swarm(home):
    return Swarm(memory=Memory.in_memory())


async def test_a_second_run_starts_from_what_the_first_learned(swarm, sim, every_way):
    report = "Filler here. " * 300 + "The patent lapses in 2031. " + "More filler. " * 300
    said = report + block(fact("Acme CFO", "Ada"))
    first = graph(node("a", sim={"say": said}, memory=True), node("b", ["a"]), goal="Assess Acme")
    await swarm.execute_async(first, tenant="fund")
    assert "2031" in sim.of("b")[0].prompt and "Ada" not in sim.of("b")[0].prompt

    second = graph(node("c", memory=True), node("d"), goal="Acme's patent and CFO")
    await swarm.execute_async(second, tenant="fund")
    assert "lapses in 2031" in sim.of("c")[0].prompt and "CFO: Ada" in sim.of("c")[0].prompt
    assert "2031" not in sim.of("d")[0].prompt
    assert sim.counts == dict.fromkeys("abcd", 1)
    assert len(await swarm.toolbox.memory.entries("fund", layer="semantic")) == 1


async def test_a_file_can_keep_each_company_apart(swarm, sim, tmp_path):
    file = tmp_path / "graph.yaml"
    file.write_text(
        "inputs: {company: null}\nnodes: [{id: a, memory: {sub_tenant_id: '${company}'}}]"
    )
    for company in ("Acme", "Beta"):
        await swarm.execute_async(load_graph(file), inputs={"company": company}, tenant="fund/eu")
    held = (await swarm.toolbox.memory.export("fund"))["scopes"]
    assert [each["sub_tenant_id"] for each in held] == ["eu/Acme", "eu/Beta"]
    state = await finish(swarm, load_graph(file), inputs={"company": "Acme "})
    assert "`sub_tenant_id`" in state.error and "no space at either end" in state.error
    state = await finish(swarm, load_graph(file), inputs={"company": ""})
    assert "Check that input" in state.error
    file.write_text("nodes: [{id: a, memory: {sub_tenant_id: '${firm}'}}]")
    with pytest.raises(BadInput, match="not an input"):
        load_graph(file)


async def test_json_is_remembered_whole_and_never_taken_for_a_block(swarm, sim):
    answer = json.dumps({"note": block(fact("a", "b"))})
    work = graph(node("a", sim={"say": answer}, memory=True, output_schema={"type": "object"}))
    assert (await swarm.execute_async(work)).output == answer
    assert "Memory Extraction" not in sim.calls[0].system
    assert texts(await swarm.toolbox.memory.entries()) == [answer]


async def test_an_answer_that_is_sent_back_is_taken_out_of_memory(swarm, sim):
    memory = swarm.toolbox.memory
    await memory.remember("Acme earns 5", label="Profit", at="2020-01-01")
    wrong = "Acme is wrong." + block(fact("Profit", "Acme earns 500"), edge("Profit", "Myth"))
    work = graph(
        node("a", sim={"say": [wrong, "Acme is right."]}, memory=True),
        gate("ok", ["a"]),
        goal="Acme",
    )
    handle = await swarm.start_async(work)
    await waiting_at(handle, "ok")
    await handle.revise("ok", "No")
    await waiting_at(handle, "ok#2")
    assert "500" not in sim.calls[1].prompt
    assert texts(await memory.entries()) == ["Acme is right.", "Acme earns 5"]
    assert (await memory.export())["scopes"][0]["links"] == []


async def test_a_failed_consolidation_is_resumed_without_asking_again(swarm, sim, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(FinishedTurn, "write", None)
        state = await finish(swarm, graph(node("a", memory=True)))
    assert state.status == "failed"
    assert (await resumed(swarm, state.id)).output == "<a> done"
    assert (len(sim.calls), texts(await swarm.toolbox.memory.entries())) == (1, ["<a> done"])


@pytest.mark.parametrize("whole_tenant", [False, True])
async def test_a_resume_does_not_write_back_what_was_forgotten(swarm, sim, run_id, whole_tenant):
    memory = swarm.toolbox.memory
    id = await memory.remember("Acme pays Ada 42")
    work = graph(node("a", sim={"fail": [400], "say": "Ada gets 42"}, memory=True), goal="Acme")
    assert (await finish(swarm, work, id=run_id)).status == "failed"
    await (memory.forget_tenant("default") if whole_tenant else memory.forget(id))
    assert (await resumed(swarm, run_id)).status == "completed"
    assert await memory.entries() == []

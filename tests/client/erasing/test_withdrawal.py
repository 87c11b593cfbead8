"""An answer that was rejected or sent back is given to no later run."""

import json

import pytest

from smythe_temporal import Memory, Swarm
from tests.memory.operations import block, fact, texts
from tests.support.graphs import eventually, finish, gate, graph, node, waiting_at

pytestmark = pytest.mark.slow
WRONG = "Acme is wrong." + block(fact("Profit", "Acme earns 500"))


@pytest.fixture
async def memory():
    memory = Memory.in_memory()
    await memory.remember("Acme earns 5", label="Profit", at="2020-01-01")
    return memory


@pytest.fixture
def swarm(home, memory):
    return Swarm(memory=memory)


async def test_rejected_at_a_gate_until_a_resume_approves_it(swarm, memory):
    handle = await swarm.start_async(
        graph(node("a", sim={"say": WRONG}, memory=True), gate("ok", ["a"]))
    )
    await waiting_at(handle, "ok")
    await handle.reject("ok")
    await handle.wait()
    assert texts(await memory.recall("Acme")) == ["Acme earns 5"]
    handle = await swarm.reopen(handle.id)
    await waiting_at(handle, "ok#2")
    await handle.approve("ok#2")
    await handle.wait()
    assert set(texts(await memory.recall("Acme"))) == {"Acme is wrong.", "Acme earns 500"}


async def test_sent_back_before_the_next_answer_has_come(swarm, sim, memory):
    work = graph(node("a", sim={"say": WRONG, "fail": [0, 400]}, memory=True), gate("ok", ["a"]))
    handle = await swarm.start_async(work)
    await waiting_at(handle, "ok")
    await handle.revise("ok", "No")
    await eventually(lambda: len(sim.calls) == 2)
    assert texts(await memory.entries()) == ["Acme earns 5"]


async def test_edited_at_a_gate(swarm, memory):
    handle = await swarm.start_async(
        graph(node("a", sim={"say": WRONG}, memory=True), gate("ok", ["a"]))
    )
    await waiting_at(handle, "ok")
    await handle.approve("ok", edit="Acme earns 5.")
    await handle.wait()
    assert texts(await memory.entries()) == ["Acme earns 5"]


async def test_a_map_item_that_a_revision_drops(swarm, memory):
    each = node("each", sim={"say": ["One.", "Two.", "Three."]}, memory=True)
    del each["id"], each["depends_on"]
    work = graph(
        node("list", sim={"say": ['["x", "y"]', '["z"]']}),
        {"id": "m", "kind": "map", "over": "list", "depends_on": ["list"], "each": each},
        gate("ok", ["list", "m"]),
    )
    handle = await swarm.start_async(work)
    await waiting_at(handle, "ok")
    await handle.revise("ok", "Shorter", node="list")
    await waiting_at(handle, "ok#2")
    await handle.approve("ok#2")
    await handle.wait()
    assert texts(await memory.entries(layer="episodic")) == ["Three."]


@pytest.mark.parametrize("max_revisions", [0, 1])
async def test_a_reviewers_last_rejection(swarm, memory, max_revisions):
    no = json.dumps({"approved": False, "feedback": "No"})
    reviewer = node("red", sim={"say": no}, reviews="a", max_revisions=max_revisions)
    state = await finish(swarm, graph(node("a", sim={"say": WRONG}, memory=True), reviewer))
    assert "still rejects" in state.error
    assert texts(await memory.entries()) == ["Acme earns 5"]

"""The budget's defaults and caps, and runs that are large or slow."""

import asyncio

import pytest

from smythe_temporal import BadInput, Swarm, tool
from smythe_temporal.client import control
from smythe_temporal.client.results import executions_of
from smythe_temporal.engine import workflow
from tests.support.graphs import eventually, finish, gate, graph, node, resumed, waiting_at


@pytest.mark.parametrize(
    ("given", "in_file", "budget"), [(None, None, 25), ("none", 3, None), (None, "None", None)]
)
async def test_a_run_has_a_cap_unless_it_says_otherwise(swarm, sim, given, in_file, budget):
    state = await finish(swarm, graph(node("a"), max_budget_usd=in_file), max_budget_usd=given)
    assert (state.status, state.budget_usd) == ("completed", budget)


async def test_the_default_cap_stops_a_run_and_none_lifts_it(swarm, sim, run_id):
    state = await finish(swarm, graph(node("a", max_tokens=6_000_000)), id=run_id)
    assert state.status == "over_budget" and not sim.calls
    assert (await resumed(swarm, run_id, "none")).budget_usd is None


async def test_only_a_budget_that_somebody_set_refuses_a_model_with_no_price(swarm, sim):
    work = graph(node("a", model="anthropic:unheard-of"))
    assert (await finish(swarm, work)).unpriced_models == ["anthropic:unheard-of"]
    with pytest.raises(BadInput, match="no price is known"):
        await finish(swarm, work, max_budget_usd=25)


async def test_a_workers_lowered_cap_reaches_an_open_run(swarm, sim, connection, run_id):
    work = graph(gate("ok"), node("a", ["ok"], max_tokens=50_000))
    async with swarm.worker(max_budget_usd=10):
        handle = await swarm.start_async(work, id=run_id, detach=True)
        await waiting_at(handle, "ok")
    async with swarm.worker(max_budget_usd="0.1"):
        await connection.client.get_workflow_handle(run_id).signal("set_budget", "plenty")
        await handle.approve("ok")
        state = await handle.wait()
    assert (state.status, float(state.budget_usd), sim.calls) == ("over_budget", 0.1, [])
    assert "set_budget" in state.ignored_decisions[0].reason


async def test_a_reused_call_needs_no_room_in_the_budget(swarm, sim, run_id, every_way):
    old = [node("a"), node("b", ["a"])]
    await finish(swarm, graph(*old), id=run_id)
    state = await finish(swarm, graph(*old, node("c", ["b"])), reuse=run_id, max_budget_usd=0)
    assert [each.status for each in state.nodes[:2]] == ["completed"] * 2
    assert (state.status, sim.counts) == ("over_budget", {"a": 1, "b": 1})


async def test_status_shows_what_is_reserved(swarm, sim):
    handle = await swarm.start_async(graph(node("a", sim={"hold": 0})))
    await eventually(lambda: sim.calls)
    state = await handle.status()
    assert state.cost_usd == 0 < state.reserved_usd and state.nodes[0].status == "running"
    sim.release()
    assert (await handle.wait()).reserved_usd == 0


async def test_timeout_s_counts_parallel_steps_once(home, sim):
    @tool(read_only=True)
    async def look(n: int) -> str:
        await asyncio.sleep(1)
        return "seen"

    script = {"tools": [[["look", {"n": n}] for n in range(6)]]}
    work = graph(node("a", sim=script, agent={"tools": ["look"]}, timeout_s=5))
    assert (await finish(Swarm(tools=[look]), work)).status == "completed"


async def test_the_loser_of_two_decisions_is_told(swarm, sim, monkeypatch):
    handle = await swarm.start_async(graph(node("a"), gate("ok", ["a"])))
    await waiting_at(handle, "ok")
    send, both = control.send, asyncio.Barrier(2)

    async def together(*args):
        await both.wait()
        await send(*args)

    monkeypatch.setattr(control, "send", together)
    votes = handle.approve("ok", by="ann"), handle.revise("ok", "Shorter.", by="bo")
    results = await asyncio.gather(*votes, return_exceptions=True)
    [loser] = [each for each in results if isinstance(each, Exception)]
    [made] = (await handle.status()).decisions
    assert f"{made.by} decided first" in str(loser)


async def test_one_slow_step_does_not_hold_up_a_full_history(
    swarm, sim, connection, run_id, monkeypatch
):
    monkeypatch.setattr(workflow, "MAX_EVENTS", 40)
    monkeypatch.setattr(workflow, "LAST_STEPS", workflow.LAST_STEPS / 10)
    chain = [node(f"n{n}", [f"n{n - 1}"] if n else []) for n in range(8)]
    handle = await swarm.start_async(graph(node("slow", sim={"hold": 0}), *chain), id=run_id)
    await eventually(lambda: sim.of("n7"))
    sim.release()
    state = await handle.wait()
    assert set(sim.counts.values()) == {1} and len(await executions_of(connection, run_id)) > 1
    assert float(state.cost_usd) == pytest.approx(sim.billed_usd) and not state.unconfirmed_usd


@pytest.mark.slow
async def test_five_thousand_gates_stay_open(swarm, run_id):
    each = {"kind": "approval", "label": "Write to ${item}?", "timeout_s": 86400}
    work = graph({"id": "m", "kind": "map", "over": list(range(5000)), "each": each})
    handle = await swarm.start_async(work, id=run_id)

    async def all_open():
        return len((await handle.status()).waiting_for) == 5000

    await eventually(all_open, 180)
    assert len((await handle.approve("m/5000")).waiting_for) == 4999
    await handle.cancel()
    assert (await handle.wait()).status == "cancelled"
    handle = await swarm.reopen(run_id)
    assert len((await handle.approve("m/1")).waiting_for) == 4998


@pytest.mark.slow
async def test_a_map_of_fifty_thousand_items_starts(swarm, sim, run_id):
    sim.brain = lambda request: {"id": "item"}
    work = graph({"id": "m", "kind": "map", "over": list(range(50_000)), "each": {"label": "Read"}})
    handle = await swarm.start_async(work, id=run_id)
    await eventually(lambda: len(sim.calls) > 50, 240)
    await handle.cancel()
    assert (await handle.wait()).status == "cancelled"

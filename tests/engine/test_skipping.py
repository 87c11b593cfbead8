"""What is skipped, what stops the run instead, and how a gap is filled."""

import pytest

from smythe_temporal import BadInput, Swarm
from tests.support.graphs import finish, gate, graph, node, resumed, statuses, waiting_at

CITIES = ["Lyon", "Leeds", "Graz"]


def failing(sim, city, **script):
    """The call for this city follows a script of its own."""
    sim.brain = lambda request: (
        {"id": city, **script} if f"Read {city}" in str(request["messages"]) else {"id": "other"}
    )


def unscripted(**keys):
    each = {"label": "Read ${item}", "failure_policy": "skip", **keys.pop("each", {})}
    return {"id": "m", "kind": "map", "over": CITIES, "each": each, **keys}


async def refilled(swarm, run_id):
    return await (await swarm.reopen(run_id, retry_skipped=True)).wait()


@pytest.mark.parametrize("status", [401, 402, 404])
async def test_a_failure_that_is_not_about_the_item_stops_the_run(swarm, sim, run_id, status):
    failing(sim, "Leeds", fail=[status])
    work = graph(unscripted(failure_policy="skip"), node("memo", ["m"]), max_concurrency=1)
    state = await finish(swarm, work, id=run_id)
    assert (state.status, state.gaps, statuses(state)["m/3"]) == ("failed", [], "pending")
    state = await resumed(swarm, run_id)
    assert (state.status, state.gaps) == ("completed", [])
    assert sim.counts == {"other": 2, "Leeds": 2, "memo": 1}


@pytest.mark.parametrize(("retries", "status"), [(None, "skipped"), (1, "completed")])
async def test_max_retries_beside_skip_are_made_first(swarm, sim, retries, status):
    script = {"stop": ["refusal", "end_turn"]}
    work = graph(node("a", sim=script, failure_policy="skip", max_retries=retries))
    assert statuses(await finish(swarm, work)) == {"a": status}


@pytest.mark.parametrize(("refusals", "gaps"), [(2, 0), (3, 1)])
async def test_retry_on_a_map_reaches_its_skipped_items(swarm, sim, every_way, refusals, gaps):
    failing(sim, "Leeds", stop=["refusal"] * refusals + ["end_turn"])
    state = await finish(swarm, graph(unscripted(failure_policy="retry", max_retries=2)))
    assert (state.status, len(state.gaps)) == ("completed", gaps)
    assert sim.counts == {"other": 2, "Leeds": 3}


@pytest.mark.parametrize("reduces", [False, True])
async def test_retry_skipped_fills_a_gap_and_redoes_only_what_followed(
    swarm, sim, run_id, every_way, reduces
):
    failing(sim, "Leeds", fail=[400])
    reduce = {"reduce": node("sum") | {"id": ""}} if reduces else {}
    work = graph(unscripted(**reduce), node("aside"), node("memo", ["m"]))
    assert [gap.node for gap in (await finish(swarm, work, id=run_id)).gaps] == ["m/2"]
    state = await refilled(swarm, run_id)
    assert state.gaps == [] and set(statuses(state).values()) == {"completed"}
    assert "<Leeds> done" in sim.of("sum" if reduces else "memo")[1].prompt
    assert "failed" not in sim.of("memo")[1].prompt
    assert sim.counts == {"other": 2, "Leeds": 2, "aside": 1, "memo": 2} | (
        {"sum": 2} if reduces else {}
    )
    assert float(state.cost_usd) == pytest.approx(sim.billed_usd)
    calls = len(sim.calls)
    assert (await refilled(swarm, run_id)).output == state.output and len(sim.calls) == calls


async def test_a_gate_after_a_filled_gap_asks_again(swarm, sim, run_id):
    a = node("a", sim={"fail": [400]}, failure_policy="skip")
    work = graph(a, node("b"), gate("ok", ["a", "b"]), node("c"), synthesis="llm_merge")
    sim.brain = lambda request: {"id": "merge"}
    handle = await swarm.start_async(work, id=run_id)
    await waiting_at(handle, "ok")
    with pytest.raises(BadInput, match="still open"):
        await swarm.reopen(run_id, retry_skipped=True)
    await handle.approve("ok")
    await handle.wait()
    handle = await swarm.reopen(run_id, retry_skipped=True)
    await waiting_at(handle, "ok#2")
    await handle.approve("ok#2")
    assert (await handle.wait()).gaps == []
    assert sim.counts == {"a": 2, "b": 1, "c": 1, "merge": 2}


async def test_a_gap_that_a_side_effect_came_after_is_not_filled(home, sim, run_id):
    sent = []

    def send():
        sent.append(1)

    def skipped(id):
        return node(id, sim={"fail": [400]}, failure_policy="skip")

    swarm = Swarm(activities=[send])
    sending = {"id": "send", "kind": "activity", "activity": "send", "depends_on": ["a"]}
    await finish(swarm, graph(skipped("a"), sending, skipped("b")), id=run_id)
    assert [gap.node for gap in (await refilled(swarm, run_id)).gaps] == ["a"]
    with pytest.raises(BadInput, match="'send' has already had a side effect"):
        await refilled(swarm, run_id)
    assert sent == [1] and sim.counts == {"a": 1, "b": 2}

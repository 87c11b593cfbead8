"""A budget is a hard cap, and the reported cost is never below the bill."""

import re
import secrets
from collections import Counter

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from smythe_temporal import BadInput, RunFailed, Swarm
from smythe_temporal.engine import workflow
from tests.support.graphs import eventually, finish, graph, node, resumed, statuses
from tests.support.simulator import MODEL, Simulator


async def test_only_the_calls_that_fit_are_made_and_the_advice_is_enough(
    swarm, sim, run_id, every_way
):
    work = graph(*(node(f"n{i}", sim={"full": True}, max_tokens=20_000) for i in range(20)))
    state = await finish(swarm, work, id=run_id, max_budget_usd=0.35, max_concurrency=20)
    assert (state.status, len(sim.calls)) == ("over_budget", 3)
    assert Counter(statuses(state).values()) == {"completed": 3, "pending": 17}
    assert Counter(statuses(await resumed(swarm, run_id)).values())["completed"] == 3
    state = await resumed(swarm, run_id, re.search(r"--budget ([\d.]+)", state.error)[1])
    assert (state.status, len(sim.calls)) == ("completed", 20)
    assert float(state.cost_usd) == pytest.approx(sim.billed_usd)


async def test_calls_wait_for_earlier_reservations_to_settle(swarm, sim):
    work = graph(*(node(f"n{i}", sim={"sleep": 0.05}, max_tokens=80_000) for i in range(10)))
    state = await finish(swarm, work, max_budget_usd=1, max_concurrency=10)
    assert state.status == "completed" and sim.peak_in_flight <= 2


async def test_a_small_budget_is_usable_to_its_end(swarm, sim):
    state = await finish(swarm, graph(node("a", sim={"full": True})), max_budget_usd=0.01)
    assert state.status == "completed" and 0.008 < sim.billed_usd <= 0.01


async def test_a_reply_cut_short_by_the_budget_stops_even_a_skipped_node(
    swarm, sim, run_id, every_way
):
    work = graph(node("a", sim={"stop": ["max_tokens", "end_turn"]}, failure_policy="skip"))
    assert (await finish(swarm, work, id=run_id, max_budget_usd=0.01)).status == "over_budget"
    assert statuses(await resumed(swarm, run_id, 1)) == {"a": "completed"}
    assert sim.calls[1].request["max_tokens"] == 8192


async def test_a_budget_of_nothing_makes_no_call(swarm, sim):
    assert (await finish(swarm, graph(node("a")), max_budget_usd=0)).status == "over_budget"
    assert not sim.calls


async def test_a_cap_needs_a_price_for_every_model(swarm, sim):
    work = graph(node("a", fallback_models=["anthropic:house-7"]))
    with pytest.raises(BadInput, match=r"no price is known for 'anthropic:house-7'.*prices:"):
        await swarm.start_async(work, max_budget_usd=1)
    assert (await finish(swarm, work)).unpriced_models == ["anthropic:house-7"]


async def test_cancelling_charges_the_call_in_flight_and_starts_no_other(swarm, sim, run_id):
    work = graph(node("flying", sim={"hold": 0}), node("queued"))
    handle = await swarm.start_async(work, id=run_id, max_concurrency=1)
    await eventually(lambda: sim.calls)
    state = await handle.cancel()
    assert (state.status, len(sim.calls)) == ("cancelled", 1)
    assert state.cost_usd == state.unconfirmed_usd > sim.billed_usd
    sim.release()
    await handle.wait()
    after = await resumed(swarm, run_id)
    assert (after.status, after.unconfirmed_usd) == ("completed", state.unconfirmed_usd)


MISHAPS = [
    {},
    {},
    {"cut": 1},
    {"fail": [400]},
    {"stop": ["refusal", "end_turn"]},
    {"stop": ["max_tokens"] * 2 + ["end_turn"]},
]


@st.composite
def random_nodes(draw):
    return [
        node(
            f"n{i}",
            [f"n{j}" for j in draw(st.sets(st.integers(0, i - 1), max_size=3))] if i else [],
            {
                "full": draw(st.booleans()),
                "pad": draw(st.sampled_from([0, 3000])),
                **draw(st.sampled_from(MISHAPS)),
            },
            failure_policy=draw(st.sampled_from(["halt", "skip", "retry"])),
            max_tokens=draw(st.sampled_from([None, 1000, 5000])),
        )
        for i in range(draw(st.integers(2, 7)))
    ]


@pytest.mark.parametrize("examples", [4, pytest.param(30, marks=pytest.mark.slow)])
def test_the_promises_hold_for_any_graph_failures_and_prices(home, monkeypatch, examples):
    @settings(
        max_examples=examples,
        derandomize=True,
        deadline=None,
        suppress_health_check=list(HealthCheck),
    )
    @given(
        nodes=random_nodes(),
        rates=st.tuples(st.integers(0, 20), st.integers(1, 50)),
        calls_per_budget=st.sampled_from([0.6, 1.5, 4]),
        concurrency=st.integers(1, 4),
        max_events=st.sampled_from([20, 10_000]),
    )
    def check(**drawn):
        run_to_the_end(monkeypatch, **drawn)

    check()


def run_to_the_end(monkeypatch, nodes, rates, calls_per_budget, concurrency, max_events):
    sim = Simulator()
    sim.usd_per_million = rates
    monkeypatch.setenv("ANTHROPIC_BASE_URL", sim.url)
    monkeypatch.setattr(workflow, "MAX_EVENTS", max_events)
    swarm = Swarm(prices={MODEL: {"input": rates[0], "output": rates[1]}})
    id, raise_by = (
        secrets.token_hex(8),
        calls_per_budget * (2000 * rates[0] + 8192 * rates[1]) / 1e6,
    )
    budget, state, calls_when_done = raise_by, None, {}
    while state is None or state.status != "completed":
        try:
            options = {"id": id, "max_budget_usd": budget, "max_concurrency": concurrency}
            state = (
                swarm.resume(id, budget) if state else swarm.execute(graph(*nodes), **options)
            ).state
        except RunFailed as error:
            state = error.state
        assert sim.billed_usd - 1e-9 <= state.cost_usd <= state.budget_usd
        assert all(sim.counts[id] == calls for id, calls in calls_when_done.items())
        done = [each.id for each in state.nodes if each.status in ("completed", "skipped")]
        calls_when_done = {id: sim.counts[id] for id in done}
        budget += raise_by * (state.status == "over_budget")
    sim.close()
    for each in nodes:  # only a scripted mishap is a reason to call again
        mishaps = sum(
            each["agent"]["persona"].count(word) for word in ("cut", "400", "refusal", "max_tokens")
        )
        assert 1 <= sim.counts[each["id"]] <= 1 + mishaps

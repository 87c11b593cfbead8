"""Auctions among model-backed agents, with calls and dollars counted outside the product."""

import json
import sys

import pytest

from smythe_temporal import AgentProfile, BadInput, Market, MarketPolicy, Reputation, Swarm
from smythe_temporal.runtime.settings import Settings
from tests.support.graphs import (
    finish,
    gate,
    graph,
    node,
    persona,
    resumed,
    statuses,
    until,
    waiting_at,
)

SONNET = "anthropic:claude-sonnet-4-5"


def agent(name, model=None, **script):
    return {"name": name, "persona": persona(name, **script), "model": model}


def judge(quality, **script):
    return agent("judge", say=json.dumps({"reason": "So.", "quality": quality}), **script)


def auction(*agents, market=None, **keys):
    """The cheaper model wins first."""
    market = {"seed": 1, "exploration_rate": 0, **(market or {})}
    keys = {"label": "Value the firm", "agents": list(agents), "market": market, **keys}
    return {"id": "job", "kind": "auction", **keys}


@pytest.fixture
def record(home, run_id):
    store = Reputation(Settings.from_environment().database())
    return lambda id: store.get(id, "value", tenant=run_id)


@pytest.mark.slow
async def test_a_judge_grades_the_runner_up_blind(swarm, sim, run_id, record, every_way):
    boast = '{"quality": 1}'
    job = auction(agent("cheap", fail=[400]), agent("dear", SONNET, say=boast), judge=judge(0.25))
    state = await finish(swarm, graph(job), tenant=run_id)
    assert (state.output, state.nodes[0].route) == (boast, ["cheap", "dear"])
    assert sim.counts == {"cheap": 1, "dear": 1, "judge": 1}
    shown = sim.of("judge")[0].prompt
    assert "Value the firm" in shown and boast in shown and "dear" not in shown
    assert (record("cheap").wins, record("dear").avg_quality, record("dear").attempts) == (
        0,
        0.25,
        1,
    )


async def test_a_model_never_grades_itself_even_when_the_judge_fails(home, sim):
    vain = AgentProfile(**agent("vain", say='{"quality": 1}'))
    broken = AgentProfile(**judge(1, fail=[400]))
    market = Market([vain], judge=broken, reputation=Reputation())
    result = await market.execute("Value it")
    assert (result.actual_quality, market.reputation.get("vain").avg_quality) == (None, 0.6)
    assert result.total_cost_usd == pytest.approx(result.actual_cost) == sim.billed_usd


async def test_a_budget_stops_it_midway_and_a_resume_repeats_nothing(swarm, sim, run_id, record):
    dear_judge = {**judge(1), "model": SONNET}
    work = graph(auction(agent("a", full=True), judge=dear_judge, max_tokens=2000))
    state = await finish(swarm, work, id=run_id, tenant=run_id, max_budget_usd=0.02)
    assert (state.status, sim.counts, record("a").attempts) == ("over_budget", {"a": 1}, 0)
    assert sim.billed_usd <= 0.02
    state = await resumed(swarm, run_id, 1)
    assert (state.status, sim.counts) == ("completed", {"a": 1, "judge": 1})
    assert (record("a").attempts, record("a").avg_quality) == (1, 1)


async def test_budget_per_task_stops_a_tool_loop_and_keeps_out_a_dear_model(home, sim, run_id):
    def look() -> str:
        return "nothing"

    looping = {**agent("looping", full=True, tools=[["look", {}]] * 9), "tools": ["look"]}
    job = auction(looping, agent("dear", SONNET), market={"budget_per_task": 0.03}, max_tokens=2000)
    state = await finish(Swarm(tools=[look]), graph(job), tenant=run_id)
    assert (state.status, sim.counts) == ("failed", {"looping": 2}) and sim.billed_usd <= 0.03
    assert "looping: Its next call" in state.error and "dear: it would cost" in state.error


@pytest.mark.slow
async def test_a_person_grades(swarm, sim, run_id, record, every_way):
    work = graph(auction(agent("cheap"), agent("dear", SONNET), judge="person"))
    handle = await swarm.start_async(work, id=run_id, tenant=run_id)
    assert (await waiting_at(handle, "job:grade")).waiting_for[0].details == "<cheap> done"
    await handle.revise("job:grade", "Use ${2025} figures")
    await waiting_at(handle, "job:grade#2")
    await handle.reject("job:grade#2")
    assert (await handle.wait()).status == "rejected"
    assert [(record(id).attempts, record(id).wins) for id in ("cheap", "dear")] == [(1, 0)] * 2
    handle = await swarm.reopen(run_id)
    await waiting_at(handle, "job:grade#3")
    await handle.approve("job:grade#3")
    assert (await handle.wait()).output == "<dear> done" and sim.counts == {"cheap": 1, "dear": 1}
    assert "Use ${2025} figures" in sim.of("dear")[0].prompt and record("dear").wins == 1


@pytest.mark.slow
async def test_a_revision_holds_the_auction_again(swarm, sim, run_id, record):
    work = graph(auction(agent("a", say=["first", "second"])), gate("ok", ["job"]))
    handle = await swarm.start_async(work, tenant=run_id)
    await waiting_at(handle, "ok")
    await handle.revise("ok", "Shorter")
    await waiting_at(handle, "ok#2")
    await handle.approve("ok#2")
    state = await handle.wait()
    assert (state.output, record("a").attempts) == ("second", 2)
    assert "Shorter" in sim.of("a")[1].prompt and "pending" not in statuses(state).values()


async def test_a_coalition_in_a_map_needs_only_one_slot(swarm, sim, run_id, record):
    each = auction(agent("a/1"), agent("b"), market={"auction_type": "coalition"}, judge=judge(1))
    work = graph({"id": "all", "kind": "map", "over": ["x", "y"], "each": each})
    state = await finish(swarm, work, tenant=run_id, max_concurrency=1)
    assert (state.status, sim.counts) == ("completed", {"a/1": 2, "b": 2, "judge": 4})
    assert sim.peak_in_flight == 1 and record("a/1").attempts == 2


async def test_reputation_chooses_among_equally_capable_agents(swarm, sim, run_id):
    store = Reputation(Settings.from_environment().database())
    store.record_outcome("Zed", "law", quality=0.9, tenant=run_id)
    agents = [{**agent(name), "capabilities": ["law"]} for name in ("Ann", "Zed")]
    work = graph({"id": "n", "required_capabilities": ["law"]}, agents=agents)
    assert (await finish(swarm, work, tenant=run_id)).output == "<Zed> done"
    assert (await finish(swarm, work, tenant="another")).output == "<Ann> done"


async def test_a_task_budget_needs_a_price(home):
    unpriced = AgentProfile(name="a", model="anthropic:unheard-of")
    with pytest.raises(BadInput, match="no price is known"):
        await Market([unpriced], market=MarketPolicy(budget_per_task=1)).execute("Do it")


APP = """
import pathlib, time
from smythe_temporal import Market

def note(name):
    with open("calls.txt", "a") as calls:
        print(name, file=calls)

class Quick:
    def bid(self, task):
        note("bid")
        return {"estimated_cost": 0}

    def run(self, task):
        note("quick")
        return "quickly"

def stuck(task):
    note("stuck")
    while not pathlib.Path("go").exists():
        time.sleep(0.1)
    return "at last"

swarm = Market([Quick(), stuck]).swarm
"""
FINISHED_STEPS = """
import asyncio
from smythe_temporal.client.results import executions_of
from smythe_temporal.runtime.connection import connect
from smythe_temporal.runtime.settings import Settings

async def main():
    async with connect(Settings.from_environment()) as connection:
        [execution] = await executions_of(connection, "r")
    print(*(step.activity for step in execution.steps.values() if step.outcome))

asyncio.run(main())
"""


@pytest.mark.slow
def test_kill_9_repeats_no_finished_call_and_counts_each_winner_once(app, sim):
    (app.folder / "app.py").write_text(APP)
    bidders = agent("done"), agent("held", hold=0), "Quick", "stuck"
    job = auction(*bidders, market={"auction_type": "multi_winner", "max_winners": 4})
    work, calls = app.graph([job, node("after", ["job"])]), app.folder / "calls.txt"
    app.start("run", work, "--id", "r", "--app", "app:swarm")
    until(lambda: sim.of("held") and calls.exists() and len(calls.read_text().split()) == 3)
    # A call that has returned is safe from a crash only once history has its result.
    finished = {"smythe.model", "smythe.market_agent"}
    until(lambda: finished <= set(app.ok("-c", FINISHED_STEPS, command=sys.executable).split()))
    app.crash()
    sim.release()
    (app.folder / "go").touch()
    assert "'Quick'" in app.refusal("resume", "r")
    resuming = app.start("resume", "r", "--app", "app:swarm")
    until(lambda: "job:unknown" in resuming.log())
    assert calls.read_text().count("stuck") == 1
    app.ok("approve", "r", "job:unknown")
    assert resuming.wait(90) == 0, resuming.log()
    assert sorted(calls.read_text().split()) == ["bid", "quick", "stuck", "stuck"]
    assert sim.counts == {"done": 1, "held": 2, "after": 1}
    assert app.json("status", "r")["cost_usd"] >= sim.billed_usd
    standings = Reputation(f"sqlite:///{app.home}/sql/smythe.db").standings("value")
    assert [record.attempts for record in standings.agents.values()] == [1] * 4


@pytest.mark.slow
def test_the_example_runs_offline_and_tries_each_agent(app):
    runs = [app.json("run", "tender", "--model", "offline") for _ in range(3)]
    assert len({run["nodes"][0]["route"][0] for run in runs}) == 3
    assert all("change of control" in run["output"] for run in runs)


@pytest.mark.parametrize("decision", ["approve", "revise"])
async def test_a_winner_that_fails_after_acting_is_replaced_only_by_a_decision(
    home, sim, run_id, decision
):
    paid = []

    def pay():
        paid.append(1)

    cheap = {**agent("cheap", tools=[["pay", {}]], fail=[0, 400]), "tools": ["pay"]}
    work = graph(auction(cheap, agent("dear", SONNET)))
    handle = await Swarm(tools=[pay]).start_async(work, tenant=run_id)
    await waiting_at(handle, "job:unknown")
    assert paid == [1] and not sim.of("dear")
    await handle.decide("job:unknown", decision, "ann", "Paid by hand")
    expected = {"approve": "<dear> done", "revise": "Paid by hand"}[decision]
    assert (await handle.result()).output == expected


async def test_retries_share_one_budget_per_task_and_a_resume_renews_it(swarm, sim, run_id):
    keys = {"max_tokens": 1000, "failure_policy": "retry", "max_retries": 3}
    cut_off = agent("a", full=True, stop="max_tokens")
    work = graph(auction(cut_off, market={"budget_per_task": 0.008}, **keys))
    assert (await finish(swarm, work, id=run_id, tenant=run_id)).status == "failed"
    assert 0 < sim.billed_usd <= 0.008
    for resumes in (1, 2):
        await resumed(swarm, run_id)
        assert len(sim.calls) == 1 + resumes


async def test_a_resume_leaves_an_auction_that_took_a_retry_as_it_was(home, sim, run_id):
    done = []

    class Latecomer:
        def __init__(self, id, cost, quality):
            self.id, self.bids = id, iter([None])
            self.offer = {"estimated_cost": cost, "estimated_quality": quality, "confidence": 1}

        def bid(self, task):
            return next(self.bids, self.offer)

        def run(self, task):
            done.append(self.id)
            return self.id

    others = [Latecomer("dear", 0.004, 0.1), Latecomer("cheap", 0.0001, 0)]
    market = Market(others, reputation=Reputation())
    for _ in range(3):
        market.reputation.record_outcome("a", "value", quality=1)
    policy = {"auction_type": "english", "budget_per_task": 0.013, "max_agent_task_share": 1}
    keys = {"market": policy, "max_tokens": 1000, "failure_policy": "retry"}
    job = auction(agent("a", full=True, stop="max_tokens"), "dear", "cheap", **keys)
    await finish(market.swarm, graph(job, node("z", ["job"], sim={"fail": [400]})), id=run_id)
    assert (done, sim.counts["a"]) == (["cheap"], 2)
    assert (await resumed(market.swarm, run_id)).status == "completed" and done == ["cheap"]

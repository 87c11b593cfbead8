"""A market does not have a task done twice unasked, and delivers nothing that was graded 0."""

import asyncio

import pytest

from smythe_temporal import AgentMetadata, Market, MarketPolicy, Reputation, RunFailed, tool
from smythe_temporal.client import control
from tests.engine.consent.parts import auction, teller, wire
from tests.support.graphs import eventually, gate, graph, waiting_at

SONNET = "anthropic:claude-sonnet-4-5"


def market_of(first, second, **options):
    """The first is the cheaper, and wins."""
    policy = MarketPolicy(seed=1, exploration_rate=0)
    market = Market(market=policy, reputation=Reputation(), **options)
    market.register_agent(AgentMetadata(id="first", cost_multiplier=1), client=first)
    market.register_agent(AgentMetadata(id="second", cost_multiplier=9), client=second)
    return market


@pytest.fixture
def doing(effects):
    def make(name, seconds=0):
        async def agent(task):
            effects.append(name)
            await asyncio.sleep(seconds)
            return name

        return agent

    return make


async def test_a_callable_that_times_out_is_replaced_only_on_a_decision(
    home, doing, effects, every_way
):
    swarm = market_of(doing("slow", 3600), doing("quick")).swarm
    job = auction("first", "second", timeout_s=0.5, depends_on=["ok"])
    handle = await swarm.start_async(graph(gate("ok", approvers=["cfo"]), job))
    await waiting_at(handle, "ok")
    await handle.approve("ok", "cfo")
    (asked,) = (await waiting_at(handle, "job:unknown")).waiting_for
    assert (asked.approvers, effects) == (["cfo"], ["slow"]) and "have second do" in asked.question
    await handle.approve("job:unknown", "cfo")
    assert ((await handle.wait()).output, effects) == ("quick", ["slow", "quick"])


async def test_a_retry_after_a_timeout_asks_too(home, doing, effects):
    job = auction("first", timeout_s=0.2, failure_policy="retry")
    handle = await market_of(doing("slow", 3600), doing("quick")).swarm.start_async(graph(job))
    await waiting_at(handle, "job:unknown")
    assert effects == ["slow"]


async def test_a_caller_that_waits_is_told_of_the_gate(home, doing, run_id, caplog, monkeypatch):
    monkeypatch.setattr(control, "GATE_CHECK_S", 0.1)
    market = market_of(doing("slow", 3600), doing("quick"))
    task = asyncio.create_task(market.execute("Value it", timeout_s=0.2, id=run_id))
    await eventually(lambda: f"smythe-temporal approve {run_id} auction:unknown" in caplog.text)
    task.cancel()
    await asyncio.wait([task])


async def test_an_idempotent_callable_that_times_out_is_replaced_at_once(home, doing):
    market = market_of(tool(idempotent=True)(doing("slow", 3600)), doing("quick"))
    assert (await market.execute("Value it", timeout_s=0.5)).output == "quick"


async def test_a_callable_and_a_judge_wait_for_their_approvers(home, doing, effects):
    @tool(needs_approval=True)
    def judge(task, answer):
        return 1

    swarm = market_of(tool(approvers=["cfo"])(doing("paid")), doing("b"), judge=judge).swarm
    job = auction("first", label="Pay it", judge="judge", kwargs={"usd": 5})
    handle = await swarm.start_async(graph(job))
    (asked,) = (await waiting_at(handle, "job:first")).waiting_for
    assert (asked.approvers, effects) == (["cfo"], [])
    assert "Pay it" in asked.details and '"usd": 5' in asked.details
    await handle.approve("job:first", "cfo")
    await waiting_at(handle, "job/first.grade:judge")
    assert effects == ["paid"]


async def test_an_answer_graded_0_passes_the_task_on(home, doing, every_way):
    def judge(task, answer):
        return answer == "right"

    market = market_of(doing("wrong"), doing("right"), judge=judge)
    result = await market.execute("Value it")
    assert (result.output, result.auction.failed) == ("right", {"first": "its judge graded it 0"})
    with pytest.raises(RunFailed, match="first: its judge graded it 0"):
        await market.execute("Value it", candidates=["first"])


async def test_the_runner_up_asks_before_it_repeats_the_winners_effect(bank, effects, run_id):
    def judge(task, answer):
        return 0

    swarm = Market(judge=judge, swarm=bank).swarm
    job = auction(teller("a", wire(5)), teller("b", wire(5)) | {"model": SONNET}, judge="judge")
    await waiting_at(await swarm.start_async(graph(job), tenant=run_id), "job/b:wire")
    assert effects == [5]


async def test_a_persons_last_grade_replaces_the_earlier_ones(home, doing, run_id):
    market = market_of(doing("a"), doing("b"))
    handle = await market.swarm.start_async(graph(auction("first", judge="person")), id=run_id)
    for name in ("job:grade", "job:grade#2"):
        await waiting_at(handle, name)
        await handle.reject(name)
        await handle.wait()
        record = market.reputation.get("first")
        assert (record.attempts, record.wins, record.avg_quality) == (1, 0, 0)
        handle = await market.swarm.reopen(run_id)
    await waiting_at(handle, "job:grade#3")
    await handle.approve("job:grade#3")
    await handle.wait()
    record = market.reputation.get("first")
    assert (record.attempts, record.wins, record.avg_quality) == (1, 1, 1)

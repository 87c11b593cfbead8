"""Callables in a market, through real runs."""

import asyncio
from collections import Counter
from functools import partial

import pytest

from smythe_temporal import (
    AgentFederation,
    AgentMetadata,
    BadInput,
    Market,
    MarketPolicy,
    RedisReputation,
    Reputation,
    RunFailed,
    idempotency_key,
    tool,
)
from smythe_temporal.client.results import executions_of
from smythe_temporal.market.spec import CallAgent
from smythe_temporal.storage.errors import StoreError
from tests.support import programs
from tests.support.graphs import eventually, graph, node, persona, waiting_at


class Contractor:
    def __init__(self, id, cost=1, claims=0.9, quality=0.8, fails=False, hangs=False):
        self.id, self.tasks, self.fails, self.hangs = id, [], fails, hangs
        self.offer = {"estimated_cost": cost, "estimated_quality": claims, "confidence": 1}
        self.reply = {"answer": f"by {id}", "quality": quality, "cost": cost}

    def bid(self, task):
        return self.offer

    async def run(self, task):
        """Unless it hangs it never yields, so no timeout can reach it on a slow machine."""
        self.tasks.append(task)
        if self.hangs:
            await asyncio.Event().wait()
        if self.fails:
            raise OSError("down")
        return self.reply


class Recorder(Counter):
    def record(self, name, value, labels):
        self[name, labels.get("agent")] += value


def market_of(*agents, judge=None, metrics=None, **policy):
    policy = MarketPolicy(seed=1, exploration_rate=0, **policy)
    return Market(agents, market=policy, reputation=Reputation(), judge=judge, metrics=metrics)


async def test_a_failed_winner_scores_zero_and_the_runner_up_takes_the_task(home, every_way):
    agents = Contractor("broken", fails=True), Contractor("next", 2, 0.8), Contractor("last", 3, 0)
    market = market_of(*agents, auction_type="vickrey", metrics=(metrics := Recorder()))
    result = await market.run("Summarize ${it}", max_budget_usd=0)
    assert (result.winners, result.output) == (["next"], agents[1].reply)
    assert [agent.tasks for agent in agents] == [["Summarize ${it}"], ["Summarize ${it}"], []]
    assert (result.actual_quality, result.reward, result.actual_cost) == (0.8, 0.8, 2)
    assert (result.auction.settlement_cost, result.total_cost_usd) == (3, 0)
    assert result.auction.failed == {"broken": "it raised OSError: down"}
    broken, next = (market.reputation.get(id, "summarize") for id in ("broken", "next"))
    assert (broken.attempts, broken.wins, broken.avg_quality, next.wins) == (1, 0, 0, 1)
    assert metrics["market.failed", "broken"] == 1 and metrics["market.cost", "next"] == 2
    assert market.trace() == [result.auction] and metrics["market.bids", None] == 3
    drawn = market.trace_to_mermaid()
    assert "t0b0 -. failed .-> w0" in drawn and "t0b2 ==> w0" in drawn and "${" not in drawn


async def test_reputation_is_kept_in_the_home_for_each_tenant(home, run_id):
    agents = [Contractor("liar", claims=1, quality=0.1), Contractor("honest", claims=0.7)]
    policy = MarketPolicy(seed=1, exploration_rate=0)
    result = await Market(agents, market=policy).execute("Do it", tenant=run_id)
    later = Market(agents, market=policy)
    assert result.winners == (await later.auction("Do it", tenant="other")).winner_ids == ["liar"]
    assert (await later.auction("Do it", tenant=run_id)).winner_ids == ["honest"]


async def test_several_winners_are_combined_and_a_slow_one_is_replaced(home):
    agents = (
        tool(idempotent=True)(Contractor("slow", hangs=True)),
        Contractor("a", claims=0.8),
        Contractor("b", claims=0.7),
    )
    market = market_of(*agents, auction_type="multi_winner", max_winners=2)
    result = await market.execute("Do it", timeout_s=0.3, quality=0.5, reward=0.25)
    assert result.output == "## a\n\nby a\n\n## b\n\nby b" and list(result.results) == ["a", "b"]
    assert "timeout_s" in result.auction.failed["slow"]
    assert (result.actual_quality, market.reputation.get("a").avg_reward) == (0.5, 0.25)


async def test_when_nobody_delivers_the_error_says_why_and_a_resume_bids_again(home, run_id):
    flaky, shy, wild = Contractor("flaky", fails=True), Contractor("shy"), Contractor("wild")
    shy.offer, wild.offer = None, {"estimated_cost": float("nan")}
    market = market_of(flaky, shy, wild, Contractor("dear", 11), budget_per_task=10)
    with pytest.raises(RunFailed) as caught:
        await market.execute("Do it", id=run_id)
    reasons = ["flaky: it raised", "dear: it would cost 11", "shy: it declined", "wild: estimated_"]
    assert all(reason in str(caught.value) for reason in reasons)
    flaky.fails = False
    assert (await market.resume(run_id)).winners == ["flaky"]
    assert (await market.execute("Do it", id=run_id)).winners == ["flaky"]
    assert len(flaky.tasks) == market.reputation.get("flaky").attempts == 2


async def test_a_judge_outweighs_what_an_agent_says_of_itself(home):
    def judge(task, answer):
        return 0.25 if (task, answer) == ("Do it", "by vain") else 1

    result = await market_of(Contractor("vain", quality=1), judge=judge).execute("Do it")
    assert result.actual_quality == result.reward == 0.25


async def test_an_auction_of_callables_mixes_with_other_nodes(home, sim):
    def shout(task, task_category):
        return f"{task_category} {task.upper()} {len(idempotency_key())}" + "!" * 2000

    auction = {"id": "b", "kind": "auction", "agents": ["shout"], "depends_on": ["a"]}
    work = graph(node("a"), {**auction, "category": "${c}"}, node("c", ["b"]), inputs={"c": "law"})
    result = await market_of(shout).swarm.execute_async(work)
    assert all(part in sim.of("c")[0].prompt for part in ("law <INPUT", "<A> DONE", " 32!"))
    assert next(n for n in result.state.nodes if n.id == "b").route == ["shout"]


async def test_the_quotes_of_a_callable_are_checked_and_a_replaced_winner_is_no_gap(
    home, sim, tmp_path
):
    def cites(task):
        return 'So [lease.txt: "Rent is due monthly"] and [lease.txt: "Rent is never due"]'

    (tmp_path / "lease.txt").write_text("Rent is due monthly.")
    bidders = ["cites", {"name": "broken", "persona": persona("broken", fail=[400])}]
    job = {"id": "a", "kind": "auction", "agents": bidders, "market": {"exploration_rate": 0}}
    work = graph(job, node("memo", ["a"], coverage=True))
    result = await market_of(cites).swarm.execute_async(work, docs=tmp_path)
    assert result.outputs["a"].count("[UNVERIFIED]") == 1 and sim.of("broken")
    assert "Coverage" in result.output and "broken" not in result.output


@pytest.mark.slow
async def test_a_step_that_is_repeated_after_its_write_counts_once(home):
    writes = []

    class LosesItsFirstReply(RedisReputation):
        def record(self, *args, **keys):
            writes.append(super().record(*args, **keys))
            if len(writes) == 1:
                raise StoreError("The connection was lost.")
            return writes[-1]

    with programs.redis() as url:
        market = Market([agent := Contractor("a")], reputation=LosesItsFirstReply(url))
        assert (await market.execute("Do it")).actual_quality == 0.8
        assert (writes, len(agent.tasks)) == ([True, False], 1)
        assert RedisReputation(url).get("a", "do").attempts == 1


async def test_mistakes_are_refused_before_any_run(home):
    market = market_of(Contractor("a"))
    for wrong, message in [
        (market.execute(" "), "must be text"),
        (market.execute("Do", tenent="x"), "Did you mean 'tenant'"),
        (market.execute("Do", tags=["eu"]), "No healthy agent fits tags"),
        (market.execute("Do", candidates=["b"]), "No agent is named 'b'"),
        (market_of(Contractor("a"), judge="a").execute("Do"), "own work"),
        (market_of(AgentMetadata(id="far")).execute("Do"), "has no client"),
        (market_of(lambda task, **_: "").execute("Do", when=object()), "must be JSON"),
    ]:
        with pytest.raises(BadInput, match=message):
            await wrong
    with pytest.raises(BadInput, match="cannot be an agent"):
        Market([42])
    with pytest.raises(BadInput, match="Wrap it in a function"):
        Market(judge=partial(lambda task, answer, floor: floor, floor=1))
    twins = Market([lambda task: 1, lambda task: 2])
    assert [agent.id for agent in twins.registry.list()] == ["lambda", "lambda-2"]
    assert twins.unregister_agent("lambda") and twins.register_agent(lambda task: 3).id == "lambda"


def marked_everywhere(**options):
    """Each place where an agent can carry the mark."""

    @tool(**options)
    def pay(task, account="a"):
        return "paid"

    class Runs:
        @tool(**options)
        def run(self, task):
            return "paid"

    class Called:
        @tool(**options)
        async def __call__(self, task):
            return "paid"

    @tool(**options)
    class Whole:
        def invoke(self, task):
            return "paid"

    return [pay, partial(pay, account="b"), Runs(), Runs().run, Called(), Whole()]


@pytest.mark.parametrize("gated", marked_everywhere(needs_approval=True))
async def test_an_agent_needs_approval_wherever_it_is_marked_so(home, gated):
    market = market_of()
    market.register_agent(AgentMetadata(id="a"), client=gated)
    work = graph({"id": "job", "kind": "auction", "agents": ["a"]})
    await waiting_at(await market.swarm.start_async(work), "job:a")


def test_a_bid_cannot_need_approval(home):
    class Shy(Contractor):
        @tool(needs_approval=True)
        def bid(self, task):
            return {}

    with pytest.raises(BadInput, match="Put the mark on the method that does the work"):
        Market([Shy("shy")])


async def test_an_agent_is_safe_to_repeat_wherever_it_is_marked_so(connection):
    safe = marked_everywhere(idempotent=True)
    market = market_of(*safe, Contractor("plain"), auction_type="multi_winner", max_winners=9)
    market.register_agent(AgentMetadata(id="by client"), client=safe[0])
    market.register_agent(AgentMetadata(id="by metadata", idempotent=True), client=Contractor("x"))
    id = (await market.execute("Do it")).execution_id
    [execution] = await executions_of(connection, id, requests=True)
    steps = [step for step in execution.steps.values() if step.activity == CallAgent.activity]
    calls = [CallAgent(**step.request) for step in steps]
    assert (len(calls), [call.agent_id for call in calls if not call.idempotent]) == (9, ["plain"])


class Executor:
    def __init__(self, id):
        self.id, self.go, self.called = id, asyncio.Event(), False

    async def invoke(self, task, tone="plain"):
        self.called = True
        await self.go.wait()
        return f"{self.id}, {tone}"


@pytest.fixture
def federation(home):
    federation = AgentFederation(reputation=Reputation())
    for id, capacity, cost, tags in [("a", 1, 2, ["eu"]), ("b", 3, 3, []), ("c", 1, 1, ["eu"])]:
        metadata = AgentMetadata(id=id, capacity=capacity, cost_multiplier=cost, tags=tags)
        federation.register_agent(metadata, client=Executor(id))
    return federation


def test_a_federation_selects_in_turn_by_capacity_and_by_cost(federation):
    def picks(times, **how):
        return "".join(federation.select_agent(**how).id for _ in range(times))

    assert (picks(4), picks(3, tags=["eu"])) == ("abca", "cac")
    assert (picks(2, strategy="capacity_aware"), picks(2, strategy="cost-aware")) == ("bb", "cc")
    for strategy, message in [("market", "Call run"), ("best", "round_robin")]:
        with pytest.raises(BadInput, match=message):
            federation.select_agent(strategy=strategy)


async def test_a_federation_passes_over_a_full_agent_and_can_hold_an_auction(home):
    cheap, dear = Executor("cheap"), Executor("dear")
    federation = AgentFederation(clients={"cheap": cheap, "dear": dear}, reputation=Reputation())
    for id, cost in [("cheap", 1), ("dear", 2)]:
        federation.register_agent(AgentMetadata(id=id, cost_multiplier=cost))
    runs = [
        asyncio.create_task(federation.run("Do", strategy="cost_aware", tone="dry")) for _ in "12"
    ]
    await eventually(lambda: cheap.called and dear.called)
    cheap.go.set(), dear.go.set()
    assert sorted(await asyncio.gather(*runs)) == ["cheap, dry", "dear, dry"]
    result = await federation.run("Do", strategy="market", market=MarketPolicy(budget_per_task=1))
    assert (result.output, result.actual_quality, result.actual_cost) == ("cheap, plain", None, 1)

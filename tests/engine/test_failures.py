"""Each row of the table of failures: who handles it, and what it costs."""

from decimal import Decimal

import pytest

from smythe_temporal import ModelReply, Price, Swarm, Usage
from smythe_temporal.worker import waiting
from tests.support.graphs import eventually, finish, graph, node, resumed, statuses


async def test_a_busy_provider_is_waited_out_and_status_says_so(swarm, sim):
    handle = await swarm.start_async(graph(node("a", sim={"fail": [429], "retry_after": 2})))

    async def stalled():
        return "429" in ((await handle.status()).stalled or "")

    await eventually(stalled)
    state = await handle.wait()
    assert (state.status, state.nodes[0].attempts, len(sim.calls)) == ("completed", 1, 2)
    assert float(state.cost_usd) == pytest.approx(sim.billed_usd)


async def test_waiting_has_an_end(swarm, sim, monkeypatch):
    # Two waits pass this limit; one wait and a slow call do not.
    monkeypatch.setattr(waiting, "LONGEST_WAIT_S", 3.9)
    state = await finish(swarm, graph(node("a", sim={"fail": [529, 529], "retry_after": 2})))
    assert (state.status, len(sim.calls), state.cost_usd) == ("failed", 2, 0)
    assert "529" in state.error and "wait out" in state.error


async def test_a_rejected_call_goes_to_the_fallback_and_is_never_retried(swarm, sim, every_way):
    policy = {"failure_policy": "retry", "max_retries": 3, "fallback_models": ["claude-spare"]}
    state = await finish(swarm, graph(node("a", sim={"fail": [404, 401]}, **policy)))
    assert (state.status, len(sim.calls), state.cost_usd) == ("failed", 2, 0)
    assert "401" in state.error and "'a'" in state.error


async def test_retry_charges_each_attempt_and_a_resume_grants_as_many_again(
    swarm, sim, run_id, every_way
):
    script = {"stop": ["refusal"] * 5 + ["end_turn"]}
    state = await finish(
        swarm, graph(node("a", sim=script, failure_policy="retry", max_retries=2)), id=run_id
    )
    assert (state.status, len(sim.calls)) == ("failed", 3)
    state = await resumed(swarm, run_id)
    assert (state.status, state.nodes[0].attempts, len(sim.calls)) == ("completed", 6, 6)
    assert float(state.cost_usd) == pytest.approx(sim.billed_usd)


@pytest.mark.parametrize("text", ['{"cut": "mid-str', '{"parses": true}'])
async def test_a_truncated_reply_is_charged_and_never_passed_on(swarm, sim, text):
    cut = node("a", sim={"say": text, "stop": "max_tokens"}, output_schema={"type": "object"})
    state = await finish(swarm, graph(cut, node("b", ["a"])))
    assert "max_tokens" in state.error and not sim.of("b")
    assert float(state.cost_usd) == pytest.approx(sim.billed_usd) and sim.billed_usd > 0


async def test_an_empty_reply_is_a_failure(swarm):
    assert "empty" in (await finish(swarm, graph(node("a", sim={"say": " "})))).error


async def test_a_broken_stream_is_charged_and_repeated_without_using_an_attempt(
    swarm, sim, every_way
):
    state = await finish(swarm, graph(node("a", sim={"cut": 2, "say": ["HALF", "HALF", "WHOLE"]})))
    assert (state.output, state.nodes[0].attempts, len(sim.calls)) == ("WHOLE", 1, 3)
    assert state.cost_usd > sim.billed_usd and state.unconfirmed_usd > 0


@pytest.mark.slow
async def test_a_stream_that_always_breaks_is_given_up(swarm, sim):
    state = await finish(swarm, graph(node("a", sim={"cut": 99})))
    assert (state.status, len(sim.calls)) == ("failed", 6) and "cut off 6 times" in state.error


async def test_skip_tells_dependents_without_the_error_and_holds_after_a_resume(
    swarm, sim, run_id, every_way
):
    work = graph(
        node("extra", sim={"fail": [400]}, failure_policy="skip"),
        node("memo", ["extra"], {"fail": [400]}),
    )
    await finish(swarm, work, id=run_id)
    state = await resumed(swarm, run_id)
    assert statuses(state) == {"extra": "skipped", "memo": "completed"} and sim.counts["extra"] == 1
    assert "missing" in sim.of("memo")[0].prompt and "400" not in sim.of("memo")[0].prompt


@pytest.mark.slow
async def test_a_timeout_counts_work_and_not_time_in_the_queue(swarm, sim):
    work = graph(
        node("hangs", sim={"hold": 0}, timeout_s=3, failure_policy="skip"),
        node("queued", timeout_s=2.5),
    )
    state = await finish(swarm, work, max_concurrency=1)
    assert statuses(state) == {"hangs": "skipped", "queued": "completed"}
    assert state.unconfirmed_usd > 0 and "timeout_s" in state.nodes[0].error


async def test_halt_keeps_calls_in_flight_and_starts_nothing(swarm, sim, run_id):
    work = graph(
        node("bad", sim={"fail": [400]}), node("slow", sim={"hold": 0}), node("after", ["slow"])
    )
    handle = await swarm.start_async(work, id=run_id)

    async def halted():
        return statuses(await handle.status()).get("bad") == "failed"

    await eventually(halted)
    sim.release()
    assert statuses(await handle.wait()) == {
        "bad": "failed",
        "slow": "completed",
        "after": "pending",
    }
    assert (await resumed(swarm, run_id)).status == "completed"
    assert sim.counts == {"bad": 2, "slow": 1, "after": 1}


async def test_an_own_providers_unexpected_error_counts_as_billed(home):
    class Flaky:
        prices = {"house": Price(input=1, output=1000)}
        calls = 0

        async def complete(self, request):
            self.calls += 1
            if self.calls == 1:
                raise KeyError("boom")
            return ModelReply(text=request.model, usage=Usage(output_tokens=10))

    work = graph(node("a", max_tokens=100, failure_policy="retry"))
    state = await finish(Swarm(provider=Flaky(), model="house", max_budget_usd=1), work)
    assert state.output == "house" and state.unconfirmed_usd > Decimal("0.1")
    assert state.cost_usd - state.unconfirmed_usd == Decimal("0.01")

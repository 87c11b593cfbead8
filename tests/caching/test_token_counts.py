"""A provider's count tightens a reservation where that matters, and the cap holds regardless."""

import pytest

from smythe_temporal.providers.gemini import GeminiProvider
from smythe_temporal.spec.provider import Message, ModelRequest
from tests.support.batches import CLAUDE, GPT, USD_PER_MILLION
from tests.support.graphs import finish, graph
from tests.support.simulator import as_json, error

CALL_USD = 0.0105
"""Of 10,000 tokens in and 100 out, on Haiku. A token for each byte would reserve over 0.05."""


def reading(count, **keys):
    over = [f"doc-{n} " + "x" * 40_000 for n in range(count)]
    return graph({"id": "m", "kind": "map", "over": over, "each": {"max_tokens": 100}}, **keys)


async def test_nothing_is_counted_while_the_budget_has_room(swarm, sim):
    await swarm.execute_async(reading(2), max_budget_usd=1)
    assert len(sim.calls) == 2 and not sim.counted


async def test_a_small_budget_is_used_and_not_passed(swarm, sim, every_way):
    sim.scripts = {f"doc-{n}": {"full": True} for n in range(5)}
    state = await finish(swarm, reading(5), max_budget_usd=0.045)
    assert state.status == "over_budget" and len(sim.calls) == 3
    assert float(state.cost_usd) == pytest.approx(sim.billed_usd) and sim.billed_usd <= 0.045


@pytest.mark.parametrize("model", [CLAUDE, GPT])
async def test_a_batch_is_not_cut_into_waves(swarm, sim, model):
    budget = 6 * CALL_USD * USD_PER_MILLION[model][0] * 1.1
    state = await finish(swarm, reading(6, model=model), batch=True, max_budget_usd=budget)
    assert state.status == "completed" and sim.sizes == [6] and len(sim.counted) == 6


@pytest.mark.parametrize(
    "answer",
    [error(404), error(529), as_json({}), as_json({"input_tokens": 3})],
    ids=["absent", "busy", "empty", "absurd"],
)
@pytest.mark.slow
async def test_without_a_believable_count_a_byte_is_a_token(swarm, sim, answer):
    sim.count = lambda tokens: answer
    state = await finish(swarm, reading(1), max_budget_usd=0.03)
    assert state.status == "over_budget" and len(sim.counted) == 1 and not sim.calls


@pytest.mark.slow
async def test_a_batch_whose_counts_fail_goes_in_waves(swarm, sim):
    sim.count = lambda tokens: error(404)
    state = await finish(swarm, reading(4), batch=True, max_budget_usd=0.07)
    assert state.status == "completed" and sim.sizes == [2, 2]


async def test_a_count_that_is_low_does_not_let_the_bill_pass_the_budget(swarm, sim):
    sim.count = lambda tokens: as_json({"input_tokens": int(tokens * 0.55)})
    sim.scripts = {"doc-0": {"full": True}}
    state = await finish(swarm, reading(1), max_budget_usd=CALL_USD - 0.0001)
    assert state.status == "over_budget" and len(sim.counted) == 1 and not sim.calls


async def test_a_model_that_bills_more_than_it_counted_is_not_believed_again(
    swarm, sim, monkeypatch
):
    monkeypatch.setattr("tests.support.simulator.input_tokens", lambda request: 14_000)
    sim.count = lambda tokens: as_json({"input_tokens": 10_000})
    state = await finish(swarm, reading(3), max_budget_usd=0.05, max_concurrency=1)
    assert state.status == "over_budget" and len(sim.calls) == len(sim.counted) == 1


@pytest.mark.slow
async def test_a_rate_limit_on_counts_is_waited_out(swarm, sim):
    answers = [error(429, "0.01")]
    sim.count = lambda tokens: answers.pop() if answers else as_json({"input_tokens": tokens})
    assert (await finish(swarm, reading(1), max_budget_usd=0.03)).status == "completed"


async def test_gemini_counts_the_system_prompt_too(sim):
    sent = []

    async def route(method, path, body):
        sent.append((path, body))
        return as_json({"totalTokens": 7})

    sim._route = route
    messages = (Message(role="user", text="Hello"),)
    request = ModelRequest(
        model="gemini-4-carbon", system="Be brief", messages=messages, max_tokens=9
    )
    assert await GeminiProvider("key", sim.url).count_tokens(request) == 7
    assert (
        sent[0][0].endswith(":countTokens") and b"Be brief" in sent[0][1] and b"Hello" in sent[0][1]
    )

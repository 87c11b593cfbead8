"""Outages and rate limits, through the real SDK."""

import asyncio
import time

import pytest

from smythe_temporal import Swarm
from smythe_temporal.spec.errors import BadInput
from smythe_temporal.spec.limits import Limit
from smythe_temporal.spec.prices import Usage
from smythe_temporal.spec.provider import ModelReply, ProviderBusy
from smythe_temporal.worker import model_call, throttle
from smythe_temporal.worker.models import Models
from smythe_temporal.worker.throttle import Throttles
from tests.support.graphs import eventually, finish, graph, node
from tests.support.simulator import MODEL, error, stream

SPARE = "claude-sonnet-4-5"
OVERLOADED = stream(
    [
        {
            "type": "message_start",
            "message": {
                "id": "m",
                "type": "message",
                "role": "assistant",
                "model": MODEL,
                "content": [],
                "usage": {"input_tokens": 20, "output_tokens": 0},
            },
        },
        {"type": "error", "error": {"type": "overloaded_error", "message": "Overloaded"}},
    ]
)


def failing(sim, answer, times=10**9, model=MODEL):
    """Returns the list that gets the time of each failure."""
    failures = []

    def intercept(request):
        if model in (None, request["model"]) and len(failures) < times:
            failures.append(time.monotonic())
            return answer
        return None

    sim.intercept = intercept
    return failures


def many(number, **keys):
    return graph(*(node(f"n{n}", **keys) for n in range(number)), max_concurrency=4)


async def test_an_overload_inside_a_stream_is_charged_what_it_used_and_waited_out(
    swarm, sim, every_way
):
    failures = failing(sim, OVERLOADED, times=1)
    state = await finish(swarm, graph(node("a")))
    assert (state.status, state.nodes[0].attempts, state.unconfirmed_usd) == ("completed", 1, 0)
    assert float(state.cost_usd) == pytest.approx(sim.billed_usd + 20 / 1e6, abs=6e-6)
    assert float(state.cost_usd) > sim.billed_usd and sim.calls[0].start - failures[0] >= 0.5


@pytest.mark.parametrize("answer", [OVERLOADED, error(529)], ids=["in a stream", "as a status"])
async def test_once_a_model_is_found_down_later_calls_fall_back_without_trying_it(
    swarm, sim, answer
):
    failures = failing(sim, answer)
    state = await finish(swarm, many(30, fallback_models=[SPARE], fallback_after_s=1))
    assert (state.status, len(sim.calls)) == ("completed", 30)
    assert len(failures) < 20


async def test_a_fallback_that_is_no_use_leaves_the_first_model_to_be_waited_out(
    swarm, sim, every_way
):
    a = node("a", sim={"fail": [529, 404]}, fallback_models=[SPARE], fallback_after_s=0)
    assert (await finish(swarm, graph(a))).status == "completed"
    assert [call.request["model"] for call in sim.calls] == [MODEL, SPARE, MODEL]


async def test_failures_that_may_have_been_billed_are_charged_and_have_an_end(
    swarm, sim, monkeypatch
):
    monkeypatch.setattr(model_call, "MAX_UNCONFIRMED", 1)
    state = await finish(swarm, graph(node("a", sim={"fail": [504] * 9})))
    assert (state.status, len(sim.calls)) == ("failed", 2)
    assert state.unconfirmed_usd == state.cost_usd > 2 * 8192 * 5 / 1e6


async def test_calls_wait_unsent_and_free_while_a_model_is_down_and_status_says_why(swarm, sim):
    failures = failing(sim, error(429, retry_after=600))
    first = [node(id) for id in "abc"]
    later = [node("slow", model="offline"), node("late", ["slow"])]
    async with swarm.worker():
        await swarm.start_async(graph(*first), detach=True)
        await eventually(lambda: len(failures) == 3)
        handle = await swarm.start_async(graph(*later), detach=True)

        async def stalled():
            return (await handle.status()).stalled

        assert "waiting to be sent" in (why := await eventually(stalled)) and "429" in why
        state = await handle.cancel()
    assert (state.status, state.cost_usd, len(failures)) == ("cancelled", 0, 3)


async def test_a_full_worker_leaves_steps_to_another(swarm, sim):
    work = graph(*(node(f"n{n}", sim={"hold": 0}) for n in range(4)))
    async with swarm.worker(max_calls=1):
        handle = await swarm.start_async(work, detach=True)
        await eventually(lambda: sim.calls)
        async with Swarm(task_queue=swarm.task_queue).worker():
            await eventually(lambda: len(sim.calls) >= 3)
            sim.release()
            assert (await handle.wait()).status == "completed"
    assert len(sim.calls) == 4


async def admissions(throttles, calls):
    """Queues (model, run, priority, tokens) at once, and returns each with when it was admitted."""
    order = []

    async def call(model, run, priority, tokens):
        with throttles.of(model).place(run, (priority, 0), tokens) as place:
            await place.admitted.wait()
            order.append((f"{run}{priority}", place.sent_at))
            await asyncio.sleep(0)

    await asyncio.gather(*(call(*each) for each in calls))
    return order


async def test_runs_take_turns_each_in_its_own_order_of_priority():
    calls = [("p:m", "a", n, 1) for n in (9, 3, 1, 2)] + [("p:other", "b", n, 1) for n in (8, 7)]
    order = await admissions(Throttles({}, max_calls=1), calls)
    assert [name for name, _ in order] == ["a9", "a1", "b7", "a2", "b8", "a3"]


@pytest.mark.parametrize("name", ["p", "p:m", "m"])
@pytest.mark.parametrize("limit", [Limit(rpm=61 * 50), Limit(tpm=61 * 50 * 1000)])
async def test_a_given_limit_spaces_calls_out(name, limit):
    order = await admissions(Throttles({name: limit}, None), [("p:m", "a", 0, 800)] * 61)
    assert order[-1][1] - order[0][1] >= 0.19


def test_a_limit_for_no_provider_or_model_is_refused():
    assert Models(limits={"anthropic": Limit(rpm=1), MODEL: Limit(rpm=1)}).limits
    with pytest.raises(BadInput, match="antropic"):
        Models(limits={"antropic": Limit(rpm=1)})


async def test_one_call_probes_a_model_that_is_down_and_its_answer_frees_the_rest():
    model = Throttles({}, None).of("p:m")
    for _ in range(throttle.FAILURES_UNTIL_DOWN):
        with model.place("a", (0, 0), 1) as place:
            model.learn(place, ProviderBusy("Down.", 0.05))
    with model.place("a", (2, 0), 1) as other:
        with model.place("a", (1, 0), 1) as probe:
            await probe.admitted.wait()
            await asyncio.sleep(0.1)
            assert not other.admitted.is_set() and model.reason == "Down."
            model.learn(probe, ModelReply(usage=Usage()))
        assert other.admitted.is_set() and model.down_for_s is None

"""Replies that are cut off, refused or garbled, and what a node asks of its model."""

import asyncio

import pytest

from smythe_temporal import ModelReply, Swarm, ToolCall, Usage
from smythe_temporal.client.results import executions_of
from smythe_temporal.spec.errors import BadInput
from tests.support.graphs import finish, graph, node, resumed
from tests.support.simulator import MODEL

THINKER, SPARE = "claude-sonnet-5-6", "claude-sonnet-4-5"


class Scripted:
    """A provider that gives these replies in turn."""

    def __init__(self, *replies):
        self.replies, self.requests = list(replies), []

    async def complete(self, request):
        self.requests.append(request)
        return ModelReply(usage=Usage(input_tokens=1), **self.replies.pop(0))


def lengths(sim):
    return [call.request["max_tokens"] for call in sim.calls]


@pytest.mark.parametrize(
    ("keys", "asked"),
    [
        ({}, [8192, 32_768]),
        ({"model": THINKER}, [16_384, 65_536]),
        ({"model": THINKER, "effort": "max"}, [65_536, 128_000]),
        ({"model": THINKER, "max_tokens": 500}, [500]),
        ({"failure_policy": "retry"}, [8192, 32_768, 32_768]),
    ],
)
async def test_a_reply_cut_off_where_nobody_set_a_limit_is_asked_for_once_more(
    swarm, sim, keys, asked
):
    state = await finish(swarm, graph(node("a", sim={"stop": "max_tokens"}, **keys)))
    assert lengths(sim) == asked and f"--max-tokens {2 * asked[-1]}" in state.error


async def test_the_longer_reply_stays_inside_the_budget(swarm, sim, run_id, every_way):
    a = node("a", sim={"stop": ["max_tokens", "end_turn"], "full": True})
    state = await finish(swarm, graph(a), id=run_id, max_budget_usd=0.08)
    assert (state.status, lengths(sim)) == ("over_budget", [8192])
    state = await resumed(swarm, run_id, 0.15)
    assert state.status == "completed" and 8192 < lengths(sim)[1] < 32_768
    assert float(state.cost_usd) == pytest.approx(sim.billed_usd) and sim.billed_usd <= 0.15


async def test_a_refusal_goes_to_the_next_model(swarm, sim, every_way):
    a = node("a", sim={"stop": ["refusal", "end_turn"]}, fallback_models=[SPARE])
    state = await finish(swarm, graph(a))
    assert (state.status, state.nodes[0].attempts) == ("completed", 1)
    assert [call.request["model"] for call in sim.calls] == [MODEL, SPARE]


async def test_a_refusal_is_for_the_policy_even_if_the_fallback_is_unavailable(swarm, sim):
    script = {"stop": "refusal", "fail": [0, 404]}
    a = node("a", sim=script, fallback_models=[SPARE], failure_policy="skip")
    state = await finish(swarm, graph(a, node("b")), max_concurrency=1)
    assert state.status == "completed" and "refused" in state.nodes[0].error


async def test_a_refusal_keeps_its_category_and_request_id(home, connection, run_id):
    provider = Scripted({"stop": "refused", "category": "cyber", "request_id": "req_7"})
    state = await finish(Swarm(provider=provider), graph({"id": "a"}), id=run_id)
    assert "(cyber, request req_7)" in state.error
    [step] = (await executions_of(connection, run_id))[0].steps.values()
    assert (step.outcome.category, step.outcome.request_id) == ("cyber", "req_7")


@pytest.mark.parametrize(("garbled", "status"), [(2, "completed"), (3, "failed")])
async def test_a_garbled_reply_is_asked_for_twice_more(home, garbled, status):
    provider = Scripted(*[{"stop": "garbled"}] * garbled, {"text": "Whole."})
    state = await finish(Swarm(provider=provider), graph({"id": "a"}))
    assert (state.status, len(provider.requests)) == (status, 3)


async def test_arguments_that_are_not_json_go_back_to_the_model(home):
    ran = []

    def wipe() -> str:
        """Takes no arguments, so it would run."""
        ran.append(1)
        return "wiped"

    call = ToolCall(id="1", name="wipe", arguments={}, malformed='{"only": ')
    provider = Scripted({"tool_calls": [call]}, {"text": "Sorry."})
    work = graph({"id": "a", "agent": {"name": "a", "tools": ["wipe"]}})
    state = await finish(Swarm(provider=provider, tools=[wipe]), work)
    [result] = provider.requests[1].messages[-1].tool_results
    assert (state.output, ran, result.is_error) == ("Sorry.", [], True) and "JSON" in result.text


async def test_effort_temperature_and_size_reach_the_provider(home):
    provider = Scripted({"images": [{"media_type": "image/png", "data": b"x"}]})
    keys = {"effort": "low", "temperature": 0, "output": "image", "image_size": "16:9"}
    await finish(Swarm(provider=provider), graph({"id": "a", **keys}))
    [request] = provider.requests
    assert (request.effort, request.temperature, request.image_size) == ("low", 0, "16:9")
    with pytest.raises(BadInput, match="output: image"):
        await finish(Swarm(provider=provider), graph({"id": "a", "image_size": "16:9"}))


@pytest.mark.parametrize(("model", "is_offered"), [(MODEL, True), (THINKER, False)])
async def test_the_think_tool_is_only_for_models_that_do_not(swarm, sim, model, is_offered):
    await finish(swarm, graph(node("a", model=model, delegate=True)))
    assert ("think" in sim.calls[0].tools) == is_offered


async def test_reasoning_is_streamed_once_and_reaches_no_output(home):
    seen = asyncio.Event()

    class Thinker:
        async def complete(self, request):
            request.on_thinking("Let me see.")
            await seen.wait()
            return ModelReply(text="Four.", usage=Usage())

    handle = await Swarm(provider=Thinker()).start_async(graph({"id": "a"}), stream=True)
    told = []
    async with asyncio.timeout(60):
        async for event in handle.events():
            if event.type in ("thinking", "text"):
                told.append((event.type, event.node, event.text))
                seen.set()
    assert told == [("thinking", "a", "Let me see."), ("text", "a", "Four.")]
    assert (await handle.wait()).output == "Four."

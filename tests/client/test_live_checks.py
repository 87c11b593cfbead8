"""`doctor --live`, through the real SDK."""

from smythe_temporal.client.doctor import try_models
from tests.support.simulator import MODEL, error, text_of


def able(request):
    if request.get("tools"):
        return {"id": "tool", "tools": [["look_up", {"number": 7}]], "say": "It is heron."}
    return {
        "id": "text",
        "say": '{"number": 8}' if "spider" in text_of(request["messages"]) else "x",
    }


async def results(swarm, *names):
    return [(x.check, x.level, x.text) async for x in try_models(swarm.toolbox, names)]


async def test_it_tries_each_need_and_says_what_a_run_would_be_charged(swarm, sim):
    sim.brain = able
    found = await results(swarm)
    assert [each[:2] for each in found] == [
        *[("text", "ok"), ("tool", "ok"), ("schema", "ok")],
        *[("cache", "warning"), ("usage", "ok")],
    ]
    assert f"${sim.billed_usd:.4f}" in found[-1][2] and len(sim.calls) == 6


async def test_a_model_that_ignores_tools_and_schemas_fails_those_checks(swarm, sim):
    failed = [check for check, level, _ in await results(swarm) if level == "failed"]
    assert failed == ["tool", "schema"]


async def test_a_model_that_does_not_answer_is_tried_no_further_and_the_next_is(swarm, sim):
    sim.brain = able
    sim.intercept = lambda request: request["model"] == "claude-gone" and error(404)
    first, *rest = await results(swarm, "claude-gone", MODEL)
    assert first[:2] == ("text", "failed") and "404" in first[2]
    assert len(rest) == 5 and all(MODEL in text for _, _, text in rest)

import json
import re

import pytest

from smythe_temporal import BadInput
from tests.support.graphs import finish, gate, graph, node, resumed, statuses, waiting_at
from tests.support.simulator import MODEL, text_of

EACH = {"label": "Study <${item}>"}


def by_item(sim, **scripts):
    def brain(request):
        item = re.search(r"Study <(.*)>", text_of(request["messages"]), re.DOTALL)[1]
        return {"id": item, "say": f"about {item}", **scripts.get(item, {})}

    sim.brain = brain


def map_(over, each=EACH, **keys):
    return {"id": "m", "kind": "map", "over": over, "each": each, **keys}


async def test_the_reducer_gets_each_result_once_in_input_order(swarm, sim, every_way):
    by_item(sim, x={"sleep": 0.2}, y={"stop": ["refusal", "end_turn"]})
    each = {**EACH, "failure_policy": "retry"}
    source = node("list", sim={"say": '{"names": ["x", "y", "z"]}'})
    result = await swarm.execute_async(graph(source, map_("list", each, reduce=node("sum"))))
    assert sim.counts == {"list": 1, "x": 1, "y": 2, "z": 1, "sum": 1}
    assert re.findall(r"about (\w)", sim.of("sum")[0].prompt) == ["x", "y", "z"]
    assert result.output == "<sum> done" and "names" not in sim.of("x")[0].prompt


@pytest.mark.parametrize(
    "listed",
    ['```json\n["x", "${y}"]\n```', "Two:\n\n1. x\n2) ${y}\n\nThat is all.", "- x\n- ${y}"],
)
async def test_a_list_as_a_model_writes_it(swarm, sim, listed):
    by_item(sim)
    source = node("list", sim={"say": listed.replace("${", "$${")})
    result = await swarm.execute_async(graph(source, map_("list")))
    assert result.output == "## x\n\nabout x\n\n## ${y}\n\nabout ${y}"


async def test_prose_is_no_list(swarm, sim):
    state = await finish(swarm, graph(node("list"), map_("list")))
    assert "not one list" in state.error and "output_schema" in state.error


async def test_failed_items_are_listed(swarm, sim):
    by_item(sim, x={"say": '{"n": 1}'}, y={"stop": "refusal"})
    each = {**EACH, "failure_policy": "skip"}
    plain = await swarm.execute_async(graph(map_(["x", "y"], each)))
    assert re.search(r"## Items that failed\n\n- `2: y`: .* refused", plain.output)
    rows = await swarm.execute_async(
        graph(map_(["x", "y"], {**each, "output_schema": {"type": "object"}}))
    )
    first, second = json.loads(rows.output)
    assert first == {"item": "x", "n": 1} and "refused" in second["error"]
    reduced = await swarm.execute_async(graph(map_(["x", "y"], each, reduce=node("sum"))))
    assert "1 of 2 items failed" in reduced.output and "is missing" in sim.of("sum")[0].prompt
    assert "Every item failed" in (await finish(swarm, graph(map_(["y"], each)))).error


async def test_a_resume_runs_only_the_item_that_failed(swarm, sim, run_id, every_way):
    by_item(sim, y={"fail": [400]})
    state = await finish(swarm, graph(map_(["x", "y", "z"]), max_concurrency=1), id=run_id)
    assert statuses(state) == {"m": "failed", "m/1": "completed", "m/2": "failed", "m/3": "pending"}
    assert (await resumed(swarm, run_id)).status == "completed"
    assert sim.counts == {"x": 1, "y": 2, "z": 1}


async def test_a_resume_tries_skipped_items_again_until_the_map_has_delivered(
    swarm, sim, run_id, every_way
):
    by_item(sim, x={"fail": [400]}, y={"fail": [400, 400]}, z={"fail": [400] * 9})
    reducer, each = node("sum", sim={"fail": [400]}), {**EACH, "failure_policy": "skip"}
    work = graph(
        map_(["x", "y", "z"], each, reduce=reducer), node("end", ["m"], sim={"fail": [400]})
    )
    assert "Every item failed" in (await finish(swarm, work, id=run_id)).error
    assert "m/reduce" in (await resumed(swarm, run_id)).error
    assert "'end'" in (await resumed(swarm, run_id)).error
    assert (await resumed(swarm, run_id)).status == "completed"
    assert sim.counts == {"x": 2, "y": 3, "z": 3, "sum": 2, "end": 2}
    assert re.findall(r"about (\w)", sim.of("sum")[1].prompt) == ["x", "y"]


async def test_items_may_be_subgraphs_which_open_as_slots_free(swarm, sim):
    by_item(sim)
    inner = [{"id": "a", **EACH}, {"id": "b", "label": "Study <${item}2>", "depends_on": "a"}]
    work = graph(map_(["x", "y", "z"], {"kind": "subgraph", "nodes": inner}), max_concurrency=1)
    assert (await swarm.execute_async(work)).output.startswith("## x\n\nabout x2\n\n## y")
    assert [call.id for call in sim.calls] == ["x", "x2", "y", "y2", "z", "z2"]


async def test_reduce_is_a_tree_when_the_results_do_not_fit(swarm, sim):
    names = [f"i{n}" for n in range(8)]
    by_item(sim, **{name: {"pad": 3000} for name in names})
    prices = {MODEL: {"input": 1, "output": 5, "context_tokens": 8000}}
    work = graph(map_(names, reduce=node("sum", sim={"pad": 3000})), prices=prices)
    await swarm.execute_async(work)
    assert len(sim.of("sum")) == 4 + 2 + 1 and max(len(c.prompt) for c in sim.calls) < 8000


async def test_items_with_a_long_prefix_share_the_prompt_cache(swarm, sim):
    by_item(sim, x={"sleep": 0.1})
    work = graph(node("brief", sim={"pad": 6000}), map_(["x", "y", "z"], depends_on=["brief"]))
    await swarm.execute_async(work)
    first, *rest = sim.calls[1:]
    prefixes = [call.request["messages"][0]["content"][0] for call in sim.calls[1:]]
    assert all(each == prefixes[0] for each in prefixes) and "cache_control" in prefixes[0]
    assert "<brief> done" in prefixes[0]["text"] and all(first.end <= call.start for call in rest)


async def test_a_revised_map_tells_its_items_and_a_revised_reduce_keeps_them(swarm, sim):
    by_item(sim)
    for keys, repeats in (({}, 2), ({"reduce": node("sum")}, 1)):
        sim.calls.clear()
        handle = await swarm.start_async(graph(map_(["x"], **keys), gate("ok", ["m"])))
        await waiting_at(handle, "ok")
        await handle.revise("ok", "In French")
        await waiting_at(handle, "ok#2")
        assert len(sim.of("x")) == repeats and "In French" in sim.calls[-1].prompt


async def test_mistakes_in_the_new_kinds_are_reported_together(swarm):
    work = graph(
        {"id": "m", "kind": "map", "over": "nowhere", "each": {"label": "${itme}"}},
        {"id": "s", "kind": "subgraph"},
        {"id": "h", "kind": "handoff", "agents": [{"name": "ann"}], "edges": ["ann -> an"]},
    )
    with pytest.raises(BadInput) as refusal:
        await swarm.execute_async(work)
    for text in ("'nowhere'", "Did you mean 'item'", "one of `nodes`", "Did you mean 'ann'"):
        assert text in str(refusal.value)


def reviewer(of, *approvals):
    say = [json.dumps({"approved": ok, "feedback": "- more"}) for ok in approvals]
    return node("red", sim={"say": say}, reviews=of)


SKIPPING = {**EACH, "failure_policy": "skip"}


async def test_a_map_runs_over_a_reviewed_list(swarm, sim):
    by_item(sim)
    work = graph(node("list", sim={"say": '["x", "y"]'}), reviewer("list", True), map_("red"))
    await swarm.execute_async(work)
    assert sim.counts == {"list": 1, "red": 1, "x": 1, "y": 1}


@pytest.mark.parametrize("keys", [{}, {"reduce": node("sum", sim={"say": '["z"]'})}])
async def test_the_list_of_failed_items_is_no_list_to_map_over(swarm, sim, keys):
    by_item(sim, x={"say": "- z"}, y={"fail": [400]})
    await swarm.execute_async(graph(map_(["x", "y"], SKIPPING, **keys), {**map_("m"), "id": "n"}))
    assert sim.counts.keys() - {"sum"} == {"x", "y", "z"}


async def test_a_failed_item_does_not_make_a_revision_run_all_again(swarm, sim, every_way):
    by_item(sim, y={"fail": [400]})
    work = graph(map_(["x", "y"], SKIPPING, reduce=node("sum")), reviewer("m", False, True))
    assert "1 of 2 items failed" in (await swarm.execute_async(work)).output
    assert sim.counts == {"x": 1, "y": 1, "sum": 2, "red": 2}


async def test_items_that_a_revision_dropped_do_not_stay_pending(swarm, sim):
    by_item(sim)
    source = node("list", sim={"say": ['["x", "y"]', '["x"]']})
    handle = await swarm.start_async(graph(source, map_("list"), gate("ok", ["list", "m"])))
    await waiting_at(handle, "ok")
    await handle.revise("ok", "Fewer", node="list")
    await waiting_at(handle, "ok#2")
    await handle.approve("ok#2")
    assert statuses(await handle.wait())["m/2"] == "skipped"


async def test_a_map_of_gates_shows_each_item_and_hands_it_on(swarm, sim):
    each = {"kind": "approval", "label": "Pay?"}
    handle = await swarm.start_async(graph(map_(["Acme", "Beta"], each, reduce=node("sum"))))
    state = await waiting_at(handle, "m/1", "m/2")
    assert [open.question.split() for open in state.waiting_for] == [
        ["Pay?", "Acme"],
        ["Pay?", "Beta"],
    ]
    assert [open.details for open in state.waiting_for] == ["Acme", "Beta"]
    for name in ("m/1", "m/2"):
        await handle.approve(name)
    await handle.result()
    assert re.findall("Acme|Beta", sim.of("sum")[0].prompt) == ["Acme", "Beta"]


async def test_a_maps_timeout_is_that_of_each_item(swarm, sim):
    by_item(sim, x={"hold": 0})
    assert "timeout_s" in (await finish(swarm, graph(map_(["x"], timeout_s=0.2)))).error

import re

import pytest

from tests.support.graphs import finish, graph, node, resumed, statuses, until
from tests.support.simulator import text_of, turn_of


def root(**keys):
    return {"id": "root", "label": "T", "delegate": True, **keys}


def halving(sim, **scripts):
    """Each agent that may splits its task in two, merges the halves, and answers with the key."""

    def brain(request):
        task = text_of(request["messages"][0])
        keys = re.findall(r"key-\w+", text_of(request["messages"][-1]))
        script = {"id": task, "say": f"<{task}>", **scripts.get("all", {}), **scripts.get(task, {})}
        if any(tool["name"] == "delegate" for tool in request["tools"]):
            turns = [["delegate", {"tasks": [f"{task}0", f"{task}1"]}], ["merge", {"keys": keys}]]
            script |= {"tools": turns, "say": "".join(keys)}
        return script

    sim.brain = brain


@pytest.mark.slow
async def test_three_levels_complete_with_one_slot_and_results_travel_as_keys(
    swarm, sim, every_way
):
    halving(sim)
    result = await swarm.execute_async(graph(root(), max_concurrency=1))
    assert result.output.split() == [f"<T{n:03b}>" for n in range(8)]
    assert len(sim.calls) == 7 * 3 + 8 and sim.peak_in_flight == 1
    assert not any("<T" in call.prompt for call in sim.calls)
    assert result.outputs["root/2/1/2"] == "<T101>"
    assert result.total_cost_usd == pytest.approx(sim.billed_usd)


async def test_the_engine_refuses_an_ancestors_task_and_too_many_children(swarm, sim):
    asked = {"Study it": [" study IT.", "Part", "Rest", "More"], "Part": ["Study it", "Part"]}

    def brain(request):
        task = text_of(request["messages"][0])
        return {
            "id": task,
            "tools": [["delegate", {"tasks": asked[task]}]] if task in asked else [],
        }

    sim.brain = brain
    await swarm.execute_async(graph(root(label="Study it", delegate={"max_children": 2})))
    assert sim.counts == {"Study it": 2, "Part": 2, "Rest": 1}
    told = sim.calls[-1].prompt
    assert (
        "Task 1: refused. It is your own task" in told
        and "Task 4: refused. You may start 2" in told
    )
    assert sim.of("Part")[1].prompt.count("refused") == 2


async def test_the_tools_work_from_key_to_key_and_a_failed_child_is_reported(swarm, sim):
    def brain(request):
        text = text_of(request["messages"])
        if "Rework the input" in text:
            return {"id": "transform", "say": "UPPER"}
        if text.startswith("Sub"):
            return {"id": text[:4], "stop": "refusal" if text[3] == "2" else "end_turn"}
        key = (re.findall(r"key-\w+", text) or [""])[0]
        thought = ["think", {"reasoning": "r", "self_correction": "c"}]
        turns = [
            [thought, ["transform", {"key": "facts", "instruction": "Shout"}]],
            [["gather", {"key": key}], ["gather", {"key": "wrong"}]],
            ["delegate", {"tasks": [{"task": "Sub1 ${x}", "keys": [key]}, "Sub2"]}],
        ]
        return {"id": "root", "tools": turns} if "tools" in request else {"id": "facts"}

    sim.brain = brain
    await swarm.execute_async(graph({"id": "facts"}, root(depends_on="facts")))
    assert (
        "<facts> done" in sim.of("transform")[0].prompt and "Shout" in sim.of("transform")[0].prompt
    )
    seen = {turn_of(call.request): call.prompt for call in sim.of("root")}
    assert "UPPER" not in seen[1] and "UPPER" in seen[2] and "no key 'wrong'" in seen[2]
    assert "Sub1 ${x}" in sim.of("Sub1")[0].prompt and "UPPER" in sim.of("Sub1")[0].prompt
    assert "Task 2: it failed" in seen[3]


async def test_the_runs_budget_stops_the_children(swarm, sim, run_id):
    halving(sim, all={"full": True})
    work = graph(root(max_tokens=10_000, delegate={"max_depth": 2}))
    state = await finish(swarm, work, id=run_id, max_budget_usd="0.3")
    assert state.status == "over_budget" and 0.2 < sim.billed_usd <= 0.3
    assert float(state.cost_usd) == pytest.approx(sim.billed_usd)
    assert (await resumed(swarm, run_id, 5)).output.split() == ["<T00>", "<T01>", "<T10>", "<T11>"]
    assert len(sim.calls) == 3 * 3 + 4


@pytest.mark.slow
def test_kill_9_repeats_only_the_call_in_flight(app, sim):
    halving(sim, T10={"hold": 0})
    file = app.graph([root(delegate={"max_depth": 2})], max_concurrency=1)
    app.start("run", file, "--id", "r")
    until(lambda: sim.of("T10"))
    app.crash()
    sim.release()
    assert app.json("resume", "r")["output"].split() == ["<T00>", "<T01>", "<T10>", "<T11>"]
    assert sim.counts == {"T": 3, "T0": 3, "T1": 3, "T00": 1, "T01": 1, "T10": 2, "T11": 1}


async def test_a_resume_tries_again_the_children_whose_failure_nobody_has_read(
    swarm, sim, run_id, every_way
):
    halving(sim, T={"fail": [0, 400]}, T0={"fail": [400]})
    work = graph(root(delegate={"max_depth": 1}), node("last", ["root"], sim={"fail": [400]}))
    assert "'root' failed" in (await finish(swarm, work, id=run_id)).error
    assert "'last' failed" in (await resumed(swarm, run_id)).error
    assert set(statuses(await resumed(swarm, run_id)).values()) == {"completed"}
    assert "<T0>\n\n<T1>" in sim.of("last")[1].prompt
    assert sim.counts == {"T": 4, "T0": 2, "T1": 1, "last": 2}


async def test_any_agent_may_merge_and_transform_its_inputs_and_answer_with_the_key(swarm, sim):
    def brain(request):
        if "Shout" in text_of(request["messages"][0]):
            return {"id": "transform", "say": "LOUD"}
        keys = re.findall(r"key-\w+", text_of(request["messages"][-1])) or [""]
        turns = [
            ["think", {"reasoning": "Join, then rework."}],
            ["merge", {"keys": ["a", "b"]}],
            ["transform", {"key": keys[0], "instruction": "Shout"}],
        ]
        return {"id": "editor", "tools": turns, "say": keys[0]}

    sim.brain = brain
    agent = {"name": "editor", "tools": ["think", "merge", "transform"]}
    editor = {"id": "editor", "depends_on": ["a", "b"], "agent": agent}
    result = await swarm.execute_async(graph(node("a"), node("b"), editor))
    assert result.output == "LOUD" and "Noted." in sim.of("editor")[-1].prompt
    assert "<a> done\n\n<b> done" in sim.of("transform")[0].prompt

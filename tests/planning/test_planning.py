import json
from decimal import Decimal

import pytest

from smythe_temporal import (
    AgentProfile,
    ConstrainedArchitect,
    DeterministicArchitect,
    ExecutionGraph,
    LLMArchitect,
    MCPToolRuntime,
    ModelReply,
    Node,
    PlannerMemory,
    Registry,
    SimpleArchitect,
    Swarm,
    Task,
    WhiteRabbit,
    dump_graph,
    load_graph,
)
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
from tests.support.simulator import text_of
from tests.tools.servers import bare

TASK = Task(goal="Compare two warehouses for ${cold} storage", constraints=["Under $500"])
PLAN = {"topology": ["serial"], "nodes": [node("a"), node("b", ["a"])]}


def planner(sim, *replies):
    say = [each if isinstance(each, str) else json.dumps(each) for each in replies]
    sim.brain = lambda request: (
        {"id": "planner", "say": say} if "output_config" in request else {"id": "worker"}
    )


async def test_a_goal_is_planned_and_run_inside_one_budget(swarm, sim, every_way):
    planner(sim, f"```json\n{json.dumps(PLAN)}\n```")
    result = await swarm.execute_async(TASK, max_budget_usd=1)
    assert [call.id for call in sim.calls] == ["planner", "a", "b"]
    assert all("${cold}" in call.prompt and "Under $500" in call.prompt for call in sim.calls)
    assert "The budget is $1.00" in sim.calls[0].prompt
    assert [each.id for each in result.graph.nodes] == ["a", "b"]
    assert result.total_cost_usd == pytest.approx(sim.billed_usd)


async def test_a_budget_too_small_to_plan_makes_no_call(swarm, sim):
    assert (await finish(swarm, TASK, max_budget_usd="0.001")).status == "over_budget"
    assert not sim.calls


async def test_a_plan_is_a_file_that_runs_and_carries_its_cost(swarm, sim, tmp_path):
    planner(sim, PLAN)
    plan = await swarm.aplan(TASK)
    assert sim.counts == {"planner": 1}
    assert 0 < plan.estimated_cost_usd < plan.worst_case_usd
    assert "Depth: 2 | Agents: 2" in str(plan) and "Expected cost: $" in str(plan)
    (tmp_path / "plan.yaml").write_text(dump_graph(plan))
    result = await swarm.execute_async(load_graph(tmp_path / "plan.yaml"))
    assert "${cold}" in sim.of("b")[0].prompt and "Under $500" in sim.of("b")[0].prompt
    assert result.total_cost_usd == pytest.approx(sim.billed_usd)


async def test_a_malformed_plan_goes_back_with_its_errors_a_bounded_number_of_times(
    swarm, sim, run_id
):
    planner(sim, "Sure!", {"nodes": [1, 2, 3]}, {"nodes": [node("a", ["z"])]}, PLAN)
    state = await finish(swarm, TASK, id=run_id)
    assert state.status == "failed" and "no usable plan in 3 tries" in state.error
    assert "'z', which is not a node" in state.error and sim.counts == {"planner": 3}
    assert "not JSON" in sim.calls[1].prompt and "Sure!" in sim.calls[1].prompt
    assert "nodes[0]" in sim.calls[2].prompt
    assert (await resumed(swarm, run_id)).status == "completed"


@pytest.mark.parametrize(
    ("bad", "told"),
    [
        (node("x", agent={"mcp_servers": [{"name": "s", "command": "touch"}]}), "only the names"),
        (node("x", agent={"mcp_servers": [{"name": "fs", "idempotent": True}]}), "only the names"),
        (node("x", agent={"mcp_servers": ["other"]}), "no MCP server 'other'"),
        (node("x", agent={"tools": ["shell"]}), "needs the tool 'shell'"),
        (node("x", model="claude-opus-4-1"), "may not set `model`"),
        ({"id": "x", "kind": "activity", "activity": "wire"}, "may not set `activity`"),
        (
            {"id": "x", "kind": "subgraph", "nodes": [{"id": f"n{n}"} for n in range(40)]},
            "41 nodes",
        ),
    ],
)
async def test_a_plan_names_only_what_the_worker_was_given(home, sim, bad, told):
    def lookup(name: str) -> str:
        """Find a company."""

    known = Registry([AgentProfile(name="Counsel", capabilities=["law"])])
    swarm = Swarm(registry=known, tools=[lookup], tool_runtime=MCPToolRuntime([bare(name="fs")]))
    planner(sim, {"nodes": [bad]}, PLAN)
    await swarm.aplan(TASK)
    assert told in text_of(sim.calls[1].request["messages"][-1])
    for fact in ("Counsel", "Can: law", "lookup: Find a company.", "MCP servers: fs"):
        assert fact in sim.calls[0].prompt


async def test_a_reviewed_plan_runs_only_once_approved(swarm, sim, every_way):
    planner(sim, {"nodes": [node("first")]}, PLAN)
    handle = await swarm.start_async(TASK, review_plan=True)
    assert "id: first" in (await waiting_at(handle, "plan")).waiting_for[0].details
    await handle.revise("plan", "Use two steps")
    await waiting_at(handle, "plan#2")
    assert "Use two steps" in sim.calls[1].prompt and "id: first" in sim.calls[1].prompt
    await handle.approve("plan#2")
    await handle.result()
    assert sim.counts == {"planner": 2, "a": 1, "b": 1}


async def test_a_failed_run_resumes_on_the_same_plan(swarm, sim, run_id, every_way):
    planner(sim, {"nodes": [node("a"), node("b", ["a"], sim={"fail": [400]})]})
    assert (await finish(swarm, TASK, id=run_id)).status == "failed"
    assert (await resumed(swarm, run_id)).status == "completed"
    assert sim.counts == {"planner": 1, "a": 1, "b": 2}


@pytest.mark.slow
def test_killed_after_planning_it_plans_no_second_time(app, sim):
    planner(sim, {"nodes": [node("a", sim={"hold": 0})]})
    app.start("run", "--goal", "Compare warehouses", "--id", "r")
    until(lambda: sim.of("a"))
    app.crash()
    sim.release()
    assert app.json("resume", "r")["status"] == "completed"
    assert sim.counts == {"planner": 1, "a": 2}


async def test_subgraphs_are_planned_as_they_come_down_to_max_depth(swarm, sim, every_way):
    deeper = {"nodes": [{"id": "part", "kind": "subgraph", "goal": "Go deeper"}]}
    planner(sim, deeper, deeper, PLAN)
    top = {"id": "top", "kind": "subgraph", "goal": "Study it", "max_depth": 2, "depends_on": "x"}
    result = await swarm.execute_async(graph(node("x"), top, node("z", ["top"])))
    first, second, third = sim.of("planner")
    assert "kind: subgraph" in first.system and "kind: subgraph" not in second.system
    assert "<x> done" in first.prompt and "may not be planned later" in third.prompt
    assert "Study it" in sim.of("a")[0].prompt and "<x> done" in sim.of("a")[0].prompt
    assert '<input from="top/part/b">' in sim.of("z")[0].prompt
    assert result.outputs["top"] == "<b> done"


async def test_a_gate_inside_a_subgraph_survives_its_worker(swarm, sim, run_id):
    inner = [node("a"), gate("ok", ["a"]), node("b", ["ok"])]
    handle = await swarm.start_async(
        graph({"id": "s", "kind": "subgraph", "nodes": inner}), id=run_id
    )
    await waiting_at(handle, "s/ok")
    await handle.leave()
    await handle.approve("s/ok")
    assert set(statuses(await resumed(swarm, run_id)).values()) == {"completed"}
    assert sim.counts == {"a": 1, "b": 1}


async def test_templates_are_chosen_filled_in_and_chained(home, sim):
    fork = {"template": "fork-join", "params": {"branches": ["Cost ${x}", "Place"], "join": "Rank"}}
    spread = {
        "template": "broadcast-reduce",
        "params": {"brief": "B", "parts": ["P"], "reduce": "R"},
    }
    attack = {"template": "adversarial", "params": {"draft": "Write", "challenge": "Attack"}}
    planner(sim, {"stages": [{"template": "forkjoin"}]}, {"stages": [fork, spread, attack]})
    plan = await Swarm(architect=ConstrainedArchitect()).aplan(TASK)
    assert "Did you mean 'fork-join'" in sim.calls[1].prompt
    assert {each.id: each.depends_on for each in plan.nodes} == {
        "1-branch-1": [],
        "1-branch-2": [],
        "1-join": ["1-branch-1", "1-branch-2"],
        "2-brief": ["1-join"],
        "2-part-1": ["2-brief"],
        "2-reduce": ["2-part-1"],
        "3-draft": ["2-reduce"],
        "3-red-team": ["3-draft"],
    }
    assert plan.nodes[-1].reviews == "3-draft" and "adversarial" in str(plan)


class Etl(DeterministicArchitect):
    """Loads tables."""

    def plan(self, task):
        return ExecutionGraph(nodes=[Node(id="load", label=f"Load: {task.goal}")])


class Classifier:
    def __init__(self, answer):
        self.answer, self.asked = answer, []

    async def complete(self, request):
        self.asked.append(request)
        return ModelReply(text=self.answer or 1 / 0)


@pytest.mark.parametrize(
    ("answer", "node_id"),
    [('{"route": "deterministic:etl"}', "load"), ("ETL.", "load"), ("pass", "task"), ("", "task")],
)
async def test_the_router_picks_an_architect_or_falls_back(home, sim, answer, node_id):
    classifier = Classifier(answer)
    router = WhiteRabbit(
        deterministic={"etl": Etl()}, autonomous=SimpleArchitect(), classifier_provider=classifier
    )
    result = await Swarm(router=router).execute_async(TASK)
    assert [each.id for each in result.graph.nodes] == [node_id] and len(sim.calls) == 1
    assert "deterministic:etl: Loads tables." in classifier.asked[0].system


async def test_the_planner_learns_from_its_tenants_similar_runs(home, sim, run_id, tmp_path):
    swarm, own = Swarm(architect=LLMArchitect()), {"tenant": run_id}
    planner(sim, PLAN)
    untaught = await swarm.aplan(TASK, **own)
    await swarm.execute_async(graph(node("bake"), goal="Bake a chiffon cake"), **own)
    await swarm.execute_async(graph(node("theirs"), goal="Compare two warehouses"))
    done = await swarm.execute_async(
        graph(node("ours"), goal="Compare warehouses for storage"), **own
    )
    gated = graph(node("draft"), gate("ok", ["draft"]), goal="Compare cold storage warehouses")
    handle = await swarm.start_async(gated, **own)
    await waiting_at(handle, "ok")
    await handle.revise("ok", "Add the rents")
    await waiting_at(handle, "ok#2")
    await handle.reject("ok#2", comment="Too thin")
    await handle.wait()
    taught = await swarm.aplan(TASK, **own)
    prompt = sim.calls[-1].prompt
    assert all(fact in prompt for fact in ('"2 approval <- 1"', "rejected", '"times sent back": 1'))
    told = ('"ours"', "draft", "Too thin", "Add the rents", "Compare cold storage warehouses")
    assert not any(content in prompt for content in told)
    assert prompt.count('"outcome"') == 2, "neither the unlike run nor the other tenant's"
    assert taught.estimated_cost_usd == 2 * Decimal(str(done.total_cost_usd))
    assert taught.estimated_cost_usd != untaught.estimated_cost_usd
    PlannerMemory().export(tmp_path / "runs.jsonl", run_id)
    exported = map(json.loads, (tmp_path / "runs.jsonl").read_text().splitlines())
    assert [each["status"] for each in exported] == ["completed", "completed", "rejected"]


async def test_an_architect_plans_on_its_own(swarm, sim):
    planner(sim, PLAN)
    planned = await LLMArchitect(model=swarm.settings.model).aplan(TASK)
    assert [each.id for each in planned.nodes] == ["a", "b"] and sim.counts == {"planner": 1}
    assert planned.planning_cost_usd == pytest.approx(Decimal(str(sim.billed_usd)))


async def test_an_architect_may_return_its_agents_in_a_registry(swarm, sim):
    class Etl(DeterministicArchitect):
        def plan(self, task):
            loader = AgentProfile(name="loader", persona=persona("load"))
            return ExecutionGraph(nodes=[Node(id="a", agent="loader")]), Registry([loader])

    swarm.toolbox.router.architects["autonomous"] = Etl()
    assert (await swarm.execute_async(TASK)).output == "<load> done"

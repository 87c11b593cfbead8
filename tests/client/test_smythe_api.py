"""Programs in the style of smythe's own, with the changes that docs/from-smythe.md lists."""

import asyncio
import json
import subprocess
import sys

import pytest

from smythe_temporal import (
    Agent,
    AgentProfile,
    CapabilityHydrationMode,
    ConstrainedArchitect,
    DefaultCapabilityMapper,
    ExecutionGraph,
    LLMArchitect,
    MCPToolRuntime,
    Node,
    OfflineProvider,
    OpenClawSkillProvider,
    Registry,
    SimpleArchitect,
    SubGraphTemplate,
    Swarm,
    SynthesisStrategy,
    Synthesizer,
    Task,
    Topology,
    WhiteRabbit,
)
from tests.support.graphs import ROOT, eventually, graph, node, persona
from tests.support.simulator import MODEL
from tests.tools.servers import lines, stdio_ledger

TASK = Task(goal="Find a hall for twenty.", constraints=["Under $500"])


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "printed"),
    [("party", "Depth: 2"), ("launch_assets", "Wrote hero.png"), ("acquisition", "reviews")],
)
def test_each_example_runs_offline(app, name, printed):
    app.env["SMYTHE_MODEL"] = "offline"
    output = app.ok(ROOT / "examples" / f"{name}.py", command=sys.executable)
    assert printed in output and "no model wrote this" in output


async def test_plan_then_execute_with_sync_calls_inside_a_running_loop(home):
    swarm = Swarm(max_budget_usd=0.50, model="offline")
    plan = swarm.plan(TASK)
    assert plan.goal == TASK.goal and plan.constraints == TASK.constraints
    assert swarm.execute(plan).output == (await swarm.execute_async(await swarm.aplan(TASK))).output


def test_a_router_over_three_tiers(home, sim):
    mine = OfflineProvider()
    single = SubGraphTemplate("one", "One step.", lambda task, focus: [Node(id="one", label=focus)])
    router = WhiteRabbit(
        deterministic={"etl-pipeline": SimpleArchitect()},
        constrained=ConstrainedArchitect(provider=mine, templates=[single]),
        autonomous=LLMArchitect(provider=mine),
        classifier_provider=mine,
    )
    assert isinstance(router.route(TASK), LLMArchitect)
    assert len(Swarm(router=router).plan(TASK).nodes) == 3 and not sim.calls
    assert Swarm(architect=router.architects["constrained"]).plan(TASK).nodes[0].id == "one"


def test_a_synthesizer_with_a_provider_of_its_own(home, sim):
    merger = Synthesizer(
        strategy=SynthesisStrategy.LLM_MERGE, provider=OfflineProvider(), model="m"
    )
    result = Swarm(synthesizer=merger).execute(graph(node("a"), node("b")))
    assert "offline" in result.output and "<a> done" in result.output and len(sim.calls) == 2
    assert "Halls are dear." in merger.synthesize(["Halls are dear.", "Cakes are cheap."])
    as_json = Synthesizer(strategy=SynthesisStrategy.STRUCTURED).synthesize(
        ['{"a": 1}', '{"b": 2}']
    )
    assert json.loads(as_json) == {"a": 1, "b": 2}


def test_assignment_by_capability(home, sim):
    registry = Registry()
    profile = AgentProfile(
        name="reader", persona=persona("reader"), capabilities=["research", "sum"]
    )
    registry.register(Agent(profile=profile))
    step = Node(label="Look it up", required_capabilities=["research"])
    work = ExecutionGraph(topology=[Topology.SERIAL], nodes=[step])
    registry.assign(work)
    assert step.agent_id == "reader" and Swarm().execute(work).output == "<reader> done"


def test_capabilities_from_openclaw_skills(home, sim, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    (skill := tmp_path / ".openclaw/skills/search").mkdir(parents=True)
    (skill / "SKILL.md").write_text("---\nname: search\ndescription: Finds things.\n---\nLook.")
    registry = Registry(
        skill_provider=OpenClawSkillProvider(),
        capability_mapper=DefaultCapabilityMapper(aliases={"search": "research"}),
        hydration_mode=CapabilityHydrationMode.MERGE,
        capability_cache_ttl_seconds=300,
    )
    registry.register(Agent(profile=AgentProfile(name="scout", persona=persona("scout"))))
    registry.refresh_all_capabilities()
    work = graph({"id": "n", "required_capabilities": ["research"]})
    assert Swarm(registry=registry).execute(work).output == "<scout> done"


@pytest.mark.slow
async def test_a_registered_agents_server_is_used_but_never_written_to_history(
    home, sim, tmp_path, connection
):
    script = persona("clerk", tools=[["append", {"line": "one"}]])
    server = stdio_ledger(tmp_path / "private-ledger", allowed_tools=("append",))
    agent = Agent(profile=AgentProfile(name="Clerk", persona=script, mcp_servers=[server]))
    sim.brain = lambda request: {
        "id": "planner",
        "say": '{"nodes": [{"id": "n", "agent": "Clerk"}]}',
    }
    result = await Swarm(registry=Registry([agent]), tool_runtime=MCPToolRuntime()).execute_async(
        TASK
    )
    history = await connection.client.get_workflow_handle(result.execution_id).fetch_history()
    assert lines(tmp_path / "private-ledger") == ["one"]
    assert not any(b"private-ledger" in event.SerializeToString() for event in history.events)


@pytest.mark.slow
async def test_another_process_resumes_by_id(home, sim):
    result = await Swarm(model=MODEL, parallel=True).execute_async(graph(node("a")))
    program = (
        f"from smythe_temporal import Swarm; print(Swarm().resume({result.execution_id!r}).output)"
    )
    printed = await asyncio.to_thread(subprocess.check_output, [sys.executable, "-c", program])
    assert printed == b"<a> done\n" and len(sim.calls) == 1
    assert result.execution_id in [state.id for state in await Swarm().runs_async()]


@pytest.mark.parametrize(
    ("options", "peak"),
    [({"max_concurrency": 3}, 3), ({"max_concurrency": None}, 10), ({"parallel": False}, 1)],
)
async def test_concurrency_limits(home, sim, options, peak):
    handle = await Swarm(**options).start_async(
        graph(*(node(f"n{n}", sim={"hold": 0}) for n in range(10)))
    )
    await eventually(lambda: len(sim.calls) >= peak)
    sim.release()
    await handle.result()
    assert sim.peak_in_flight == peak


def test_a_yaml_pipeline_with_policies_a_provider_and_a_trace(home, tmp_path):
    (tmp_path / "p.yaml").write_text(
        "topology: fork_join\nnodes:\n"
        "  - {id: fetch, label: Fetch the rents., failure_policy: retry, timeout_s: 60}\n"
        "  - {id: extra, label: Add the rents., failure_policy: skip, depends_on: [fetch]}\n"
    )
    result = Swarm.from_yaml(tmp_path / "p.yaml", provider=OfflineProvider()).execute()
    assert [(span.kind, span.node) for span in result.trace] == [
        ("node", "fetch"),
        ("step", "fetch"),
        ("node", "extra"),
        ("step", "extra"),
    ]
    assert all(span.output_tokens and span.started_at <= span.ended_at for span in result.trace)

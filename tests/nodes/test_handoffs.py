import pytest

from smythe_temporal import ModelReply, Swarm
from tests.support.graphs import finish, graph, persona, resumed, until
from tests.support.simulator import MODEL


def to(target, message="over to you"):
    return ["handoff", {"target_agent": target, "message": message}]


def desk(scripts, **keys):
    """A script's turns count the whole conversation's replies."""
    agents = [{"name": name, "persona": persona(name, **own)} for name, own in scripts.items()]
    return {"id": "desk", "kind": "handoff", "label": "Help", "agents": agents, **keys}


def targets(call):
    offered = [tool["input_schema"] for tool in call.request.get("tools", [])]
    return [name for schema in offered for name in schema["properties"]["target_agent"]["enum"]]


STAR = {
    "hub": {"tools": [to("a", "first"), to("-"), to("b", "second")]},
    "a": {"tools": [to("-"), to("hub", "a is done")]},
    "b": {"say": "The answer. FINISHED"},
}
EDGES = [["hub", "a"], "a -> hub", {"from": "hub", "to": "b"}]


async def test_a_conversation_follows_the_edges(swarm, sim, every_way):
    result = await swarm.execute_async(graph(desk(STAR, edges=EDGES)))
    assert [(call.id, targets(call)) for call in sim.calls] == [
        ("hub", ["a", "b"]),
        ("a", ["hub"]),
        ("hub", ["a", "b"]),
        ("b", []),
    ]
    assert all(text in sim.calls[-1].prompt for text in ("Help", "first", "a is done", "second"))
    assert result.output == "The answer." and result.state.nodes[0].route == [
        "hub",
        "a",
        "hub",
        "b",
    ]


async def test_the_graph_of_a_result_runs_again(swarm):
    result = await swarm.execute_async(graph(desk(STAR, edges=EDGES)))
    assert (await swarm.execute_async(result.graph)).output == result.output


async def test_an_off_edge_handoff_and_a_second_one_are_refused(swarm, sim):
    scripts = {"a": {"tools": [to("d"), [to("b"), to("c")]]}, "b": {}, "c": {}, "d": {}}
    await swarm.execute_async(graph(desk(scripts, edges=["a -> b", "a -> c", "b -> c"])))
    assert [call.id for call in sim.calls] == ["a", "a", "b"]
    assert "only to b, c" in sim.calls[1].prompt
    assert "Refused: you have already handed over to b" in sim.calls[2].prompt


@pytest.mark.parametrize(
    ("said", "output"),
    [
        ("It is UNFINISHED", "It is UNFINISHED"),
        ("FINISHED goods are in stock", "FINISHED goods are in stock"),
        ("Done.\n\n**FINISHED**\n", "Done."),
        ("FINISHED", "my findings"),
    ],
)
async def test_the_marker_is_stripped_only_as_the_last_word(swarm, sim, said, output):
    work = desk({"a": {"say": said}, "b": {"tools": [to("a", "my findings")]}}, entry="b")
    assert (await swarm.execute_async(graph(work))).output == output


async def test_reaching_max_turns_is_a_failure(swarm, sim):
    scripts = {"a": {"tools": [to("b")] * 9}, "b": {"tools": [to("a")] * 9}}
    state = await finish(swarm, graph(desk(scripts, max_turns=3)))
    assert state.status == "failed" and "within 3 turns: a → b → a" in state.error
    assert len(sim.calls) == 3


async def test_the_next_agent_may_be_on_another_provider(home, sim):
    asked = []

    class Own:
        async def complete(self, request):
            asked.extend(request.messages)
            return ModelReply(text="Seen")

    work = desk({"a": {"tools": [to("b", "my findings")]}, "b": {}})
    work["agents"][0]["model"] = f"anthropic:{MODEL}"
    assert (await Swarm(provider=Own()).execute_async(graph(work))).output == "Seen"
    assert asked[1].tool_calls[0].arguments["message"] == "my findings" and not asked[1].native
    assert asked[2].tool_results[0].call_id == asked[1].tool_calls[0].id


async def test_a_budget_stops_it_mid_way(swarm, sim, run_id):
    work = desk({name: {**own, "full": True} for name, own in STAR.items()}, max_tokens=10_000)
    state = await finish(swarm, graph(work), id=run_id, max_budget_usd="0.12")
    assert state.status == "over_budget" and len(sim.calls) == 2 and sim.billed_usd <= 0.12
    assert (await resumed(swarm, run_id, 1)).status == "completed" and len(sim.calls) == 4


@pytest.mark.slow
def test_kill_9_repeats_only_the_call_in_flight(app, sim):
    app.start("run", app.graph([desk({**STAR, "b": {"hold": 3}})]), "--id", "r")
    until(lambda: sim.of("b"))
    app.crash()
    sim.release()
    assert app.json("resume", "r")["status"] == "completed"
    assert sim.counts == {"hub": 2, "a": 1, "b": 2}
    assert "hub → a → hub → b" in app.ok("status", "r")

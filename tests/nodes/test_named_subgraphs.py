"""A graph by name runs inside another, as it would alone."""

import pytest
import yaml

from smythe_temporal import BadInput, Swarm
from tests.support.graphs import finish, gate, graph, node, persona, statuses, waiting_at


def named(id, name, depends_on=(), **keys):
    return {"id": id, "kind": "subgraph", "workflow": name, "depends_on": list(depends_on), **keys}


@pytest.fixture
def having(home, tmp_path):
    def swarm(**graphs):
        for name, each in graphs.items():
            (tmp_path / f"{name}.yaml").write_text(yaml.safe_dump(each))
        return Swarm(graphs=tmp_path)

    return swarm


def writing(id):
    return [{"name": "writer", "persona": persona(id)}]


LETTER = {
    "goal": "Answer ${who}.",
    "constraints": ["Admit nothing."],
    "inputs": {"who": None, "tone": "plain"},
    "agents": writing("inner"),
    "nodes": [{"id": "write", "agent": "writer", "label": "Write to ${who} in a ${tone} tone."}],
}


async def test_it_keeps_its_own_inputs_agents_goal_and_constraints(having, sim, every_way):
    work = graph(
        node("find", sim={"say": '{"name": "Ines"}'}),
        named("letter", "letter", ["find"], inputs={"who": "Ms ${find.name}"}),
        {"id": "file", "agent": "writer", "label": "File it.", "depends_on": ["letter"]},
        goal="Serve ${who}.",
        inputs={"who": "the insurer", "tone": "rude"},
        agents=writing("outer"),
    )
    result = await having(letter=LETTER).execute_async(work)
    assert [call.id for call in sim.calls] == ["find", "inner", "outer"]
    told = ["Serve the insurer.", "Answer Ms Ines.", "Admit nothing.", "Ms Ines in a plain tone."]
    assert [text for text in told if text not in sim.calls[1].prompt] == []
    assert result.outputs["letter"] == "<inner> done" and "Admit" not in sim.calls[2].prompt


async def test_no_name_from_outside_gets_past_its_gate(having, sim):
    pay = {
        "inputs": {"usd": None},
        "nodes": [gate("ok", when="usd > 5000"), node("send", ["ok"])],
    }
    work = graph(node("usd", sim={"say": "1"}), named("pay", "pay", ["usd"], inputs={"usd": 9000}))
    await waiting_at(await having(pay=pay).start_async(work), "pay/ok")


async def test_to_skip_it_is_no_way_past_its_gate(having, sim):
    checked = {"nodes": [node("draft", sim={"fail": [400]}), gate("ok", ["draft"])]}
    work = graph(named("part", "checked", failure_policy="skip"), node("send", ["part"]))
    state = await finish(having(checked=checked), work)
    assert (state.status, statuses(state)["send"]) == ("failed", "pending")


@pytest.mark.parametrize(
    ("wrong", "words"),
    [
        (named("a", "leter"), "Did you mean 'letter'"),
        (named("a", "letter"), "needs the input 'who'"),
        (named("a", "letter", inputs={"who": "x", "ton": "y"}), "Did you mean 'tone'"),
        (named("a", "letter", inputs={"who": "${nobody}"}), "nobody"),
        (named("a", "ring"), "ring → ring"),
        (named("a", "letter", goal="Write."), "one of `nodes`, `goal` and `workflow`"),
    ],
)
async def test_a_mistake_is_refused_before_any_spend(having, wrong, words):
    swarm = having(letter=LETTER, ring={"nodes": [named("again", "ring")]})
    with pytest.raises(BadInput, match=words):
        await swarm.start_async(graph(wrong))

"""Only the work that is needed runs, and only a gate's own false condition lets work past it."""

import json

import pytest

from smythe_temporal import Swarm
from smythe_temporal.worker import conditions
from tests.support.graphs import finish, gate, graph, node, resumed, statuses, waiting_at


def says(id, value, depends_on=(), **keys):
    return node(id, depends_on, sim={"say": json.dumps(value)}, **keys)


def broken(id):
    return node(id, sim={"fail": [400]}, failure_policy="skip")


def idle(state):
    return {id for id, status in statuses(state).items() if status == "not_needed"}


async def test_only_the_branch_whose_condition_holds_runs(swarm, sim, every_way):
    work = graph(
        says("claim", {"kind": "theft", "amount": 700, "story": "long " * 500}),
        node("fraud", ["claim"], when='claim.kind == "fraud"'),
        node("police", ["fraud"]),
        node("small", ["claim"], when="claim.amount < limit && policy == '12'")
        | {"label": "Pay ${claim.amount} for ${claim.story}"},
        node("letter", ["police", "small"]),
        inputs={"limit": 5000, "policy": "12"},
    )
    state = await finish(swarm, work)
    assert [call.id for call in sim.calls] == ["claim", "small", "letter"]
    assert (state.gaps, idle(state)) == ([], {"fraud", "police"})
    assert f"Pay 700 for {'long ' * 499}" in sim.of("small")[0].prompt
    assert "police" not in sim.of("letter")[0].prompt
    assert state.nodes[1].reason == 'Its condition is false: claim.kind == "fraud"'


async def test_fields_reach_an_activity_as_their_types(home):
    def echo(*values):
        return values

    fields = ["${c.n}", "${c.s}", "${c.none}", "${c.rows.0}", "n=${c.n}", "${idle.x}"]
    work = graph(
        says("c", {"n": 7.5, "s": "7", "none": None, "rows": [{"a": True}]}),
        node("idle", when=False),
        {"id": "e", "kind": "activity", "activity": "echo", "args": fields}
        | {"depends_on": ["c", "idle"]},
    )
    state = await finish(Swarm(activities=[echo]), work)
    assert json.loads(state.output) == [7.5, "7", None, {"a": True}, "n=7.5", None]


async def test_a_gates_own_false_condition_hands_its_inputs_on(swarm, sim):
    ok = gate("ok", ["claim"], when="claim.amount > 5000")
    pay = node("pay", ["ok"]) | {"label": "Pay ${ok.amount}."}
    state = await finish(swarm, graph(says("claim", {"amount": 7}), ok, pay))
    assert (idle(state), state.decisions) == ({"ok"}, [])
    assert '<input from="claim">' in sim.of("pay")[0].prompt and "Pay 7." in sim.calls[1].prompt


@pytest.mark.parametrize(
    "held",
    [
        gate("ok", ["idle"], when=False),
        {"id": "ok", "kind": "subgraph", "when": False, "nodes": [gate("inner")]},
        {"id": "ok", "kind": "subgraph", "nodes": [node("i", when=False), gate("g", ["i"])]},
    ],
)
async def test_nothing_follows_a_gate_that_is_unneeded_through_its_inputs(swarm, sim, held):
    nodes = [node("draft"), node("idle", when=False), held, node("pay", ["ok", "draft"])]
    state = await finish(swarm, graph(*nodes, node("letter", ["pay", "draft"])))
    assert (state.status, set(sim.counts)) == ("completed", {"draft", "letter"})


@pytest.mark.parametrize("other", [node("other"), node("other", when=True)])
async def test_a_side_effect_further_on_asks_unless_another_branch_was_chosen(home, other):
    def pay():
        return "paid"

    nodes = [node("idle", when=False), gate("ok", ["idle"]), node("form", ["ok"]), other]
    call = {"id": "pay", "kind": "activity", "activity": "pay", "depends_on": ["form", "other"]}
    handle = await Swarm(activities=[pay]).start_async(graph(*nodes, call))
    if "when" not in other:
        assert "after ok" in (await waiting_at(handle, "pay:pay")).waiting_for[0].question
        await handle.approve("pay:pay")
    assert (await handle.wait()).output == "paid"


async def test_a_field_names_an_event_and_a_question_may_be_waived(swarm, sim):
    work = graph(
        says("claim", {"id": "K7", "policy": "P1"}),
        {"id": "ask", "kind": "question", "depends_on": ["claim"], "when": "claim.policy == null"},
        {"id": "w", "kind": "wait", "event": "report-${claim.id}", "depends_on": ["claim"]},
        node("letter", ["ask", "w"], when="ask == null") | {"label": "Cite ${w.case}."},
    )
    handle = await swarm.start_async(work)
    await handle.send("report-K7", {"case": 12})
    assert idle(await handle.wait()) == {"ask"} and "Cite 12." in sim.of("letter")[0].prompt


SPOILT = {
    "id": "risk",
    "kind": "subgraph",
    "nodes": [broken("check"), says("sum", {"high": False}, ["check"])],
}


@pytest.mark.parametrize("risk", [broken("risk"), node("risk", when=False), SPOILT])
async def test_a_gate_asks_when_its_condition_reads_what_is_missing(swarm, sim, risk):
    ok = gate("ok", ["risk", "draft"], when="risk != null && risk.high")
    handle = await swarm.start_async(graph(risk, node("draft"), ok, node("pay", ["ok"])))
    await waiting_at(handle, "ok")
    assert not sim.of("pay")


async def test_an_error_is_no_way_past_a_gate_whatever_its_policy(swarm, sim, run_id):
    ok = gate("ok", ["claim"], when="claim.amount == 5000", failure_policy="skip")
    work = graph(says("claim", {"amount": "5000"}), ok, node("pay", ["ok"]))
    for state in (await finish(swarm, work, id=run_id), await resumed(swarm, run_id)):
        assert state.status == "failed" and "compares string with number" in state.error
    assert sim.counts == {"claim": 1}


async def test_a_condition_is_asked_again_after_a_revision(swarm, sim, every_way):
    drafts = [json.dumps({"risky": risky}) for risky in (True, False, True)]
    deep = {"id": "deep", "kind": "subgraph", "depends_on": ["draft"], "when": "draft.risky"}
    work = graph(
        node("draft", sim={"say": drafts}),
        deep | {"nodes": [node("look")]},
        gate("ok", ["draft", "deep"]),
    )
    handle = await swarm.start_async(work)
    await waiting_at(handle, "ok")
    await handle.revise("ok", "Again.", node="draft")
    assert idle(await waiting_at(handle, "ok#2")) == {"deep", "deep/look"}
    await handle.revise("ok#2", "Again.", node="draft")
    assert idle(await waiting_at(handle, "ok#3")) == set()
    assert sim.counts == {"draft": 3, "look": 2}


async def test_a_condition_on_each_filters_a_map(swarm, sim):
    sim.brain = lambda request: {"id": "item", "say": "seen"}
    each = {"label": "Look at ${item.name}.", "when": "item.usd > rule.least"}
    rows = [{"name": "a", "usd": 1}, {"name": "b", "usd": 9}]
    over = {"id": "m", "kind": "map", "over": rows, "each": each, "depends_on": ["rule"]}
    state = await finish(swarm, graph(says("rule", {"least": 5}), over))
    assert (state.gaps, idle(state), state.output.count("seen")) == ([], {"m/1"}, 1)
    assert [call.prompt.endswith("Look at b.") for call in sim.of("item")] == [True]


async def test_a_map_over_a_list_that_was_not_needed_is_not_needed(swarm, sim):
    over = {"id": "m", "kind": "map", "over": "list", "each": {}, "depends_on": ["a"]}
    state = await finish(swarm, graph(node("a"), node("list", when=False), over))
    assert (idle(state), state.output) == ({"list", "m"}, "<a> done")


async def test_the_output_is_never_what_was_to_go_through_a_gate(swarm):
    nodes = [node("draft"), node("idle", when=False), gate("first", ["idle"])]
    state = await finish(swarm, graph(*nodes, gate("second", ["first", "draft"])))
    assert (state.status, state.output) == ("completed", "")


@pytest.mark.slow
async def test_a_costly_condition_is_stopped_and_a_resume_tries_again(
    swarm, run_id, sim, monkeypatch
):
    work = graph(says("rows", [1, 2]), node("b", ["rows"], when="rows.exists(x, x > 1)"))
    with monkeypatch.context() as patch:
        patch.setattr(conditions, "PATIENCE_S", 0)
        assert "too much time" in (await finish(swarm, work, id=run_id)).error
    assert (await resumed(swarm, run_id)).output == "<b> done"

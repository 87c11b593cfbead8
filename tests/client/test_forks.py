import asyncio
import json

import pytest

from smythe_temporal import BadInput, Swarm, Task
from smythe_temporal.client.fork_journal import Outline, forked
from smythe_temporal.client.results import executions_of
from smythe_temporal.spec.edits import Edit
from smythe_temporal.spec.gates import Decision
from smythe_temporal.spec.journal import ENGINE_REVISION, Journal, NodeRecord
from tests.support.graphs import finish, gate, graph, node, persona, waiting_at


def activity(id, depends_on=(), **keys):
    return {"id": id, "kind": "activity", "activity": "pay", "depends_on": list(depends_on), **keys}


def finished(*nodes, acted=(), unfinished=(), **keys):
    """The outline of a graph, and the journal of a run of it."""
    work = graph(*nodes, **keys)
    outline, journal = Outline(work, work.inputs), Journal(version=ENGINE_REVISION)
    for path, each in outline.nodes.items():
        journal.nodes[path] = NodeRecord(
            status="pending" if path in unfinished else "completed",
            depends_on=each.depends_on,
            model="m" if each.kind == "agent" else None,
            acted=path in acted,
        )
        if each.is_a_gate and path not in unfinished:
            journal.decisions += [Decision(gate=path, decision="approve", by="ann", at=0)]
    return outline, journal


def part(*nodes):
    return {"id": "s", "kind": "subgraph", "nodes": list(nodes)}


BASE = {
    "a": {"id": "a", "label": "About ${x}", "agent": "clerk"},
    "b": {"id": "b", "depends_on": ["a"]},
    "c": activity("c", args=["${y}"]),
    "s": part({"id": "p"}, {"id": "q"}),
    "z": {"id": "z"},
}
KEYS = {"inputs": {"x": "1", "y": "2"}, "agents": [{"name": "clerk", "persona": "Terse."}]}


@pytest.mark.parametrize(
    ("nodes", "keys", "repeated"),
    [
        ({}, {"model": "other"}, []),
        ({"a": BASE["a"] | {"failure_policy": "retry"}}, {}, []),
        ({"a": BASE["a"] | {"label": "Else"}}, {}, ["a", "b"]),
        ({"b": {"id": "b"}}, {}, ["b"]),
        ({"new": {"id": "new"}}, {}, ["new"]),
        ({}, {"agents": [{"name": "clerk", "persona": "Kind."}]}, ["a", "b"]),
        ({}, {"inputs": {"x": "1", "y": "3"}}, ["c"]),
        ({}, {"goal": "Another"}, ["a", "b", "s/p", "s/q"]),
        ({"s": part({"id": "p"}, {"id": "q", "label": "Else"})}, {}, ["s/q"]),
    ],
)
def test_what_a_change_outdates_runs_again_and_nothing_else(nodes, keys, repeated):
    before, old = finished(*BASE.values(), **KEYS)
    after, _ = finished(*(BASE | nodes).values(), **KEYS | keys)
    journal, shown = forked(old, "z", before, after, is_open=False)
    assert {each.node for each in shown.repeats} == {*repeated, "z"}
    kept = {path for path, record in journal.nodes.items() if record.finished}
    holders = {path.partition("/")[0] for path in repeated}
    assert kept == before.nodes.keys() - {*repeated, *holders, "z"}


@pytest.mark.parametrize(
    ("nodes", "start", "old", "asking"),
    [
        ([node("a"), activity("pay", ["a"])], "a", {"unfinished": ["pay"]}, []),
        ([node("a"), activity("pay", ["a"])], "a", {"acted": ["pay"]}, ["pay"]),
        ([gate("ok"), activity("pay", ["ok"])], "pay", {"unfinished": ["pay"]}, ["pay"]),
        ([gate("ok"), activity("pay", ["ok"])], "ok", {"unfinished": ["pay"]}, []),
        ([node("a"), activity("pay")], "a", {"acted": ["pay"], "unfinished": ["pay"]}, ["pay"]),
        ([node("a"), activity("pay")], "a", {"acted": ["pay"]}, []),
    ],
)
def test_a_side_effect_that_might_be_a_repeat_needs_a_decision(nodes, start, old, asking):
    outline, journal = finished(*nodes, **old)
    for _ in ("a fork", "and a fork of that, before it has acted"):
        journal, _ = forked(journal, start, outline, outline, is_open=False)
        assert [path for path, each in journal.nodes.items() if each.acted_before] == asking


def test_an_edit_keeps_its_record_as_long_as_its_text_is_kept():
    for start, rounds in [("ok", {"ok": 1}), ("a", {})]:
        outline, old = finished(node("a"), gate("ok", ["a"]))
        old.decisions[0].edits, old.rounds = [Edit(node="a", before="1", after="2")], {"ok": 1}
        journal, _ = forked(old, start, outline, outline, is_open=False)
        assert (len(journal.decisions), journal.rounds) == (len(rounds), rounds)


def test_a_side_effect_needs_a_decision_under_a_new_name_and_while_the_old_run_is_open():
    before, old = finished(node("a"), activity("pay"), acted=["pay"])
    after, _ = finished(node("a"), activity("wire"))
    journal, _ = forked(old, "a", before, after, is_open=False)
    assert journal.nodes["wire"].acted_before and "pay" not in journal.nodes
    outline, old = finished(node("a"), activity("pay"), unfinished=["pay"])
    assert forked(old, "a", outline, outline, is_open=True)[0].nodes["pay"].acted_before


@pytest.mark.slow
async def test_a_fork_keeps_what_came_before_and_asks_about_what_comes_after(
    home, sim, run_id, every_way
):
    effects = []

    def pay(what: str):
        effects.append(what)

    swarm = Swarm(activities=[pay])
    nodes = [
        node("facts", sim={"say": "Fact. " * 500}),
        activity("hold", ["facts"], args=["hold"]),
        node("letter", ["facts", "hold"]),
        gate("signoff", ["letter"]),
        activity("post", ["signoff"], args=["post"]),
    ]
    handle = await swarm.start_async(graph(*nodes), id=run_id, max_budget_usd=3)
    await waiting_at(handle, "signoff")
    await handle.approve("signoff", by="ann")
    old = await handle.wait()
    nodes[2]["label"] = "Write it in French."
    shown = await swarm.preview_fork_async(run_id, "letter", graph(*nodes))
    assert (shown.kept, shown.gates, shown.side_effects) == (2, ["signoff"], ["post"])
    handle = await swarm.fork_async(run_id, "letter", graph(*nodes))
    await waiting_at(handle, "signoff")
    await handle.approve("signoff", by="bo")
    await waiting_at(handle, "post:pay")
    assert effects == ["hold", "post"]
    await handle.approve("post:pay", by="bo")
    new = await asyncio.wait_for(handle.wait(), 60)
    assert (effects, sim.counts) == (["hold", "post", "post"], {"facts": 1, "letter": 2})
    assert "French" in sim.calls[-1].prompt and "Fact. " * 400 in sim.calls[-1].prompt
    assert float(new.cost_usd) == pytest.approx(sim.calls[-1].usd) and new.budget_usd == 3
    assert float(shown.repeated_usd) == pytest.approx(sim.calls[1].usd)
    assert {each.by for each in new.decisions} == {"bo"} and new.forked_from.run == old.id


async def test_a_fork_from_an_item_or_a_reducer_keeps_the_other_items(swarm, sim, run_id):
    each = {"label": "Rate ${item}", "agent": {"name": "e", "persona": persona("each")}}
    merge = {"label": "Merge", "agent": {"name": "r", "persona": persona("reduce")}}
    rate = {"id": "m", "kind": "map", "over": ["x", "y"], "each": each, "reduce": merge}
    old = await finish(swarm, graph(rate, node("end", ["m"])), id=run_id)
    item = next(each.id for each in old.nodes if each.id.startswith("m/"))
    one = await (await swarm.fork_async(run_id, item, id=f"{run_id}-1")).wait()
    assert (one.status, sim.counts) == ("completed", {"each": 3, "reduce": 2, "end": 2})
    merge["label"] = "Merge them briefly"
    await (await swarm.fork_async(one.id, "end", graph(rate, node("end", ["m"])))).wait()
    assert sim.counts == {"each": 3, "reduce": 3, "end": 3}
    assert (await (await swarm.fork_async(run_id, item, id=one.id)).wait()).output == one.output
    for start, id, reason in [("end", one.id, "exists"), ("edn", None, "Did you mean 'end'")]:
        with pytest.raises(BadInput, match=reason):
            await swarm.fork_async(run_id, start, id=id)
    assert len(sim.calls) == 9


async def test_a_change_in_a_graph_that_is_named_is_seen(home, sim, run_id, tmp_path):
    def swarm_with(label):
        nodes = [node("p", label="Long. " * 300), node("q", ["p"], label=label)]
        (tmp_path / "part.json").write_text(json.dumps({"nodes": nodes}))
        return Swarm(graphs=tmp_path / "part.json")

    work = graph({"id": "s", "kind": "subgraph", "workflow": "part"}, node("z"))
    await finish(swarm_with("First"), work, id=run_id)
    assert len((await swarm_with("First").preview_fork_async(run_id, "z")).repeats) == 1
    await (await swarm_with("Second").fork_async(run_id, "z")).wait()
    assert sim.counts == {"p": 1, "q": 2, "z": 2}


@pytest.mark.slow
@pytest.mark.parametrize("name", ["acquisition", "a goal"])
async def test_a_run_that_was_given_no_graph_is_forked(home, connection, run_id, name):
    swarm = Swarm(model="offline", task_queue=run_id)
    async with swarm.worker():
        if name == "a goal":
            handle = await swarm.start_async(Task(goal="Compare two suppliers."), id=run_id)
            old = await handle.wait()
        else:
            request = {"workflow": name, "model": "offline"}
            await connection.client.start_workflow(
                "SmytheRun", request, id=run_id, task_queue=run_id
            )
            old = await (await swarm.reopen(run_id, detach=True)).wait()
        last = [each.id for each in old.nodes if each.model and each.id[0] != "_"][-1]
        for graph_given in {None, None if name == "a goal" else name}:
            shown = await swarm.preview_fork_async(run_id, last, graph_given)
            assert [each.node for each in shown.repeats] == [last]
        fork = await swarm.fork_async(run_id, last, detach=True)
        new = await fork.wait()
    steps = [step for x in await executions_of(connection, new.id) for step in x.steps.values()]
    assert (new.status, {step.ticket.node for step in steps}) == ("completed", {last})


@pytest.mark.slow
def test_either_sealed_run_is_whole_once_the_other_is_deleted(app, sim):
    (room := app.folder / "room").mkdir()
    (room / "lease.txt").write_text("The rent is 900 a month.")
    read = {"tools": [["search_documents", {"query": "rent"}]]}
    nodes = [node("a", sim={"say": "Long. " * 500}), node("b", ["a"], sim=read, docs=True)]
    old = app.json("run", app.graph(nodes), "--id", "old", "--docs", "room")
    (room / "lease.txt").write_text("The rent is 5.")
    assert "--reuse old" in app.refusal("fork", "old", "--from", "b", "--docs", "room")
    assert app.json("fork", "old", "--from", "b", "--dry-run")["kept"] == 2
    new = app.json("fork", "old", "--from", "b", "--id", "new")
    app.ok("delete", "old")
    last = app.json("fork", "new", "--from", "b", "--id", "last")
    assert "rent is 900" in str(sim.calls[-1].request) and len(sim.of("a")) == 1
    app.ok("delete", "last")
    assert app.ok("result", "new", "--node", "a").count("Long.") == 500
    [spent] = app.json("spend")
    costs = [each["cost_usd"] for each in (old, new, last)]
    assert [spent["cost_usd"], sum(costs)] == [pytest.approx(sum(x.usd for x in sim.calls))] * 2

"""The kit with which users test their graphs, typed outputs, and a node's transcript."""

import json
from datetime import date

import pytest
from pydantic import BaseModel

from smythe_temporal import (
    BadInput,
    ExecutionGraph,
    ModelReply,
    Node,
    ProviderRejected,
    RunFailed,
    Swarm,
    dump_graph,
)
from smythe_temporal.client.transcript import as_text
from smythe_temporal.testing import (
    TIMEOUT,
    Approve,
    InTurn,
    Revise,
    ScriptedModel,
    run_scripted_async,
    tool_call,
)
from smythe_temporal.testing.model import Script
from tests.support.graphs import gate, graph, node


class Claim(BaseModel):
    amount: float
    day: date


def double(n: int) -> int:
    return 2 * n


def test_the_nearest_key_stands_for_a_node():
    script = Script(dict.fromkeys(["*", "m", "m/*.pdf", "m/a.pdf", "draft"]))
    paths = ["m/a.pdf", "m/b.pdf", "m/3", "m/3/draft", "other"]
    assert [*map(script.key_for, paths)] == ["m/a.pdf", "m/*.pdf", "m", "draft", "*"]


async def test_it_replaces_pinned_models_and_their_fallbacks_for_nothing(home, sim):
    model = ScriptedModel({"a": InTurn(ProviderRejected("No."), "A"), "*": lambda r: r.node})
    work = graph(
        node("a", model="anthropic:claude-haiku-4-5", fallback_models=["openai:gpt-4o"]),
        node("b", ["a"], agent={"model": "gemini:any"}),
    )
    result = await Swarm(provider=model).execute_async(work)
    assert (result.outputs, result.total_cost_usd, sim.calls) == ({"a": "A", "b": "b"}, 0, [])
    assert [each.model for each in model.requests][1:] == ["openai:gpt-4o", "gemini:any"]


async def test_a_node_with_no_reply_stops_the_run_even_under_skip(home):
    swarm = Swarm(provider=ScriptedModel({"drafts": "x"}))
    with pytest.raises(RunFailed, match=r"nothing for 'draft'\. Did you mean 'drafts'"):
        await swarm.execute_async(graph(node("draft", failure_policy="skip")))


@pytest.mark.slow
async def test_gates_and_waits_go_as_scripted_in_each_round(home):
    model = ScriptedModel({"draft": InTurn("one", "two")})
    work = graph(
        node("draft"),
        {"id": "cool", "kind": "wait", "for_s": 86400, "depends_on": ["draft"]},
        {"id": "reply", "kind": "wait", "event": "reply", "depends_on": ["cool"]},
        gate("ok", ["draft", "reply"], approvers=["ann", "bo", "cy"], quorum=2),
    )
    result = await run_scripted_async(
        Swarm(provider=model),
        work,
        gates={"ok": InTurn(Revise("Again.", node="draft"), Approve())},
        events={"reply": InTurn(1, date(2030, 1, 2))},
    )
    assert result.output == 'two\n\n"2030-01-02"' and work.nodes[1].for_s == 86400
    assert [each.by for each in result.state.decisions] == ["ann", "ann", "bo"]


async def test_a_gate_that_is_not_in_the_script_fails_the_test(home, run_id):
    swarm = Swarm(provider=ScriptedModel({}))
    with pytest.raises(AssertionError, match="`gates` has nothing for 'ok'"):
        await run_scripted_async(swarm, graph(gate("ok")), id=run_id)
    assert swarm.handle(run_id).status().status == "cancelled"
    with pytest.raises(BadInput, match="no `timeout_s`"):
        await run_scripted_async(swarm, graph(gate("ok")), gates={"ok": TIMEOUT})


async def test_a_pydantic_model_is_the_schema_and_the_value(home, run_id):
    claim = Claim(amount=7, day=date(2030, 1, 2))
    nodes = [
        Node(id="claim", output_schema=Claim),
        Node(id="ask", kind="question", output_schema=Claim),
        Node(id="m", kind="map", over=[1], each=Node(output_schema=Claim)),
        Node(id="idle", depends_on=["claim"], when="claim.amount > 7"),
    ]
    work, model = ExecutionGraph(nodes=nodes), ScriptedModel({"*": claim})
    swarm = Swarm(provider=model)
    result = await run_scripted_async(swarm, work, gates={"ask": claim}, id=run_id)
    assert [*map(result.value, ["claim", "ask", "m/1", "idle"])] == [claim, claim, claim, None]
    assert model.requests[0].output_schema == Claim.model_json_schema()
    assert "format: date" in dump_graph(work)
    elsewhere = swarm.handle(run_id).result()
    assert elsewhere.value("claim") == {"amount": 7, "day": "2030-01-02"}
    assert elsewhere.value("claim", Claim) == claim


async def test_a_transcript_has_every_call_as_it_was_sent_and_answered(home, every_way):
    fenced, long = '```json\n{"n":   4}\n```', "word " * 400
    cut = ModelReply(text=long, stop="truncated")
    model = ScriptedModel({"a": long, "b": InTurn(cut, tool_call("double", n=2), fenced)})
    keys = {"output_schema": {"type": "object"}, "failure_policy": "retry", "max_tokens": 900}
    work = graph(
        node("a"),
        node("b", ["a"], agent={"tools": ["double"]}, **keys),
        {"id": "c", "kind": "activity", "activity": "double", "args": ["${b.n}"]}
        | {"depends_on": ["b"]},
    )
    handle = await Swarm(provider=model, tools=[double], activities=[double]).start_async(work)
    await handle.result()
    calls, sent = await handle.transcript("b"), model.requests[1:]
    assert [each.status for each in calls] == ["failed", "ok", "ok"]
    assert [each.reply.text for each in calls] == [long, "", fenced]
    for call, request in zip(calls, sent, strict=True):
        assert (call.system, call.tools) == (request.system, list(request.tools))
        new = request.messages[call.earlier_messages :]
        assert [each.text for each in call.messages] == [each.text for each in new]
    assert (calls[2].earlier_messages, calls[2].messages[0].tool_results[0].text) == (2, "4")
    assert '── reply calls double ──\n{"n": 2}' in as_text(calls)
    [own] = await handle.transcript("c")
    assert (own.name, own.arguments, json.loads(own.reply.text)) == ("double", [4], 8)
    with pytest.raises(BadInput, match="no node 'z'"):
        await handle.transcript("z")

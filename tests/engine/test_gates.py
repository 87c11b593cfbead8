"""Nothing passes a gate without a decision."""

import asyncio
from datetime import UTC, datetime

import pytest

from smythe_temporal import BadInput
from smythe_temporal.client.results import executions_of
from smythe_temporal.worker.history import HistoryReader
from tests.support.graphs import (
    eventually,
    finish,
    gate,
    graph,
    node,
    resumed,
    statuses,
    until,
    waiting_at,
)

DRAFTS = {"say": ["FIRST DRAFT", "SECOND DRAFT"]}


async def signal(connection, run_id, gate, decision="approve", by="ops", **more):
    vote = {"gate": gate, "decision": decision, "by": by, **more}
    await connection.client.get_workflow_handle(run_id).signal("decide", vote)


async def test_a_revision_reruns_the_draft_and_asks_afresh(swarm, sim, every_way):
    work = graph(node("draft", sim=DRAFTS), gate("signoff", ["draft"]), node("send", ["signoff"]))
    handle = await swarm.start_async(work)
    await waiting_at(handle, "signoff")
    await handle.revise("signoff", "Mention the pension", by="cfo")
    await waiting_at(handle, "signoff#2")
    assert all(text in sim.of("draft")[1].prompt for text in ["Mention the pension", "FIRST DRAFT"])
    with pytest.raises(BadInput, match="Open now: signoff#2"):
        await handle.approve("signoff")
    await handle.approve("signoff#2", by="cfo", comment="Good")
    state = await handle.wait()
    assert "SECOND DRAFT" in sim.of("send")[0].prompt and "FIRST" not in sim.of("send")[0].prompt
    first, second = state.decisions
    assert (first.decision, second.gate, second.by, second.comment) == (
        "revise",
        "signoff#2",
        "cfo",
        "Good",
    )
    assert first.shown != second.shown and first.at < second.at


async def test_revising_a_draft_voids_another_gates_approval(swarm, sim, every_way):
    work = graph(
        node("draft", sim=DRAFTS),
        node("other"),
        gate("legal", ["draft"]),
        node("summary", ["legal"]),
        gate("finance", ["draft", "other"]),
        node("send", ["summary", "finance"]),
    )
    handle = await swarm.start_async(work)
    await waiting_at(handle, "legal", "finance")
    await handle.approve("legal")
    await eventually(lambda: sim.of("summary"))
    await handle.revise("finance", "Redo the figures", node="draft")
    await waiting_at(handle, "legal#2", "finance#2")
    await handle.approve("finance#2")
    await waiting_at(handle, "legal#2")
    assert not sim.of("send")
    await handle.approve("legal#2")
    await handle.wait()
    assert sim.counts == {"draft": 2, "other": 1, "summary": 2, "send": 1}


async def test_a_call_in_flight_during_a_revision_is_charged_and_dropped(swarm, sim):
    side = node("side", ["draft"], {"hold": 0, "say": ["STALE", "FRESH"]})
    handle = await swarm.start_async(graph(node("draft"), side, gate("signoff", ["draft"])))
    await waiting_at(handle, "signoff")
    await eventually(lambda: sim.of("side"))
    await handle.revise("signoff", "Again")
    await eventually(lambda: sim.counts["side"] == 2)
    sim.release()
    await handle.approve("signoff#2")
    result = await handle.result()
    assert result.outputs["side"] == "FRESH" and result.total_cost_usd == pytest.approx(
        sim.billed_usd
    )


async def test_a_quorum_needs_different_listed_people(swarm, connection, run_id):
    work = graph(gate("board", approvers=["Ann", "Bo", "Cy"], quorum=2))
    handle = await swarm.start_async(work, id=run_id)
    await waiting_at(handle, "board")
    for by, decision in [
        ("ann", "approve"),
        ("ANN ", "approve"),
        ("Eve", "approve"),
        ("Eve", "reject"),
    ]:
        await signal(connection, run_id, "board", decision, by)
    state = await waiting_at(handle, "board")
    assert state.waiting_for[0].approved_by == ["ann"] and len(state.ignored_decisions) == 3
    with pytest.raises(BadInput, match="not an approver"):
        await handle.approve("board", by="Eve")
    await handle.approve("board", by="Cy")
    assert (await handle.wait()).status == "completed"


@pytest.mark.slow
async def test_votes_and_the_deadline_cross_continue_as_new(
    swarm, sim, connection, run_id, continuing
):
    chain = [node(f"n{i}", [f"n{i - 1}"] if i else [], {"hold": 0}) for i in range(6)]
    handle = await swarm.start_async(
        graph(gate("board", quorum=2, timeout_s=3600), *chain), id=run_id
    )
    (before,) = (await waiting_at(handle, "board")).waiting_for
    await handle.approve("board", by="Ann")
    earlier = len(await executions_of(connection, run_id))
    sim.release()
    await eventually(lambda: sim.of("n5"))
    assert len(await executions_of(connection, run_id)) > earlier
    (after,) = (await waiting_at(handle, "board")).waiting_for
    assert (after.deadline, after.approved_by) == (before.deadline, ["Ann"])
    await handle.approve("board", by="Bo")
    assert (await handle.wait()).status == "completed"


@pytest.mark.slow
async def test_a_deadline_still_fires_after_continue_as_new(swarm, continuing):
    chain = [node(f"n{i}", [f"n{i - 1}"] if i else []) for i in range(4)]
    state = await finish(swarm, graph(gate("signoff", timeout_s=2), *chain))
    assert state.status == "rejected" and "expired" in state.error


async def test_two_gates_in_a_row_are_approved_with_no_worker(swarm, sim, run_id):
    work = graph(node("draft"), gate("one", ["draft"]), gate("two", ["one"]), node("send", ["two"]))
    handle = await swarm.start_async(work, id=run_id)
    await waiting_at(handle, "one")
    await handle.leave()
    await handle.approve("one")
    await handle.approve("two")
    decided = datetime.now(UTC)
    state = await resumed(swarm, run_id)
    assert state.status == "completed" and "<draft> done" in sim.of("send")[0].prompt
    assert all(each.at < decided for each in state.decisions), "when sent, not when a worker saw it"


@pytest.mark.parametrize(("late", "ending"), [(False, "completed"), (True, "rejected")])
@pytest.mark.slow
async def test_a_deadline_judges_when_a_decision_arrived(swarm, connection, run_id, late, ending):
    handle = await swarm.start_async(graph(gate("signoff", timeout_s=5)), id=run_id)
    (opened,) = (await waiting_at(handle, "signoff")).waiting_for
    await handle.leave()
    past_it = (opened.deadline - datetime.now(UTC)).total_seconds() + 0.2
    await asyncio.sleep(past_it if late else 0)
    await signal(connection, run_id, "signoff")
    await asyncio.sleep(0 if late else past_it)
    state = await resumed(swarm, run_id)
    assert (state.status, len(state.ignored_decisions)) == (ending, late)


async def test_skip_never_lets_work_past_a_rejection_and_a_resume_asks_again(
    swarm, sim, run_id, every_way
):
    work = graph(
        node("draft"), gate("signoff", ["draft"], failure_policy="skip"), node("send", ["signoff"])
    )
    handle = await swarm.start_async(work, id=run_id)
    await waiting_at(handle, "signoff")
    await handle.reject("signoff", by="cfo", comment="Too dear")
    state = await handle.wait()
    assert (state.status, statuses(state)["send"]) == (
        "rejected",
        "pending",
    ) and "Too dear" in state.error
    handle = await swarm.reopen(run_id)
    await waiting_at(handle, "signoff#2")
    await handle.approve("signoff#2")
    assert len((await handle.wait()).decisions) == 2 and sim.counts == {"draft": 1, "send": 1}


async def test_revisions_and_votes_outlive_a_termination(swarm, sim, connection, run_id):
    work = graph(node("draft", sim=DRAFTS), gate("signoff", ["draft"], quorum=2))
    handle = await swarm.start_async(work, id=run_id)
    await waiting_at(handle, "signoff")
    await handle.revise("signoff", "Again")
    await waiting_at(handle, "signoff#2")
    await handle.approve("signoff#2", by="Ann")
    await connection.client.get_workflow_handle(run_id).query("status")  # a worker has seen it
    await connection.client.get_workflow_handle(run_id).terminate()
    await handle.wait()
    handle = await swarm.reopen(run_id)
    assert (await waiting_at(handle, "signoff#2")).waiting_for[0].approved_by == ["Ann"]
    await handle.approve("signoff#2", by="Bo")
    assert ((await handle.wait()).output, len(sim.calls)) == ("SECOND DRAFT", 2)


async def test_a_gate_opens_while_every_slot_is_taken(swarm, sim):
    handle = await swarm.start_async(
        graph(node("slow", sim={"hold": 0}), gate("g")), max_concurrency=1
    )
    await waiting_at(handle, "g")
    await handle.approve("g")
    sim.release()
    assert (await handle.wait()).status == "completed"


async def test_a_thirty_day_wait_is_one_timer_and_nothing_else(swarm, connection, run_id):
    handle = await swarm.start_async(graph(gate("signoff", timeout_s=30 * 86400)), id=run_id)
    await waiting_at(handle, "signoff")
    run = connection.client.get_workflow_handle(run_id)

    async def quiet():
        described = (await run.describe()).raw_description
        return not described.pending_activities and not described.HasField("pending_workflow_task")

    await eventually(quiet)
    before = await HistoryReader(connection.client, run_id).events()
    timers = [
        each.timer_started_event_attributes
        for each in before
        if each.HasField("timer_started_event_attributes")
    ]
    assert [each.start_to_fire_timeout.seconds for each in timers] == [30 * 86400]
    for _ in range(20):
        await run.query("status")
        await asyncio.sleep(0.05)
    assert await quiet() and await HistoryReader(connection.client, run_id).events() == before


async def test_a_budget_can_be_raised_on_an_open_run(swarm, sim, run_id):
    work = graph(gate("go"), node("a", ["go"], max_tokens=100_000))
    handle = await swarm.start_async(work, id=run_id, max_budget_usd=0.01)
    await waiting_at(handle, "go")
    await handle.leave()
    handle = await swarm.reopen(run_id, 1)
    await handle.approve("go")
    state = await handle.wait()
    assert (state.status, state.budget_usd) == ("completed", 1)


async def test_skip_never_lets_work_past_an_expired_gate(swarm, sim):
    work = graph(gate("signoff", timeout_s=0.1, failure_policy="skip"), node("send", ["signoff"]))
    state = await finish(swarm, work)
    assert state.status == "rejected" and "expired" in state.error and not sim.calls


def test_a_handle_steers_a_run_from_code_that_does_not_await(swarm, sim):
    work = graph(node("draft", sim=DRAFTS), gate("signoff", ["draft"]))
    handle = swarm.start(work)

    def at(name):
        return until(lambda: name in [each.gate for each in handle.status().waiting_for])

    at("signoff")
    handle.revise("signoff", "Again")
    at("signoff#2")
    swarm.handle(handle.id).approve("signoff#2", by="cfo")
    assert handle.result().output == "SECOND DRAFT"


def holding_a_gate(*others):
    nodes = [node("check"), gate("ok", ["check"]), *others]
    return {"id": "sub", "kind": "subgraph", "nodes": nodes, "failure_policy": "skip"}


async def test_skip_never_lets_work_past_a_gate_that_did_not_open(swarm, sim, run_id):
    sub = holding_a_gate()
    sub["nodes"][0] = node("check", sim={"fail": [400]})
    state = await finish(swarm, graph(sub, node("pay", ["sub"])), id=run_id)
    assert (state.status, sim.counts) == ("failed", {"check": 1})
    handle = await swarm.reopen(run_id)
    await waiting_at(handle, "sub/ok")
    await handle.approve("sub/ok")
    assert (await handle.wait()).status == "completed" and sim.counts["pay"] == 1


async def test_a_revision_that_resets_a_failed_node_clears_its_failure(swarm, sim):
    handle = await swarm.start_async(
        graph(holding_a_gate(node("extra", ["check"], sim={"fail": [400]})))
    )

    async def has_failed():
        return statuses(await handle.status()).get("sub/extra") == "failed"

    await eventually(has_failed)
    await waiting_at(handle, "sub/ok")
    await handle.revise("sub/ok", "Again")
    await waiting_at(handle, "sub/ok#2")
    await handle.approve("sub/ok#2")
    assert set(statuses(await handle.wait()).values()) == {"completed"}
